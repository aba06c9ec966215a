"""Opening a transformers model, and refusing one whose files lack weights, which transformers would make up."""

import pickle
from pathlib import Path
from typing import Any

import transformers
from safetensors import SafetensorError

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError

_NAMES_SHOWN = 4  # A tied embedding has this many.
_REMEDY = "Copy the model again or, if it came from the hub, delete this folder so that it is fetched again."
# wav2vec2-base-960h has no mask vector, which transformers would leave unset.
_MASK_VECTOR = "masked_spec_embed"
# Whisper's encoder positions are fixed sinusoids, which transformers computes when they are absent.
_SINUSOIDS = "model.encoder.embed_positions.weight"


def open_pretrained(kind: Any, folder: Path) -> Any:
    """Loads on the CPU and in the file's own precision, which maps the file and copies nothing.

    transformers does not count as missing a weight that is tied to one that is there, or Marian's sinusoids.
    """
    model, loading = _load(kind, folder)
    missing = set(loading["missing_keys"])
    for name in [name for name in missing if name.endswith(_MASK_VECTOR)]:
        model.get_parameter(name).data.zero_()
        missing.remove(name)
    if model.config.model_type == "whisper":
        missing.discard(_SINUSOIDS)
    if _lacks_its_own_output_layer(model, folder):
        missing.add("lm_head.weight or shared.weight")
    if missing:
        raise InputError(f"the model in {folder} has no weights for {_some(missing)}. {_REMEDY}")
    if misfits := {name for name, *_ in loading["mismatched_keys"]}:
        raise InputError(
            f"the weights in {folder} do not have the sizes in its config.json: {_some(misfits)}. {_REMEDY}"
        )
    return model


def _load(kind: Any, folder: Path) -> tuple[Any, dict[str, Any]]:
    """transformers would list the pretraining layers that it leaves out, which reads like a fault."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        model, loading = kind.from_pretrained(
            folder, dtype="auto", output_loading_info=True, ignore_mismatched_sizes=True
        )
    except (SafetensorError, pickle.UnpicklingError, EOFError, OSError, RuntimeError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0] or "a file ends early"
        if isinstance(error, pickle.UnpicklingError):  # torch's own advice is to load it in a way that can run code.
            cause = "a file holds something other than weights; in a git clone, run `git lfs pull`"
        raise InputError(f"cannot read the weights in {folder} ({cause}). {_REMEDY}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    return model, loading


def _lacks_its_own_output_layer(model: Any, folder: Path) -> bool:
    """transformers ties T5's output layer to the embedding whenever one is absent, even if the model has both."""
    if model.config.model_type != "t5" or files.read_json(folder / "config.json").get("tie_word_embeddings", True):
        return False
    return model.lm_head.weight is model.shared.weight


def _some(names: set[str]) -> str:
    shown = ", ".join(sorted(names)[:_NAMES_SHOWN])
    return f"{shown} and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else shown
