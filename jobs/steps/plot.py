"""Draw a run's pictures from what the earlier steps saved."""

from lrmt.jobs import files
from lrmt.jobs.plots.attention import draw_attention
from lrmt.jobs.plots.curves import PhaseCurves, draw_dev_scores, draw_loss
from lrmt.jobs.plots.style import save_png
from lrmt.jobs.reporting import Reporter
from lrmt.jobs.steps.contract import StepResult, StepSpec


def plot(spec: StepSpec, reporter: Reporter) -> StepResult:
    phases = []
    for phase in spec.recipe.phases:
        summary = files.read_json(spec.phase_summary(phase.name))
        curves = {
            name: {int(step): value for step, value in curve.items()} for name, curve in summary["curves"].items()
        }
        phases.append(PhaseCurves(phase.name, summary["dev_set"], summary["best_step"], curves))
    figures = {"loss": draw_loss(phases)}
    if measured := [phase for phase in phases if phase.dev_set]:
        model = spec.recipe.model
        kind = " (the source, copied)" if model.scratch else " (NF4, as in training)" * (model.quantization != "none")
        figures["dev-scores"] = draw_dev_scores(measured, f"baseline{kind}")
    figures["attention"] = draw_attention(**files.read_json(spec.attention_file))

    artifacts = []
    for name, figure in figures.items():
        path = spec.folder / "plots" / f"{name}.png"
        save_png(figure, path)
        reporter.log(f"Drew {path}")
        artifacts.append(str(path))
    return StepResult(artifacts=artifacts)
