"""Which cells of a table, or fields of a record, a corpus is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lrmt.jobs.core.errors import InputError

Row = tuple[Any, ...]  # its line, or its number in a format without lines; source; target; then any extra cells


class MissingColumnError(InputError):
    pass


@dataclass(frozen=True)
class ColumnSpec:
    pair: Sequence[str] | None  # source and target, by name or by number from 1; by default the first two
    extras: Sequence[str] = ()
    header: bool | None = None
    sheet: str | None = None
    quoted: bool | None = None
    remarks: list[str] = field(default_factory=list)  # what a reader decided, for the user to see
    headings: list[str] = field(default_factory=list, kw_only=True)  # of the two columns, once they are found
    holds_audio: ClassVar[bool] = False  # then a record's first cell may be {bytes, path}

    @property
    def names(self) -> set[str]:
        return {column_key(name) for name in (*(self.pair or ()), *self.extras) if not name.isdecimal()}

    def positions(self, header: Sequence[str], location: object) -> list[int]:
        named = [index for index, name in enumerate(header) if name.strip()]
        pair = [position_of(header, name, location) for name in self.pair] if self.pair else named[:2]
        if len(set(pair)) != 2:
            raise InputError(f"{location}: `columns` must name two different columns, the source and then the target")
        self.headings[:] = [header[index] for index in pair]
        return pair + [position_of(header, name, location) for name in self.extras]


def column_key(name: str) -> str:
    return " ".join(name.split()).casefold()


def position_of(header: Sequence[str], column: str, location: object) -> int:
    names = [column_key(name) for name in header]
    count = names.count(column_key(column))
    if count == 1:
        return names.index(column_key(column))
    if not count and column.isdecimal() and 1 <= int(column) <= len(header):
        return int(column) - 1
    problem = f"{count} columns named" if count else "no column"
    present = ", ".join(name.strip()[:40] for name in header if name.strip())
    raise MissingColumnError(
        f"{location} has {problem} '{column}'. Set `columns` to two of: {present}; or to their numbers, such as 1,2"
    )
