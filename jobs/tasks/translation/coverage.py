"""How well a model's tokenizer covers prepared corpora: what becomes <unk>, and what is too long."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lrmt.jobs.data.prepared import Part, PreparedCorpus
from lrmt.jobs.languages.characters import code_points
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.orthography import rules_for_corpus
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.tokenizers.added_tokens import add_tokens
from lrmt.jobs.tokenizers.examples import Examples
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

_MOST_ADDED_CHARACTERS = 2000
_CHARACTERS_AT_A_TIME = 1 << 21
_ROWS_SAMPLED = 20_000


class _Characters(NamedTuple):
    """The characters of one part of a corpus, apart from white space."""

    counts: Counter[str]
    first_lines: dict[str, int]  # For each, the first line of the user's file that has it.


def fit_tokenizer(
    recipe: Recipe,
    base: BaseModel,
    corpora: Mapping[str, PreparedCorpus],
    folder: Path,
    on_progress: Callable[[str], None],
) -> tuple[list[str], dict[str, dict[str, Any]]]:
    """Gives the tokenizer the characters and language codes that training needs, and saves it in `folder` if it grew.

    Returns the tokens that were added, and a report on each corpus by name.
    """
    tokenizer = base.open_tokenizer()
    found: dict[str, dict[str, _Characters]] = {}  # By corpus, and then by part.
    for name, corpus in corpora.items():
        found[name] = {
            kind: _count_characters(part, _texts(part, recipe.corpora[name], recipe), on_progress)
            for kind, part in corpus.parts.items()
        }
    everywhere = _total_counts(part for parts in found.values() for part in parts.values())
    unknown = set(tokenizer.unknown(everywhere))

    added = []
    characters = _characters_to_add(recipe, found, unknown)
    if characters or recipe.model.new_languages:
        added = add_tokens(base.tokenizer_folder, characters, recipe.model.new_languages, folder)
    if added:
        tokenizer = replace(base, text_folder=folder).open_tokenizer()
    still_unknown = set(tokenizer.unknown(unknown))

    reports = {}
    for name, corpus in corpora.items():
        # The rows of text in one language are paragraphs, whose length does not matter.
        measured = {} if recipe.corpora[name].language else corpus.parts
        lengths = {kind: _over_length(part, kind, name, recipe, tokenizer) for kind, part in measured.items()}
        reports[name] = {
            "unknown_characters": _report_unknown(list(found[name].values()), unknown, still_unknown),
            "over_length": {kind: length for kind, length in lengths.items() if length["rows"]},
        }
        on_progress(f"tokenizing a sample of {name}")
    return added, reports


def _characters_to_add(recipe: Recipe, found: Mapping[str, Mapping[str, _Characters]], unknown: set[str]) -> list[str]:
    """Returns the commonest unknown characters of the training rows.

    Held-out rows must not influence the model, and an embedding that training never touches would be of no use.
    """
    if not recipe.model.add_characters:
        return []
    trained = _total_counts(found[name]["train"] for name in recipe.trained_corpora if "train" in found.get(name, {}))
    return [character for character, _ in trained.most_common() if character in unknown][:_MOST_ADDED_CHARACTERS]


def _report_unknown(parts: list[_Characters], unknown: set[str], still_unknown: set[str]) -> list[dict[str, Any]]:
    """Lists the characters of one corpus that the base model's tokenizer lacks, commonest first."""
    report = []
    for character, count in _total_counts(parts).most_common():
        if character in unknown:
            line = next(part.first_lines[character] for part in parts if character in part.first_lines)
            added = character not in still_unknown
            report.append({"character": character, "count": count, "line": line, "added": added})
    return report


def _total_counts(parts: Iterable[_Characters]) -> Counter[str]:
    return sum((part.counts for part in parts), Counter())


def _texts(part: Part, corpus: Corpus, recipe: Recipe) -> Iterator[str]:
    """Yields a part's rows as the model is given them, in blocks of text that have one row on each line."""
    if corpus.role == "test":
        # A published test set is the one kind of corpus that is stored without its spelling repaired.
        source_rules, target_rules = rules_for_corpus(recipe, corpus)
        sources, targets = zip(*part.read(), strict=True)
        rows = zip(source_rules.apply(sources), target_rules.apply(targets), strict=True)
        yield "\n".join(f"{source}\t{target}" for source, target in rows)
        return
    with Path(part.path).open(encoding="utf-8", newline="\n") as file:
        while text := file.read(_CHARACTERS_AT_A_TIME):
            yield text


def _count_characters(part: Part, texts: Iterable[str], on_progress: Callable[[str], None]) -> _Characters:
    found = _Characters(Counter(), {})
    line_of_row = np.load(part.lines_file, mmap_mode="r")
    earlier_rows = 0
    for text in texts:
        tally = np.bincount(code_points(text))
        for code in np.flatnonzero(tally):
            character = chr(code)
            if character.isspace():
                continue
            found.counts[character] += int(tally[code])
            if character not in found.first_lines:
                row = earlier_rows + text.count("\n", 0, text.find(character))
                found.first_lines[character] = int(line_of_row[row])
        earlier_rows += text.count("\n")
        on_progress("counting characters")
    return found


def _over_length(part: Part, kind: str, name: str, recipe: Recipe, tokenizer: TextTokenizer) -> dict[str, Any]:
    """Returns how many of a part's rows are over its limit on tokens. For a large part, a sample gives an estimate."""
    limit = recipe.model.max_tokens if kind == "train" else MAX_SOURCE_TOKENS
    stride = math.ceil(part.pairs / _ROWS_SAMPLED)
    languages = recipe.languages_of(name)
    directions = languages.among(recipe.trained_directions)
    sample = Examples(islice(part.read(), 0, None, stride), languages, tokenizer, directions, limit)
    rows = round(sample.too_long * part.pairs / (sample.too_long + sample.pairs))
    return {"rows": rows, "tokens": limit, "estimated": stride > 1}
