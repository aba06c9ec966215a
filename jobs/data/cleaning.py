"""Repairs the rows of parallel text, and decides which to drop.

`clean_batch` does what needs only a row itself. The `mark_` functions then do what needs the whole corpus, working on
the few numbers that were kept for each row.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.keys import Hashes, Mask, RowKeys, cell_keys, hash_each
from lrmt.jobs.data.readers.columns import parse_number
from lrmt.jobs.data.readers.reading import Batch
from lrmt.jobs.data.spellings import SpelledColumn, spell_column
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.languages.scripts import mostly_outside
from lrmt.jobs.languages.variants import PlainSpellings
from lrmt.jobs.languages.zawgyi import rows_in_zawgyi
from lrmt.jobs.recipes.corpora import Cleaning, Corpus

# This is added to both lengths before they are compared, so that "No." and "Absolutely not." are no mismatch.
_RATIO_PADDING = 10
_NAME = regex.compile(r"\p{Lu}[\p{Lu}\p{Ll}]*")
_LETTER = regex.compile(r"\p{L}")


class RowStatus(IntEnum):
    """The part that a row ends up in, or the reason that it is dropped. Snapshots store these numbers."""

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
    UNUSED = 11  # fit for training, but in a corpus that no phase trains on
    # A duplicate with other keys, since it is typed in another way. It has its own place in the order in which rows are
    # drawn, so it may be held out. If it is not, it ends as DUPLICATE.
    RESPELLED = 12
    CORRECTED = 13  # fit for training, but a later corpus has a new translation of it


RowStatuses = NDArray[np.int8]  # [rows]


class CleanedBatch(NamedTuple):
    """A batch's rows as they are stored, and what is known of each."""

    text: bytes  # `source<TAB>target` lines
    keys: Hashes  # [rows, 2]
    sentence_keys: Hashes  # [sentences], as in `RowKeys`
    sentence_rows: NDArray[np.int64]  # [sentences], counted from the batch's first row
    fingerprints: Hashes  # [rows], equal for duplicates that have the same keys
    plain_fingerprints: Hashes  # [rows], equal for all duplicates
    lengths: NDArray[np.int32]  # [rows, 2], in characters
    statuses: RowStatuses
    lines: NDArray[np.int64]  # [rows], in the user's file
    scores: NDArray[np.float64]  # [rows], or empty without `score`
    groups: Hashes  # [rows], or empty without `holdout.group`


def is_held_out(statuses: RowStatuses) -> Mask:
    """Returns whether each row is a dev or a test row."""
    return np.asarray((statuses == RowStatus.DEV) | (statuses == RowStatus.TEST))


def may_be_held_out(statuses: RowStatuses) -> Mask:
    """Returns whether each cleaned row may be drawn for dev or test. One unfit only by length or spelling may."""
    return np.asarray((statuses == RowStatus.TRAIN) | (statuses >= RowStatus.TOO_SHORT))


