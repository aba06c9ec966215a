"""Spanish into four languages of the AmericasNLP 2021 shared task, beside the outputs of the system that won it."""

from statistics import fmean
from typing import Any

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import run_document, run_recipe, seconds_of
from lrmt.jobs.core import files
from lrmt.jobs.scoring.metrics import measure, mismatched
from lrmt.jobs.scoring.outputs import Outputs
from lrmt.jobs.scoring.significance import paired_p_value

# Each language's name in the built-in recipe, with its code and the ending of its files.
_LANGUAGES = {
    "bribri": ("bzd_Latn", "bzd"),
    "wixarika": ("hch_Latn", "hch"),
    "hnahnu": ("ote_Latn", "oto"),
    "raramuri": ("tar_Latn", "tar"),
}
_COLUMNS = ["chrF", "mismatched", "BLEU", "length", "copy's chrF", "winner's chrF", "mismatched", "BLEU", "p"]


def with_defaults(bench: Bench) -> None:
    """Trains each language alone, with `model: {scratch: true}` and nothing else."""
    print_heading("AmericasNLP, with the defaults", ["language", "minutes", *_COLUMNS])
    rows = []
    for name in filter(bench.selects, _LANGUAGES):
        code, ending = _LANGUAGES[name]
        recipe = {
            "languages": {"source": "spa_Latn", "target": code},
            "model": {"scratch": True},
            "corpora": {name: {"from": str(bench.data / "americasnlp" / ending), "columns": ["es", ending]}},
            "phases": [{"name": "main", "corpus": name}],
        }
        run = run_document(bench, name, recipe)
        rows.append(_figures(bench, run, name))
        _print_figures(name, seconds_of(run), rows[-1])
    _print_figures("mean", None, list(map(fmean, zip(*rows, strict=True)))[:-1])


def with_built_in_recipe(bench: Bench) -> None:
    overrides = []
    for name, (_, ending) in _LANGUAGES.items():
        folder = bench.data / "americasnlp" / ending
        for corpus, part in ((name, "train"), (f"{name}-dev", "dev"), (f"{name}-test", "test")):
            overrides.append(f"corpora.{corpus}.from=[{folder}/{part}.es, {folder}/{part}.{ending}]")
    run = run_recipe("americas", *overrides)
    print_heading("AmericasNLP, with the recipe americas", ["language", "minutes", *_COLUMNS])
    rows = [_figures(bench, run, name) for name in _LANGUAGES]
    for name, row in zip(_LANGUAGES, rows, strict=True):
        _print_figures(name, None, row)
    _print_figures("mean", seconds_of(run), list(map(fmean, zip(*rows, strict=True)))[:-1])


def _figures(bench: Bench, run: dict[str, Any], name: str) -> list[float]:
    """Returns the values of `_COLUMNS`. The p-value is of the paired test of chrF against the winner."""
    code, ending = _LANGUAGES[name]
    scores = [each for each in run["results"] if each["direction"] == f"spa_Latn-{code}"]
    chosen = {each["metric"]: each for each in scores if each["details"]["chosen"]}
    copy = next(each["value"] for each in scores if (each["model"], each["metric"]) == ("baseline", "chrf"))
    ours = Outputs.of(chosen["chrf"])

    # The shared task skips the rows whose reference is empty, as our reader does.
    folder = bench.data / "americasnlp" / ending
    rows = zip(files.read_lines(folder / "winner-2021.txt"), files.read_lines(folder / f"test.{ending}"), strict=True)
    winner = [output for output, reference in rows if reference.strip()]
    theirs = measure("chrf", winner, ours.references, compose=ours.compose)
    return [
        chosen["chrf"]["value"],
        chosen["chrf"]["mismatched"],
        chosen["bleu"]["value"],
        sum(map(len, ours.written)) / sum(map(len, ours.references)),
        copy,
        theirs.value,
        mismatched("chrf", winner, ours.references, compose=ours.compose),
        measure("bleu", winner, ours.references, compose=ours.compose).value,
        paired_p_value(ours.measure("chrf"), theirs),
    ]


def _print_figures(name: str, seconds: float | None, figures: list[float]) -> None:
    cells = [
        f"{value:.3f}" if column == "p" else f"{value:.2f}" for column, value in zip(_COLUMNS, figures, strict=False)
    ]
    print_row(name, f"{seconds / 60:.1f}" if seconds else "", *cells)
