"""Loss and dev scores over steps, with one column for each phase."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lrmt.jobs.plots import style
from lrmt.jobs.recipes.schema import Baseline
from lrmt.jobs.scoring.history import BASELINE_PREFIX, STARTING_STEP, lead_curve
from lrmt.jobs.scoring.names import LABELS

_MARK_POINTS_BELOW = 10  # A curve of fewer points gets a marker on each, since a single point draws no line.


class PhaseCurves(NamedTuple):
    """What was logged in one phase. `curves` holds the values by metric and then by step."""

    name: str
    dev_set: str | None
    best_step: int | None
    curves: Mapping[str, Mapping[int, float]]


def draw_curves(phases: Sequence[PhaseCurves], baseline: Baseline, quantised: bool) -> dict[str, Figure]:
    """Returns the figure `loss` and, if any phase has a dev set, the figure `dev-scores`.

    `baseline`, and whether the base model was quantised in training, decide how the legend describes the baseline.
    """
    figures = {"loss": _draw_loss(phases)}
    with_dev_set = [phase for phase in phases if lead_curve(phase.curves)]
    if with_dev_set:
        figures["dev-scores"] = _draw_dev_scores(with_dev_set, _baseline_label(baseline, quantised))
    return figures


def _baseline_label(baseline: Baseline, quantised: bool) -> str:
    if baseline is Baseline.COPIED_SOURCE:
        return "baseline (the source, copied)"
    if quantised:
        return "baseline (NF4, as in training)"
    return "baseline"


def _draw_loss(phases: Sequence[PhaseCurves]) -> Figure:
    figure, (row,) = _panels(1, len(phases))
    for axes, phase in zip(row, phases, strict=True):
        training = phase.curves["loss"]
        marker = "o" if len(training) < _MARK_POINTS_BELOW else None
        axes.plot(*_points(training), color=style.TRAINED, linewidth=1.2, marker=marker, label="training")
        if dev := phase.curves.get("dev_loss"):
            label = f"dev ({phase.dev_set})" if phase.dev_set else "dev"
            axes.plot(*_points(dev), "o-", color=style.DEV, label=label)
        axes.set(title=f"Phase {phase.name}", ylabel="loss per token")
        axes.legend()
    return figure


def _draw_dev_scores(phases: Sequence[PhaseCurves], baseline_label: str) -> Figure:
    """Draws one row of panels for each metric."""
    labels = {f"dev_{name}": label for name, label in LABELS.items() if f"dev_{name}" in phases[0].curves}
    figure, grid = _panels(len(labels), len(phases))
    for row, (metric, label) in zip(grid, labels.items(), strict=True):
        for axes, phase in zip(row, phases, strict=True):
            scores = phase.curves[metric]
            axes.plot(*_points(scores), "o-", color=style.TRAINED, label="trained")
            if baseline := phase.curves.get(BASELINE_PREFIX + metric):
                axes.axhline(baseline[STARTING_STEP], color=style.BASELINE, linestyle="--", label=baseline_label)
            best = phase.best_step
            if best is not None and best in scores:
                axes.plot(best, scores[best], "*", color=style.DEV, markersize=15, label="best checkpoint")
            rows = f"dev rows of {phase.dev_set}" if phase.dev_set else "dev rows"
            axes.set(title=f"Phase {phase.name}, {rows}", ylabel=label)
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize="small")
    return figure


def _panels(rows: int, columns: int) -> tuple[Figure, Any]:
    """Returns a figure and its array of axes, with shape [rows, columns], each with steps along the bottom."""
    figure = Figure(figsize=(1.5 + 4.5 * columns, 0.8 + 3 * rows))
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.grid(alpha=0.25)
    return figure, grid


def _points(curve: Mapping[int, float]) -> tuple[list[int], list[float]]:
    return list(curve), list(curve.values())
