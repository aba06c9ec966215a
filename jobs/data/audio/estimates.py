"""Estimates how many recordings a corpus has and how long they are, from its manifests or from a few recordings."""

import io
import math
import os
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core.locations import Location, is_local
from lrmt.jobs.data.audio import waveforms
from lrmt.jobs.data.audio.manifests import Entry, Group, file_status
from lrmt.jobs.data.audio.packs import LONGEST_SECONDS
from lrmt.jobs.data.audio.recordings import Recording, read_recordings
from lrmt.jobs.data.readers.columns import parse_number
from lrmt.jobs.data.readers.hub import hub_data_files, is_on_hub
from lrmt.jobs.data.readers.parquet import count_parquet_rows
from lrmt.jobs.data.readers.streams import Fetcher, File
from lrmt.jobs.recipes.corpora import Corpus

Seconds = NDArray[np.float64]  # [clips], with 0 for a clip that is missing or broken
Item = TypeVar("Item")

_LOCAL_CLIPS_SAMPLED = 64
_REMOTE_CLIPS_SAMPLED = 8
_FILES_SAMPLED = 8
_COMMON_VOICE_DURATIONS = "clip_durations.tsv"


def estimate_rows(corpus: Corpus, first: Group, fetcher: Fetcher) -> int:
    """Estimates the rows of a manifest that holds its own recordings, without reading them. `first` is its start.

    Of a hub dataset in many files, only a few files are counted.
    """
    locations = hub_data_files(corpus) if is_on_hub(corpus) else [first.manifest]
    sample = [File(Location.parse(each), "utf-8", fetcher) for each in _evenly_spaced(locations, _FILES_SAMPLED)]
    rows = round(sum(_rows_in(file, first) for file in sample) * len(locations) / len(sample))
    return min(max(rows, len(first.entries)), corpus.limit or sys.maxsize)


def estimate_seconds(groups: Sequence[Group], fetcher: Fetcher) -> Seconds:
    """Returns the length of every entry of one corpus's groups: as its manifest states it, or else estimated."""
    listed = _common_voice_durations(groups[0].manifest, fetcher)
    entries = [entry for group in groups for entry in group.entries]
    seconds = np.array([listed.get(entry.name, entry.seconds) for entry in entries])
    is_stated = (seconds > 0) & (seconds <= LONGEST_SECONDS)
    if np.count_nonzero(seconds > LONGEST_SECONDS) > np.count_nonzero(is_stated):
        is_stated[:] = False  # The numbers are milliseconds, or samples.
    if is_stated.all():
        return seconds
    if not groups[0].shard:
        unstated = groups[0]._replace(entries=[entries[index] for index in np.flatnonzero(~is_stated)])
        seconds[~is_stated] = _estimate_from_sizes(unstated, fetcher)
    elif is_stated.any():
        seconds[~is_stated] = seconds[is_stated].mean()
    else:  # A shard can only be read from its start, so the sample is its first few members.
        first = islice(read_recordings(groups[0], fetcher), _REMOTE_CLIPS_SAMPLED)
        seconds = np.resize([_measure(recording) for _, recording in first] or [0.0], len(entries))
    return seconds


def _evenly_spaced(items: Sequence[Item], at_most: int) -> list[Item]:
    count = min(at_most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _rows_in(file: File, first: Group) -> float:
    """Parquet states its rows. Tar and Arrow files are judged by their size, which a compressed one does not give."""
    if file.suffix == ".parquet":
        return count_parquet_rows(file)
    bytes_per_row = sum(len(entry.audio) for entry in first.entries) / len(first.entries)
    with file.open() as stream:
        size = stream.seek(0, os.SEEK_END) if stream.seekable() else 0
    return size / max(1, bytes_per_row)


def _common_voice_durations(manifest: str, fetcher: Fetcher) -> dict[str, float]:
    """Returns seconds by recording. Common Voice lists them, as milliseconds, in a file beside the manifest."""
    if not is_local(manifest):
        return {}
    path = str(Path(manifest).with_name(_COMMON_VOICE_DURATIONS))
    if not file_status(path):
        return {}
    rows = (line.partition("\t") for line in File(Location(path), "utf-8", fetcher).lines())
    return {name: parse_number(milliseconds) / 1000 for name, _, milliseconds in rows}


def _estimate_from_sizes(group: Group, fetcher: Fetcher) -> Seconds:
    """A sample gives the seconds in a byte, and each recording's size then gives its length.

    Remote recordings have no known size, so the lengths of a sample of them are repeated.
    """
    sizes = np.array([_size(entry) for entry in group.entries])
    seconds = np.zeros(len(sizes))
    local = np.flatnonzero(sizes > 0)
    if len(local):
        sample = _evenly_spaced(local.tolist(), _LOCAL_CLIPS_SAMPLED)
        measured = np.array(_measure_entries(group, sample, fetcher))
        is_usable = (measured > 0) & (measured <= LONGEST_SECONDS)  # A damaged header may claim days.
        if is_usable.any():
            seconds[local] = sizes[local] * measured[is_usable].sum() / sizes[sample][is_usable].sum()
        seconds[sample] = measured
    remote = np.flatnonzero(np.isnan(sizes))
    if len(remote):
        sample = _evenly_spaced(remote.tolist(), _REMOTE_CLIPS_SAMPLED)
        seconds[remote] = np.resize(_measure_entries(group, sample, fetcher), len(remote))
    return seconds


def _size(entry: Entry) -> float:
    """Returns the recording's bytes, which are 0 for a missing file and NaN for a URL."""
    if isinstance(entry.audio, bytes):
        return len(entry.audio)
    if not is_local(entry.audio):
        return math.nan
    status = file_status(entry.audio)
    return status.st_size if status else 0


def _measure_entries(group: Group, indexes: Sequence[int], fetcher: Fetcher) -> list[float]:
    chosen = group._replace(entries=[group.entries[index] for index in indexes])
    return [_measure(recording) for _, recording in read_recordings(chosen, fetcher)]


def _measure(recording: Recording) -> float:
    """Returns the recording's seconds, or 0 if it is missing or broken."""
    if isinstance(recording, str):
        return 0.0
    try:
        with recording.open("rb") if isinstance(recording, Path) else io.BytesIO(recording) as stream:
            return waveforms.duration(stream)
    except (waveforms.BrokenAudioError, OSError):  # Decoding will say what is wrong with it.
        return 0.0
