"""The registry of readers, which decides how a corpus's file is parsed.

To add a format, write a module in this package with one function under `@register_reader`, and add the module to the
import at the top of `reading.py`. A format that has one language in each file uses `@register_two_file_reader`.
Downloading, decompression, archives and encodings come with the `File`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.streams import File

ReadFunction = Callable[[File, ColumnSpec], Iterator[Row]]
ReadTwoFunction = Callable[[File, File, ColumnSpec], Iterator[Row]]


@dataclass(frozen=True)
class Reader:
    """One file format. `register_reader` describes the fields."""

    read: ReadFunction
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    pattern: str | None
    needs_whole_file: bool


@dataclass(frozen=True)
class TwoFileReader:
    """A format with one language in each file. `register_two_file_reader` describes the fields."""

    read: ReadTwoFunction
    name: str
    pattern: str


READERS: list[Reader] = []
TWO_FILE_READERS: list[TwoFileReader] = []


def register_reader(
    *suffixes: str, signatures: tuple[bytes, ...] = (), pattern: str | None = None, needs_whole_file: bool = False
) -> Callable[[ReadFunction], ReadFunction]:
    """Returns a decorator that registers a function as the reader of a format.

    The function takes a `File` and a `ColumnSpec`, yields one `Row` for each pair, and raises InputError for what it
    cannot read. `suffixes` are the format's file name endings, in lower case, such as ".tmx". `signatures` are bytes
    that its files start with, and `pattern` is a regular expression that is found in their first lines. Those two are
    looked for only in a file whose suffix no reader takes. `needs_whole_file` says that the first rows cannot be read
    from the start of a download.
    """

    def register(read: ReadFunction) -> ReadFunction:
        for suffix in suffixes:
            if reader_for_suffix(suffix):
                raise ValueError(f"{suffix} files already have a reader")
        READERS.append(Reader(read, suffixes, signatures, pattern, needs_whole_file))
        return read

    return register


def register_two_file_reader(name: str, pattern: str) -> Callable[[ReadTwoFunction], ReadTwoFunction]:
    """Returns a decorator that registers a function as the reader of a format with one language in each file.

    The function takes the source's `File`, the target's and a `ColumnSpec`. `name` is for messages. `pattern` is a
    regular expression that is found in the first lines of such a file. The suffix is no guide here, because two
    aligned files end in their languages' codes, and `srt` and `sfm` are codes too.
    """

    def register(read: ReadTwoFunction) -> ReadTwoFunction:
        TWO_FILE_READERS.append(TwoFileReader(read, name, pattern))
        return read

    return register


def reader_for_suffix(suffix: str) -> Reader | None:
    """Returns the reader that takes files with this ending, if there is one."""
    return next((reader for reader in READERS if suffix in reader.suffixes), None)


def reader_for_content(file: File) -> Reader | None:
    """Returns the reader whose signature or pattern the start of the file has, if there is one."""
    for reader in READERS:
        if file.first_bytes.startswith(reader.signatures) or (reader.pattern and starts_like(file, reader.pattern)):
            return reader
    return None


def two_file_reader_for(file: File) -> TwoFileReader | None:
    """Returns the reader of two files whose pattern the start of this file has, if there is one."""
    return next((reader for reader in TWO_FILE_READERS if starts_like(file, reader.pattern)), None)


def starts_like(file: File, pattern: str) -> bool:
    """Returns whether a regular expression is found in the file's first lines. `^` and `$` match at each line."""
    return bool(re.search(pattern, file.first_text, re.MULTILINE))
