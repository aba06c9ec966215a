"""Turns keyed records into rows, for the readers of JSON, Parquet and hub datasets."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row

NumberedRecords = Iterable[tuple[int, Any]]

_RECORDS_SEARCHED_FOR_NAMES = 50


def rows_from_records(records: NumberedRecords, spec: ColumnSpec, origin: object, unit: str) -> Iterator[Row]:
    """Yields a row for each (number, record).

    A record is a flat mapping, a mapping that holds its sentences in a `translation` object, or a list of cells.
    Errors name the file or dataset `origin`, and call what the numbers count by `unit`, such as "line" or "record".
    """
    place = f"{origin}, {unit}"
    flat = ((number, _flattened(record, place, number)) for number, record in records)
    opening = list(islice(flat, _RECORDS_SEARCHED_FOR_NAMES))
    if not opening:
        return
    names = list(dict.fromkeys(name for _, record in opening for name in record))
    keys = [names[index] for index in spec.positions(names, origin)]
    for number, record in chain(opening, flat):
        row = (number, *map(record.get, keys))
        if spec.holds_audio and isinstance(row[1], dict):
            # The recording also fills in for each column that the manifest lacks.
            recording = row[1]
            yield number, recording, *("" if cell is recording else _text(cell, place, number) for cell in row[2:])
        elif type(row[1]) is str and type(row[2]) is str and len(row) == 3:
            yield row  # Nearly every row is two strings, and needs no conversion.
        else:
            yield number, *(_text(cell, place, number) for cell in row[1:])


def _flattened(record: Any, place: str, number: int) -> dict[str, Any]:
    if isinstance(record, list):
        return {str(position): cell for position, cell in enumerate(record, 1)}
    if not isinstance(record, dict):
        raise InputError(f"{place} {number}: expected an object with a field for each language")
    if isinstance(nested := record.get("translation"), dict):
        return nested | {key: value for key, value in record.items() if key != "translation" and key not in nested}
    return record


def _text(cell: Any, place: str, number: int) -> str:
    if isinstance(cell, dict | list | bytes):
        raise InputError(f"{place} {number}: set `columns` to two fields that hold text")
    is_nan = cell != cell  # pandas writes NaN for an empty cell.
    return "" if cell is None or is_nan else str(cell)
