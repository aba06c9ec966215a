"""Word and character error rates (WER and CER), from jiwer's alignments of normalised text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import metadata
from itertools import zip_longest

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.normalising import Normaliser

_LINES_AT_A_TIME = 256  # jiwer keeps every character and alignment of what it is given.
_Mistake = tuple[list[str], list[str]]  # The words or characters that were said, and those written in their place.


class ErrorRate:
    """The `metrics.Scorer` for `wer` and `cer`. Errors are pooled over the corpus, not averaged over sentences."""

    def __init__(self, metric: str, references: Sequence[Sequence[str]], normaliser: Normaliser) -> None:
        if len(references) != 1:
            raise InputError("WER and CER take one reference")
        self._metric = metric
        self._normaliser = normaliser
        self._normalise = normaliser.words if metric == "wer" else normaliser.characters
        self._references = list(map(self._normalise, references[0]))
        if not any(self._references):
            raise InputError("the references hold no words, so there is nothing to score against")

    def signature(self, totals: np.ndarray) -> str:
        return f"nrefs:1|{self._normaliser.signature}|jiwer:{metadata.version('jiwer')}"

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """Returns the errors and the reference length of each sentence, with shape [sentences, 2]."""
        counts = []
        normalised = list(map(self._normalise, hypotheses))
        for mistakes, reference_length in _align(self._metric, normalised, self._references):
            errors = sum(max(len(said), len(written)) for said, written in mistakes)
            counts.append((errors, reference_length))
        return np.array(counts, float)

    def value(self, totals: np.ndarray) -> float:
        errors, reference_length = totals
        return float(100 * errors / max(1, reference_length))

    def sentence_value(self, counts: np.ndarray) -> float:
        return self.value(counts)


def confusions(metric: str, hypotheses: Sequence[str], references: Sequence[str]) -> Counter[tuple[str, str]]:
    """Counts each pair of what was said and what was written instead, in words for `wer` or characters for `cer`.

    The lines must be normalised already. An empty string stands for nothing, so it marks an insertion or a deletion.
    """
    found = Counter[tuple[str, str]]()
    for mistakes, _ in _align(metric, hypotheses, references):
        for said, written in mistakes:
            found.update(zip_longest(said, written, fillvalue=""))
    return found


def word_edit_distance(hypothesis: Sequence[str], reference: Sequence[str]) -> int:
    """Returns the fewest substitutions, deletions and insertions that turn one list of words into the other."""
    import jiwer

    aligned = jiwer.process_words(" ".join(reference), " ".join(hypothesis))
    return aligned.substitutions + aligned.deletions + aligned.insertions


def _align(metric: str, hypotheses: Sequence[str], references: Sequence[str]) -> Iterator[tuple[list[_Mistake], int]]:
    """Yields each normalised line's mistakes, and the length of its reference."""
    import jiwer

    process = jiwer.process_words if metric == "wer" else jiwer.process_characters
    for start in range(0, len(references), _LINES_AT_A_TIME):
        lines = slice(start, start + _LINES_AT_A_TIME)
        aligned = process(list(references[lines]), list(hypotheses[lines]))
        for chunks, said, written in zip(aligned.alignments, aligned.references, aligned.hypotheses, strict=True):
            mistakes = [
                (said[chunk.ref_start_idx : chunk.ref_end_idx], written[chunk.hyp_start_idx : chunk.hyp_end_idx])
                for chunk in chunks
                if chunk.type != "equal"
            ]
            yield mistakes, len(said)
