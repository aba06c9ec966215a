"""Pairs from keyed records: JSON Lines and the rows of hub datasets."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from lrmt.jobs.corpus.locations import read_lines
from lrmt.jobs.corpus.tables import find_columns
from lrmt.jobs.errors import InputError


def read_json_lines(location: str, encoding: str) -> Iterator[Mapping[str, Any]]:
    for number, line in enumerate(read_lines(location, encoding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_int=str, parse_float=str)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{location}, line {number}: expected JSON Lines, with one whole object on each line")
        yield record


def pairs_from_records(
    records: Iterable[Mapping[str, Any]], columns: Sequence[str] | None, location: str
) -> Iterator[tuple[str, str]]:
    """Records are flat, or hold their sentences in a `translation` object."""
    keys: list[str] = []
    for number, record in enumerate(records, 1):
        fields = record["translation"] if isinstance(record.get("translation"), dict) else record
        if not keys:
            names = list(fields)
            keys = [names[index] for index in find_columns(names, columns, location)] if columns else names[:2]
        cells = [fields.get(key) for key in keys]
        if len(cells) != 2 or any(isinstance(cell, dict | list | bytes) for cell in cells):
            raise InputError(f"{location}, record {number}: set `columns` to two fields that hold text")
        source, target = ("" if cell is None else str(cell) for cell in cells)
        yield source, target
