"""Test scores with their intervals, from phase to phase and from night to night."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.plots import style
from lrmt.jobs.scoring.names import LABELS, signature_marks
from lrmt.jobs.scoring.stored import StoredScore, includes_seen_rows, interval_of

_METRICS_SHOWN = ("chrf++", "bleu", "wer", "cer")
_MAX_LINES = 8


def draw_phases(scores: Sequence[StoredScore]) -> Figure:
    """Draws a run's own test scores, from its baseline to its last phase."""
    figure = _draw(scores, "Test scores by phase, with 95% intervals", position=lambda score: score["model"])
    for axes in figure.axes:
        axes.margins(x=0.15)
    return figure


def draw_nights(scores: Sequence[StoredScore]) -> Figure:
    """Draws the scores of later evaluations by date. A test set that has changed starts a new line."""
    trained = [score for score in scores if score["model"] != BASELINE]
    title = "Test scores over time, with 95% intervals"
    figure = _draw(trained, title, position=lambda score: datetime.fromisoformat(score["date"]))
    for axes in figure.axes:
        locator = AutoDateLocator(minticks=2, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.set_xlabel("UTC")
    return figure


def _draw(scores: Sequence[StoredScore], title: str, position: Callable[[StoredScore], Any]) -> Figure:
    """Draws one panel for each metric. `position` gives a score's place along the bottom."""
    metrics = [name for name in _METRICS_SHOWN if any(score["metric"] == name for score in scores)]
    lines = _comparable_scores(scores)
    latest_labels = list(lines)[-_MAX_LINES:]
    figure = Figure(figsize=(10.9, 3.6))
    figure.suptitle(title)
    handles = {}
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        for label, colour in zip(latest_labels, style.SERIES, strict=False):
            line = [score for score in lines[label] if score["metric"] == metric]
            if not line:
                continue
            positions = [position(score) for score in line]
            values = [score["value"] for score in line]
            below, above = zip(*map(_error_bar, line), strict=True)
            handles[label] = axes.errorbar(positions, values, [below, above], color=colour, marker="o", capsize=3)
        axes.set_ylabel(LABELS[metric])
        axes.grid(alpha=0.25)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=2, fontsize="small")
    return figure


def _comparable_scores(scores: Sequence[StoredScore]) -> dict[str, list[StoredScore]]:
    """Groups the scores that may be joined by a line, under that line's label in the legend."""
    marks = signature_marks(scores)
    lines = defaultdict(list)
    for score in scores:
        if score["metric"] not in _METRICS_SHOWN:
            continue
        label = f"{score['direction']}, {score['test_set']} ({score['test_set_hash'][:8]})"
        if mark := marks[score["metric"], score["signature"]]:
            label += f", {LABELS[score['metric']]}{mark}"
        if includes_seen_rows(score["details"]):
            label += ", with rows seen in training"
        lines[label].append(score)
    return lines


def _error_bar(score: StoredScore) -> tuple[float, float]:
    """Returns the bar's lengths below and above the score. They are NaN, which draws no bar, without an interval."""
    low, high = interval_of(score) or (math.nan, math.nan)
    return abs(score["value"] - low), abs(high - score["value"])
