"""How scores spread over a test set's sentences, and how they go with length."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from lrmt.jobs.plots import style
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.scoring.outputs import Outputs

_BUCKETS = 5
_MOST_POINTS = 3000


def draw_distributions(title: str, models: Mapping[str, Outputs], metrics: Sequence[str]) -> Figure:
    figure = Figure(figsize=(1 + 3.3 * len(metrics), 3.4))
    figure.suptitle(title)
    for axes, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
        for (name, outputs), colour in zip(models.items(), style.BEFORE_AND_AFTER, strict=False):
            values = outputs.measure(metric).by_sentence().clip(max=100)
            axes.hist(values, np.linspace(0, 100, 21).tolist(), color=colour, alpha=0.55, label=name)
        axes.set(xlabel=f"{LABELS[metric]} of a sentence" + ", up to 100" * metric.endswith("er"), ylabel="sentences")
    figure.axes[0].legend()
    return figure


def draw_lengths(title: str, models: Mapping[str, Outputs], metrics: tuple[str, str], by_source: bool) -> Figure:
    """`metrics` are for single sentences, then for buckets of them. Lengths are in words."""
    figure = Figure(figsize=(10.9, 3.4))
    figure.suptitle(title)
    scores, buckets, lengths = figure.subplots(1, 3)
    side, longest = "source" if by_source else "reference", 1
    for (name, outputs), colour in zip(models.items(), style.BEFORE_AND_AFTER, strict=False):
        wanted, written = _words(outputs.references), _words(outputs.written)
        given, shown = _words(outputs.sources) if by_source else wanted, slice(_MOST_POINTS)
        dots = {"s": 9, "color": colour, "alpha": 0.35, "linewidths": 0, "label": name}
        scores.scatter(given[shown], outputs.measure(metrics[0]).by_sentence()[shown], **dots)
        lengths.scatter(wanted[shown], written[shown], **dots)
        longest, whole = max(longest, int(wanted.max())), outputs.measure(metrics[1])
        bucket_of = np.searchsorted(np.quantile(given, np.arange(1, _BUCKETS) / _BUCKETS), given)
        groups = [bucket_of == bucket for bucket in np.unique(bucket_of)]
        parts = [whole.of_rows(rows) for rows in groups]
        labels = [f"{given[rows].min()}–{given[rows].max()}\nn={rows.sum()}" for rows in groups]
        errors = [part.resampled(200).std() for part in parts]
        buckets.errorbar(
            labels, [part.value for part in parts], errors, color=colour, marker="o", capsize=3, label=name
        )
    scores.set(xlabel=f"words in the {side}", ylabel=f"{LABELS[metrics[0]]} of a sentence")
    buckets.set(xlabel=f"words in the {side}", ylabel=f"{LABELS[metrics[1]]} ± standard error")
    buckets.tick_params("x", labelsize="small")
    buckets.legend()
    lengths.plot([0, longest], [0, longest], color=style.DEV, linewidth=1)
    lengths.set(xlabel="words in the reference", ylabel="words in the output")
    return figure


def _words(sentences: Sequence[str]) -> np.ndarray:
    return np.array([len(each.split()) for each in sentences])
