"""Putting an exported folder on the Hugging Face hub."""

from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import HfApi, ModelInfo

from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.jobs.data.lineage import LINEAGE_FILE

_WEIGHTS = ("*.safetensors", "*.bin")


def push_to_hub(folder: Path, repository: str, public: bool) -> str:
    """Uploads `folder` to a repository, which is created if it does not exist. Returns the repository's address."""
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
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise LrmtError(f"cannot upload to {repository}: {cause}\nIs HF_TOKEN set?") from None
    return str(created)


def _check_fit(existing: ModelInfo, folder: Path, public: bool) -> None:
    """Raises InputError if the repository is not as private as was asked, or holds another model's weights.

    Creating a repository changes nothing in one that exists already, and an upload removes no file.
    """
    if public and existing.private:
        raise InputError(f"{existing.id} already exists and is private. Leave out --public, or choose another name.")
    if not public and not existing.private:
        raise InputError(f"{existing.id} already exists and is public. Add --public, or choose another name.")
    for name in (each.rfilename for each in existing.siblings or ()):
        # transformers would put a leftover adapter on top of merged weights.
        if any(fnmatch(name, pattern) for pattern in _WEIGHTS) and not (folder / name).exists():
            raise InputError(f"{existing.id} holds another model's {name}. Give each format a repository of its own.")
