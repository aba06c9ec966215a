"""An exported model's README: what it is, its measured scores, and the licence that it inherits."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.licences import first_model, licence_of
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.scoring.history import STARTING_STEP
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.scoring.stored import interval_of, seen_rows_remark
from lrmt.jobs.training.checkpoints import step_of

_LIBRARIES = {"merged": "transformers", "adapter": "peft", "ctranslate2": "ctranslate2"}

logger = logging.getLogger(__name__)


def public_name(model: TrainedModel) -> str:
    """Of its base. A folder's path would tell strangers about this machine."""
    return _without_path(model.recipe.model.base or "")


def model_card(model: TrainedModel, kind: str, scores: Sequence[Mapping[str, Any]], example: str | None) -> str:
    recipe, origin = model.recipe, first_model(model.recipe.model)
    is_speech, licence = recipe.task == "speech", licence_of(origin)
    is_on_hub = origin.base and not Path(origin.base).is_absolute()
    metadata = {
        "library_name": None if is_speech else _LIBRARIES[kind],
        "pipeline_tag": "automatic-speech-recognition" if is_speech else "translation",
        "base_model": origin.base if is_on_hub else None,
        "license": licence,
        "tags": ["lrmt-jobs", *dict.fromkeys(recipe.languages.model_dump().values())],
    }
    ways = " and ".join(f"{each.source} to {each.target}" for each in model.directions)
    task = f"Speech recognition for {recipe.languages.source}" if is_speech else f"Translation from {ways}"
    base = f"`{_without_path(origin.base)}`" if origin.base else None
    terms = (
        f"The base model, {base}, is licensed `{licence}`."
        if licence
        else f"No licence was found for {base}; check it."
    )
    if base and not licence:
        logger.warning(terms)
    earlier = "".join(f", then from the run `{each.run}`" for each in reversed(recipe.model.ancestors))
    parts = [
        "---\n" + yaml.safe_dump({key: value for key, value in metadata.items() if value}, allow_unicode=True) + "---",
        f"# {model.run}",
        f"{task}, trained with lrmt-jobs from {base or 'random weights'}{earlier}.",
        *_caveats(model),
        "## Scores",
        _score_table(scores),
        *[f"The baseline is {_baseline(recipe.model)}."] * bool(scores),
        "## Use",
        f"```python\n{example}\n```" if example else "`speech.json` names the base model; see the lrmt-jobs manual.",
        "## Licence",
        f"{terms if base else 'There is no base model.'} The training data's terms may also apply.",
    ]
    return "\n\n".join(parts) + "\n"


def _caveats(model: TrainedModel) -> list[str]:
    caveats = []
    if step_of(model.checkpoint) == STARTING_STEP:
        phase = model.checkpoint.parent.name
        caveats.append(f"Training did not help in the phase `{phase}`, so this is the model that it started from.")
    for direction in model.run_directions:
        if direction not in model.directions:
            caveats.append(f"The run also learned {direction.source} to {direction.target}, which is exported apart.")
    return caveats


def _score_table(scores: Sequence[Mapping[str, Any]]) -> str:
    if not scores:
        return "This checkpoint has not been scored."
    lines = [
        "| Test set | Rows | Hash | Direction | Model | Metric | Score | 95% interval | Signature |",
        "|---" * 9 + "|",
    ]
    for each in scores:
        interval = f"{ends[0]:.1f} to {ends[1]:.1f}" if (ends := interval_of(each)) else ""
        seen = f" ({remark})" if (remark := seen_rows_remark(each["details"])) else ""
        cells = [
            each["test_set"],
            f"{each['sentences']}{seen}",
            each["test_set_hash"][:8],
            each["direction"],
            each["model"],
        ]
        cells += [LABELS[each["metric"]], f"{each['value']:.2f}", interval, each["signature"].replace("|", "\\|")]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)


def _baseline(model: Model) -> str:
    if model.scratch:
        return "the source, copied"
    if model.parent:
        return f"the model of the earlier run `{model.parent.run}`"
    return "the frozen base model under a trained head" if model.baseline == "head" else "the base model, untouched"


def _without_path(base: str) -> str:
    return Path(base).name if Path(base).is_absolute() else base
