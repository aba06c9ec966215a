"""Scores, each with the signature that says how it was computed.

Every metric is a function of counts summed over sentences, so intervals and paired tests need only those counts.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.utils import SACREBLEU_DIR

from lrmt.jobs.errors import InputError
from lrmt.jobs.scoring.error_rates import ErrorRate

_FROM_SACREBLEU = {"chrf++": partial(CHRF, word_order=2), "bleu": BLEU, "chrf": CHRF, "ter": TER}
_RESAMPLES = 1000


class _Sacre:
    def __init__(self, metric: str, references: Sequence[Sequence[str]], tokenizer: str) -> None:
        options = {"tokenize": tokenizer, "force": True} if metric == "bleu" else {}
        # A blank beside another reference is no reference: at length 0 it would cancel the brevity penalty.
        rows = [[each or None for each in row] if any(row) else row for row in zip(*references, strict=True)]
        self._scorer = _FROM_SACREBLEU[metric](references=list(zip(*rows, strict=True)), **options)
        # Without it, a sentence of three words would always have a BLEU of 0.
        self._for_sentences = BLEU(effective_order=True) if metric == "bleu" else self._scorer
        self.signature = str(self._scorer.get_signature())

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """[sentences, counts]"""
        return np.array(self._scorer._extract_corpus_statistics(list(hypotheses), None), float)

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
        return self.scorer.signature

    def of_rows(self, rows: Sequence[int] | np.ndarray) -> "Measurement":
        return self._replace(statistics=self.statistics[rows])

    def interval(self) -> tuple[float, float]:
        """95%, by resampling sentences. It shows the luck of the test set, and not that of training."""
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
    """sacreBLEU downloads flores200's model when it is first used, which must not be after a night's training."""
    try:
        BLEU(tokenize=tokenizer)
    except (OSError, SystemExit) as error:
        raise InputError(
            f"scoring.tokenizer: sacreBLEU cannot get its {tokenizer} model ({error}). Copy that from another machine "
            f"into {Path(SACREBLEU_DIR) / 'models'}, or choose 13a, whose scores are not comparable with spBLEU."
        ) from None