def clean_batch(
    batch: Batch, corpus: Corpus, rules: Sequence[InputRules], scripts: Sequence[str | None], findings: Findings
) -> CleanedBatch:
    """Repairs a batch, and marks the rows that are untranslated or in the wrong script.

    `rules` and `scripts` are the source's and then the target's, and repairs are counted in `findings`. A corpus with
    role test is stored as it is, so that its scores compare with other people's. Its keys are still of repaired text.
    """
    is_test_set = corpus.role == "test"
    original = [batch.sources, batch.targets]
    repaired = original
    for repair in InputRules.repairs(corpus.clean.keyboard):
        before = repaired
        repaired = [language.repair(repair, side) for language, side in zip(rules, before, strict=True)]
        if not is_test_set and repaired != before:
            findings.add_repairs(repair, batch.lines, before, repaired)

    sources, targets = map(JoinedSentences, repaired)
    source_column = _spell(batch.sources, sources, rules[0], corpus.clean.keyboard)
    target_column = _spell(batch.targets, targets, rules[1], corpus.clean.keyboard)
    keys = RowKeys.of_columns(source_column.keys, target_column.keys)
    statuses = np.full(len(batch.lines), RowStatus.TRAIN, np.int8)
    in_zawgyi = _find_zawgyi(batch, (sources, targets), findings) if corpus.reader_version > 1 else []
    if not is_test_set and corpus.clean.wrong_script:
        statuses[in_zawgyi] = RowStatus.WRONG_SCRIPT
        for side, other_side, script in zip((sources, targets), (targets, sources), scripts, strict=True):
            if script:
                statuses[_in_wrong_script(side, other_side, script, corpus.reader_version)] = RowStatus.WRONG_SCRIPT
    # A word list rightly has loan words that are spelt alike in both languages.
    if not is_test_set and corpus.clean.untranslated and corpus.is_parallel_text:
        statuses[keys.cells[:, 0] == keys.cells[:, 1]] = RowStatus.UNTRANSLATED

    stored = original if is_test_set else repaired
    text = "\n".join([*map("\t".join, zip(*stored, strict=True)), ""]).encode()
    fingerprints, plain_fingerprints = _fingerprints(text, source_column.plain, target_column.plain, keys.cells)
    return CleanedBatch(
        text=text,
        keys=keys.cells,
        sentence_keys=keys.sentences,
        sentence_rows=keys.sentence_rows,
        fingerprints=fingerprints,
        plain_fingerprints=plain_fingerprints,
        lengths=np.stack([sources.lengths, targets.lengths], axis=1).astype(np.int32),
        statuses=statuses,
        lines=np.array(batch.lines, np.int64),
        scores=_parse_scores(batch, corpus) if corpus.score else np.empty(0),
        groups=_group_keys(batch.extras[-1], keys.cells) if corpus.holdout.group else np.empty(0, np.uint64),
    )


def mark_duplicates(statuses: RowStatuses, fingerprints: Hashes, scores: NDArray[np.float64], mark: RowStatus) -> None:
    """Marks repeated rows, in place. The first of each stays or, if there are scores, the one that scores best."""
    order = np.lexsort((-scores, fingerprints)) if len(scores) else np.argsort(fingerprints, kind="stable")
    ordered = fingerprints[order]
    repeats = order[1:][ordered[1:] == ordered[:-1]]
    statuses[repeats[statuses[repeats] == RowStatus.TRAIN]] = mark


def mark_lengths(statuses: RowStatuses, lengths: NDArray[np.int32], settings: Cleaning) -> None:
    """Marks rows that are too short, too long or too uneven, in place. `lengths` is [rows, 2].

    The ratio of the sides is judged against the corpus's median one, since some scripts need a third of the characters.
    """
    kept = statuses == RowStatus.TRAIN
    source_lengths, target_lengths = lengths.T
    if settings.max_ratio and kept.any():
        ratios = np.divide(source_lengths + _RATIO_PADDING, target_lengths + _RATIO_PADDING, dtype=np.float32)
        ratios /= np.median(ratios[kept])
        statuses[kept & ((ratios > settings.max_ratio) | (ratios < 1 / settings.max_ratio))] = RowStatus.LENGTH_RATIO
    statuses[kept & (np.minimum(source_lengths, target_lengths) < settings.min_characters)] = RowStatus.TOO_SHORT
    statuses[kept & (np.maximum(source_lengths, target_lengths) > settings.max_characters)] = RowStatus.TOO_LONG


def mark_low_scores(statuses: RowStatuses, scores: NDArray[np.float64], fingerprints: Hashes, top: int) -> None:
    """Marks all but the `top` best of the rows that are fit for training, in place.

    Ties are broken by content, so the order of the rows plays no part.
    """
    is_fit = statuses == RowStatus.TRAIN
    if np.count_nonzero(is_fit) <= top:
        return
    threshold = np.partition(scores[is_fit], -top)[-top]
    tied = np.flatnonzero(is_fit & (scores == threshold))
    places_for_tied = top - np.count_nonzero(is_fit & (scores > threshold))
    statuses[may_be_held_out(statuses) & (scores < threshold)] = RowStatus.LOW_SCORE
    statuses[tied[np.argsort(fingerprints[tied])[places_for_tied:]]] = RowStatus.LOW_SCORE


