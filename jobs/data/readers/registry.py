"""The registry of readers, which decides how a corpus's file is parsed.

To add a format, write a module in this package with one function under `@register_reader`, and add the module to the
import at the top of `reading.py`. Downloading, decompression, archives and encodings come with the `File`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.streams import File

ReadFunction = Callable[[File, ColumnSpec], Iterator[Row]]


@dataclass(frozen=True)
class Reader:
    """One file format. `register_reader` describes the fields."""

    read: ReadFunction
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    needs_whole_file: bool


READERS: list[Reader] = []


def register_reader(
    *suffixes: str, signatures: tuple[bytes, ...] = (), needs_whole_file: bool = False
) -> Callable[[ReadFunction], ReadFunction]:
    """Returns a decorator that registers a function as the reader of a format.

    The function takes a `File` and a `ColumnSpec`, yields one `Row` for each pair, and raises InputError for what it
    cannot read. `suffixes` are the format's file name endings, in lower case, such as ".tmx". `signatures` are bytes
    that its files start with, and they are looked for only in a file whose suffix no reader takes. `needs_whole_file`
    says that the first rows cannot be read from the start of a download.
    """

    def register(read: ReadFunction) -> ReadFunction:
        for suffix in suffixes:
            if reader_for_suffix(suffix):
                raise ValueError(f"{suffix} files already have a reader")
        READERS.append(Reader(read, suffixes, signatures, needs_whole_file))
        return read

    return register


def reader_for_suffix(suffix: str) -> Reader | None:
    """Returns the reader that takes files with this ending, if there is one."""
    return next((reader for reader in READERS if suffix in reader.suffixes), None)


def reader_for_content(file: File) -> Reader | None:
    """Returns the reader whose signature the file starts with. The file is opened only if some reader has one."""
    signatures = [signature for reader in READERS for signature in reader.signatures]
    if not signatures:
        return None
    with file.open() as stream:
        start = stream.read(max(map(len, signatures)))
    return next((reader for reader in READERS if start.startswith(reader.signatures)), None)
