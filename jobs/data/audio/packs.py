"""Decoding each recording once. A group's samples lie end to end in one file, so an interrupted run keeps them."""

import errno
import io
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np
import xxhash

from lrmt.jobs.core import files
from lrmt.jobs.core.locations import is_local
from lrmt.jobs.data.audio import waveforms
from lrmt.jobs.data.audio.manifests import Group, UnreadableError, file_status
from lrmt.jobs.data.audio.recordings import Recording, read_recordings
from lrmt.jobs.data.readers.streams import Fetcher

LONGEST_SECONDS = 600
BYTES_PER_SAMPLE = 2
_VERSION = 2  # Version 1 cached errors of the machine as faults of the recordings.
_SAMPLES_FILE, _INDEX_FILE = "samples.pcm", "index.json"
_THREADS = min(8, os.cpu_count() or 1)
_HALF_NAME = 16
# FFmpeg also gives the system's error numbers for some damaged files. A clip that fails with one, twice in a row,
# counts as broken, but is tried again whenever its pack is used.
_DOUBTFUL = "doubtful"

Result = TypeVar("Result")


class Decoded(NamedTuple):
    fault: str | None  # missing, broken, too_long or silent; a silent one has samples
    digest: str = ""
    start: int = 0
    length: int = 0


def decode_group(group: Group, fetcher: Fetcher) -> tuple[Path, list[Decoded]]:
    """Returns the file of samples, and what became of each entry. A recording that cannot be read stops it."""
    fetcher.on_progress(f"reading {group.manifest}, line {group.entries[0].line:,}")
    folder = fetcher.cache / "audio" / (_name_start(group) + _content_hash(group, fetcher))
    decoded = _read_index(folder)
    if decoded is None or _has_recovered(group, decoded, fetcher):
        with files.atomically(folder) as draft:
            draft.mkdir()
            with (draft / _SAMPLES_FILE).open("wb") as output:
                files.write_json(draft / _INDEX_FILE, decoded := _write(group, output, fetcher))
            if folder.exists():
                with suppress(FileNotFoundError):  # Another process may be replacing it too.
                    files.discard(folder)
    os.utime(folder)  # so that `prune` leaves it
    return folder / _SAMPLES_FILE, [Decoded("broken") if each.fault == _DOUBTFUL else each for each in decoded]


class DecodedPacks:
    """Looks up what a cache has decoded without reading any recording, so its answers are for estimates only."""

    def __init__(self, cache: Path) -> None:
        self._folders: dict[str, list[Path]] = {}
        for folder in cache.glob("audio/*"):
            self._folders.setdefault(folder.name[:_HALF_NAME], []).append(folder)

    def like(self, group: Group) -> list[list[Decoded]]:
        """Returns the indexes of its packs. For sound that is held in a manifest, they are of the whole manifest."""
        folders = self._folders.get(_name_start(group), []) if self._folders else []
        return [index for folder in folders if (index := _read_index(folder))]


def _name_start(group: Group) -> str:
    """The first half of a pack's name says where its recordings lie, and the second half what they hold."""
    if group.holds_sound:
        return files.value_hash(_VERSION, group.origin)[:_HALF_NAME]
    places = [group.shard] if group.shard else [str(entry.audio) for entry in group.entries]
    statuses = [file_status(place) for place in places if is_local(place)]
    sizes = [status and status.st_size for status in statuses]
    return files.value_hash(_VERSION, group.shard, [entry.audio for entry in group.entries], sizes)[:_HALF_NAME]


def _content_hash(group: Group, fetcher: Fetcher) -> str:
    """Sizes and times do not show that a file was replaced. Reading it takes far less time than decoding it."""
    hashes = []
    for source in [group.shard] if group.shard else [entry.audio for entry in group.entries]:
        if isinstance(source, bytes):
            hashes.append(xxhash.xxh3_128_hexdigest(source))
        elif is_local(source) and file_status(source):
            hashes.append(_reading(Path(source), files.quick_hash))
            fetcher.on_progress(f"reading the recordings of {group.manifest}")
        else:
            hashes.append(source)
    return files.value_hash(hashes)[:_HALF_NAME]


