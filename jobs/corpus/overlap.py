"""Test rows that a model has met in training: those of a set added later, or in the data of a run it builds on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from lrmt.jobs.corpus.characters import Sentences
from lrmt.jobs.corpus.prepared import Part, read_prepared
from lrmt.jobs.corpus.splitting import Hashes, touches
from lrmt.jobs.orthography.rules import InputRules

_ROWS_AT_A_TIME = 4096


def find_seen_rows(
    tests: Mapping[str, Part], training_files: Iterable[str], rules: Sequence[InputRules], on_batch: Callable[[], None]
) -> dict[str, list[int]]:
    """For each test set, the rows with a sentence, on either side, that is in those files."""
    keys = {name: np.concatenate(list(_keys(part.path, rules))) for name, part in tests.items()}
    wanted = np.unique(np.concatenate([np.empty((0, 2), np.uint64), *keys.values()]))
    seen = wanted[:0]
    for path in training_files:
        for batch in _keys(path, rules):
            seen = np.union1d(seen, batch[touches(batch, wanted)])
            on_batch()
    return {name: np.flatnonzero(touches(rows, seen)).tolist() for name, rows in keys.items()}


def _keys(path: str, rules: Sequence[InputRules]) -> Iterator[Hashes]:
    """Both languages' repairs are made on both sides, since an ancestor may have had its columns the other way."""
    pairs = read_prepared(path)
    while batch := list(islice(pairs, _ROWS_AT_A_TIME)):
        sentences = [sentence for pair in batch for sentence in pair]
        for each in rules:
            sentences = each.apply(sentences)
        yield Sentences(sentences).keys().reshape(-1, 2)
