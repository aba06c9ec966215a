"""Reads compressed files and the members of archives as streams.

Nothing is ever written to disk under a name that an archive gives, and decompression bombs are refused.
"""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.locations import Location

FAILURES = (zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, NotImplementedError)
_MAX_EXPANSION = 300  # Compression shrinks real text by 3 to 20 times.
_ALWAYS_ALLOWED_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 16
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NAMES_SHOWN = 12
_ZIP_ENCRYPTED_FLAG = 1


def check_expansion(packed: int, unpacked: int, location: object) -> None:
    """Raises InputError if `packed` bytes unpack to far more than any text would."""
    if unpacked > max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * packed):
        raise InputError(
            f"{location} unpacks to over {_MAX_EXPANSION} times its size, which text does not. "
            "If you trust it, unpack it yourself."
        )


class _CountingStream(io.RawIOBase):
    """Counts the bytes read from a stream. Given the `packed` stream that it unpacks, it also checks the expansion."""

    def __init__(self, stream: IO[bytes], packed: "_CountingStream | None" = None, location: object = None) -> None:
        self.count = 0
        self._stream = stream
        self._packed = packed
        self._location = location

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.read(len(buffer))
        buffer[: len(chunk)] = chunk
        self.count += len(chunk)
        if self._packed:
            check_expansion(self._packed.count, self.count, self._location)
        return len(chunk)


def decompressed(stream: IO[bytes], name: str, location: Location) -> IO[bytes]:
    """Returns the stream's content, decompressed if `name` ends in .gz, .bz2 or .xz."""
    decompressor = _DECOMPRESSORS.get(PurePosixPath(name).suffix)
    if not decompressor:
        return stream
    if stream.seekable():  # A look ahead refuses in a moment a bomb that would take a minute to parse.
        packed = _CountingStream(stream)
        ahead = _CountingStream(decompressor(packed), packed, location)
        while packed.count * _MAX_EXPANSION < _ALWAYS_ALLOWED_BYTES and ahead.read(_CHUNK_BYTES):
            pass
        stream.seek(0)
    packed = _CountingStream(stream)
    return io.BufferedReader(_CountingStream(decompressor(packed), packed, location), _CHUNK_BYTES)


def member_names(archive: IO[bytes], location: Location) -> list[str]:
    """Returns the names of the regular files in a zip or tar archive."""
    if location.archive_kind == ".zip":
        return [each.filename for each in zipfile.ZipFile(archive).infolist() if not each.is_dir()]
    return [_plain_name(each.name) for each in _open_tar(archive, location) if each.isreg()]


@contextmanager
def open_member(archive: IO[bytes], location: Location, name: str) -> Iterator[IO[bytes]]:
    """Opens the member that has one of the names from `member_names`."""
    if location.archive_kind == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            entry = zipped.getinfo(name)
            check_expansion(entry.compress_size, entry.file_size, location)
            if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise InputError(f"{location} needs a password; unpack it yourself")
            with zipped.open(entry) as member:
                yield member
        return
    with _open_tar(archive, location) as tar:
        found = next(each for each in tar if each.isreg() and _plain_name(each.name) == name)
        if found.issparse():
            raise InputError(f"{location} is a sparse file; unpack it yourself")
        yield io.BufferedReader(_CountingStream(tar.extractfile(found) or io.BytesIO()), _CHUNK_BYTES)


def each_member(tar: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yields (name, content) for each regular file of a tar stream that is already decompressed, in one pass."""
    with tarfile.open(fileobj=tar, mode="r|", bufsize=_CHUNK_BYTES) as opened:
        for each in opened:
            if each.isreg() and not each.issparse() and (member := opened.extractfile(each)):
                yield each.name, member


def find_member(names: list[str], location: Location) -> str:
    """Returns the name that the location's member stands for: a whole path, or the end of only one."""
    wanted = _plain_name(location.member or "")
    if wanted in names:
        return wanted
    matches = [name for name in names if name.endswith(f"/{wanted}")]
    if len(matches) != 1:
        hint = f"It could be: {listing(matches)}." if matches else suggest(wanted, names[:1000])[:400]
        raise InputError(f"{location.container} has no single file '{wanted}'. {hint}")
    return matches[0]


def listing(names: list[str]) -> str:
    """Returns the first few names, for a message."""
    shown = names[:_NAMES_SHOWN]
    if len(names) > _NAMES_SHOWN:
        shown.append("...")
    return ", ".join(shown)


def _open_tar(archive: IO[bytes], location: Location) -> tarfile.TarFile:
    stream = decompressed(archive, location.container_name, location)
    return tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK_BYTES)


def _plain_name(name: str) -> str:
    return name.removeprefix("./")
