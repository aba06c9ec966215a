"""Putting an exported folder on the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import HfApi

from lrmt.jobs.errors import InputError, LrmtError


def push_to_hub(folder: Path, repository: str, public: bool) -> str:
    hub = HfApi()
    try:
        created = hub.create_repo(repository, private=not public, exist_ok=True)
        # Asking for a private repository does not change one that exists.
        if not public and not hub.model_info(created.repo_id).private:
            raise InputError(f"{created.repo_id} already exists and is public. Add --public, or choose another name.")
        hub.upload_folder(repo_id=created.repo_id, folder_path=folder, commit_message="Export from lrmt-jobs")
    except InputError:
        raise
    except Exception as error:  # the hub's client and its HTTP library share no base class
        cause = str(error).strip().partition("\n")[0]
        raise LrmtError(
            f"cannot upload to {repository}: {cause}\nThe export is in {folder}. Is HF_TOKEN set?"
        ) from None
    return str(created)
