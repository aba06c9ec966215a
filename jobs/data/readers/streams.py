"""Gives a corpus's file as bytes, text or lines, wherever it lives and however it is packed."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any, AnyStr

import webencodings

from lrmt.jobs.core import downloads, files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import COMPRESSIONS, LOCAL_COPY_HINT, Location, format_suffix, is_local
from lrmt.jobs.data.readers import archives

MAX_LINE_CHARACTERS = 1_000_000
_CHUNK_BYTES = 1 << 16
_FIRST_BYTES = 1 << 13  # A format is recognised by so many.
_MOST_WHOLE_BYTES = 128 << 20  # for formats whose libraries cannot stream. A whole Bible takes 5 to 15 MiB.


@dataclass
class Fetcher:
    """Finds the local file behind a path or URL. A URL is downloaded into the cache, or checked for changes, once.

    `on_progress` is told what is being read. It may raise an exception to stop the work.
    """

    cache: Path
    on_progress: Callable[[str], None] = lambda _: None
    copies: Path | None = None  # a folder whose files stand in for local ones; see `keep_copy`
    _paths: dict[str, Path] = field(default_factory=dict)
    _members: dict[str, list[str]] = field(default_factory=dict)

    def path(self, container: str) -> Path:
        """Returns the local file that holds a path's or a URL's content."""
        if is_local(container):
            if self.copies and (copy := _copy_in(self.copies, container)).exists():
                return copy
            return Path(container)
        if container not in self._paths:
            with explaining(container):
                self._paths[container] = downloads.download(container, self.cache / "downloads", self.on_progress)
        return self._paths[container]

    def members(self, location: Location) -> list[str]:
        """Returns the names of the files in the location's archive."""
        if location.container not in self._members:
            with explaining(location.container), self.path(location.container).open("rb") as archive:
                self._members[location.container] = archives.member_names(archive, location)
        return self._members[location.container]


def keep_copy(location: str, folder: Path) -> None:
    """Copies a local file to where a `Fetcher` with these `copies` will read it."""
    container = Location.parse(location).container
    if is_local(container):
        with explaining(container), files.atomically(_copy_in(folder, container)) as draft:
            shutil.copyfile(container, draft)


def _copy_in(folder: Path, container: str) -> Path:
    return folder / files.value_hash(container)[:32]


