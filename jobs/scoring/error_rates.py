"""Word and character errors, aligned by jiwer on normalised text."""

from collections import Counter
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np

from lrmt.jobs.errors import InputError
from lrmt.jobs.scoring import normalising


class ErrorRate:
    def __init__(self, metric: str, references: Sequence[Sequence[str]]) -> None:
        if len(references) != 1:
            raise InputError("WER and CER take one reference")
        self._metric, self._references = metric, references[0]
        if not any(map(normalising.normalise, self._references)):
            raise InputError("the references hold no words, so there is nothing to score against")
        self.signature = f"nrefs:1|norm:lrmt-{normalising.VERSION}|jiwer:{metadata.version('jiwer')}"

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """[sentences, (errors, reference length)]"""
        aligned = _align(self._metric, hypotheses, self._references)
        errors = [
            sum(
                max(c.ref_end_idx - c.ref_start_idx, c.hyp_end_idx - c.hyp_start_idx)
                for c in chunks
                if c.type != "equal"
            )
            for chunks in aligned.alignments
        ]
        return np.array([errors, list(map(len, aligned.references))], float).T

    def value(self, totals: np.ndarray) -> float:
        return float(100 * totals[0] / max(1, totals[1]))

    sentence_value = value


def confusions(metric: str, hypotheses: Sequence[str], references: Sequence[str]) -> Counter[tuple[str, str]]:
    """How often each (what was said, what was written) went wrong. An empty string stands for nothing."""
    aligned, found = _align(metric, hypotheses, references), Counter[tuple[str, str]]()
    for chunks, reference, hypothesis in zip(aligned.alignments, aligned.references, aligned.hypotheses, strict=True):
        for chunk in (chunk for chunk in chunks if chunk.type != "equal"):
            said = reference[chunk.ref_start_idx : chunk.ref_end_idx]
            written = hypothesis[chunk.hyp_start_idx : chunk.hyp_end_idx]
            found.update(zip(said or [""] * len(written), written or [""] * len(said), strict=True))
    return found


def _align(metric: str, hypotheses: Sequence[str], references: Sequence[str]) -> Any:
    import jiwer

    process = jiwer.process_words if metric == "wer" else jiwer.process_characters
    return process(list(map(normalising.normalise, references)), list(map(normalising.normalise, hypotheses)))
