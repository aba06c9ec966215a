"""Scores, each with the signature that says how it was computed.

Every metric is a function of a few counts that are summed over sentences. Following sacreBLEU, these are called its
statistics. Intervals and paired tests need only the statistics, so a sentence is never scored twice.
"""

import unicodedata
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

from lrmt.jobs.core.private_api import sacrebleu_score, sacrebleu_statistics
from lrmt.jobs.languages.letter_learning import learn_normaliser
from lrmt.jobs.languages.normalising import Normaliser
from lrmt.jobs.scoring.bleu_tokenizer import resolve_tokenizer
from lrmt.jobs.scoring.error_rates import ErrorRate, word_edit_distance
from lrmt.jobs.scoring.flores_tokenizer import ensure_flores_model
from lrmt.jobs.scoring.names import ERROR_RATES, MIN_INTERVAL_ROWS, NFC_MARK, TER_BOUND_MARK, TER_MAX_WORDS

_BOOTSTRAP_SAMPLES = 1000
_VARIABLE_REFERENCES = -1  # sacreBLEU's signature shows this as nrefs:var.


class Scorer(Protocol):
    """One metric, bound to the references of one test set. Values are percentages."""

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """Returns the counts for each hypothesis, with shape [sentences, counts]."""

    def value(self, totals: np.ndarray) -> float:
        """Returns the score of a corpus from the sum of its statistics, which has shape [counts]."""

    def sentence_value(self, counts: np.ndarray) -> float:
        """Returns the score of one sentence from its statistics, which have shape [counts]."""

    def signature(self, totals: np.ndarray) -> str:
        """Returns the settings and versions with which the corpus of these summed statistics was scored."""


class _SacrebleuScorer:
    """Scores with one of sacreBLEU's metric objects, and single sentences with `sentence_metric` if it is given."""

    def __init__(self, metric: Any, references: Sequence[Sequence[str]], sentence_metric: Any = None) -> None:
        self._metric = metric
        self._sentence_metric = sentence_metric or metric
        # A blank beside another reference is dropped, because at length 0 it would cancel BLEU's brevity penalty.
        self._references = [tuple(filter(None, row)) or row for row in zip(*references, strict=True)]
        counts = set(map(len, self._references))
        metric.num_refs = counts.pop() if len(counts) == 1 else _VARIABLE_REFERENCES
        self._signature = str(metric.get_signature())

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        # Lines are taken one at a time, because the n-grams of each reference fill about 50 kB.
        lines = zip(hypotheses, self._references, strict=True)
        return np.array([self._line_statistics(hypothesis, references) for hypothesis, references in lines], float)

    def value(self, totals: np.ndarray) -> float:
        return sacrebleu_score(self._metric, totals.tolist())

    def sentence_value(self, counts: np.ndarray) -> float:
        return sacrebleu_score(self._sentence_metric, counts.tolist())

    def signature(self, totals: np.ndarray) -> str:
        return self._signature

    def _line_statistics(self, hypothesis: str, references: Sequence[str]) -> list[float]:
        return sacrebleu_statistics(self._metric, hypothesis, references)


class _BoundedTerScorer(_SacrebleuScorer):
    """sacreBLEU's TER, with a bound on the time that one line can take.

    No shifts are tried on a very long line, since each of up to 1,000 candidates costs an alignment of the whole line.
    A line's statistics are its edits, its reference length, and 1 if it was scored without shifts or else 0.
    """

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        super().__init__(TER(), references)

    def signature(self, totals: np.ndarray) -> str:
        _edits, _reference_length, lines_without_shifts = totals
        if lines_without_shifts:
            return self._signature + TER_BOUND_MARK
        return self._signature

    def _line_statistics(self, hypothesis: str, references: Sequence[str]) -> list[float]:
        hypothesis_words = self._words(hypothesis)
        reference_words = [self._words(reference) for reference in references]
        if max(map(len, [hypothesis_words, *reference_words])) <= TER_MAX_WORDS:
            return [*super()._line_statistics(hypothesis, references), 0]
        edits = min(word_edit_distance(hypothesis_words, words) for words in reference_words)
        mean_reference_length = sum(map(len, reference_words)) / len(reference_words)
        return [edits, mean_reference_length, 1]

    def _words(self, line: str) -> list[str]:
        tokenised: str = self._metric.tokenizer(line.rstrip())
        return tokenised.split()