def _spell(typed: list[str], repaired: JoinedSentences, rules: InputRules, keyboard: bool) -> SpelledColumn:
    if rules.version == 1:  # A stored run's lost split must come out as it did, when no other spellings were compared.
        return SpelledColumn(cell_keys(repaired), PlainSpellings(list(repaired.texts), set(), set()))
    if rules.first_version is None or typed == repaired.texts:
        return spell_column(repaired)
    as_first_repaired = typed
    for repair in InputRules.repairs(keyboard):
        as_first_repaired = rules.first_version.repair(repair, as_first_repaired)
    return spell_column(repaired, as_first_repaired)


def _in_wrong_script(side: JoinedSentences, other_side: JoinedSentences, script: str, version: int) -> Mask:
    """Returns whether each cell is mostly in another script, apart from any names that its translation has too."""
    if version == 1:
        return mostly_outside(side, script, syllable_weight=1)
    is_outside = mostly_outside(side, script)
    rows = np.flatnonzero(is_outside)
    if len(rows):
        remainders = [_without_shared_names(side.texts[row], other_side.texts[row]) for row in rows.tolist()]
        is_outside[rows] = mostly_outside(JoinedSentences(remainders), script)
    return is_outside


def _without_shared_names(text: str, translation: str) -> str:
    """A text that has nothing but those names stays as it is."""
    names = set(_NAME.findall(translation))
    remainder = _NAME.sub(lambda name: "" if name[0] in names else name[0], text)
    return remainder if _LETTER.search(remainder) else text


def _find_zawgyi(batch: Batch, sides: Sequence[JoinedSentences], findings: Findings) -> list[int]:
    """Returns the rows that have a side in Zawgyi, counted from 0, and adds them to `findings`."""
    rows = sorted({row for side in sides for row in rows_in_zawgyi(side)})
    lines = [batch.lines[row] for row in rows]
    findings.add("zawgyi", lines, [batch.sources[row] for row in rows], [batch.targets[row] for row in rows])
    return rows


def _fingerprints(text: bytes, sources: PlainSpellings, targets: PlainSpellings, keys: Hashes) -> tuple[Hashes, Hashes]:
    """Returns the `fingerprints` and the `plain_fingerprints` of the rows in `text`, whose cells have these keys."""
    plain_rows = text.split(b"\n")[:-1]
    for row in sources.changed | targets.changed:
        plain_rows[row] = f"{sources.texts[row]}\t{targets.texts[row]}".encode()
    plain_fingerprints = hash_each(plain_rows)
    fingerprints = plain_fingerprints.copy()
    reworded = list(sources.reworded | targets.reworded)
    fingerprints[reworded] += keys[reworded].sum(axis=1)
    return fingerprints, plain_fingerprints


def _parse_scores(batch: Batch, corpus: Corpus) -> NDArray[np.float64]:
    cells = batch.extras[0]
    scores = np.fromiter(map(parse_number, cells), np.float64)
    faulty = np.flatnonzero(np.isnan(scores))
    if len(faulty):
        row = faulty[0]
        cause = f"the score '{cells[row][:40]}' is not a number"
        raise InputError(f"{corpus.locations[-1]}, line {batch.lines[row]}: {cause}")
    return scores


def _group_keys(names: Sequence[str], keys: Hashes) -> Hashes:
    """Returns a key for each row's group. A row that names no group goes with the others that have its source."""
    plain = [" ".join(name.split()).casefold().encode() for name in names]
    has_name = list(map(bool, plain))
    return np.where(has_name, hash_each(plain), keys[:, 0])
