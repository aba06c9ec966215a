"""Comparisons, and the scores of files, as text for people."""

from collections.abc import Sequence

from lrmt.api.views.data_words import normaliser_lines
from lrmt.api.views.score_tables import MISMATCHED, MISMATCHED_NOTE, mismatched_cell
from lrmt.api.views.wording import Record, compared_model, left_out, setting, verdict, with_interval
from lrmt.jobs.scoring.names import LABELS, NO_INTERVAL_NOTE
from lrmt.jobs.scoring.stored import interval_of
from lrmt.ui.cli.output import sections, table, visible

_NAMES = ("A", "B")


def file_scores_table(scores: Sequence[Record]) -> str:
    headings = ["metric", "score [95% interval]", "lines", "signature"]
    rows = [[LABELS[each["metric"]], with_interval(each), each["sentences"], each["signature"]] for each in scores]
    has_mismatched = any(map(mismatched_cell, scores))
    if has_mismatched:
        headings.insert(2, MISMATCHED)
        for row, score in zip(rows, scores, strict=True):
            row.insert(2, mismatched_cell(score))
    note = "" if all(map(interval_of, scores)) else NO_INTERVAL_NOTE
    normaliser = next((each["normaliser"] for each in scores if "normaliser" in each), None)
    letters = "\n".join(normaliser_lines(normaliser, "--letters")) if normaliser else ""
    return sections(
        table(headings, rows, [MISMATCHED, "lines"]), letters, MISMATCHED_NOTE if has_mismatched else "", note
    )


def comparison_page(comparison: Record) -> str:
    sides = zip(_NAMES, (comparison["first"], comparison["second"]), strict=True)
    changes = [(each["key"], setting(each["first"]), setting(each["second"])) for each in comparison["recipe"]]
    return sections(
        "\n".join(f"{name}: {side['run']}, {compared_model(side)}" for name, side in sides),
        table(("recipe", *_NAMES), changes) if changes else "The recipes and their data are the same.",
        *map(_test, comparison["tests"]),
        *map(_refusal, comparison["not_comparable"]),
    )


def _test(test: Record) -> str:
    title = f"{test['test_set']}, {test['direction']}: {test['sentences']:,} rows, hash {test['test_set_hash'][:8]}"
    rows = [
        (
            LABELS[each["metric"]],
            *(with_interval(each[side]) for side in ("first", "second")),
            f"{each['difference']:+.2f}",
            verdict(each, _NAMES),
        )
        for each in test["metrics"]
    ]
    scores = table(("metric", "A [95% interval]", "B [95% interval]", "B - A", "paired test"), rows, ["B - A"])
    return sections("\n".join(filter(None, [title, left_out(test), scores])), *map(_change, test["changed"]))


def _change(row: Record) -> str:
    texts = {"source": row["source"], "reference": row["reference"], "A": row["first"], "B": row["second"]}
    lines = (f"    {name:<9}  {visible(text)}" for name, text in texts.items())
    return "\n".join([f"  line {row['line']}: {row['change']:+.1f} {LABELS[row['metric']]}", *lines])


def _refusal(refusal: Record) -> str:
    remedy = f"\n  To make them comparable: {refusal['command']}" if refusal["command"] else ""
    return f"Not comparable, so not ranked: {refusal['test_set']}, {refusal['direction']}; {refusal['reason']}.{remedy}"