class _ComposingScorer:
    """Puts hypotheses into NFC for a scorer whose references have been, and says so in the signature."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        return self._scorer.statistics(in_nfc(hypotheses))

    def value(self, totals: np.ndarray) -> float:
        return self._scorer.value(totals)

    def sentence_value(self, counts: np.ndarray) -> float:
        return self._scorer.sentence_value(counts)

    def signature(self, totals: np.ndarray) -> str:
        return self._scorer.signature(totals) + NFC_MARK


def in_nfc(lines: Sequence[str]) -> list[str]:
    """Returns the lines in the Unicode form in which models are trained, and so write."""
    return [unicodedata.normalize("NFC", line) for line in lines]


class Measurement(NamedTuple):
    """One system's statistics under one metric, with shape [sentences, counts], and what follows from them."""

    scorer: Scorer
    statistics: np.ndarray

    @property
    def value(self) -> float:
        """The score of all the sentences as one corpus."""
        return self.scorer.value(self.statistics.sum(0))

    @property
    def signature(self) -> str:
        """The settings and versions with which the score was computed."""
        return self.scorer.signature(self.statistics.sum(0))

    def of_rows(self, rows: Sequence[int] | np.ndarray) -> "Measurement":
        """Returns the measurement of some of the sentences, which are chosen by index or by a boolean mask."""
        return self._replace(statistics=self.statistics[rows])

    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """Returns the ends of the 95% bootstrap interval, or two Nones if there are too few sentences.

        The interval shows how much the score depends on the choice of test sentences. It says nothing about how much
        the score would change if the model were trained again.
        """
        if len(self.statistics) < MIN_INTERVAL_ROWS:
            return None, None
        low, high = np.percentile(self.resampled(_BOOTSTRAP_SAMPLES), [2.5, 97.5])
        return float(low), float(high)

    def resampled(self, times: int) -> np.ndarray:
        """Returns the scores of bootstrap samples of the sentences, with shape [times]. The seed is fixed."""
        generator = np.random.default_rng(0)
        count = len(self.statistics)
        scores = []
        for _ in range(times):
            times_drawn = np.bincount(generator.integers(count, size=count), minlength=count)
            scores.append(self.scorer.value(times_drawn @ self.statistics))
        return np.array(scores)

    def by_sentence(self) -> np.ndarray:
        """Returns each sentence's own score, with shape [sentences]."""
        return np.array([self.scorer.sentence_value(counts) for counts in self.statistics])


def measure(
    metric: str,
    hypotheses: Sequence[str],
    *references: Sequence[str],
    tokenizer: str = "auto",
    normaliser: Normaliser | None = None,
    compose: bool = False,
) -> Measurement:
    """Scores hypotheses under a metric from `names.LABELS`.

    Each of `references` holds one line for each hypothesis. Only BLEU uses `tokenizer`, and only WER and CER use
    `normaliser`. By default, both are chosen to suit the references. With `compose`, the other metrics compare the
    text in NFC, since sacreBLEU takes the two forms of é to be different.
    """
    # sacreBLEU zips its inputs, so unequal lengths would give a score for part of the set.
    if not hypotheses or {len(each) for each in references} != {len(hypotheses)}:
        raise ValueError(f"cannot score {len(hypotheses)} hypotheses against {list(map(len, references))} references")
    if compose and metric not in ERROR_RATES:
        composed = [in_nfc(each) for each in references]
        scorer: Scorer = _ComposingScorer(_build_scorer(metric, composed, tokenizer, normaliser))
    else:
        scorer = _build_scorer(metric, references, tokenizer, normaliser)
    return Measurement(scorer, scorer.statistics(hypotheses))


def mismatched(
    metric: str, hypotheses: Sequence[str], *references: Sequence[str], compose: bool = False
) -> float | None:
    """Returns the score of the hypotheses against the wrong references, or None if there is only one.

    The second half of the references is put first. The result is what merely looking like the language earns.
    """
    half = len(hypotheses) // 2
    if not half:
        return None
    return measure(metric, hypotheses, *([*each[half:], *each[:half]] for each in references), compose=compose).value


def check_tokenizer(tokenizer: str) -> None:
    """Downloads the tokenizer's model if it needs one, and raises InputError if that fails.

    `submit` calls this, so that a failed download does not come after a night's training.
    """
    if tokenizer == "flores200":
        ensure_flores_model()


def _build_scorer(
    metric: str, references: Sequence[Sequence[str]], tokenizer: str, normaliser: Normaliser | None
) -> Scorer:
    if metric == "chrf++":
        return _SacrebleuScorer(CHRF(word_order=2), references)
    if metric == "chrf":
        return _SacrebleuScorer(CHRF(), references)
    if metric == "bleu":
        tokenizer = resolve_tokenizer(tokenizer, chain(*references))
        check_tokenizer(tokenizer)
        # Without the effective order, a sentence of three words would always have a BLEU of 0.
        sentence_bleu = BLEU(effective_order=True)
        return _SacrebleuScorer(BLEU(tokenize=tokenizer, force=True), references, sentence_bleu)
    if metric == "ter":
        return _BoundedTerScorer(references)
    return ErrorRate(metric, references, normaliser or learn_normaliser(references[0]))
