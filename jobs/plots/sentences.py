"""How scores spread over a test set's sentences, and how they vary with length.

Both figures take `models`, which holds the baseline's outputs and then the trained model's, by the name to show.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrmt.jobs.plots import style
from lrmt.jobs.scoring.metrics import Measurement
from lrmt.jobs.scoring.names import LABELS, LOWER_IS_BETTER
from lrmt.jobs.scoring.outputs import Outputs

_LENGTH_BUCKETS = 5
_MAX_POINTS = 3000
_BOOTSTRAP_SAMPLES = 200


def draw_distributions(title: str, models: Mapping[str, Outputs], metrics: Sequence[str]) -> Figure:
    """Draws a histogram of the sentences' scores under each of two or more metrics."""
    figure = Figure(figsize=(1 + 3.3 * len(metrics), 3.4))
    figure.suptitle(title)
    for axes, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
        for (name, outputs), colour in zip(models.items(), style.BEFORE_AND_AFTER, strict=False):
            values = outputs.measure(metric).by_sentence().clip(max=100)
            axes.hist(values, np.linspace(0, 100, 21).tolist(), color=colour, alpha=0.55, label=name)
        label = f"{LABELS[metric]} of a sentence"
        if metric in LOWER_IS_BETTER:  # These are error rates, which can be over 100.
            label += ", up to 100"
        axes.set(xlabel=label, ylabel="sentences")
    figure.axes[0].legend()
    return figure


def draw_lengths(title: str, models: Mapping[str, Outputs], metrics: tuple[str, str], by_source: bool) -> Figure:
    """Draws sentences' scores by length, buckets' scores by length, and outputs' lengths against references'.

    `metrics` names the metric for single sentences and then the one for buckets of them. Lengths are in words, and
    scores are placed by the length of the source if `by_source` is set, or else by that of the reference.
    """
    sentence_metric, bucket_metric = metrics
    figure = Figure(figsize=(10.9, 3.4))
    figure.suptitle(title)
    sentence_axes, bucket_axes, length_axes = figure.subplots(1, 3)
    longest_reference = 1
    for (name, outputs), colour in zip(models.items(), style.BEFORE_AND_AFTER, strict=False):
        reference_lengths = _word_counts(outputs.references)
        output_lengths = _word_counts(outputs.written)
        lengths = _word_counts(outputs.sources) if by_source else reference_lengths
        sentence_scores = outputs.measure(sentence_metric).by_sentence()
        dots = {"s": 9, "color": colour, "alpha": 0.35, "linewidths": 0, "label": name}
        sentence_axes.scatter(lengths[:_MAX_POINTS], sentence_scores[:_MAX_POINTS], **dots)
        length_axes.scatter(reference_lengths[:_MAX_POINTS], output_lengths[:_MAX_POINTS], **dots)
        _draw_buckets(bucket_axes, outputs.measure(bucket_metric), lengths, name, colour)
        longest_reference = max(longest_reference, int(reference_lengths.max()))

    length_label = "words in the source" if by_source else "words in the reference"
    sentence_axes.set(xlabel=length_label, ylabel=f"{LABELS[sentence_metric]} of a sentence")
    bucket_axes.set(xlabel=length_label, ylabel=f"{LABELS[bucket_metric]} ± standard error")
    bucket_axes.tick_params("x", labelsize="small")
    bucket_axes.legend()
    length_axes.plot([0, longest_reference], [0, longest_reference], color=style.DEV, linewidth=1)
    length_axes.set(xlabel="words in the reference", ylabel="words in the output")
    return figure


def _draw_buckets(axes: Axes, measurement: Measurement, lengths: np.ndarray, name: str, colour: str) -> None:
    """Groups the sentences by length into buckets of about equal size, and draws each bucket's score."""
    edges = np.quantile(lengths, np.arange(1, _LENGTH_BUCKETS) / _LENGTH_BUCKETS)
    buckets = np.searchsorted(edges, lengths)  # [sentences]
    labels, scores, standard_errors = [], [], []
    for bucket in np.unique(buckets):
        rows = np.flatnonzero(buckets == bucket)
        of_bucket = measurement.of_rows(rows)
        labels.append(f"{lengths[rows].min()}–{lengths[rows].max()}\nn={len(rows)}")
        scores.append(of_bucket.value)
        standard_errors.append(of_bucket.resampled(_BOOTSTRAP_SAMPLES).std())
    axes.errorbar(labels, scores, standard_errors, color=colour, marker="o", capsize=3, label=name)


def _word_counts(sentences: Sequence[str]) -> np.ndarray:
    return np.array([len(each.split()) for each in sentences])
