"""Repairing rows, and deciding which to drop."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.characters import Sentences, hashes
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.keys import RowKeys
from lrmt.jobs.data.readers.reading import Batch
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.recipes.corpora import Cleaning, Corpus

_RATIO_PADDING = 10  # characters added to each side: "No." and "Absolutely not." are no mismatch


class RowStatus(IntEnum):
    """Where a row ends up. From TOO_SHORT on, a row is unfit for training but may still be held out."""

    TRAIN = 0
    DEV = 1
    TEST = 2
    LEAKED = 3
    DUPLICATE = 4
    UNTRANSLATED = 5
    WRONG_SCRIPT = 6
    LOW_SCORE = 7
    TOO_SHORT = 8
    TOO_LONG = 9
    LENGTH_RATIO = 10
    UNUSED = 11  # fit for training, in a corpus that no phase trains on


Fates = NDArray[np.int8]


class Cleaned(NamedTuple):
    """A batch's rows as they are stored, and what is known of each."""

    text: bytes
    keys: NDArray[np.uint64]  # [rows, 2]
    sentence_keys: NDArray[np.uint64]  # as in `RowKeys`
    sentence_rows: NDArray[np.int64]  # counted from the batch's first row
    fingerprints: NDArray[np.uint64]
    lengths: NDArray[np.int32]  # [rows, 2]
    fates: Fates
    lines: NDArray[np.int64]
    scores: NDArray[np.float64]  # empty without `score`
    groups: NDArray[np.uint64]  # empty without `holdout.group`


def clean_batch(
    batch: Batch, corpus: Corpus, rules: Sequence[InputRules], scripts: Sequence[str | None], findings: Findings
) -> Cleaned:
    """A published test set is stored as it is, so that its scores compare with others'. Its keys are still repaired."""
    published, settings = corpus.role == "test", corpus.clean
    repaired = [batch.sources, batch.targets]
    for reason in InputRules.repairs(settings.keyboard):
        before, repaired = repaired, [each.repair(reason, side) for each, side in zip(rules, repaired, strict=True)]
        if not published and repaired != before:
            findings.add_repairs(reason, batch.lines, before, repaired)
    sides = list(map(Sentences, repaired))
    keys, sentence_keys, sentence_rows = RowKeys.of_columns(*(side.keys() for side in sides))
    fates = np.full(len(keys), RowStatus.TRAIN, np.int8)
    if not published:
        for side, script in zip(sides, scripts, strict=True):
            if settings.wrong_script and script:
                fates[side.mostly_outside(script)] = RowStatus.WRONG_SCRIPT
        if settings.untranslated:
            fates[keys[:, 0] == keys[:, 1]] = RowStatus.UNTRANSLATED
    stored = zip(*((batch.sources, batch.targets) if published else repaired), strict=True)
    text = ("\n".join(map("\t".join, stored)) + "\n").encode()
    return Cleaned(
        text,
        keys,
        sentence_keys,
        sentence_rows,
        hashes(text.split(b"\n")[:-1]),
        np.stack([side.lengths for side in sides], 1).astype(np.int32),
        fates,
        np.array(batch.lines, np.int64),
        _scores(batch, corpus) if corpus.score else np.empty(0),
        _groups(batch.extras[-1], keys) if corpus.holdout.group else np.empty(0, np.uint64),
    )


def mark_duplicates(fates: Fates, fingerprints: NDArray[np.uint64], scores: NDArray[np.float64]) -> None:
    """The first of each stays, or the one that scores best."""
    order = np.lexsort((-scores, fingerprints)) if len(scores) else np.argsort(fingerprints, kind="stable")
    ordered = fingerprints[order]
    repeats = order[1:][ordered[1:] == ordered[:-1]]
    fates[repeats[fates[repeats] == RowStatus.TRAIN]] = RowStatus.DUPLICATE


def mark_lengths(fates: Fates, lengths: NDArray[np.int32], settings: Cleaning) -> None:
    """The ratio is judged against the corpus's usual one, since some scripts need a third of the characters."""
    kept = fates == RowStatus.TRAIN
    if settings.max_ratio and kept.any():
        ratios = np.divide(lengths[:, 0] + _RATIO_PADDING, lengths[:, 1] + _RATIO_PADDING, dtype=np.float32)
        ratios /= np.median(ratios[kept])
        fates[kept & ((ratios > settings.max_ratio) | (ratios < 1 / settings.max_ratio))] = RowStatus.LENGTH_RATIO
    fates[kept & (np.minimum(*lengths.T) < settings.min_characters)] = RowStatus.TOO_SHORT
    fates[kept & (np.maximum(*lengths.T) > settings.max_characters)] = RowStatus.TOO_LONG


def mark_low_scores(fates: Fates, scores: NDArray[np.float64], fingerprints: NDArray[np.uint64], top: int) -> None:
    """Leaves exactly `top` rows that are fit for training. Ties go by content, so the rows' order plays no part."""
    fit = fates == RowStatus.TRAIN
    if fit.sum() <= top:
        return
    least = np.partition(scores[fit], -top)[-top]
    tied = np.flatnonzero(fit & (scores == least))
    places = top - np.count_nonzero(fit & (scores > least))
    fates[(fit | (fates >= RowStatus.TOO_SHORT)) & (scores < least)] = RowStatus.LOW_SCORE
    fates[tied[np.argsort(fingerprints[tied])[places:]]] = RowStatus.LOW_SCORE


def _scores(batch: Batch, corpus: Corpus) -> NDArray[np.float64]:
    def number(text: str) -> float:
        try:
            return float(text.replace(",", "."))  # a score is too small for that to mark thousands
        except ValueError:
            return np.nan

    scores = np.fromiter(map(number, batch.extras[0]), np.float64)
    for row in np.flatnonzero(np.isnan(scores))[:1]:
        cause = f"the score '{batch.extras[0][row][:40]}' is not a number"
        raise InputError(f"{corpus.locations[-1]}, line {batch.lines[row]}: {cause}")
    return scores


def _groups(names: Sequence[str], keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A row that names no group goes with those that have its source."""
    plain = [" ".join(name.split()).casefold().encode() for name in names]
    return np.where(list(map(bool, plain)), hashes(plain), keys[:, 0])
