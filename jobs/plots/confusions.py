"""The commonest mistakes in a test set's transcripts."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lrmt.jobs.plots import style
from lrmt.jobs.scoring.error_rates import confusions

_MISTAKES_SHOWN = 15
_MAX_LABEL_CHARACTERS = 24
_PANEL_TITLES = {"cer": "Characters", "wer": "Words"}
_INVISIBLE = {"": "(nothing)", " ": "(space)"}


def draw_confusions(transcripts: Sequence[tuple[str, str]]) -> Figure:
    """Draws the commonest mistakes in characters and in words, from normalised outputs and their references."""
    figure = Figure(figsize=(10, 5))
    outputs, references = zip(*transcripts, strict=True)
    for axes, (metric, title) in zip(figure.subplots(1, 2), _PANEL_TITLES.items(), strict=True):
        commonest = confusions(metric, outputs, references).most_common(_MISTAKES_SHOWN)
        labels = [f"{_label(said)} → {_label(written)}" for (said, written), _ in commonest]
        axes.barh(range(len(labels)), [count for _, count in commonest], color=style.TRAINED, tick_label=labels)
        axes.invert_yaxis()
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(title=f"{title}: said → written", xlabel="times in the test sets")
    return figure


def _label(unit: str) -> str:
    return _INVISIBLE.get(unit, unit[:_MAX_LABEL_CHARACTERS])
