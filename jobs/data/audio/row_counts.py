"""Counting the rows of a manifest that holds its own recordings, without reading the recordings."""

import os

from lrmt.jobs.core.locations import Location
from lrmt.jobs.data.audio.durations import spread
from lrmt.jobs.data.audio.manifests import Group
from lrmt.jobs.data.readers.hub import is_on_hub, reaching
from lrmt.jobs.data.readers.streams import Fetcher, File
from lrmt.jobs.recipes.corpora import Corpus

_FILES_SAMPLED = 8


def estimate_rows(corpus: Corpus, first: Group, fetcher: Fetcher) -> int:
    """Of a hub dataset in many files, a few are counted. `first` is the start of the manifest."""
    locations = _hub_data_files(corpus) if is_on_hub(corpus) else [first.manifest]
    sample = [File(Location.parse(each), "utf-8", fetcher) for each in spread(locations, _FILES_SAMPLED)]
    rows = round(sum(_rows_in(file, first) for file in sample) * len(locations) / len(sample))
    return min(max(rows, len(first.entries)), corpus.limit or 1 << 62)


def _hub_data_files(corpus: Corpus) -> list[str]:
    import datasets

    with reaching(corpus) as dataset:
        builder = datasets.load_dataset_builder(dataset, corpus.config, revision=corpus.revision)
        return next(list(paths) for split, paths in builder.config.data_files.items() if str(split) == corpus.split)


def _rows_in(file: File, first: Group) -> float:
    """Parquet states its rows at its end. Tar and Arrow files are judged by their size, unless they are compressed."""
    import pyarrow.parquet

    if file.suffix == ".parquet":
        with file.open(seekable=True) as stream:
            return int(pyarrow.parquet.ParquetFile(stream).metadata.num_rows)
    bytes_per_row = sum(len(entry.audio) for entry in first.entries) / len(first.entries)
    with file.open() as stream:
        return (stream.seek(0, os.SEEK_END) if stream.seekable() else 0) / max(1, bytes_per_row)
