"""Opening a transformers model, and refusing one whose files lack weights, which transformers would make up."""

import pickle
from itertools import chain
from pathlib import Path
from typing import Any

import transformers
from safetensors import SafetensorError

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.families.base import Family
from lrmt.jobs.models.placement import separate_aliases

_NAMES_SHOWN = 4  # A tied embedding has this many names.
_REMEDY = "Copy the model again or, if it came from the hub, delete this folder so that it is fetched again."

transformers.logging.disable_progress_bar()


def open_pretrained(family: Family, folder: Path) -> Any:
    """Returns the transformers model in `folder`, which is a base model or a checkpoint of the whole of one.

    It is loaded on the CPU and in the file's own precision, which maps the file and copies nothing.
    """
    model, report = _load(getattr(transformers, family.transformers_class), folder)
    # transformers does not report a weight that is tied to one that is there, or one that it never saves.
    if missing := family.mend_missing_weights(model, folder, set(report["missing_keys"])):
        raise InputError(f"the model in {folder} has no weights for {_some(missing)}. {_REMEDY}")
    if misfits := {name for name, *_ in report["mismatched_keys"]}:
        raise InputError(
            f"the weights in {folder} do not have the sizes in its config.json: {_some(misfits)}. {_REMEDY}"
        )
    separate_aliases(chain(model.parameters(), model.buffers()))
    return model


def _load(model_class: Any, folder: Path) -> tuple[Any, dict[str, Any]]:
    """Returns the model, and transformers' report on which weights did not match."""
    # transformers would list the pretraining layers that it leaves out, which reads like a fault.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        model, report = model_class.from_pretrained(
            folder, dtype="auto", output_loading_info=True, ignore_mismatched_sizes=True
        )
    except (SafetensorError, pickle.UnpicklingError, EOFError, OSError, RuntimeError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0] or "a file ends early"
        if isinstance(error, pickle.UnpicklingError):  # torch's own advice is to load it in a way that can run code.
            cause = "a file holds something other than weights; in a git clone, run `git lfs pull`"
        raise InputError(f"cannot read the weights in {folder} ({cause}). {_REMEDY}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    return model, report


def _some(names: set[str]) -> str:
    shown = ", ".join(sorted(names)[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        return f"{shown} and {len(names) - _NAMES_SHOWN:,} more"
    return shown
