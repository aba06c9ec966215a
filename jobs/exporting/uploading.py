"""Putting an exported folder on the Hugging Face hub."""

from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import HfApi, ModelInfo

from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.jobs.data.lineage import LINEAGE_FILE

_WEIGHTS = ("*.safetensors", "*.bin")


def push_to_hub(folder: Path, repository: str, public: bool) -> str:
    hub = HfApi()
    try:
        created = hub.create_repo(repository, private=not public, exist_ok=True)
        _check_fit(hub.model_info(created.repo_id), folder, public)
        # With the hashes of its sentences, anyone could check whether a given sentence was in the corpus.
        hub.upload_folder(
            repo_id=created.repo_id,
            folder_path=folder,
            commit_message="Export from lrmt-jobs",
            ignore_patterns=[LINEAGE_FILE],
        )
    except InputError:
        raise
    except Exception as error:  # the hub's client and its HTTP library share no base class
        cause = str(error).strip().partition("\n")[0]
        raise LrmtError(f"cannot upload to {repository}: {cause}\nIs HF_TOKEN set?") from None
    return str(created)


def _check_fit(existing: ModelInfo, folder: Path, public: bool) -> None:
    """Asking for a repository changes nothing in one that exists, and an upload removes no file."""
    if public == bool(existing.private):
        state, change = ("private", "Leave out") if public else ("public", "Add")
        raise InputError(f"{existing.id} already exists and is {state}. {change} --public, or choose another name.")
    for name in (each.rfilename for each in existing.siblings or ()):
        # transformers would put a leftover adapter on top of merged weights.
        if any(fnmatch(name, pattern) for pattern in _WEIGHTS) and not (folder / name).exists():
            raise InputError(f"{existing.id} holds another model's {name}. Give each format a repository of its own.")