@dataclass(frozen=True)
class File:
    """A file that may be remote, compressed, or a member of an archive. Any failure to read it is an InputError."""

    location: Location
    encoding: str
    fetcher: Fetcher
    only_start: bool = False  # If true, a URL is streamed where its format allows, and not downloaded whole.

    def __str__(self) -> str:
        return str(self.location)

    @property
    def suffix(self) -> str:
        """The ending that names its format, in lower case, such as .csv for PAIRS.CSV.gz."""
        return format_suffix(self.location.name)

    @property
    def has_format_ending(self) -> bool:
        """Whether its suffix is too long to be a language's code of up to three letters."""
        return len(self.suffix) > len(".eng")

    @cached_property
    def first_bytes(self) -> bytes:
        """The start of the unpacked content. It is empty for a pipe, which can be read only once."""
        container = self.location.container
        with explaining(str(self)):
            if is_local(container) and (Path(container).is_fifo() or Path(container).is_char_device()):
                return b""
        with self.open() as stream:
            return stream.read(_FIRST_BYTES)

    @cached_property
    def first_text(self) -> str:
        """`first_bytes` as text, as far as they can be decoded, with every line ending as LF."""
        text, _ = webencodings.decode(self.first_bytes, webencodings.lookup(self.encoding) or "utf-8")
        return str(text).replace("\r\n", "\n").replace("\r", "\n")

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        """Opens the unpacked content. To be `seekable`, packed content is first copied to a temporary file."""
        location = self.location
        with explaining(str(location)), ExitStack() as stack:
            stream = stack.enter_context(self._open_container(streamed=self.only_start and not seekable))
            if location.member:
                name = archives.find_member(self.fetcher.members(location), location)
                stream = stack.enter_context(archives.open_member(stream, location, name))
            stream = archives.decompressed(stream, location.name, location)
            if seekable and (location.member or location.name.endswith(COMPRESSIONS)):
                self.fetcher.cache.mkdir(parents=True, exist_ok=True)
                copy = stack.enter_context(tempfile.TemporaryFile(dir=self.fetcher.cache))
                shutil.copyfileobj(stream, copy)
                stream = copy
            yield stream

    def chunks(self) -> Iterator[bytes]:
        """Yields the unpacked content in pieces."""
        with self.open() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk

    def text(self) -> Iterator[str]:
        """Yields the decoded text in pieces, with every line ending as LF.

        A lone CR ends a line only in a file where that is the usual ending. Elsewhere it becomes a space.
        """
        if webencodings.lookup(self.encoding) is None:
            raise InputError(f"unknown encoding '{self.encoding}'; use a name such as utf-8, utf-16 or cp1252")
        newlines = io.IncrementalNewlineDecoder(None, translate=False)  # It keeps a CR and its LF in one piece.
        line = 1
        lone_cr = ""  # what a lone CR becomes, which the first piece with a line ending decides
        try:
            for piece in webencodings.iter_decode(self.chunks(), self.encoding, errors="strict")[0]:
                if "\0" in piece:
                    raise InputError(f"{self} holds NUL bytes. Save it as UTF-8 text, or name its `encoding`.")
                piece = newlines.decode(piece).replace("\r\n", "\n")
                if not lone_cr and ("\r" in piece or "\n" in piece):
                    lone_cr = "\n" if piece.count("\r") > piece.count("\n") else " "
                piece = piece.replace("\r", lone_cr)
                yield piece
                line += piece.count("\n")
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{self}, line {line}: not valid {error.encoding}. "
                "Save the file as UTF-8, or name its `encoding`, such as cp1252."
            ) from None

    def whole_bytes(self) -> bytes:
        """Returns all the unpacked content. Raises InputError if that is too much to hold in memory."""
        return b"".join(self._limited(self.chunks()))

    def whole_text(self) -> str:
        """Returns all the decoded text. Raises InputError if that is too much to hold in memory."""
        return "".join(self._limited(self.text()))

    def _limited(self, pieces: Iterator[AnyStr]) -> Iterator[AnyStr]:
        size = 0
        for piece in pieces:
            size += len(piece)
            if size > _MOST_WHOLE_BYTES:
                raise InputError(f"{self} is over {_MOST_WHOLE_BYTES >> 20} MiB, the limit for its format. Divide it.")
            yield piece

    def lines(self, with_endings: bool = False) -> Iterator[str]:
        """Returns the text's lines. U+2028 and its like end no line, since that would misalign two files."""
        return chain.from_iterable(self._line_lists(with_endings))

    def _line_lists(self, with_endings: bool) -> Iterator[list[str]]:
        """Yields each piece's lines as one list, which is quicker than yielding them one by one."""
        count = 0
        unfinished = ""
        for piece in self.text():
            *lines, unfinished = (unfinished + piece).split("\n")
            if len(lines[0] if lines else unfinished) > MAX_LINE_CHARACTERS:
                raise InputError(f"{self}, line {count + 1}: over {MAX_LINE_CHARACTERS:,} characters long")
            count += len(lines)
            yield [line + "\n" for line in lines] if with_endings else lines
        if unfinished:
            yield [unfinished]

    def _open_container(self, streamed: bool) -> IO[bytes]:
        container = self.location.container
        stream: Any
        if container.startswith("hf://"):
            from huggingface_hub import HfFileSystem

            stream = HfFileSystem().open(container, "rb")
        elif streamed and not is_local(container) and not self.location.member:
            stream = io.BufferedReader(downloads.Response(container))
        else:
            stream = self.fetcher.path(container).open("rb")
        return stream  # type: ignore[no-any-return]


@contextmanager
def explaining(location: str) -> Iterator[None]:
    """Turns a failure to find, download or unpack `location` into an InputError that says what to do."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{location} does not exist; correct the corpus's `from`") from None
    except (*downloads.FAILURES, *archives.FAILURES, ValueError) as error:
        hint = "" if is_local(location) else f" {LOCAL_COPY_HINT}"
        raise InputError(f"cannot read {location}: {error}.{hint}") from None
