"""Fetching a model from the hub into the standard Hugging Face cache, which other programs share.

The hub's client finds the commit, lists its files and gives their hashes. The bytes come through our own `Transfer`,
because the client throws away a download that breaks off, and cannot be stopped.
"""

import hashlib
import os
import re
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import TypeVar

import huggingface_hub as hub
from huggingface_hub.errors import CachedRepoTreeNotFoundError
from huggingface_hub.utils import build_hf_headers, disable_progress_bars  # type: ignore[attr-defined]

from lrmt.jobs.core import downloads, files, waiting
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.models.model_files import complete_weights, entry_file, is_index, needed_weights

T = TypeVar("T")

_TRIES_WITHOUT_PROGRESS = 5
_TRIES_FOR_THE_RIGHT_HASH = 2


class HubError(LrmtError):
    """The hub could not be reached, refused, or sent something else than it promised."""


def download_model(
    name: str, revision: str | None, patterns: list[str], with_weights: bool, on_bytes: Callable[[int], None]
) -> Path:
    """Fetches the files that match `patterns`, then the weights. Returns their folder, which is named for its commit.

    With no network, the folder is returned as the cache has it, so the caller must check what it holds.
    """
    disable_progress_bars()
    # Asking for one small file makes the client settle the commit and keep the list of its files.
    fetch_config = partial(hub.snapshot_download, name, revision=revision, allow_patterns="config.json")
    folder = Path(_ask_hub(fetch_config, lambda: on_bytes(0)))
    try:
        listed = [file.path for file in hub.get_cached_repo_tree(name, revision=folder.name) if "/" not in file.path]
    except CachedRepoTreeNotFoundError:
        return folder
    snapshot = _Snapshot(name, folder, on_bytes)
    for file in listed:
        # An index of shards that we do not fetch would hide the weights that are there from transformers.
        if any(fnmatch(file, pattern) for pattern in patterns) and not is_index(file):
            snapshot.fetch(file)
    entry = entry_file(lambda file: file in listed)
    if with_weights and entry and not complete_weights(folder):
        snapshot.fetch(entry)
        for shard in needed_weights(folder):
            if shard not in listed:
                raise HubError(f"its index names {shard}, which the hub does not have")
            snapshot.fetch(shard)
    return folder


def _ask_hub(question: Callable[[], T], on_wait: Callable[[], None]) -> T:
    """Returns the result of a call to the hub's client, and calls `on_wait` while it waits for that."""

    def ask() -> T:
        try:
            return question()
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            raise HubError(str(error).strip().partition("\n")[0]) from None

    return waiting.wait_for(ask, on_wait)


class _Snapshot:
    """One commit in the cache: `snapshots/COMMIT/FILE` links to `blobs/HASH`, both in the repository's folder."""

    def __init__(self, name: str, folder: Path, on_bytes: Callable[[int], None]) -> None:
        self._name = name
        self._folder = folder
        self._on_bytes = on_bytes
        repository = folder.parents[1]
        self._blobs = repository / "blobs"
        self._locks = repository.parent / ".locks" / repository.name
        self._finished_bytes = 0

    def fetch(self, file: str) -> None:
        """Downloads one file. It does nothing, and needs no network, if the snapshot has the file already."""
        path = self._folder / file
        if not path.exists():
            try:
                self._add(path)
            except (*downloads.FAILURES, HubError) as error:
                raise HubError(f"{file}: {str(error).rstrip('.')}. Trying again continues the download.") from None
        self._finished_bytes += path.stat().st_size

    def _add(self, path: Path) -> None:
        url = hub.hf_hub_url(self._name, path.name, revision=self._folder.name)
        # The client refuses this request in offline mode, so no transfer starts then.
        metadata = _ask_hub(lambda: hub.get_hf_file_metadata(url, retry_on_errors=True), self._report)
        digest = metadata.etag or ""
        if not re.fullmatch(r"[\w-]+", digest):
            raise HubError("the server gives no hash for it; check HF_ENDPOINT")
        blob = self._blobs / digest
        with downloads.locked(self._locks / f"{digest}.lock", self._report):
            if path.exists():  # Another process has fetched it meanwhile.
                return
            if not (blob.exists() and waiting.wait_for(lambda: _has_hash(blob, digest), self._report)):
                self._download(url, blob, metadata.size)
            _link(path, blob)

    def _download(self, url: str, blob: Path, size: int | None) -> None:
        blob.parent.mkdir(parents=True, exist_ok=True)
        incomplete = blob.with_name(f"{blob.name}.incomplete")
        transfer = downloads.Transfer(url, incomplete, self._report)

        def attempt() -> None:
            if not incomplete.exists() or transfer.saved != size:
                transfer.save(transfer.request(build_hf_headers(), resume=True))
            if size and transfer.saved < size:
                raise EOFError("the download ended early")

        for _ in range(_TRIES_FOR_THE_RIGHT_HASH):
            transfer.retry(attempt, _TRIES_WITHOUT_PROGRESS)
            if waiting.wait_for(lambda: _has_hash(incomplete, blob.name), transfer.report):
                files.publish(incomplete, blob)
                return
            incomplete.unlink()
        raise HubError("it keeps arriving damaged, with another hash than the hub gives")

    def _report(self, saved: int = 0) -> None:
        self._on_bytes(self._finished_bytes + saved)


def _has_hash(path: Path, digest: str) -> bool:
    """The hub names a large file by its SHA-256, and a small one by git's SHA-1. A plain SHA-1 is as good a proof."""
    if re.fullmatch("[0-9a-f]{64}", digest):
        return files.file_hash(path) == digest
    if re.fullmatch("[0-9a-f]{40}", digest):
        return _sha1(path, b"blob %d\0" % path.stat().st_size) == digest or _sha1(path, b"") == digest
    return True  # A mirror may name files in a way of its own, which leaves only their length to check.


def _sha1(path: Path, header: bytes) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False)).hexdigest()


def _link(path: Path, blob: Path) -> None:
    path.unlink(missing_ok=True)  # It may be a link to a blob that has been deleted.
    try:
        path.symlink_to(os.path.relpath(blob, path.parent))
    except OSError:  # On a drive that has no links, the hub's client also keeps the file itself in the snapshot.
        blob.replace(path)
