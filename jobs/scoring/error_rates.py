"""Word and character errors, aligned by jiwer on normalised text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import metadata

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages import normalising

_LINES_AT_A_TIME = 256  # jiwer keeps every character and alignment of what it is given.
_Mistake = tuple[list[str], list[str]]  # The words or characters that were said, and those written in their place.


class ErrorRate:
    def __init__(self, metric: str, references: Sequence[Sequence[str]]) -> None:
        if len(references) != 1:
            raise InputError("WER and CER take one reference")
        self._metric, self._references = metric, references[0]
        if not any(map(normalising.normalise, self._references)):
            raise InputError("the references hold no words, so there is nothing to score against")

    def signature(self, _totals: np.ndarray) -> str:
        return f"nrefs:1|norm:lrmt-{normalising.VERSION}|jiwer:{metadata.version('jiwer')}"

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """[sentences, (errors, reference length)]"""
        counts = [
            (sum(max(len(said), len(written)) for said, written in mistakes), length)
            for mistakes, length in _align(self._metric, hypotheses, self._references)
        ]
        return np.array(counts, float)

    def value(self, totals: np.ndarray) -> float:
        return float(100 * totals[0] / max(1, totals[1]))

    sentence_value = value


def confusions(metric: str, hypotheses: Sequence[str], references: Sequence[str]) -> Counter[tuple[str, str]]:
    """How often each (what was said, what was written) went wrong. An empty string stands for nothing."""
    found = Counter[tuple[str, str]]()
    for mistakes, _ in _align(metric, hypotheses, references):
        for said, written in mistakes:
            found.update(zip(said or [""] * len(written), written or [""] * len(said), strict=True))
    return found


def _align(metric: str, hypotheses: Sequence[str], references: Sequence[str]) -> Iterator[tuple[list[_Mistake], int]]:
    """Yields each line's mistakes, and the length of its reference."""
    import jiwer

    process = jiwer.process_words if metric == "wer" else jiwer.process_characters
    for start in range(0, len(references), _LINES_AT_A_TIME):
        lines = slice(start, start + _LINES_AT_A_TIME)
        aligned = process(
            list(map(normalising.normalise, references[lines])), list(map(normalising.normalise, hypotheses[lines]))
        )
        for chunks, said, written in zip(aligned.alignments, aligned.references, aligned.hypotheses, strict=True):
            mistakes = [
                (said[chunk.ref_start_idx : chunk.ref_end_idx], written[chunk.hyp_start_idx : chunk.hyp_end_idx])
                for chunk in chunks
                if chunk.type != "equal"
            ]
            yield mistakes, len(said)
