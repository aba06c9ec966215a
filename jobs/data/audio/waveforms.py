"""Any recording as 16 kHz mono samples, a block at a time, and long ones cut where they are quiet."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
SAMPLES_PER_FRAME = 320  # of wav2vec2's and Whisper's encoders alike
SHORTEST = RATE // 5
Samples = NDArray[np.int16]

# FFmpeg also reads playlists, which would let a file name other files and URLs to open.
_CONTAINERS = "wav,w64,aiff,flac,mp3,ogg,matroska,mov,aac"
_SILENT_BELOW = 33  # 60 dB under full scale
_MOST_DAMAGED_SHARE = 0.05
_PAUSE = RATE // 5


class BrokenAudioError(Exception):
    def __init__(self, cause: str, code: int | None = None) -> None:
        super().__init__(cause)
        self.code = code  # the system's error number, if FFmpeg gave one: the machine may then be at fault


def decode(recording: IO[bytes]) -> Iterator[Samples]:
    """An error in reading the stream is raised as it is, and not as BrokenAudioError."""
    import av

    with _opened(recording) as container:
        # Joined recordings can change their rate or channels part of the way through.
        for _, frames in groupby(_frames(container), lambda each: (each.format.name, each.layout.name, each.rate)):
            resampler = av.AudioResampler("s16", "mono", RATE, frame_size=RATE)
            for frame in chain(frames, [None]):
                yield from (np.asarray(block.to_ndarray()[0], np.int16) for block in resampler.resample(frame))


def duration(recording: IO[bytes]) -> float:
    """Returns its seconds, from its header. Browsers write none there, so their packets' time stamps are read."""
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
    """A damaged packet is a click, and is passed over as players do. Many of them make a recording broken."""
    import av

    packets = damaged = 0
    for packet in container.demux(container.streams.audio[0]):
        packets += 1
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            damaged, frames = damaged + 1, []
        for frame in frames:
            frame.pts = None  # browsers' recordings have gaps in their time stamps
            yield frame
    if damaged > _MOST_DAMAGED_SHARE * packets:
        raise BrokenAudioError(f"{damaged:,} of its {packets:,} packets are damaged")


def is_silent(samples: Samples) -> bool:
    return not len(samples) or int(samples.max()) - int(samples.min()) < 2 * _SILENT_BELOW


def cut_at_pauses(blocks: Iterable[Samples], longest: int) -> Iterator[Samples]:
    """Pieces of at most `longest` samples. Each but the last ends at the quietest moment of its second half."""
    waiting: Samples = np.empty(0, np.int16)
    for block in blocks:
        waiting = np.concatenate([waiting, block]) if len(waiting) else block
        while len(waiting) > longest:
            energy = np.square(waiting[longest // 2 : longest], dtype=np.float64).cumsum()
            cut = longest // 2 + 1 + int((energy[_PAUSE:] - energy[:-_PAUSE]).argmin()) + _PAUSE // 2
            yield waiting[:cut]
            waiting = waiting[cut:]
    if len(waiting):
        yield waiting
