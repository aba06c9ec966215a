"""Test scores with their intervals, from phase to phase and from night to night."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from lrmt.jobs.plots import style
from lrmt.jobs.scoring.names import LABELS, signature_marks
from lrmt.jobs.scoring.stored import includes_seen_rows, interval_of

Scores = Sequence[Mapping[str, Any]]
_SHOWN = ("chrf++", "bleu", "wer", "cer")
_MOST_LINES = 8


def draw_phases(scores: Scores) -> Figure:
    figure = _draw(scores, "Test scores by phase, with 95% intervals", lambda score: score["model"])
    for axes in figure.axes:
        axes.margins(x=0.15)
    return figure


def draw_nights(scores: Scores) -> Figure:
    """Of evaluations. A test set that has changed starts a new line."""
    trained = [score for score in scores if score["model"] != "baseline"]
    figure = _draw(trained, "Test scores over time, with 95% intervals", lambda s: datetime.fromisoformat(s["date"]))
    for axes in figure.axes:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.set_xlabel("UTC")
    return figure


def _draw(scores: Scores, title: str, place_of: Callable[[Mapping[str, Any]], Any]) -> Figure:
    metrics = [name for name in _SHOWN if any(score["metric"] == name for score in scores)]
    figure = Figure(figsize=(10.9, 3.6))
    figure.suptitle(title)
    marks, lines = signature_marks(scores), defaultdict(list)
    for score in (score for score in scores if score["metric"] in metrics):
        mark = marks[score["metric"], score["signature"]]
        way = f", {LABELS[score['metric']]}{mark}" if mark else ""
        if includes_seen_rows(score["details"]):
            way += ", with rows seen in training"
        lines[f"{score['direction']}, {score['test_set']} ({score['test_set_hash'][:8]}){way}"].append(score)
    handles = {}
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        for label, colour in zip(list(lines)[-_MOST_LINES:], style.SERIES, strict=False):
            if line := [each for each in lines[label] if each["metric"] == metric]:
                values, places = [each["value"] for each in line], list(map(place_of, line))
                spread = list(zip(*map(_error_bar, line), strict=True))
                handles[label] = axes.errorbar(places, values, spread, color=colour, marker="o", capsize=3)
        axes.set_ylabel(LABELS[metric])
        axes.grid(alpha=0.25)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=2, fontsize="small")
    return figure


def _error_bar(score: Mapping[str, Any]) -> tuple[float, float]:
    """Returns its lengths below and above the score. matplotlib draws no bar for NaN."""
    low, high = interval_of(score) or (math.nan, math.nan)
    return abs(score["value"] - low), abs(high - score["value"])
