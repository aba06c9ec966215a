"""Scores, each with the signature that says how it was computed.

Every metric is a function of counts summed over sentences, so intervals and paired tests need only those counts.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from lrmt.jobs.scoring.edit_rate import UNSHIFTED_COLUMN, BoundedTER
from lrmt.jobs.scoring.error_rates import ErrorRate
from lrmt.jobs.scoring.flores_tokenizer import ensure_flores_model
from lrmt.jobs.scoring.names import MIN_INTERVAL_ROWS, TER_BOUND_MARK

_FROM_SACREBLEU = {"chrf++": partial(CHRF, word_order=2), "bleu": BLEU, "chrf": CHRF, "ter": BoundedTER}
_RESAMPLES = 1000
_VARIABLE_REFERENCES = -1  # sacreBLEU's signature shows this as nrefs:var.


class _Sacre:
    def __init__(self, metric: str, references: Sequence[Sequence[str]], tokenizer: str) -> None:
        self._is_ter = metric == "ter"
        if metric == "bleu":
            check_tokenizer(tokenizer)
            self._scorer = BLEU(tokenize=tokenizer, force=True)
            # Without the effective order, a sentence of three words would always have a BLEU of 0.
            self._for_sentences = BLEU(effective_order=True)
        else:
            self._scorer = self._for_sentences = _FROM_SACREBLEU[metric]()
        # A blank beside another reference is no reference: at length 0 it would cancel the brevity penalty.
        self._references = [tuple(filter(None, row)) or row for row in zip(*references, strict=True)]
        counts = set(map(len, self._references))
        self._scorer.num_refs = counts.pop() if len(counts) == 1 else _VARIABLE_REFERENCES
        self._signature = str(self._scorer.get_signature())

    def signature(self, totals: np.ndarray) -> str:
        if self._is_ter and totals[UNSHIFTED_COLUMN]:
            return self._signature + TER_BOUND_MARK
        return self._signature

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """[sentences, counts]. Lines are taken one at a time, because a reference's n-grams fill about 50 kB."""
        lines = zip(hypotheses, self._references, strict=True)
        return np.array([self._line_statistics(hypothesis, references) for hypothesis, references in lines], float)

    def _line_statistics(self, hypothesis: str, references: Sequence[str]) -> list[float]:
        (counts,) = self._scorer._extract_corpus_statistics([hypothesis], [[each] for each in references])
        return list(counts)

    def value(self, totals: np.ndarray) -> float:
        return float(self._scorer._compute_score_from_stats(totals.tolist()).score)

    def sentence_value(self, counts: np.ndarray) -> float:
        return float(self._for_sentences._compute_score_from_stats(counts.tolist()).score)


class Measurement(NamedTuple):
    scorer: _Sacre | ErrorRate
    statistics: np.ndarray

    @property
    def value(self) -> float:
        return self.scorer.value(self.statistics.sum(0))

    @property
    def signature(self) -> str:
        return self.scorer.signature(self.statistics.sum(0))

    def of_rows(self, rows: Sequence[int] | np.ndarray) -> "Measurement":
        return self._replace(statistics=self.statistics[rows])

    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """95%, by resampling sentences, if there are enough. It shows the luck of the test set, not of training."""
        if len(self.statistics) < MIN_INTERVAL_ROWS:
            return None, None
        low, high = np.percentile(self.resampled(_RESAMPLES), [2.5, 97.5])
        return float(low), float(high)

    def resampled(self, times: int) -> np.ndarray:
        generator, count = np.random.default_rng(0), len(self.statistics)
        draws = (np.bincount(generator.integers(count, size=count), minlength=count) for _ in range(times))
        return np.array([self.scorer.value(draw @ self.statistics) for draw in draws])

    def by_sentence(self) -> np.ndarray:
        return np.array([self.scorer.sentence_value(counts) for counts in self.statistics])


def measure(metric: str, hypotheses: Sequence[str], *references: Sequence[str], tokenizer: str = "13a") -> Measurement:
    """`tokenizer` is BLEU's alone."""
    # sacreBLEU zips its inputs, so unequal lengths would give a score for part of the set.
    if not hypotheses or {len(each) for each in references} != {len(hypotheses)}:
        raise ValueError(f"cannot score {len(hypotheses)} hypotheses against {list(map(len, references))} references")
    scorer = _Sacre(metric, references, tokenizer) if metric in _FROM_SACREBLEU else ErrorRate(metric, references)
    return Measurement(scorer, scorer.statistics(hypotheses))


def check_tokenizer(tokenizer: str) -> None:
    """flores200's model is a download. Calling this at `submit` keeps it from failing after a night's training."""
    if tokenizer == "flores200":
        ensure_flores_model()
