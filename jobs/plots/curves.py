"""Loss and dev scores over steps, one column for each phase."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lrmt.jobs.plots import style
from lrmt.jobs.scoring.history import BASELINE_PREFIX, lead_curve
from lrmt.jobs.scoring.names import LABELS


class PhaseCurves(NamedTuple):
    name: str
    dev_set: str | None
    best_step: int | None
    curves: Mapping[str, Mapping[int, float]]


def draw_curves(phases: Sequence[PhaseCurves], model: Mapping[str, Any]) -> dict[str, Figure]:
    """`model` is the recipe's."""
    figures = {"loss": _draw_loss(phases)}
    if measured := [phase for phase in phases if lead_curve(phase.curves)]:
        kind = (
            " (the source, copied)"
            if model.get("scratch")
            else " (NF4, as in training)" * (model["quantization"] != "none")
        )
        figures["dev-scores"] = _draw_dev_scores(measured, f"baseline{kind}")
    return figures


def _draw_loss(phases: Sequence[PhaseCurves]) -> Figure:
    figure, (row,) = _panels(1, len(phases))
    for axes, phase in zip(row, phases, strict=True):
        training = phase.curves["loss"]
        marker = "o" if len(training) < 10 else None
        axes.plot(*_points(training), color=style.TRAINED, linewidth=1.2, marker=marker, label="training")
        if dev := phase.curves.get("dev_loss"):
            axes.plot(*_points(dev), "o-", color=style.DEV, label="dev" + f" ({phase.dev_set})" * bool(phase.dev_set))
        axes.set(title=f"Phase {phase.name}", ylabel="loss per token")
        axes.legend()
    return figure


def _draw_dev_scores(phases: Sequence[PhaseCurves], baseline: str) -> Figure:
    measured = {f"dev_{name}": label for name, label in LABELS.items() if f"dev_{name}" in phases[0].curves}
    figure, grid = _panels(len(measured), len(phases))
    for row, (metric, label) in zip(grid, measured.items(), strict=True):
        for axes, phase in zip(row, phases, strict=True):
            scores = phase.curves[metric]
            axes.plot(*_points(scores), "o-", color=style.TRAINED, label="trained")
            if floor := phase.curves.get(BASELINE_PREFIX + metric):
                axes.axhline(floor[0], color=style.BASELINE, linestyle="--", label=baseline)
            if (best := phase.best_step) is not None and best in scores:
                axes.plot(best, scores[best], "*", color=style.DEV, markersize=15, label="best checkpoint")
            axes.set(title=f"Phase {phase.name}, dev rows" + f" of {phase.dev_set}" * bool(phase.dev_set), ylabel=label)
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize="small")
    return figure


def _panels(rows: int, columns: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(1.5 + 4.5 * columns, 0.8 + 3 * rows))
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.grid(alpha=0.25)
    return figure, grid


def _points(curve: Mapping[int, float]) -> tuple[list[int], list[float]]:
    return list(curve), list(curve.values())
