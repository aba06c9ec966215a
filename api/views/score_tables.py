"""Scores arranged in tables, for the terminal and the browser alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from lrmt.api.views.wording import Record, local_time
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.languages.names import direction_in_words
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
    "Mismatched (mism.) is the score on its left against the wrong references: what looking like the language earns."
)
_SHORT_HEADINGS = {MISMATCHED: "mism."}
NUMERIC_COLUMNS = ("rows", "step", MISMATCHED, *_SHORT_HEADINGS.values(), *LABELS.values())
_PLACE = itemgetter("test_set", "direction", "test_set_hash")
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
    marks = signature_marks(scores)
    own, histories = _own_and_histories(scores)
    described = ["test set", "rows", "hash", "direction", "model"]

    def describe(score: Record) -> list[Any]:
        return [score["test_set"], score["sentences"], score["test_set_hash"][:8], score["direction"], score["model"]]

    tables = []
    if own:
        tables.append(_table("", own, marks, ["run", *described], lambda score: [score["run"], *describe(score)]))
    for title, history in histories.items():
        tables.append(
            _table(
                title,
                history,
                marks,
                ["evaluated", "run", "step", *described],
                lambda score: [local_time(score["evaluated_at"]), score["evaluates"], _step(score), *describe(score)],
            )
        )
    return tables


def narrow_tables(scores: Sequence[Record], with_hashes: bool = False) -> list[ScoreTable]:
    """Returns the same scores for a narrow screen. What the rows of a table share stands once, in its title."""
    marks = signature_marks(scores)
    own, histories = _own_and_histories(scores)
    tables = []
    for history_title, listed in {"": own, **histories}.items():
        groups: dict[tuple[str, ...], list[Record]] = defaultdict(list)
        for score in listed:
            groups[score.get("evaluates", score["run"]), *_PLACE(score)].append(score)
        names = Counter(key[:-1] for key in groups)
        for key, group in groups.items():
            run, test_set, direction, rows_hash = key
            # A file that has changed gives two test sets of one name.
            shown_hash = f", hash {rows_hash[:8]}" if with_hashes or names[key[:-1]] > 1 else ""
            rows = f"{group[0]['sentences']:,} rows of {test_set}{shown_hash}"
            place = f"{direction_in_words(direction, with_codes=True)}, {rows}"
            if history_title:
                table = _table(f"{history_title}, {run}: {place}", group, marks, ["evaluated", "model"], _when_and_what)
            else:
                table = _table(f"{run}: {place}", group, marks, ["model"], lambda score: [score["model"]])
            tables.append(table._replace(headings=[_SHORT_HEADINGS.get(each, each) for each in table.headings]))
    return tables


def _own_and_histories(scores: Sequence[Record]) -> tuple[list[Record], dict[str, list[Record]]]:
    """Returns the runs' own scores, and by title those of each schedule. Scores that can be compared stand together."""
    own: list[Record] = []
    histories: dict[str, list[Record]] = defaultdict(list)
    for score in scores:
        if "schedule" not in score:
            own.append(score)
        else:
            histories[f"Schedule {score['schedule']}" if score["schedule"] else "Evaluations on demand"].append(score)
    by_set = itemgetter("test_set", "direction")
    own = [score for _, of_run in groupby(own, key=itemgetter("run")) for score in sorted(of_run, key=by_set)]
    return own, {title: _without_repeated_baselines(sorted(each, key=by_set)) for title, each in histories.items()}


def _when_and_what(score: Record) -> list[str]:
    step = _step(score)
    return [local_time(score["evaluated_at"]), score["model"] + (f" {step:,}" if step != "" else "")]


def legend(scores: Sequence[Record], with_signatures: bool = True) -> list[str]:
    """Returns the lines that explain the tables of these scores, which may end with their signatures."""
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
    return lines + signature_lines(scores) if with_signatures else lines


def signature_lines(scores: Sequence[Record]) -> list[str]:
    return [f"{LABELS[metric]}{mark}: {signature}" for (metric, signature), mark in signature_marks(scores).items()]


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
        remarks = ["significant drop"] if any(_DROP in cell for cell in cells) else []
        if first["run"] in split_runs and first["details"].get("chosen"):
            remarks.append("used for this direction")
        if seen := seen_rows_remark(first["details"]):
            remarks.append(seen)
        if first["details"].get("engine") != "copy":  # It goes without saying that a copied source is copied.
            remarks += [f"{count} {words}" for key, words in REMARKS.items() if (count := first["details"].get(key))]
        rows.append([*lead(first), *cells, "; ".join(remarks)])
    return ScoreTable(title, [*leading, *headings, ""], rows)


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
