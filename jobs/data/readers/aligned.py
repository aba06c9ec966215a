"""The reader of aligned files, which have one sentence on each line."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.verse_ranges import with_ranges_joined


def read_aligned(files: Sequence[File], spec: ColumnSpec) -> Iterator[Row]:
    """Returns line N of every file as row N."""
    spec.headings[:] = [file.suffix.removeprefix(".") for file in files[:2]]
    return with_ranges_joined(_rows(files), spec)


def _rows(files: Sequence[File]) -> Iterator[Row]:
    rows = enumerate(zip_longest(*(file.lines() for file in files)), 1)
    for number, lines in rows:
        if None in lines:
            _require_equal_lengths(files, number, lines, rows)
            return
        if lines[0] or lines[1]:
            yield number, *lines


def _require_equal_lengths(
    files: Sequence[File], number: int, lines: Sequence[str | None], rest: Iterator[tuple[int, Sequence[str | None]]]
) -> None:
    """Checks what is left of aligned files once one has ended, at line `number`.

    Blank lines at the end of a file do not count. Any other difference in length means that the pairs are misaligned.
    """
    lengths = [number if line and line.strip() else number - 1 for line in lines]
    for later_number, later_lines in rest:
        for index, line in enumerate(later_lines):
            if line and line.strip():
                lengths[index] = later_number
    if len(set(lengths)) > 1:
        counts = [f"{file} has {length}" for file, length in zip(files, lengths, strict=True)]
        raise InputError(f"{counts[0]} lines but {' and '.join(counts[1:])}. Aligned files need the same number.")
