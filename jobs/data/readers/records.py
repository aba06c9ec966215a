"""Turns keyed records into rows, for the readers of JSON, Parquet and hub datasets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.headings import column_key

NumberedRecords = Iterable[tuple[int, Any]]
_Record = dict[str, Any]
_Path = tuple[str, ...]  # the keys that lead to a field, from the outermost object inwards

_RECORDS_SEARCHED_FOR_NAMES = 50
_RECORDS_SEARCHED_FOR_A_LATE_FIELD = 5000
_DEEPEST_FIELD = 8


def rows_from_records(records: NumberedRecords, spec: ColumnSpec, origin: object, unit: str) -> Iterator[Row]:
    """Yields a row for each (number, record).

    A record is a mapping, which may hold its sentences in further mappings, or a list of cells. Errors name the file
    or dataset `origin`, and call what the numbers count by `unit`, such as "line" or "record".
    """
    place = f"{origin}, {unit}"
    flat: Iterator[tuple[int, _Record]] = ((number, _as_mapping(record, place, number)) for number, record in records)
    opening = _opening(flat, spec)
    if not opening:
        return
    paths = _choose_fields([record for _, record in opening], spec, origin)
    keys = [".".join(path) for path in paths]
    flat = chain(opening, flat)
    if any(len(path) > 1 for path in paths):
        flat = ((number, {".".join(path): _field(record, path) for path in paths}) for number, record in flat)
    for number, record in flat:
        row = (number, *map(record.get, keys))
        if spec.holds_audio and isinstance(row[1], dict):
            # The recording also fills in for each column that the manifest lacks.
            recording = row[1]
            yield number, recording, *("" if cell is recording else _text(cell, place, number) for cell in row[2:])
        elif type(row[1]) is str and type(row[2]) is str and len(row) == 3:
            yield row  # Nearly every row is two strings, and needs no conversion.
        else:
            yield number, *(_text(cell, place, number) for cell in row[1:])


def _opening(records: Iterator[tuple[int, _Record]], spec: ColumnSpec) -> list[tuple[int, _Record]]:
    """Returns the first records. It reads on while they lack a field, as untranslated records may."""
    opening: list[tuple[int, _Record]] = []
    names: set[str] = set()
    while more := list(islice(records, _RECORDS_SEARCHED_FOR_NAMES)):
        opening += more
        if spec.holds_audio or len(opening) >= _RECORDS_SEARCHED_FOR_A_LATE_FIELD:
            break
        paths = {path for _, record in more for path in _paths(record, _DEEPEST_FIELD)}
        names.update(column_key(name) for path in paths for name in (path[-1], ".".join(path)))
        if len(names) >= 2 and spec.names <= names:
            break
    return opening


def _choose_fields(records: list[_Record], spec: ColumnSpec, origin: object) -> list[_Path]:
    """Returns the paths of the source, the target and each extra."""
    depth = 1 if spec.holds_audio else _DEEPEST_FIELD  # A recording may itself be a mapping.
    layouts = Counter(tuple(_paths(record, depth)) for record in records)
    if spec.version == 1:
        paths = list(dict.fromkeys(chain.from_iterable(layouts)))
    else:
        paths = _merged_order(layout for layout, _ in layouts.most_common())
    # A nested field goes by its own key, unless another field has that key too or the user gave its whole path.
    key_counts = Counter(path[-1] for path in paths)
    names = [
        ".".join(path) if key_counts[path[-1]] > 1 or column_key(".".join(path)) in spec.names else path[-1]
        for path in paths
    ]
    sample = [] if spec.pair else [[_sample_text(_field(record, path)) for path in paths] for record in records]
    return [paths[index] for index in spec.positions(names, origin, sample)]


def _merged_order(layouts: Iterable[Sequence[_Path]]) -> list[_Path]:
    """Returns all the fields in an order that the records agree with, so a record that lacks one changes nothing."""
    merged: list[_Path] = []
    for layout in layouts:
        known = set(merged)
        waiting: list[_Path] = []
        for path in layout:
            if path not in known:
                waiting.append(path)
            elif waiting:
                position = merged.index(path)
                merged[position:position] = waiting
                waiting = []
        merged += waiting
    return merged


def _paths(record: _Record, depth: int) -> Iterator[_Path]:
    for key, value in record.items():
        if isinstance(value, dict) and depth > 1:
            yield from ((key, *path) for path in _paths(value, depth - 1))
        else:
            yield (key,)


def _field(record: Any, path: _Path) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record


def _as_mapping(record: Any, place: str, number: int) -> _Record:
    """A list's cells are numbered. The usual `translation` object comes first, since it holds the sentences."""
    if isinstance(record, list):
        return {str(position): cell for position, cell in enumerate(record, 1)}
    if not isinstance(record, dict):
        raise InputError(f"{place} {number}: expected an object with a field for each language")
    if isinstance(nested := record.get("translation"), dict):
        return nested | {key: value for key, value in record.items() if key != "translation" and key not in nested}
    return record


def _sample_text(cell: Any) -> str:
    if isinstance(cell, list | bytes):
        return "[]"  # This is no sentence, whereas an empty cell could be one that is not yet translated.
    return str(cell) if isinstance(cell, str | int | float) else ""


def _text(cell: Any, place: str, number: int) -> str:
    if isinstance(cell, dict | list | bytes):
        raise InputError(f"{place} {number}: set `columns` to two fields that hold text")
    is_nan = cell != cell  # pandas writes NaN for an empty cell.
    return "" if cell is None or is_nan else str(cell)
