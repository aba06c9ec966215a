"""Draw a run's pictures from what the earlier steps saved."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from lrmt.jobs.core import files
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.plots.attention import draw_attention
from lrmt.jobs.plots.confusions import draw_confusions
from lrmt.jobs.plots.curves import PhaseCurves, draw_curves
from lrmt.jobs.plots.progress import draw_phases
from lrmt.jobs.plots.sentences import draw_distributions, draw_lengths
from lrmt.jobs.plots.style import font_notes, letters_without_a_font, save_png
from lrmt.jobs.recipes.schema import BASELINE
from lrmt.jobs.scoring.outputs import Outputs
from lrmt.jobs.scoring.stored import chosen_models
from lrmt.jobs.steps.contract import StepResult, StepSpec


def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    artifacts, lacking = [], set()
    for name, figure in _figures(spec):
        report_or_stop(reporter, 0.0, f"drawing {name}")
        path = spec.folder / "plots" / f"{name}.png"
        save_png(figure, path)
        reporter.log(f"Drew {path}")
        artifacts.append(str(path))
        lacking |= letters_without_a_font(figure)
    return StepResult(notes=font_notes(lacking), artifacts=artifacts)


def _figures(spec: StepSpec) -> Iterator[tuple[str, Figure]]:
    recipe, phases = spec.recipe, []
    for phase in recipe.phases:
        summary = files.read_json(spec.phase_summary(phase.name))
        curves = {name: {int(step): value for step, value in each.items()} for name, each in summary["curves"].items()}
        phases.append(PhaseCurves(phase.name, summary["dev_set"], summary["best_step"], curves))
    yield from draw_curves(phases, recipe.model.model_dump()).items()
    if recipe.task == "translation":
        yield "attention", draw_attention(**files.read_json(spec.attention_file))
    if scores := spec.saved_scores():
        yield "phases", draw_phases(scores)
        yield from _of_test_sets(spec, scores)


def _of_test_sets(spec: StepSpec, scores: list[dict[str, Any]]) -> Iterator[tuple[str, Figure]]:
    """Draws the model that is used for each direction beside the baseline, on the rows that were not trained on."""
    is_speech, transcripts = spec.recipe.task == "speech", list[tuple[str, str]]()
    chosen = chosen_models(scores, spec.recipe)
    by_model = {(score["test_set"], score["direction"], score["model"]): score for score in scores}
    for name, direction in dict.fromkeys(key[:2] for key in by_model):
        models = {model: Outputs.unseen(by_model[name, direction, model]) for model in (BASELINE, chosen[direction])}
        trained = models[chosen[direction]]
        if not trained.written:
            continue
        title, suffix = f"Test set {name}, {direction}", f"{name}.{direction}"
        spread, by_length = (
            (("wer", "cer"), ("cer", "wer")) if is_speech else (("bleu", "chrf", "ter"), ("chrf++", "bleu"))
        )
        yield f"sentences.{suffix}", draw_distributions(title, models, spread)
        yield f"lengths.{suffix}", draw_lengths(title, models, by_length, by_source=not is_speech)
        transcripts += zip(trained.written, trained.references, strict=True)
    if is_speech and transcripts:
        yield "confusions", draw_confusions(transcripts)
