"""Decodes each recording once, into the cache.

A pack is the samples of one group of recordings, end to end in one file, with an index beside it. Each pack is cached
as soon as it is whole, so an interrupted run keeps what it has decoded.
"""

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
from lrmt.jobs.data.audio.spans import PartialRowError
from lrmt.jobs.data.readers.streams import Fetcher

LONGEST_SECONDS = 600  # A longer recording is not stored.
BYTES_PER_SAMPLE = 2
_VERSION = 2  # Version 1 cached errors of the machine as faults of the recordings.
_SAMPLES_FILE = "samples.pcm"
_INDEX_FILE = "index.json"
_THREADS = min(8, os.cpu_count() or 1)
# A pack's folder is named by two hashes of this length: of where its recordings lie, and of what they hold.
_HASH_LENGTH = 16
# FFmpeg also gives the system's error numbers for some damaged files. A clip that fails with one, twice in a row,
# counts as broken, but is tried again whenever its pack is used.
_DOUBTFUL = "doubtful"

Result = TypeVar("Result")


class DecodedClip(NamedTuple):
    """What became of one recording. A pack's index is a list of these."""

    fault: str | None  # missing, broken, too_long or silent, of which only a silent one has samples
    digest: str = ""
    start: int = 0  # in samples, as is the length
    length: int = 0


def decode_group(group: Group, fetcher: Fetcher) -> tuple[Path, list[DecodedClip]]:
    """Returns the group's file of samples and what became of each entry, decoding it unless it is cached.

    Raises UnreadableError if the machine will not read a recording that is there, and PartialRowError if an
    entry stands for only a part of its recording.
    """
    fetcher.on_progress(f"reading {group.manifest}, line {group.entries[0].line:,}")
    folder = fetcher.cache / "audio" / (_location_hash(group) + _content_hash(group, fetcher))
    decoded = _read_index(folder)
    if decoded is None or _has_recovered(group, decoded, fetcher):
        with files.atomically(folder) as draft:
            draft.mkdir()
            with (draft / _SAMPLES_FILE).open("wb") as output:
                decoded = _decode_into(output, group, fetcher)
            files.write_json(draft / _INDEX_FILE, decoded)
            if folder.exists():
                with suppress(FileNotFoundError):  # Another process may be replacing it too.
                    files.discard(folder)
    os.utime(folder)  # `prune` leaves what was used recently.
    _require_whole_recordings(group, decoded)
    return folder / _SAMPLES_FILE, [DecodedClip("broken") if each.fault == _DOUBTFUL else each for each in decoded]


class DecodedPacks:
    """Looks up what a cache has decoded without reading any recording, so its answers are for estimates only."""

    def __init__(self, cache: Path) -> None:
        self._folders: dict[str, list[Path]] = {}
        for folder in cache.glob("audio/*"):
            self._folders.setdefault(folder.name[:_HASH_LENGTH], []).append(folder)

    def indexes_for(self, group: Group) -> list[list[DecodedClip]]:
        """Returns the indexes of the group's packs or, if its manifest holds the sound, of all the manifest's."""
        if not self._folders:
            return []  # This spares looking at the size of every recording.
        folders = self._folders.get(_location_hash(group), [])
        return [index for folder in folders if (index := _read_index(folder))]


def _require_whole_recordings(group: Group, decoded: list[DecodedClip]) -> None:
    for entry, clip in zip(group.entries, decoded, strict=True):
        if entry.span and clip.length and not entry.span.covers(clip.length / waveforms.RATE):
            cause = f"it has {entry.span}, but {entry.name} lasts {clip.length / waveforms.RATE:.1f} seconds"
            raise PartialRowError(group.manifest, entry.line, cause)


def _location_hash(group: Group) -> str:
    """Hashes the recordings' places and sizes, which can be done without reading them."""
    if group.holds_sound:
        return files.value_hash(_VERSION, group.origin)[:_HASH_LENGTH]
    places = [group.shard] if group.shard else [str(entry.audio) for entry in group.entries]
    statuses = [file_status(place) for place in places if is_local(place)]
    sizes = [status.st_size if status else None for status in statuses]
    return files.value_hash(_VERSION, group.shard, [entry.audio for entry in group.entries], sizes)[:_HASH_LENGTH]


