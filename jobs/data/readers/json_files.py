"""The reader of JSON Lines, and of JSON documents that hold one list of records."""

import json
from collections.abc import Iterator
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.records import NumberedRecords, rows_from_records
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS, File

_parse = json.JSONDecoder(parse_int=str, parse_float=str).decode  # Numbers stay as they were written.
_LONGEST_RECORD = 4 * MAX_LINE_CHARACTERS


@register_reader(".json", ".jsonl", ".ndjson")
def read_json(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Returns a row for each record. A name that ends in .json is given to documents and to JSON Lines alike."""
    if file.suffix != ".json" or _is_json_lines(file):
        return rows_from_records(_records_by_line(file), spec, file, "line")
    return rows_from_records(enumerate(_records_of_document(file), 1), spec, file, "record")


def _is_json_lines(file: File) -> bool:
    """Returns whether the first line is a whole record. A lone line that holds a list is plain JSON instead."""
    opening = next((piece for piece in file.text() if piece.strip()), "").lstrip()
    first_line, _, rest = opening.partition("\n")
    try:
        record = _parse(first_line)
        holds_list = isinstance(record, list) or any(map(_leads_to_list, record.values()))
    except (ValueError, AttributeError, RecursionError):
        return False
    return bool(rest.strip()) or not holds_list


def _leads_to_list(value: Any) -> bool:
    """Inside a further object, only a list of objects counts. A record's metadata may well list some words."""
    if not isinstance(value, dict):
        return isinstance(value, list)
    return any(isinstance(each[0], dict) for each in value.values() if isinstance(each, list) and each)


def _records_by_line(file: File) -> NumberedRecords:
    for number, line in enumerate(file.lines(), 1):
        try:
            yield number, _parse(line)
        except (ValueError, RecursionError):
            if line.strip():
                raise InputError(f"{file}, line {number}: expected JSON Lines, one whole object on each line") from None


def _records_of_document(file: File) -> Iterator[Any]:
    """Yields the items of the list that is the document, or its outermost one. It is never all in memory."""
    import ijson

    try:
        events = _parse_in_pieces(file, ijson.parse_coro)
        path = _outermost_list((path for path, event, _ in events if event == "start_array"), file)
        yield from _parse_in_pieces(file, ijson.items_coro, f"{path}.item" if path else "item")
    except ijson.JSONError as error:
        raise InputError(f"{file} is not valid JSON: {' '.join(str(error).split())}") from None


def _outermost_list(lists: Iterator[str], file: File) -> str:
    """Returns the path of the least deeply nested list, which is empty if the document itself is the list."""
    outermost: list[str] = []
    for path in lists:
        if not path:
            return path
        if not outermost or path.count(".") < outermost[0].count("."):
            outermost = [path]
        elif path.count(".") == outermost[0].count(".") and len(outermost) == 1:
            outermost.append(path)
    if not outermost:
        raise InputError(f"{file} holds no list of records")
    if len(outermost) > 1:
        one, other = outermost
        raise InputError(f"{file} holds several lists, '{one}' and '{other}'; save each as a file of its own")
    return outermost[0]


def _parse_in_pieces(file: File, parser: Any, *arguments: str) -> Iterator[Any]:
    """Feeds the file's text to one of ijson's coroutines, and yields what that finds."""
    import ijson

    found = ijson.sendable_list()
    coroutine = parser(found, *arguments)
    characters_since_result = 0
    for piece in filter(None, file.text()):
        coroutine.send(piece.encode())
        characters_since_result = 0 if found else characters_since_result + len(piece)
        if characters_since_result > _LONGEST_RECORD:
            raise InputError(f"{file}: a record is over {_LONGEST_RECORD:,} characters long")
        yield from found
        found.clear()
    coroutine.close()
    yield from found
