"""Draw a run's pictures from what the earlier steps saved."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from lrmt.jobs.core import files
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.plots.attention import draw_attention
from lrmt.jobs.plots.curves import PhaseCurves, draw_curves
from lrmt.jobs.plots.progress import draw_phases
from lrmt.jobs.plots.sentences import draw_distributions, draw_lengths
from lrmt.jobs.plots.style import font_notes, letters_without_a_font, save_png
from lrmt.jobs.scoring.outputs import Outputs
from lrmt.jobs.scoring.stored import chosen_models
from lrmt.jobs.steps.contract import StepResult, StepSpec


def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    """Writes each picture to the run's `plots` folder, and notes any letters that no installed font has."""
    artifacts = []
    letters_lacking: set[str] = set()
    for name, figure in _figures(spec):
        report_or_stop(reporter, 0.0, f"drawing {name}")
        path = spec.folder / "plots" / f"{name}.png"
        save_png(figure, path)
        reporter.log(f"Drew {path}")
        artifacts.append(str(path))
        letters_lacking |= letters_without_a_font(figure)
    return StepResult(notes=font_notes(letters_lacking), artifacts=artifacts)


def _figures(spec: StepSpec) -> Iterator[tuple[str, Figure]]:
    phases = [_phase_curves(spec, phase.name) for phase in spec.recipe.phases]
    if phases:
        quantised = spec.recipe.model.quantization != "none"
        yield from draw_curves(phases, spec.recipe.baseline, quantised).items()
    if spec.attention_file.exists():
        yield "attention", draw_attention(**files.read_json(spec.attention_file))
    if scores := spec.saved_scores():
        yield "phases", draw_phases(scores)
        yield from _test_set_figures(spec, scores)


def _phase_curves(spec: StepSpec, phase: str) -> PhaseCurves:
    summary = spec.read_phase_summary(phase)
    # JSON has turned the steps into strings.
    curves = {name: {int(step): value for step, value in curve.items()} for name, curve in summary["curves"].items()}
    return PhaseCurves(phase, summary["dev_set"], summary["best_step"], curves)


def _test_set_figures(spec: StepSpec, scores: list[dict[str, Any]]) -> Iterator[tuple[str, Figure]]:
    """Draws the model that is used for each direction beside the baseline, on the rows that were not trained on."""
    task = spec.task
    chosen = chosen_models(scores, spec.recipe)
    score_of = {(score["test_set"], score["direction"], score["model"]): score for score in scores}
    all_rows: list[tuple[str, str]] = []
    for name, direction in dict.fromkeys((score["test_set"], score["direction"]) for score in scores):
        models = {model: Outputs.unseen(score_of[name, direction, model]) for model in (BASELINE, chosen[direction])}
        trained = models[chosen[direction]]
        if not trained.written:
            continue
        title = f"Test set {name}, {direction}"
        yield f"sentences.{name}.{direction}", draw_distributions(title, models, task.distribution_metrics)
        by_length = draw_lengths(title, models, task.length_metrics, by_source=task.inputs_are_text)
        yield f"lengths.{name}.{direction}", by_length
        words = trained.normaliser.words
        all_rows += zip(map(words, trained.written), map(words, trained.references), strict=True)
    if all_rows:
        yield from task.error_figures(all_rows).items()
