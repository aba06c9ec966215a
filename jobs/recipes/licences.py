"""The licence that a model inherits."""

from pathlib import Path

from lrmt.jobs.recipes.models import Model


def first_model(model: Model) -> Model:
    return model.ancestors[-1].model if model.parent else model


def licence_of(model: Model) -> str | None:
    """From the card of the first base in its line. The hub's client keeps the card, for when there is no network."""
    from huggingface_hub import ModelCard, hf_hub_download

    if not (base := (origin := first_model(model)).base):
        return None
    try:
        is_local = Path(base).is_absolute()
        path = (
            Path(base, "README.md") if is_local else Path(hf_hub_download(base, "README.md", revision=origin.revision))
        )
        found = ModelCard(path.read_text(encoding="utf-8"), ignore_metadata_errors=True).data.get("license")
    except Exception:  # the hub's client and its HTTP library share no base class
        return None
    return ", ".join(found) if isinstance(found, list) else found
