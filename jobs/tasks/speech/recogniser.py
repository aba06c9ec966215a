"""Transcribing recordings of any length, which are cut at pauses into pieces that the model can hear."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.data.audio.waveforms import RATE, BrokenAudioError, Samples, cut_at_pauses, decode, is_silent
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.runtime.out_of_memory import AdaptiveBatcher
from lrmt.jobs.tasks.speech.model import SpeechModel, Transcript
from lrmt.jobs.training.accumulation import batch_in_order

ENGINE = "lrmt-speech-2"  # Scores record this name, and it is part of the key of stored outputs.
_PIECE_TOO_LARGE = "there is too little memory to transcribe. Close other programs that use the device, and try again."


class _Piece(NamedTuple):
    """A stretch of a recording that the model hears at once."""

    recording: int
    samples: Samples
    tokens: int  # These are the model's frames.


class Recogniser:
    """A loaded speech model, which transcribes in batches of at most `batch_frames` frames."""

    def __init__(self, model: SpeechModel, batch_frames: int, beams: int) -> None:
        self._model = model
        self._batch_frames = batch_frames
        self._beams = beams
        self._batcher = AdaptiveBatcher(_PIECE_TOO_LARGE)

    def transcribe(self, cells: Sequence[str], on_progress: Callable[[float], None]) -> Hypotheses:
        """Returns a transcript of each clip of a prepared corpus. `on_progress` is given the share that is done."""
        by_clip: list[list[Transcript]] = [[] for _ in cells]
        for index, transcript in self._transcribe_pieces([Clip.parse(cell).samples()] for cell in cells):
            by_clip[index].append(transcript)
            on_progress(index / len(cells))
        return Hypotheses(
            sentences=[_joined(transcripts) for transcripts in by_clip],
            capped=sum(any(each.capped for each in transcripts) for transcripts in by_clip),
            overflowed=sum(map(_has_overflowed, by_clip)),
        )

    def read_files(self, paths: Sequence[Path]) -> Iterator[dict[str, str]]:
        """Yields the `file` and `text` of each recording as soon as it is done, with an `error` if it had a fault.

        A fault part of the way through a file keeps the text before it.
        """
        faults: dict[int, str] = {}

        def read_blocks(index: int) -> Iterator[Samples]:
            try:
                with paths[index].open("rb") as recording:
                    yield from decode(recording)
            except (BrokenAudioError, OSError) as error:
                faults[index] = f"cannot be read as sound: {error}"

        pieces = self._transcribe_pieces(map(read_blocks, range(len(paths))))
        upcoming = next(pieces, None)
        for index, path in enumerate(paths):
            transcripts = []
            while upcoming and upcoming[0] == index:
                transcripts.append(upcoming[1])
                upcoming = next(pieces, None)
            if _has_overflowed(transcripts):
                faults[index] = "the model overflowed on part of it"
            entry = {"file": str(path), "text": _joined(transcripts)}
            if index in faults:
                entry["error"] = faults[index]
            yield entry

    def _transcribe_pieces(self, recordings: Iterable[Iterable[Samples]]) -> Iterator[tuple[int, Transcript]]:
        """Yields the number of each piece's recording and the piece's transcript, in order.

        Each recording comes as blocks of samples, and only one batch's worth of sound is held at a time.
        """
        for batch in batch_in_order(self._cut(recordings), self._batch_frames):
            for transcripts in self._batcher.map(self._transcribe_batch, batch):
                yield from transcripts

    def _cut(self, recordings: Iterable[Iterable[Samples]]) -> Iterator[_Piece]:
        longest = round(self._model.piece_seconds * RATE)
        for index, blocks in enumerate(recordings):
            for samples in cut_at_pauses(blocks, longest):
                if not is_silent(samples):  # A model may make up words for silence, as Whisper does.
                    yield _Piece(index, samples, self._model.frames(len(samples)))

    def _transcribe_batch(self, pieces: Sequence[_Piece]) -> list[tuple[int, Transcript]]:
        with sharing_cores(), torch.inference_mode():
            features = [self._model.features(piece.samples) for piece in pieces]
            seconds = [len(piece.samples) / RATE for piece in pieces]
            transcripts = self._model.transcribe(features, seconds, self._beams)
        return [(piece.recording, transcript) for piece, transcript in zip(pieces, transcripts, strict=True)]


def _joined(transcripts: Sequence[Transcript]) -> str:
    return " ".join(each.text for each in transcripts if each.text)


def _has_overflowed(transcripts: Sequence[Transcript]) -> bool:
    return any(each.text is None for each in transcripts)
