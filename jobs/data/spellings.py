"""The keys of a column of text under every spelling by which its cells may be recognised."""

from collections.abc import Sequence
from typing import NamedTuple

from lrmt.jobs.data.keys import CellKeys, cell_keys
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.variants import PlainSpellings, loose_spellings, plain_spellings, with_real_full_stops


class SpelledColumn(NamedTuple):
    """One side of some rows, ready to be compared with others."""

    keys: CellKeys
    plain: PlainSpellings  # A cell counts as reworded if its whole key may not be that of its plain spelling.


def spell_column(repaired: JoinedSentences, as_first_repaired: Sequence[str] | None = None) -> SpelledColumn:
    """Returns the keys of repaired cells, with those of their plain spellings.

    `as_first_repaired` holds the same cells under the first version of the rules, if that repaired fewer letters. The
    whole keys are then of that text, because splits were drawn by them and stored models carry them.
    """
    plain = plain_spellings(repaired)
    drawn_by = repaired
    if as_first_repaired is not None and as_first_repaired != repaired.texts:
        drawn_by = JoinedSentences(as_first_repaired)
        pairs = enumerate(zip(as_first_repaired, repaired.texts, strict=True))
        plain.reworded.update(row for row, (first, latest) in pairs if first != latest)
    keys = cell_keys(with_real_full_stops(drawn_by))  # Full stops divide a cell, but are no part of its whole key.
    loose = loose_spellings(repaired, plain)
    keys = keys.with_spellings(sorted(plain.reworded), plain.texts).with_spellings(list(loose), loose)
    return SpelledColumn(keys, plain)