def _content_hash(group: Group, fetcher: Fetcher) -> str:
    """Hashes the recordings' bytes, or the URLs of remote ones.

    Sizes and times do not show that a file was replaced, and reading it takes far less time than decoding it.
    """
    hashes = []
    sources = [group.shard] if group.shard else [entry.audio for entry in group.entries]
    for source in sources:
        if isinstance(source, bytes):
            hashes.append(xxhash.xxh3_128_hexdigest(source))
        elif is_local(source) and file_status(source):
            hashes.append(_read_with_retry(Path(source), files.quick_hash))
            fetcher.on_progress(f"reading the recordings of {group.manifest}")
        else:
            hashes.append(source)
    return files.value_hash(hashes)[:_HASH_LENGTH]


def _read_index(folder: Path) -> list[DecodedClip] | None:
    """Returns None unless the pack is there and whole."""
    try:
        decoded = [DecodedClip(*each) for each in files.read_json(folder / _INDEX_FILE)]
        samples = max(each.start + each.length for each in decoded)
        return decoded if (folder / _SAMPLES_FILE).stat().st_size == BYTES_PER_SAMPLE * samples else None
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _has_recovered(group: Group, decoded: list[DecodedClip], fetcher: Fetcher) -> bool:
    """Returns whether a doubtful recording can now be decoded, or one that a server did not have is now there."""
    unsettled = (_DOUBTFUL,) if group.shard else (_DOUBTFUL, "missing")
    again = [(entry, each.fault) for entry, each in zip(group.entries, decoded, strict=True) if each.fault in unsettled]
    if not again:
        return False
    retried = _decode_into(io.BytesIO(), group._replace(entries=[entry for entry, _ in again]), fetcher)
    return [each.fault for each in retried] != [fault for _, fault in again]


def _decode_into(output: IO[bytes], group: Group, fetcher: Fetcher) -> list[DecodedClip]:
    """Decodes on several threads, but writes in the order of reading, so that a pack is the same each time."""
    decoded = [DecodedClip("missing")] * len(group.entries)
    waiting: deque[tuple[list[int], Future[waveforms.Samples | str]]] = deque()

    def collect(leaving: int) -> None:
        """Stores the oldest results until only `leaving` are still waiting, which bounds the memory in use."""
        while len(waiting) > leaving:
            indexes, future = waiting.popleft()
            outcome = _store(future.result(), output)
            for index in indexes:
                decoded[index] = outcome
            fetcher.on_progress(f"decoding the recordings of {group.manifest}, line {group.entries[indexes[0]].line:,}")

    with ThreadPoolExecutor(_THREADS) as pool:
        for indexes, recording in read_recordings(group, fetcher):
            waiting.append((indexes, pool.submit(_decode_recording, recording)))
            collect(leaving=2 * _THREADS)
        collect(leaving=0)
    return decoded


def _store(samples: waveforms.Samples | str, output: IO[bytes]) -> DecodedClip:
    if isinstance(samples, str):
        return DecodedClip(samples)
    start = output.tell() // BYTES_PER_SAMPLE
    content = samples.astype("<i2").tobytes()
    output.write(content)
    fault = "silent" if waveforms.is_silent(samples) else None
    return DecodedClip(fault, xxhash.xxh3_128_hexdigest(content), start, len(samples))


def _decode_recording(recording: Recording) -> waveforms.Samples | str:
    """Returns the decoded clip, or the reason that it could not be decoded."""
    if isinstance(recording, str):
        return recording
    code = None
    for _ in range(2):
        try:
            if isinstance(recording, Path):
                return _read_with_retry(recording, _decode_file)
            return _decode_stream(io.BytesIO(recording))
        except waveforms.BrokenAudioError as error:
            code = error.code
            if code is None:
                return "broken"
    # Bytes in memory cannot suffer an error of the disk, and trying them later would fetch their shard again.
    if isinstance(recording, bytes) and code in (errno.EIO, errno.EPERM):
        return "broken"
    return _DOUBTFUL


def _decode_file(path: Path) -> waveforms.Samples | str:
    with path.open("rb") as stream:
        return _decode_stream(stream)


def _decode_stream(stream: IO[bytes]) -> waveforms.Samples | str:
    blocks = []
    length = 0
    for block in waveforms.decode(stream):
        length += len(block)
        if length > LONGEST_SECONDS * waveforms.RATE:
            return "too_long"
        blocks.append(block)
    return np.concatenate(blocks) if blocks else "broken"


def _read_with_retry(path: Path, read: Callable[[Path], Result]) -> Result:
    """Tries twice, since an error may pass, and then stops the work. Leaving the clip out would change the split."""
    with suppress(OSError):
        return read(path)
    try:
        return read(path)
    except OSError as error:
        raise UnreadableError(path, error) from None
