"""What quick decoding costs, how well confidence finds bad lines, and what a glossary does, on the real t5-small."""

import os
import re
from collections import Counter
from itertools import product
from statistics import fmean
from unittest import mock

from benchmarks.ctranslate2_race import ONLY_AVX2
from benchmarks.harness import Bench, isolated, print_heading, print_row, read_pairs, write_pairs
from benchmarks.quality import multi30k_files, multi30k_recipe
from benchmarks.runs import earlier_run, run_document
from lrmt import api
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.documents.glossary import Glossary
from lrmt.jobs.scoring.metrics import measure

_LINES = 1000
_WAYS = {
    "exact": ["decoding.quantization=none", "decoding.softmax=exact"],
    "shortlist": ["decoding.quantization=none"],
    "int8": ["decoding.quantization=int8", "decoding.softmax=exact"],
    "int8 and shortlist": ["decoding.quantization=int8"],
}
_LEAST_COUNT = 3
_LEAST_DICE = 0.5


def price_quick_decoding(bench: Bench) -> None:
    sets = _sets(bench, "val", "dev")
    print_heading("Quick decoding; chrF++", ["way", *sets])
    for way in filter(bench.selects, _WAYS):
        print_row(way, *isolated(_scores, bench, _WAYS[way], sets))
    if bench.selects("AVX2"):
        with mock.patch.dict(os.environ, ONLY_AVX2):
            print_row("both, with AVX2 only", *isolated(_scores, bench, _WAYS["int8 and shortlist"], sets))


def rank_by_confidence(bench: Bench) -> None:
    translate = api.translator(_run(bench))
    print_heading(
        "Confidence; chrF++", ["test set", "least confident fifth", "the rest", "most confident fifth", "flags"]
    )
    for name, pairs in _sets(bench, "test_2016_flickr", "devtest").items():
        lines = translate.with_sentences([source for source, _ in pairs])
        ranked = sorted(zip(lines, pairs, strict=True), key=lambda each: each[0]["confidence"])
        rows = [(line["translation"], reference) for line, (_, reference) in ranked]
        fifth = len(rows) // 5
        flags = Counter(flag for line in lines for flag in line["flags"])
        print_row(name, _chrf(rows[:fifth]), _chrf(rows[fifth:]), _chrf(rows[-fifth:]), dict(flags))


def use_a_glossary(bench: Bench) -> None:
    terms = _nouns_of(read_pairs(*multi30k_files(bench, "train")))
    glossary = Glossary(terms)
    path = write_pairs(bench.work / "glossary.csv", terms, ("English", "German"))
    pairs = _sets(bench, "test_2016_flickr", "devtest")
    columns = [
        "test set",
        "glossary",
        "terms",
        "% that appear (as whole words)",
        "lines with terms",
        "chrF++",
        "other lines",
        "chrF++",
    ]
    print_heading(f"A glossary of {len(terms)} nouns", columns)
    for name, given in product(pairs, (None, path)):
        sources, references = zip(*pairs[name], strict=True)
        outputs = api.translator(_run(bench), glossary=given)(sources)
        found = list(map(glossary.terms_in, sources))
        appear = [term.is_in(output) for each, output in zip(found, outputs, strict=True) for term in each]
        as_words = [
            bool(re.search(rf"\b{term.translations[0]}\b", output, re.IGNORECASE))
            for each, output in zip(found, outputs, strict=True)
            for term in each
        ]
        rows = list(zip(outputs, references, strict=True))
        with_terms = [row for row, each in zip(rows, found, strict=True) if each]
        others = [row for row, each in zip(rows, found, strict=True) if not each]
        share = f"{100 * fmean(appear):.1f} ({100 * fmean(as_words):.1f})"
        print_row(name, bool(given), len(appear), share, len(with_terms), _chrf(with_terms), len(others), _chrf(others))


def _nouns_of(pairs: list[Pair]) -> list[Pair]:
    """Pairs each English word with a German noun that comes in mostly the same rows, leaving out the commonest."""
    english, german, both = Counter(), Counter(), Counter()
    for source, target in pairs:
        words, nouns = set(re.findall(r"[a-z]{4,}", source.lower())), set(re.findall(r"(?<= )[A-ZÄÖÜ]\w+", target))
        english.update(words)
        german.update(nouns)
        both.update(product(words, nouns))
    dice = {pair: 2 * count / (english[pair[0]] + german[pair[1]]) for pair, count in both.items()}
    terms: dict[str, str] = {}
    for word, noun in sorted(dice, key=lambda pair: (-dice[pair], pair)):
        is_term = _LEAST_COUNT <= both[word, noun] <= len(pairs) // 100 and dice[word, noun] >= _LEAST_DICE
        if is_term and word not in terms and noun not in terms.values():
            terms[word] = noun
    return list(terms.items())


def _sets(bench: Bench, multi30k: str, flores: str) -> dict[str, list[Pair]]:
    files = [bench.data / "flores200" / flores / f"{code}_Latn.{flores}" for code in ("eng", "deu")]
    sets = {f"Multi30k {multi30k}": multi30k_files(bench, multi30k), f"FLORES {flores}": files}
    return {name: read_pairs(*paths)[: bench.scaled(_LINES)] for name, paths in sets.items()}


def _run(bench: Bench) -> str:
    """Returns a run that stands for the untouched t5-small."""
    test = {"from": list(map(str, multi30k_files(bench, "val"))), "role": "test", "limit": 10}
    languages = {"source": "eng_Latn", "target": "deu_Latn"}
    recipe = {"languages": languages, "model": {"base": "google-t5/t5-small"}, "corpora": {"few": test}, "phases": []}
    return (earlier_run("t5-small") or run_document(bench, "t5-small", recipe))["run"]


def _scores(bench: Bench, overrides: list[str], sets: dict[str, list[Pair]]) -> list[str]:
    from lrmt.jobs.models.base_model import find_base_model
    from lrmt.jobs.tasks.translation.predictor import TranslationPredictor

    recipe = multi30k_recipe(bench, *overrides)
    translator = TranslationPredictor(recipe, find_base_model(recipe.model, with_weights=True)).translator(None)
    scores = []
    for pairs in sets.values():
        sources, references = zip(*pairs, strict=True)
        outputs = translator.translate(sources, recipe.trained_directions[0]).sentences
        scores.append(_chrf(list(zip(outputs, references, strict=True))))
    return scores


def _chrf(rows: list[Pair]) -> str:
    outputs, references = zip(*rows, strict=True)
    return f"{measure('chrf++', outputs, references).value:.2f}"
