"""Rows from keyed records: JSON, JSON Lines, Parquet and the rows of hub datasets."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS, File
from lrmt.jobs.data.readers.unpacking import check_expansion

Numbered = Iterable[tuple[int, Any]]

_parse = json.JSONDecoder(parse_int=str, parse_float=str).decode
_RECORDS_FOR_NAMES = 50
_PARQUET_ROWS_AT_A_TIME, _PARQUET_CLIPS_AT_A_TIME = 4096, 32


def read_json(file: File, wanted: ColumnSpec) -> Iterator[Row]:
    if file.suffix != ".json" or _is_by_lines(file):
        return rows_from_records(_json_lines(file), wanted, f"{file}, line")
    return rows_from_records(enumerate(_json_document(file), 1), wanted, f"{file}, record")


def _is_by_lines(file: File) -> bool:
    """A name ending in .json is given to whole documents and to JSON Lines alike."""
    opening = next((piece for piece in file.text() if piece.strip()), "").lstrip()
    first, _, rest = opening.partition("\n")
    try:
        record = _parse(first)
        holds_list = isinstance(record, list) or any(isinstance(value, list) for value in record.values())
    except (ValueError, AttributeError, RecursionError):
        return False
    return bool(rest.strip()) or not holds_list


def read_parquet(file: File, wanted: ColumnSpec) -> Iterator[Row]:
    import pyarrow.parquet

    with file.open(seekable=True) as stream:
        table = pyarrow.parquet.ParquetFile(stream)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        check_expansion(stream.seek(0, 2), sum(group.total_byte_size for group in groups), file)
        batches = table.iter_batches(_PARQUET_CLIPS_AT_A_TIME if wanted.holds_audio else _PARQUET_ROWS_AT_A_TIME)
        records = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from rows_from_records(enumerate(records, 1), wanted, f"{file}, record")


def rows_from_records(records: Numbered, wanted: ColumnSpec, place: str) -> Iterator[Row]:
    """A record is flat, holds its sentences in a `translation` object, or is a list of cells."""
    flat = ((number, _fields(record, place, number)) for number, record in records)
    if not (opening := list(islice(flat, _RECORDS_FOR_NAMES))):
        return
    names = list(dict.fromkeys(name for _, record in opening for name in record))
    keys = [names[index] for index in wanted.positions(names, place.rpartition(",")[0])]
    for number, record in chain(opening, flat):
        row = (number, *map(record.get, keys))
        if wanted.holds_audio and isinstance(row[1], dict):
            yield number, row[1], *("" if cell is row[1] else _text(cell, f"{place} {number}") for cell in row[2:])
            continue
        if type(row[1]) is not str or type(row[2]) is not str or len(row) > 3:
            row = (number, *(_text(cell, f"{place} {number}") for cell in row[1:]))
        yield row


def _fields(record: Any, place: str, number: int) -> dict[str, Any]:
    if isinstance(record, list):
        return {str(position): cell for position, cell in enumerate(record, 1)}
    if not isinstance(record, dict):
        raise InputError(f"{place} {number}: expected an object with a field for each language")
    if isinstance(nested := record.get("translation"), dict):
        return nested | {key: value for key, value in record.items() if key != "translation" and key not in nested}
    return record


def _text(cell: Any, place: str) -> str:
    if isinstance(cell, dict | list | bytes):
        raise InputError(f"{place}: set `columns` to two fields that hold text")
    return "" if cell is None or cell != cell else str(cell)  # pandas writes NaN for an empty cell


def _json_lines(file: File) -> Numbered:
    for number, line in enumerate(file.lines(), 1):
        try:
            yield number, _parse(line)
        except (ValueError, RecursionError):
            if line.strip():
                raise InputError(f"{file}, line {number}: expected JSON Lines, one whole object on each line") from None


def _json_document(file: File) -> Iterator[Any]:
    """The items of the list that is the document, or that is its only list. It is never all in memory."""
    import ijson

    def parsed(parser: Any, *arguments: str) -> Iterator[Any]:
        found, unanswered = ijson.sendable_list(), 0
        coroutine = parser(found, *arguments)
        for piece in filter(None, file.text()):
            coroutine.send(piece.encode())
            unanswered = 0 if found else unanswered + len(piece)
            if unanswered > 4 * MAX_LINE_CHARACTERS:
                raise InputError(f"{file}: a record is over {4 * MAX_LINE_CHARACTERS:,} characters long")
            yield from found
            found.clear()
        coroutine.close()
        yield from found

    try:
        lists = (path for path, event, _ in parsed(ijson.parse_coro) if event == "start_array" and "." not in path)
        if (path := next(lists, None)) is None:
            raise InputError(f"{file} holds no list of records")
        if path and (other := next(lists, None)):
            raise InputError(f"{file} holds several lists, '{path}' and '{other}'; save each as a file of its own")
        yield from parsed(ijson.items_coro, f"{path}.item" if path else "item")
    except ijson.JSONError as error:
        raise InputError(f"{file} is not valid JSON: {' '.join(str(error).split())}") from None
