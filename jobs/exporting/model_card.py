"""An exported model's README: what it is, its measured scores, and the licence that it inherits."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from lrmt.jobs.recipes.models import Model
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.trained_model import TrainedModel

_LIBRARIES = {"merged": "transformers", "adapter": "peft", "ctranslate2": "ctranslate2"}


def public_name(model: TrainedModel) -> str:
    """Of its base. A folder's path would tell strangers about this machine."""
    return _without_path(model.recipe.model.base or "")


def model_card(model: TrainedModel, kind: str, scores: Sequence[Mapping[str, Any]], example: str | None) -> str:
    recipe, origin = model.recipe, _origin(model.recipe.model)
    is_speech, licence = recipe.task == "speech", _licence(origin)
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
    parts = [
        "---\n" + yaml.safe_dump({key: value for key, value in metadata.items() if value}, allow_unicode=True) + "---",
        f"# {model.run}",
        f"{task}, trained with lrmt-jobs from {base or 'random weights'}.",
        "## Scores",
        _score_table(scores),
        "## Use",
        f"```python\n{example}\n```" if example else "`speech.json` names the base model; see the lrmt-jobs manual.",
        "## Licence",
        f"{terms if base else 'There is no base model.'} The training data's terms may also apply.",
    ]
    return "\n\n".join(parts) + "\n"


def _score_table(scores: Sequence[Mapping[str, Any]]) -> str:
    if not scores:
        return "This checkpoint has not been scored."
    lines = [
        "| Test set | Rows | Hash | Direction | Model | Metric | Score | 95% interval | Signature |",
        "|---" * 9 + "|",
    ]
    for each in scores:
        interval = "" if each["low"] is None else f"{each['low']:.1f} to {each['high']:.1f}"
        seen = f" ({rows} seen in training)" if (rows := each["details"].get("seen_rows")) else ""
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


def _origin(model: Model) -> Model:
    return model.ancestors[-1].model if model.parent else model


def _without_path(base: str) -> str:
    return Path(base).name if Path(base).is_absolute() else base


def _licence(origin: Model) -> str | None:
    """From the base's own card."""
    from huggingface_hub import ModelCard, hf_hub_download

    if not origin.base:
        return None
    try:
        is_local = Path(origin.base).is_absolute()
        path = (
            Path(origin.base, "README.md")
            if is_local
            else Path(hf_hub_download(origin.base, "README.md", revision=origin.revision))
        )
        found = ModelCard(path.read_text(encoding="utf-8"), ignore_metadata_errors=True).data.get("license")
    except Exception:  # the hub's client and its HTTP library share no base class
        return None
    return ", ".join(found) if isinstance(found, list) else found
