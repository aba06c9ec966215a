"""How well a model's tokenizer covers prepared corpora: what becomes <unk>, and what is too long."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import numpy as np

from lrmt.jobs.data.characters import code_points
from lrmt.jobs.data.prepared import Part, PreparedCorpus
from lrmt.jobs.languages.orthography import rules_for_recipe
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.tokenizers.added_tokens import add_tokens
from lrmt.jobs.tokenizers.examples import Examples
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_MOST_ADDED_CHARACTERS = 2000
_CHARACTERS_AT_A_TIME = 1 << 21
_ROWS_SAMPLED = 20_000


def fit_tokenizer(
    recipe: Recipe,
    base: BaseModel,
    corpora: Mapping[str, PreparedCorpus],
    folder: Path,
    on_progress: Callable[[str], None],
) -> tuple[list[str], dict[str, dict[str, Any]]]:
    """Adds what the training rows need, into `folder`. Gives the tokens added, and a report on each corpus."""
    codec = PretrainedTokenizer(base)
    found = {
        (name, kind): _count_characters(part, _texts(part, recipe.corpora[name].role, recipe), on_progress)
        for name, corpus in corpora.items()
        for kind, part in corpus.parts.items()
    }
    unknown = set(codec.unknown({each for counts, _ in found.values() for each in counts}))
    # Held-out rows choose nothing, and a row that training never touches would be of no use.
    trained = sum((found[name, "train"][0] for name in recipe.trained_corpora if (name, "train") in found), Counter())
    wanted = [each for each, _ in trained.most_common() if each in unknown][:_MOST_ADDED_CHARACTERS]
    wanted = wanted if recipe.model.add_characters else []
    added = []
    if wanted or recipe.model.new_languages:
        added = add_tokens(base, wanted, recipe.model.new_languages, folder)
        codec = PretrainedTokenizer(replace(base, text_folder=folder)) if added else codec
    still_unknown, reports = set(codec.unknown(unknown)), {}
    for name, corpus in corpora.items():
        counts = sum((found[name, kind][0] for kind in corpus.parts), Counter())
        lines = {each: line for kind in reversed(corpus.parts) for each, line in found[name, kind][1].items()}
        lengths = {kind: _over_length(part, kind, recipe, codec) for kind, part in corpus.parts.items()}
        reports[name] = {
            "unknown_characters": [
                {"character": each, "count": count, "line": lines[each], "added": each not in still_unknown}
                for each, count in counts.most_common()
                if each in unknown
            ],
            "over_length": {kind: length for kind, length in lengths.items() if length["rows"]},
        }
        on_progress(f"tokenizing a sample of {name}")
    return added, reports


def _texts(part: Part, role: str, recipe: Recipe) -> Iterator[str]:
    """As the model is given them. A published test set is the one kind that is stored without repairs."""
    if role == "test":
        sides = zip(rules_for_recipe(recipe), zip(*part.read(), strict=True), strict=True)
        yield "\n".join(map("\t".join, zip(*(rules.apply(side) for rules, side in sides), strict=True)))
        return
    with Path(part.path).open(encoding="utf-8", newline="\n") as file:
        while text := file.read(_CHARACTERS_AT_A_TIME):
            yield text


def _count_characters(
    part: Part, texts: Iterable[str], on_progress: Callable[[str], None]
) -> tuple[Counter[str], dict[str, int]]:
    """How often each occurs, and the first line of the user's file that has it."""
    counts, first_lines, rows = Counter[str](), {}, 0
    lines = np.load(part.lines_file, mmap_mode="r")
    for text in texts:
        tally = np.bincount(code_points(text))
        for character in filterfalse(str.isspace, map(chr, np.flatnonzero(tally))):
            counts[character] += int(tally[ord(character)])
            if character not in first_lines:
                first_lines[character] = int(lines[rows + text.count("\n", 0, text.find(character))])
        rows += text.count("\n")
        on_progress("counting characters")
    return counts, first_lines


def _over_length(part: Part, kind: str, recipe: Recipe, codec: PretrainedTokenizer) -> dict[str, Any]:
    limit, stride = recipe.model.max_tokens if kind == "train" else MAX_SOURCE_TOKENS, -(-part.pairs // _ROWS_SAMPLED)
    sample = Examples(islice(part.read(), 0, None, stride), codec, recipe.directions(*recipe.phases), limit)
    rows = round(sample.too_long * part.pairs / (sample.too_long + sample.pairs))
    return {"rows": rows, "tokens": limit, "estimated": stride > 1}
