"""The reader of Parquet files."""

import os
from collections.abc import Iterator
from itertools import chain

from lrmt.jobs.data.readers.archives import check_expansion
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.records import rows_from_records
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import File

_ROWS_AT_A_TIME = 4096
_RECORDINGS_AT_A_TIME = 32


@register_reader(".parquet", needs_whole_file=True)
def read_parquet(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields a row for each record."""
    import pyarrow.parquet

    with file.open(seekable=True) as stream:
        table = pyarrow.parquet.ParquetFile(stream)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        check_expansion(stream.seek(0, os.SEEK_END), sum(group.total_byte_size for group in groups), file)
        batches = table.iter_batches(_RECORDINGS_AT_A_TIME if spec.holds_audio else _ROWS_AT_A_TIME)
        records = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from rows_from_records(enumerate(records, 1), spec, file, "record")


def count_parquet_rows(file: File) -> int:
    """Returns the number of rows that the file states at its end, without reading any."""
    import pyarrow.parquet

    with file.open(seekable=True) as stream:
        return int(pyarrow.parquet.ParquetFile(stream).metadata.num_rows)
