"""The commonest mistakes in a test set's transcripts."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lrmt.jobs.plots import style
from lrmt.jobs.scoring.error_rates import confusions

_SHOWN = 15


def draw_confusions(transcripts: Sequence[tuple[str, str]]) -> Figure:
    """From (output, reference) pairs."""
    figure = Figure(figsize=(10, 5))
    outputs, references = zip(*transcripts, strict=True)
    for axes, (metric, title) in zip(figure.subplots(1, 2), {"cer": "Characters", "wer": "Words"}.items(), strict=True):
        commonest = confusions(metric, outputs, references).most_common(_SHOWN)
        labels = [
            " → ".join({"": "(nothing)", " ": "(space)"}.get(each, each[:24]) for each in pair) for pair, _ in commonest
        ]
        axes.barh(range(len(labels)), [count for _, count in commonest], color=style.TRAINED, tick_label=labels)
        axes.invert_yaxis()
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(title=f"{title}: said → written", xlabel="times in the test sets")
    return figure