def _read_index(folder: Path) -> list[Decoded] | None:
    """Returns None unless the pack is there and whole."""
    try:
        decoded = [Decoded(*each) for each in files.read_json(folder / _INDEX_FILE)]
        samples = max(each.start + each.length for each in decoded)
        return decoded if (folder / _SAMPLES_FILE).stat().st_size == BYTES_PER_SAMPLE * samples else None
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _has_recovered(group: Group, decoded: list[Decoded], fetcher: Fetcher) -> bool:
    """Whether a doubtful recording can now be decoded, or one that a server did not have is now there."""
    unsettled = (_DOUBTFUL,) if group.shard else (_DOUBTFUL, "missing")
    again = [(entry, each.fault) for entry, each in zip(group.entries, decoded, strict=True) if each.fault in unsettled]
    if not again:
        return False
    retried = _write(group._replace(entries=[entry for entry, _ in again]), io.BytesIO(), fetcher)
    return [each.fault for each in retried] != [fault for _, fault in again]


def _write(group: Group, output: IO[bytes], fetcher: Fetcher) -> list[Decoded]:
    decoded = [Decoded("missing")] * len(group.entries)
    waiting: deque[tuple[list[int], Future[waveforms.Samples | str]]] = deque()

    def collect(leaving: int) -> None:
        while len(waiting) > leaving:
            indexes, future = waiting.popleft()
            outcome = _store(future.result(), output)
            for index in indexes:
                decoded[index] = outcome
            fetcher.on_progress(f"decoding the recordings of {group.manifest}, line {group.entries[indexes[0]].line:,}")

    with ThreadPoolExecutor(_THREADS) as pool:
        for indexes, recording in read_recordings(group, fetcher):
            waiting.append((indexes, pool.submit(_samples, recording)))
            collect(leaving=2 * _THREADS)
        collect(leaving=0)
    return decoded


def _store(samples: waveforms.Samples | str, output: IO[bytes]) -> Decoded:
    if isinstance(samples, str):
        return Decoded(samples)
    start, content = output.tell() // BYTES_PER_SAMPLE, samples.astype("<i2").tobytes()
    output.write(content)
    return Decoded(
        "silent" if waveforms.is_silent(samples) else None, xxhash.xxh3_128_hexdigest(content), start, len(samples)
    )


def _samples(recording: Recording) -> waveforms.Samples | str:
    """Returns the decoded clip, or the reason that it could not be decoded."""
    if isinstance(recording, str):
        return recording
    code = None
    for _ in range(2):
        try:
            return _reading(recording, _decode_file) if isinstance(recording, Path) else _decode(io.BytesIO(recording))
        except waveforms.BrokenAudioError as error:
            if (code := error.code) is None:
                return "broken"
    # Bytes in memory cannot suffer an error of the disk, and trying them later would fetch their shard again.
    return "broken" if isinstance(recording, bytes) and code in (errno.EIO, errno.EPERM) else _DOUBTFUL


def _decode_file(path: Path) -> waveforms.Samples | str:
    with path.open("rb") as stream:
        return _decode(stream)


def _decode(stream: IO[bytes]) -> waveforms.Samples | str:
    blocks, length = [], 0
    for block in waveforms.decode(stream):
        if (length := length + len(block)) > LONGEST_SECONDS * waveforms.RATE:
            return "too_long"
        blocks.append(block)
    return np.concatenate(blocks) if blocks else "broken"


def _reading(path: Path, read: Callable[[Path], Result]) -> Result:
    """Tries twice, since an error may pass. Leaving the clip out would change the corpus and its split."""
    with suppress(OSError):
        return read(path)
    try:
        return read(path)
    except OSError as error:
        raise UnreadableError(path, error) from None
