"""What back-translation, a word list and augmentation are worth, from English into Akuapem Twi with 5,000 pairs."""

import random
from typing import Any

from benchmarks.harness import Bench, print_heading, print_row, read_pairs, write_pairs
from benchmarks.runs import run_document, seconds_of

_SIZES = {"pairs": 5000, "dev": 500, "test": 1000}
_ALONE = [{"name": "main", "corpus": "pairs"}]
_BACK_TRANSLATION = [
    {"name": "first", "corpus": "pairs", "directions": "both", "epochs": 8},
    {"name": "main", "corpus": ["pairs", "text"], "temperature": 2, "epochs": 4},
]


def compare(bench: Bench) -> None:
    corpora = _write_corpora(bench)
    text, words = {"text": corpora.pop("text")}, {"words": corpora.pop("words")}
    # Back-translation's epochs are set so that it takes as long as the defaults take on the pairs alone.
    ways = {
        "pairs alone": (_ALONE, {}),
        "back-translation": (_BACK_TRANSLATION, text),
        "word list": (_ALONE, words),
        "no augmentation": ([_ALONE[0] | {"augment": False}], {}),
    }
    print_heading("More from 5,000 pairs", ["way", "minutes", "dev chrF++", "test chrF++", "mismatched", "test BLEU"])
    for name in filter(bench.selects, ways):
        phases, more = ways[name]
        recipe = {
            "languages": {"source": "eng_Latn", "target": "twi_Latn"},
            "model": {"scratch": True},
            "corpora": corpora | more,
            "phases": phases,
        }
        run = run_document(bench, "akuapem", recipe)
        scores = {
            each["metric"]: each
            for each in run["results"]
            if each["details"]["chosen"] and each["direction"] == "eng_Latn-twi_Latn"
        }
        (dev,) = [step for step in run["steps"] if step["kind"] == "train_phase"][-1]["facts"]["dev_scores"].values()
        figures = (dev, scores["chrf++"]["value"], scores["chrf++"]["mismatched"], scores["bleu"]["value"])
        print_row(name, f"{seconds_of(run) / 60:.1f}", *(f"{each:.2f}" for each in figures))


def _write_corpora(bench: Bench) -> dict[str, Any]:
    """Deals the rows at random. Those that are left over give their Twi alone."""
    rows = read_pairs(bench.data / "twi-akuapem/verified_data.csv")
    random.Random(0).shuffle(rows)
    corpora: dict[str, Any] = {}
    for name, size in _SIZES.items():
        path = write_pairs(bench.work / f"akuapem-{name}.csv", rows[:size], header=("english", "twi"))
        corpora[name] = {"from": str(path), "role": "train" if name == "pairs" else name}
        rows = rows[size:]
    (bench.work / "akuapem.txt").write_text("\n".join(twi for _, twi in rows), encoding="utf-8")
    corpora["text"] = {"from": str(bench.work / "akuapem.txt"), "language": "twi_Latn"}
    corpora["words"] = {"from": str(bench.data / "gatitos/en_ak.tsv"), "role": "lexicon", "header": False}
    return corpora
