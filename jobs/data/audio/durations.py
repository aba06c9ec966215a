"""Estimating how long a corpus's recordings are, from its manifests or from a few of the recordings."""

import io
import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core.locations import Location, is_local
from lrmt.jobs.data.audio import waveforms
from lrmt.jobs.data.audio.manifests import Entry, Group, file_status, parse_number
from lrmt.jobs.data.audio.packs import LONGEST_SECONDS
from lrmt.jobs.data.audio.recordings import Recording, read_recordings
from lrmt.jobs.data.readers.streams import Fetcher, File

Seconds = NDArray[np.float64]  # one for each clip; 0 for one that is missing or broken
Item = TypeVar("Item")

_LOCAL_CLIPS_SAMPLED = 64
_REMOTE_CLIPS_SAMPLED = 8
_COMMON_VOICE_DURATIONS = "clip_durations.tsv"


def estimate_seconds(groups: Sequence[Group], fetcher: Fetcher) -> Seconds:
    """Returns an estimate for every entry of the groups, which are of one corpus."""
    listed = _common_voice_durations(groups[0].manifest, fetcher)
    rows = [(group, entry) for group in groups for entry in group.entries]
    seconds = np.array([listed.get(entry.name, entry.seconds) for _, entry in rows])
    is_stated = (seconds > 0) & (seconds <= LONGEST_SECONDS)
    if np.count_nonzero(seconds > LONGEST_SECONDS) > np.count_nonzero(is_stated):
        is_stated[:] = False  # The numbers are milliseconds, or samples.
    if is_stated.all():
        return seconds
    others = [rows[index] for index in np.flatnonzero(~is_stated)]
    if not groups[0].shard:
        seconds[~is_stated] = _estimate_one_by_one(groups[0]._replace(entries=[entry for _, entry in others]), fetcher)
    elif is_stated.any():
        seconds[~is_stated] = seconds[is_stated].mean()
    else:  # A shard can only be read from its start, so the sample is its first few members.
        first = islice(read_recordings(groups[0], fetcher), _REMOTE_CLIPS_SAMPLED)
        seconds = np.resize([_measure(recording) for _, recording in first] or [0.0], len(rows))
    return seconds


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Returns at most so many of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _common_voice_durations(manifest: str, fetcher: Fetcher) -> dict[str, float]:
    """Common Voice lists each clip's milliseconds in a file of their own."""
    if not is_local(manifest) or not file_status(path := str(Path(manifest).with_name(_COMMON_VOICE_DURATIONS))):
        return {}
    rows = (line.partition("\t") for line in File(Location(path), "utf-8", fetcher).lines())
    return {name: parse_number(milliseconds) / 1000 for name, _, milliseconds in rows}


def _estimate_one_by_one(group: Group, fetcher: Fetcher) -> Seconds:
    """A sample gives the seconds in a byte, and each recording's size then gives its length."""
    sizes = np.array(list(map(_size, group.entries)))
    seconds = np.zeros(len(sizes))
    if len(local := np.flatnonzero(sizes > 0)):
        sample = spread(local.tolist(), _LOCAL_CLIPS_SAMPLED)
        measured = np.array(_measure_entries(group, sample, fetcher))
        if (is_usable := (measured > 0) & (measured <= LONGEST_SECONDS)).any():  # A damaged header may claim days.
            seconds[local] = sizes[local] * measured[is_usable].sum() / sizes[sample][is_usable].sum()
        seconds[sample] = measured
    if len(remote := np.flatnonzero(np.isnan(sizes))):
        sample = spread(remote.tolist(), _REMOTE_CLIPS_SAMPLED)
        seconds[remote] = np.resize(_measure_entries(group, sample, fetcher), len(remote))
    return seconds


def _size(entry: Entry) -> float:
    """Returns NaN for a URL."""
    if isinstance(entry.audio, bytes):
        return len(entry.audio)
    if not is_local(entry.audio):
        return math.nan
    return status.st_size if (status := file_status(entry.audio)) else 0


def _measure_entries(group: Group, indexes: Sequence[int], fetcher: Fetcher) -> list[float]:
    chosen = group._replace(entries=[group.entries[index] for index in indexes])
    return [_measure(recording) for _, recording in read_recordings(chosen, fetcher)]


def _measure(recording: Recording) -> float:
    if isinstance(recording, str):
        return 0.0
    try:
        with recording.open("rb") if isinstance(recording, Path) else io.BytesIO(recording) as stream:
            return waveforms.duration(stream)
    except (waveforms.BrokenAudioError, OSError):  # Decoding will say what is wrong with it.
        return 0.0
