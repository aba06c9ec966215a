"""Scores arranged in tables, for the terminal and the browser alike."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from lrmt.api.views.wording import Record, local_time
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.scoring.names import (
    LABELS,
    LOWER_IS_BETTER,
    NO_INTERVAL_NOTE,
    TER_BOUND_MARK,
    TER_BOUND_NOTE,
    signature_marks,
)
from lrmt.jobs.scoring.stored import interval_of, seen_rows_remark

MISMATCHED = "mismatched"
MISMATCHED_NOTE = (
    "Mismatched is the score on its left against the wrong references: what looking like the language earns."
)
NUMERIC_COLUMNS = ("rows", "step", MISMATCHED, *LABELS.values())
_DROP = "▼"
REMARKS = {
    "empty_outputs": "empty",
    "copied_outputs": "copied",
    "looping_outputs": "looping",
    "wrong_script_outputs": "in the wrong script",
    "capped_outputs": "capped",
}

_Marks = dict[tuple[str, str], str]


class ScoreTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[Any]]


def score_tables(scores: Sequence[Record]) -> list[ScoreTable]:
    """Returns a table of runs' own scores, then one for each schedule and one for evaluations on demand."""
    own: list[Record] = []
    marks = signature_marks(scores)
    histories: dict[str | None, list[Record]] = defaultdict(list)
    for score in scores:
        if "schedule" in score:
            histories[score["schedule"]].append(score)
        else:
            own.append(score)
    # Scores that can be compared stand together.
    by_set = itemgetter("test_set", "direction")
    own = [score for _, of_run in groupby(own, key=itemgetter("run")) for score in sorted(of_run, key=by_set)]
    tables = [_table("", own, marks, ["run"], lambda score: [score["run"]])] if own else []
    for schedule, history in histories.items():
        tables.append(
            _table(
                f"Schedule {schedule}" if schedule else "Evaluations on demand",
                _without_repeated_baselines(sorted(history, key=by_set)),
                marks,
                ["evaluated", "run", "step"],
                lambda score: [local_time(score["evaluated_at"]), score["evaluates"], _step(score)],
            )
        )
    return tables


def legend(scores: Sequence[Record]) -> list[str]:
    """Returns the lines that explain the tables of these scores, ending with their signatures."""
    used = signature_marks(scores)
    lower = ", ".join(dict.fromkeys(LABELS[metric] for metric, _ in used if metric in LOWER_IS_BETTER))
    how_to_read = "After ± is half the width of the 95% interval."
    if lower:
        how_to_read = f"Lower is better for {lower}. {how_to_read}"
    lines = [how_to_read]
    if any(score.get(MISMATCHED) is not None for score in scores):
        lines.append(MISMATCHED_NOTE)
    if not all(map(interval_of, scores)):
        lines.append(NO_INTERVAL_NOTE)
    if any(TER_BOUND_MARK in signature for _, signature in used):
        lines.append(TER_BOUND_NOTE)
    if any(score["details"].get("significant_drop") for score in scores):
        lines.append(f"{_DROP} marks a significant drop (p < 0.05) since the last evaluation of the very same rows.")
    if any(used.values()):
        lines.append("Scores of one metric with different numbers in brackets cannot be compared.")
    return lines + [f"{LABELS[metric]}{mark}: {signature}" for (metric, signature), mark in used.items()]


def _table(
    title: str, scores: Sequence[Record], marks: _Marks, leading: list[str], lead: Callable[[Record], list[Any]]
) -> ScoreTable:
    """Returns one row for each file of outputs. The first columns are headed `leading` and filled by `lead`."""
    rows = []
    split_runs = _runs_with_a_model_for_each_direction(scores)
    present = set(map(itemgetter("metric"), scores))
    metrics = [metric for metric in LABELS if metric in present]
    with_mismatched = {score["metric"] for score in scores if score.get(MISMATCHED) is not None}
    headings = []
    for name in metrics:
        headings += [LABELS[name], MISMATCHED] if name in with_mismatched else [LABELS[name]]
    for _, group in groupby(scores, key=itemgetter("hypotheses")):
        line = {score["metric"]: score for score in group}
        first = next(iter(line.values()))
        cells = []
        for name in metrics:
            cells.append(_cell(line[name], marks) if name in line else "")
            if name in with_mismatched:
                cells.append(mismatched_cell(line.get(name, {})))
        remarks = ["significant drop"] if title and any(_DROP in cell for cell in cells) else []
        if first["run"] in split_runs and first["details"].get("chosen"):
            remarks.append("used for this direction")
        if seen := seen_rows_remark(first["details"]):
            remarks.append(seen)
        remarks += [f"{count} {words}" for key, words in REMARKS.items() if (count := first["details"].get(key))]
        described = (
            first["test_set"],
            first["sentences"],
            first["test_set_hash"][:8],
            first["direction"],
            first["model"],
        )
        rows.append([*lead(first), *described, *cells, "; ".join(remarks)])
    return ScoreTable(title, [*leading, "test set", "rows", "hash", "direction", "model", *headings, ""], rows)


def mismatched_cell(score: Record) -> str:
    return "" if score.get(MISMATCHED) is None else f"{score[MISMATCHED]:.2f}"


def _runs_with_a_model_for_each_direction(scores: Sequence[Record]) -> set[str]:
    models = defaultdict(set)
    for score in scores:
        if score["details"].get("chosen"):
            models[score["run"]].add(score["model"])
    return {run for run, chosen in models.items() if len(chosen) > 1}


def _step(score: Record) -> int | str:
    step: int | None = score["details"]["step"]
    return "" if step is None else step


def _cell(score: Record, marks: _Marks) -> str:
    spread = f" ±{(ends[1] - ends[0]) / 2:.1f}" if (ends := interval_of(score)) else ""
    drop = _DROP if score["details"].get("significant_drop") else ""
    return f"{drop}{score['value']:.2f}{spread}{marks[score['metric'], score['signature']]}"


def _without_repeated_baselines(history: Sequence[Record]) -> list[Record]:
    identity = itemgetter("evaluates", "test_set", "test_set_hash", "direction", "metric", "signature")
    first = {identity(score): score["hypotheses"] for score in reversed(history) if score["model"] == BASELINE}
    kept = set(first.values())
    return [score for score in history if score["model"] != BASELINE or score["hypotheses"] in kept]
