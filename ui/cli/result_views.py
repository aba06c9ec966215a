"""Comparisons, and the scores of files, as text for people."""

from collections.abc import Sequence

from lrmt.api.views.data_words import normaliser_lines
from lrmt.api.views.score_tables import MISMATCHED, MISMATCHED_NOTE, mismatched_cell
from lrmt.api.views.wording import (
    Record,
    compared_side,
    decoding_remark,
    left_out,
    main_differences,
    setting,
    shortened,
    verdict,
    with_interval,
)
from lrmt.jobs.languages.names import direction_in_words
from lrmt.jobs.scoring.names import LABELS, NO_INTERVAL_NOTE
from lrmt.jobs.scoring.stored import interval_of
from lrmt.ui.cli.layout import listing, sections, table, visible

_NAMES = ("A", "B")


def file_scores_table(scores: Sequence[Record], verbose: bool) -> str:
    headings = ["metric", "score [95% interval]", "lines"]
    rows = [[LABELS[each["metric"]], with_interval(each), each["sentences"]] for each in scores]
    signatures = [f"{LABELS[each['metric']]}: {each['signature']}" for each in scores if verbose]
    has_mismatched = any(map(mismatched_cell, scores))
    if has_mismatched:
        headings.insert(2, MISMATCHED)
        for row, score in zip(rows, scores, strict=True):
            row.insert(2, mismatched_cell(score))
    note = "" if all(map(interval_of, scores)) else NO_INTERVAL_NOTE
    normaliser = next((each["normaliser"] for each in scores if "normaliser" in each), None)
    letters = "\n".join(normaliser_lines(normaliser, "--letters")) if normaliser else ""
    notes = [MISMATCHED_NOTE if has_mismatched else "", note, *signatures]
    return sections(table(headings, rows, [MISMATCHED, "lines"]), letters, "\n".join(filter(None, notes)))


def comparison_page(comparison: Record, verbose: bool) -> str:
    """The scores come first, then how the models were made, and last the rows that changed most."""
    sides = (comparison["first"], comparison["second"])
    are_two_runs = len({side["run"] for side in sides} - {None}) == 2
    return sections(
        "\n".join(f"{name}: {visible(compared_side(side))}" for name, side in zip(_NAMES, sides, strict=True)),
        *(_test(test, verbose) for test in comparison["tests"]),
        *map(_refusal, comparison["not_comparable"]),
        _recipe_changes(comparison["recipe"], verbose) if are_two_runs else "",
        *(_changed_rows(test, verbose) for test in comparison["tests"]),
    )


def _title(test: Record) -> str:
    return f"{direction_in_words(test['direction'], with_codes=True)}, {test['sentences']:,} rows of {test['test_set']}"


def _test(test: Record, verbose: bool) -> str:
    rows = [
        (
            LABELS[each["metric"]],
            *(with_interval(each[side]) if verbose else f"{each[side]['value']:.2f}" for side in ("first", "second")),
            f"{each['difference']:+.2f}",
            verdict(each, _NAMES),
        )
        for each in test["metrics"]
    ]
    columns = [f"{name} [95% interval]" if verbose else name for name in _NAMES]
    lines = [
        _title(test) + (f", hash {test['test_set_hash'][:8]}" if verbose else ""),
        table(("metric", *columns, "B - A", "paired test"), rows, [*columns, "B - A"]),
        decoding_remark(test, _NAMES),
        left_out(test),
        *(f"{LABELS[each['metric']]}: {each['signature']}" for each in test["metrics"] if verbose),
    ]
    return "\n".join(filter(None, lines))


def _recipe_changes(changes: Sequence[Record], verbose: bool) -> str:
    if not changes:
        return "The recipes and their data are the same."
    shown = changes if verbose else main_differences(changes)
    described = [f"{each['key']}: {setting(each['first'])} → {setting(each['second'])}" for each in shown]
    lines = [listing("In the recipes, from A to B", list(map(visible, described)))] if shown else []
    if len(shown) < len(changes):
        lines.append(f"--verbose shows all {len(changes):,} differences in settings and data.")
    return "\n".join(lines)


def _changed_rows(test: Record, verbose: bool) -> str:
    """Unless it is `verbose`, it shows only the row that gained most and the one that lost most."""
    rows = test["changed"]
    if not verbose:
        rows = [row for row in rows if row["change"] > 0][:1] + [row for row in rows if row["change"] < 0][:1]
    lines = [f"Changed most in {_title(test)}:"] if rows else []
    for row in rows:
        texts = {"source": row["source"], "reference": row["reference"], "A": row["first"], "B": row["second"]}
        lines.append(f"  line {row['line']}: {row['change']:+.1f} {LABELS[row['metric']]}")
        lines += [f"    {name:<9}  {visible(shortened(text))}" for name, text in texts.items()]
    return "\n".join(lines)


def _refusal(refusal: Record) -> str:
    remedy = f" To make them comparable:\n  {refusal['command']}" if refusal["command"] else ""
    return f"Not comparable, so not ranked: {refusal['test_set']}, {refusal['direction']}; {refusal['reason']}.{remedy}"
