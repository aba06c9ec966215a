"""Draw a run's pictures from what the earlier steps saved."""

from lrmt.jobs import files
from lrmt.jobs.plots.attention import draw_attention
from lrmt.jobs.plots.confusions import draw_confusions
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
    if spec.recipe.task == "translation":
        figures["attention"] = draw_attention(**files.read_json(spec.attention_file))
    elif transcripts := _scored_transcripts(spec):
        figures["confusions"] = draw_confusions(transcripts)

    artifacts = []
    for name, figure in figures.items():
        path = spec.folder / "plots" / f"{name}.png"
        save_png(figure, path)
        reporter.log(f"Drew {path}")
        artifacts.append(str(path))
    return StepResult(artifacts=artifacts)


def _scored_transcripts(spec: StepSpec) -> list[tuple[str, str]]:
    """The last phase's (output, reference) on all test sets."""
    paths = sorted(spec.folder.glob(f"hypotheses/*/*/{spec.recipe.phases[-1].name}.txt"))
    lines = (
        zip(files.read_lines(path), files.read_lines(path.with_name("test.reference")), strict=True) for path in paths
    )
    return [pair for pairs in lines for pair in pairs if pair[1]]
