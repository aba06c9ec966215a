"""An exported model's README: what it is, its measured scores, and the licence that it inherits."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from lrmt.jobs.exporting.export_scores import EXPORT_SCORE_COLUMNS, ExportScore
from lrmt.jobs.exporting.options import ExportOptions
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.licences import first_model, licence_of, licensed_model
from lrmt.jobs.recipes.models import RUN_PREFIX, Model
from lrmt.jobs.recipes.schema import Baseline, Recipe
from lrmt.jobs.scoring.history import STARTING_STEP
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.scoring.stored import interval_of, seen_rows_remark
from lrmt.jobs.training.checkpoints import step_of

_SCORE_COLUMNS = ("Test set", "Rows", "Hash", "Direction", "Model", "Metric", "Score", "95% interval", "Signature")
_BASELINES = {
    Baseline.BASE_MODEL: "the base model, untouched",
    Baseline.TRAINED_HEAD: "the frozen base model under a trained head",
    Baseline.COPIED_SOURCE: "the source, copied",
}

logger = logging.getLogger(__name__)


def public_name(model: TrainedModel) -> str:
    """Returns the base model's name, without any path that would tell strangers about this machine."""
    return _without_path(model.recipe.model)


def model_card(
    model: TrainedModel,
    library: str | None,
    options: ExportOptions,
    export_scores: Sequence[ExportScore],
    scores: Sequence[Mapping[str, Any]],
    verdict: Sequence[str],
    usage: str,
) -> str:
    """Returns the card as Markdown. `library` is the one that loads the model, and `usage` shows how.

    `export_scores` are those of the written files. `scores` and `verdict` are those of the run's checkpoint.
    """
    recipe = model.recipe
    origin = first_model(recipe.model)  # If the run built on other runs, this is what the first of them started from.
    licence = licence_of(origin)
    metadata = {
        "library_name": library,
        "pipeline_tag": model.base.family.pipeline_tag,
        "base_model": None if origin.is_local_folder else origin.base,
        "license": licence,
        "tags": ["lrmt-jobs", *recipe.language_codes],
    }
    front_matter = yaml.safe_dump({key: value for key, value in metadata.items() if value}, allow_unicode=True)

    base = f"`{_without_path(origin)}`" if origin.base else None
    earlier_runs = "".join(f", then from the run `{each.run}`" for each in reversed(recipe.model.ancestors))
    if origin.teacher:
        earlier_runs = f" on the translations of the run `{origin.teacher.removeprefix(RUN_PREFIX)}`{earlier_runs}"
    purpose = model.base.family.purpose(model.directions)
    paragraphs = [
        f"---\n{front_matter}---",
        f"# {model.run}",
        f"{purpose}, trained with lrmt-jobs from {base or 'random weights'}{earlier_runs}.",
        *_caveats(model, options),
        *([f"**Verdict on the run's checkpoint.** {' '.join(verdict)}"] if verdict else []),
        "## Scores of this export",
        *_export_scores(export_scores),
        "## Scores of the run's checkpoint",
        "lrmt-jobs measured these before the model was exported.",
        *_scores(scores, recipe),
        "## Use",
        usage,
        "## Licence",
        f"{_base_terms(licensed_model(origin), licence)} The training data's terms may also apply.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _caveats(model: TrainedModel, options: ExportOptions) -> list[str]:
    caveats = []
    if options.int8:
        caveats.append("Its weights are quantised to int8.")
    if options.trim_vocabulary:
        caveats.append("Its vocabulary is trimmed to the run's languages, so it cannot read or write other scripts.")
    if step_of(model.checkpoint) == STARTING_STEP:
        phase = model.checkpoint.parent.name
        caveats.append(f"Training did not help in the phase `{phase}`, so this is the model that it started from.")
    for direction in model.run_directions:
        if direction not in model.directions:
            caveats.append(f"The run also learned {direction.source} to {direction.target}, which is exported apart.")
    return caveats


def _export_scores(scores: Sequence[ExportScore]) -> list[str]:
    if not scores:
        return ["These files have not been scored."]
    table = _table(EXPORT_SCORE_COLUMNS, [score.cells for score in scores])
    return ["These files were loaded and scored. The checkpoint's score beside theirs is for the same rows.", table]


def _scores(scores: Sequence[Mapping[str, Any]], recipe: Recipe) -> list[str]:
    if not scores:
        return ["This checkpoint has not been scored."]
    table = _table(_SCORE_COLUMNS, [_score_cells(score) for score in scores])
    parent = recipe.model.parent
    baseline = f"the model of the earlier run `{parent.run}`" if parent else _BASELINES[recipe.baseline]
    return [table, f"The baseline is {baseline}."]


def _score_cells(score: Mapping[str, Any]) -> list[str]:
    interval = interval_of(score)
    mismatched = score["details"].get("mismatched")
    remark = seen_rows_remark(score["details"])
    return [
        score["test_set"],
        f"{score['sentences']} ({remark})" if remark else str(score["sentences"]),
        score["test_set_hash"][:8],
        score["direction"],
        score["model"],
        LABELS[score["metric"]],
        f"{score['value']:.2f}" + ("" if mismatched is None else f" ({mismatched:.2f} mismatched)"),
        f"{interval[0]:.1f} to {interval[1]:.1f}" if interval else "",
        score["signature"].replace("|", "\\|"),
    ]


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join([_table_row(columns), "|---" * len(columns) + "|", *map(_table_row, rows)])


def _table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _base_terms(licensed: Model, licence: str | None) -> str:
    """Returns a sentence on the licence of the base model, or a teacher's, and warns the user if none was found."""
    if not licensed.base:
        return "There is no base model."
    base = f"`{_without_path(licensed)}`"
    if licence:
        return f"The base model, {base}, is licensed `{licence}`."
    terms = f"No licence was found for {base}; check it."
    logger.warning(terms)
    return terms


def _without_path(model: Model) -> str:
    name = model.base or ""
    return Path(name).name if model.is_local_folder else name
