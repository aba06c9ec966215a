"""Where a corpus lives, and how to stream its lines from there."""

import gzip
import http.client
import io
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import urlsplit

import webencodings

from lrmt.jobs.errors import InputError

HUB_PREFIX = "hub:"
MAX_LINE_CHARACTERS = 1_000_000
LOCAL_COPY_HINT = "To use a local copy, give its path as the corpus's `from`: --set corpora.NAME.from=pairs.csv"
_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 30


def is_local(location: str) -> bool:
    return not location.startswith((HUB_PREFIX, "http://", "https://", "hf://"))


def format_suffix(location: str) -> str:
    """The suffix that names the format: `.csv` for `pairs.CSV.gz`."""
    return PurePosixPath(_path_part(location).removesuffix(".gz")).suffix


def read_lines(location: str, encoding: str) -> Iterator[str]:
    """Lines with their ending as LF. Only CR and LF end a line: U+2028 would misalign two files."""
    if webencodings.lookup(encoding) is None:
        raise InputError(f"unknown encoding '{encoding}'; use a name such as utf-8, utf-16 or cp1252")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    lines_read, unfinished = 0, ""
    try:
        for text in webencodings.iter_decode(_read_chunks(location), encoding, errors="strict")[0]:
            *lines, unfinished = (unfinished + newlines.decode(text)).split("\n")
            if len(unfinished) > MAX_LINE_CHARACTERS:
                raise InputError(f"{location}, line {lines_read + 1}: over {MAX_LINE_CHARACTERS:,} characters long")
            if "\0" in text:
                raise InputError(f"{location} holds NUL bytes. Save it as UTF-8 text, or name its `encoding`.")
            lines_read += len(lines)
            yield from (line + "\n" for line in lines)
    except UnicodeDecodeError as error:
        line = lines_read + 1 + error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{location}, line {line}: not valid {error.encoding}. "
            "Save the file as UTF-8, or name its `encoding`, such as cp1252."
        ) from None
    if unfinished := unfinished + newlines.decode("", final=True):
        yield unfinished


def _path_part(location: str) -> str:
    return (location if is_local(location) else urlsplit(location).path).lower()


def _read_chunks(location: str) -> Iterator[bytes]:
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(_open(location))
            stream = gzip.GzipFile(fileobj=raw) if _path_part(location).endswith(".gz") else raw
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
            # http.client reports a dropped connection as a normal end of file.
            if isinstance(raw, http.client.HTTPResponse) and raw.length:
                raise EOFError("the download ended early")
    except FileNotFoundError:
        raise InputError(f"{location} does not exist; correct the corpus's `from`") from None
    except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
        hint = "" if is_local(location) else f" {LOCAL_COPY_HINT}"
        raise InputError(f"cannot read {location}: {error}.{hint}") from None


def _open(location: str) -> IO[bytes]:
    stream: Any
    if is_local(location):
        stream = Path(location).open("rb")  # noqa: SIM115 - the caller closes it
    elif location.startswith("hf://"):
        from huggingface_hub import HfFileSystem

        stream = HfFileSystem().open(location, "rb")
    else:
        stream = urllib.request.urlopen(location, timeout=_TIMEOUT_SECONDS)
    return stream  # type: ignore[no-any-return]
