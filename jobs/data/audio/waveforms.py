"""Decodes any recording to 16 kHz mono samples, a block at a time, and cuts long ones where they are quiet."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

RATE = 16_000  # samples a second
SAMPLES_PER_FRAME = 320  # of wav2vec2's and Whisper's encoders alike
SHORTEST = RATE // 5  # samples; a shorter clip would crash training
Samples = NDArray[np.int16]

# FFmpeg also reads playlists, which would let a file name other files and URLs to open.
_CONTAINERS = "wav,w64,aiff,flac,mp3,ogg,matroska,mov,aac"
_SILENT_BELOW = 33  # 60 dB under full scale
_MOST_DAMAGED_SHARE = 0.05
_PAUSE = RATE // 5  # the samples over which quietness is measured


class BrokenAudioError(Exception):
    """The bytes are not a recording that can be decoded."""

    def __init__(self, cause: str, code: int | None = None) -> None:
        super().__init__(cause)
        self.code = code  # If FFmpeg gave one of the system's error numbers, the machine may be at fault.


def decode(recording: IO[bytes]) -> Iterator[Samples]:
    """Yields the recording's samples in blocks of up to a second.

    Raises BrokenAudioError for what is not a sound recording. An error in reading the stream is raised as it is.
    """
    import av

    with _opened(recording) as container:
        # Joined recordings can change their rate or channels part of the way through.
        for _, frames in groupby(_frames(container), lambda each: (each.format.name, each.layout.name, each.rate)):
            resampler = av.AudioResampler("s16", "mono", RATE, frame_size=RATE)
            for frame in chain(frames, [None]):  # None flushes the resampler.
                yield from (np.asarray(block.to_ndarray()[0], np.int16) for block in resampler.resample(frame))


def duration(recording: IO[bytes]) -> float:
    """Returns the recording's seconds, from its header or, since browsers write none there, from its time stamps."""
    import av

    with _opened(recording) as container:
        if container.duration and container.duration > 0:
            return float(container.duration / av.time_base)
        stream = container.streams.audio[0]
        ends = (packet.pts + (packet.duration or 0) for packet in container.demux(stream) if packet.pts is not None)
        return float((max(ends, default=0) - (stream.start_time or 0)) * stream.time_base)


@contextmanager
def _opened(recording: IO[bytes]) -> Iterator[Any]:
    import av

    try:
        with av.open(recording, "r", options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise BrokenAudioError("it holds no sound")
            yield container
    except av.FFmpegError as error:
        code = error.errno if isinstance(error, OSError | MemoryError) else None
        raise BrokenAudioError(error.strerror or str(error), code) from None
    except (ValueError, OverflowError) as error:
        raise BrokenAudioError(str(error)) from None
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOVERFLOW):
            raise
        raise BrokenAudioError("it is empty, or its header points outside it") from None  # A seek was refused.


def _frames(container: Any) -> Iterator[Any]:
    """Yields the decoded frames. It skips a damaged packet, as players do, but many make the recording broken."""
    import av

    packets = damaged = 0
    for packet in container.demux(container.streams.audio[0]):
        packets += 1
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            damaged += 1
            continue
        for frame in frames:
            frame.pts = None  # Browsers' recordings have gaps in their time stamps.
            yield frame
    if damaged > _MOST_DAMAGED_SHARE * packets:
        raise BrokenAudioError(f"{damaged:,} of its {packets:,} packets are damaged")


def is_silent(samples: Samples) -> bool:
    """Returns whether the samples never leave the noise floor, whatever their constant offset."""
    return not len(samples) or int(samples.max()) - int(samples.min()) < 2 * _SILENT_BELOW


def cut_at_pauses(blocks: Iterable[Samples], longest: int) -> Iterator[Samples]:
    """Yields pieces of at most `longest` samples. Each but the last ends at the quietest moment of its second half."""
    waiting: Samples = np.empty(0, np.int16)
    for block in blocks:
        waiting = np.concatenate([waiting, block]) if len(waiting) else block
        while len(waiting) > longest:
            cut = longest // 2 + _quietest_moment(waiting[longest // 2 : longest])
            yield waiting[:cut]
            waiting = waiting[cut:]
    if len(waiting):
        yield waiting


def _quietest_moment(samples: Samples) -> int:
    """Returns the middle of the stretch of `_PAUSE` samples that has the least energy."""
    energy_so_far = np.square(samples, dtype=np.float64).cumsum()
    window_energies = energy_so_far[_PAUSE:] - energy_so_far[:-_PAUSE]  # Window i starts at sample i + 1.
    return int(window_energies.argmin()) + 1 + _PAUSE // 2
