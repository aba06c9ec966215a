"""Gets a group's recordings from wherever they lie: files, URLs, a shard, or the manifest itself."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, is_local
from lrmt.jobs.data.audio.manifests import Group, file_status
from lrmt.jobs.data.readers.archives import each_member
from lrmt.jobs.data.readers.streams import Fetcher, File

_LARGEST_BYTES = 256 << 20  # of a recording that has to be held in memory: ten minutes of studio WAV

Recording = Path | bytes | str  # A string is the reason that it cannot be had: missing or too_long.


def read_recordings(group: Group, fetcher: Fetcher) -> Iterator[tuple[list[int], Recording]]:
    """Yields each recording with the indexes of the entries that name it. One that its shard lacks is left out."""
    return _from_shard(group, fetcher) if group.shard else _one_by_one(group, fetcher)


def _one_by_one(group: Group, fetcher: Fetcher) -> Iterator[tuple[list[int], Recording]]:
    for index, entry in enumerate(group.entries):
        if isinstance(entry.audio, bytes):
            yield [index], entry.audio
        elif is_local(entry.audio):
            yield [index], Path(entry.audio) if file_status(entry.audio) else "missing"
        else:
            yield [index], _download(entry.audio, fetcher)


def _download(url: str, fetcher: Fetcher) -> Recording:
    """Downloads a recording. An outage raises InputError, since a clip cached as missing would shrink the corpus."""
    try:
        with File(Location(url), "utf-8", fetcher, only_start=True).open() as stream:
            return _read_all(stream)
    except InputError as error:
        cause = error.__context__
        if isinstance(cause, FileNotFoundError) or getattr(cause, "code", None) in (404, 410):
            return "missing"
        raise


def _from_shard(group: Group, fetcher: Fetcher) -> Iterator[tuple[list[int], Recording]]:
    """Yields the recordings in the shard's own order, since it can only be read from its start."""
    wanted = defaultdict(list)
    for index, entry in enumerate(group.entries):
        wanted[entry.audio].append(index)
    with File(Location(group.shard or ""), "utf-8", fetcher).open() as archive:
        for name, member in each_member(archive):
            if indexes := wanted.pop(PurePosixPath(name).name, None):
                yield indexes, _read_all(member)
            if not wanted:
                return


def _read_all(stream: IO[bytes]) -> Recording:
    content = stream.read(_LARGEST_BYTES + 1)
    return content if len(content) <= _LARGEST_BYTES else "too_long"
