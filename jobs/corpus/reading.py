"""One way in for every kind of corpus."""

from collections.abc import Iterator
from itertools import islice, zip_longest

from lrmt.jobs.corpus.hub import is_on_hub, read_hub
from lrmt.jobs.corpus.locations import format_suffix, read_lines
from lrmt.jobs.corpus.records import pairs_from_records, read_json_lines
from lrmt.jobs.corpus.tables import read_table
from lrmt.jobs.errors import InputError
from lrmt.jobs.recipes.schema import Corpus

Pair = tuple[str, str]
_UNREAD_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".tmx", ".zip", ".tar", ".tgz", ".xz", ".bz2"}


class PairReader:
    """Streams (source, target) pairs, each side one line with single spaces. Counts rows with an empty side."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.empty_rows = 0

    def __iter__(self) -> Iterator[Pair]:
        return islice(self._complete_pairs(), self.corpus.limit)

    def _complete_pairs(self) -> Iterator[Pair]:
        rows = 0
        for source, target in _read_rows(self.corpus):
            rows += 1
            source, target = " ".join(source.split()), " ".join(target.split())
            if source and target:
                yield source, target
            else:
                self.empty_rows += 1
        if rows == self.empty_rows:
            raise InputError(f"{self.corpus.locations[0]} holds no pair with text on both sides")


def _read_rows(corpus: Corpus) -> Iterator[Pair]:
    if len(corpus.locations) == 2:
        return _read_aligned(corpus.locations, corpus.encoding)
    if is_on_hub(corpus):
        return read_hub(corpus)
    location = corpus.locations[0]
    suffix = format_suffix(location)
    if suffix in _UNREAD_FORMATS:
        raise InputError(f"{location}: {suffix} files cannot be read. Unpack it, or save it as CSV in UTF-8.")
    if suffix in (".json", ".jsonl", ".ndjson"):
        return pairs_from_records(read_json_lines(location, corpus.encoding), corpus.columns, location)
    return read_table(location, corpus.columns, corpus.encoding)


def _read_aligned(locations: list[str], encoding: str) -> Iterator[Pair]:
    # Blank lines at the end of a file do not count; any other difference in length misaligns the pairs.
    lengths = [0, 0]
    uneven = False
    for number, lines in enumerate(zip_longest(*(read_lines(location, encoding) for location in locations)), 1):
        if None not in lines:
            lengths = [number, number]
            yield lines[0], lines[1]
        for side in (0, 1):
            if lines[1 - side] is None and lines[side].strip():
                lengths[side], uneven = number, True
    if uneven:
        raise InputError(
            f"{locations[0]} has {lengths[0]} lines but {locations[1]} has {lengths[1]}. "
            "Aligned files need the same number of lines."
        )
