"""Decoding each recording once. A group's samples lie end to end in one file, so an interrupted run keeps them."""

import io
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np
import xxhash

from lrmt.jobs import files
from lrmt.jobs.corpus.locations import Location, is_local
from lrmt.jobs.corpus.streams import Fetcher, File
from lrmt.jobs.corpus.unpacking import each_member
from lrmt.jobs.errors import InputError
from lrmt.jobs.speech import audio
from lrmt.jobs.speech.manifests import Group

LONGEST_SECONDS = 600
_LARGEST_BYTES = 256 << 20  # of a recording that has to be held in memory: ten minutes of studio WAV
_VERSION = 1
_SAMPLES_FILE, _INDEX_FILE = "samples.pcm", "index.json"
_THREADS = min(8, os.cpu_count() or 1)

Recording = Path | bytes | str  # a string says what is wrong with it


class Decoded(NamedTuple):
    fault: str | None  # missing, broken, too_long or silent; a silent one has samples
    digest: str = ""
    start: int = 0
    length: int = 0


def decode_group(group: Group, fetcher: Fetcher) -> tuple[Path, list[Decoded]]:
    """The file of samples, and what became of each entry."""
    fetcher.on_progress(f"reading {group.manifest}, line {group.entries[0].line:,}")
    sources = [_identity(entry.audio) if not group.shard else entry.audio for entry in group.entries]
    folder = fetcher.cache / "audio" / files.value_hash(_VERSION, _identity(group.shard or ""), sources)[:32]
    if not folder.exists():
        with files.atomically(folder) as draft:
            draft.mkdir()
            with (draft / _SAMPLES_FILE).open("wb") as output:
                files.write_json(draft / _INDEX_FILE, _write(group, output, fetcher))
    os.utime(folder)  # so that `prune` leaves it
    return folder / _SAMPLES_FILE, [Decoded(*each) for each in files.read_json(folder / _INDEX_FILE)]


def _identity(source: str | bytes) -> object:
    if isinstance(source, bytes):
        return xxhash.xxh3_128_hexdigest(source)
    if is_local(source) and os.path.isfile(source):  # noqa: PTH113 - pathlib's raises on a name that is too long
        status = Path(source).stat()
        return source, status.st_size, status.st_mtime_ns
    return source


def _write(group: Group, output: IO[bytes], fetcher: Fetcher) -> list[Decoded]:
    decoded = [Decoded("missing")] * len(group.entries)
    waiting: deque[tuple[list[int], Future[audio.Samples | str]]] = deque()

    def collect(leaving: int) -> None:
        while len(waiting) > leaving:
            indexes, future = waiting.popleft()
            outcome = _store(future.result(), output)
            for index in indexes:
                decoded[index] = outcome
            fetcher.on_progress(f"decoding the recordings of {group.manifest}, line {group.entries[indexes[0]].line:,}")

    with ThreadPoolExecutor(_THREADS) as pool:
        for indexes, recording in _from_shard(group, fetcher) if group.shard else _one_by_one(group, fetcher):
            waiting.append((indexes, pool.submit(_samples, recording)))
            collect(leaving=2 * _THREADS)
        collect(leaving=0)
    return decoded


def _store(samples: audio.Samples | str, output: IO[bytes]) -> Decoded:
    if isinstance(samples, str):
        return Decoded(samples)
    start, content = output.tell() // 2, samples.astype("<i2").tobytes()
    output.write(content)
    return Decoded(
        "silent" if audio.is_silent(samples) else None, xxhash.xxh3_128_hexdigest(content), start, len(samples)
    )


def _samples(recording: Recording) -> audio.Samples | str:
    """Or the fault."""
    if isinstance(recording, str):
        return recording
    blocks, length = [], 0
    try:
        with recording.open("rb") if isinstance(recording, Path) else io.BytesIO(recording) as stream:
            for block in audio.decode(stream):
                if (length := length + len(block)) > LONGEST_SECONDS * audio.RATE:
                    return "too_long"
                blocks.append(block)
    except (audio.BrokenAudioError, OSError):
        return "broken"
    return np.concatenate(blocks) if blocks else "broken"


def _one_by_one(group: Group, fetcher: Fetcher) -> Iterator[tuple[list[int], Recording]]:
    for index, entry in enumerate(group.entries):
        if isinstance(entry.audio, bytes):
            yield [index], entry.audio
        elif is_local(entry.audio):
            yield [index], Path(entry.audio) if os.path.isfile(entry.audio) else "missing"  # noqa: PTH113
        else:
            yield [index], _fetched(entry.audio, fetcher)


def _fetched(url: str, fetcher: Fetcher) -> Recording:
    """An outage stops the step: cached as a missing clip, it would shrink the corpus for good."""
    try:
        with File(Location(url), "utf-8", fetcher, only_start=True).open() as stream:
            return _whole(stream)
    except InputError as error:
        cause = error.__context__
        if isinstance(cause, FileNotFoundError) or getattr(cause, "code", None) in (404, 410):
            return "missing"
        raise


def _from_shard(group: Group, fetcher: Fetcher) -> Iterator[tuple[list[int], Recording]]:
    """In the shard's order, since it can only be read from its start."""
    wanted = defaultdict(list)
    for index, entry in enumerate(group.entries):
        wanted[entry.audio].append(index)
    with File(Location(group.shard or ""), "utf-8", fetcher).open() as archive:
        for name, member in each_member(archive):
            if indexes := wanted.pop(PurePosixPath(name).name, None):
                yield indexes, _whole(member)
            if not wanted:
                return


def _whole(stream: IO[bytes]) -> Recording:
    return content if len(content := stream.read(_LARGEST_BYTES + 1)) <= _LARGEST_BYTES else "too_long"
