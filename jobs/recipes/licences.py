"""The licence that a model inherits."""

from pathlib import Path

from lrmt.jobs.recipes.models import Model


def first_model(model: Model) -> Model:
    """Returns the model at the start of a line of runs that build on one another."""
    return model.ancestors[-1].model if model.parent else model


def licensed_model(model: Model) -> Model:
    """Returns the model whose terms this one inherits: the first of its line or, for a student, of its teacher's."""
    return model.forerunners[-1].model if model.forerunners else model


def licence_of(model: Model) -> str | None:
    """Returns the licence on the card of the `licensed_model`, or None if none can be found.

    The hub's client keeps a copy of the card, so this also works later without a network.
    """
    from huggingface_hub import ModelCard, hf_hub_download

    origin = licensed_model(model)
    if not origin.base:
        return None
    try:
        if origin.is_local_folder:
            path = Path(origin.base, "README.md")
        else:
            path = Path(hf_hub_download(origin.base, "README.md", revision=origin.revision))
        licence = ModelCard(path.read_text(encoding="utf-8"), ignore_metadata_errors=True).data.get("license")
    except Exception:  # The errors of the hub's client and of its HTTP library share no other base class.
        return None
    return ", ".join(licence) if isinstance(licence, list) else licence
