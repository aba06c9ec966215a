"""Reading compressed files and members of archives as streams. Nothing is unpacked under a name that they give."""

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

MOST_EXPANSION = 300  # text shrinks by 3 to 20 times
_ALWAYS_ALLOWED_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 16
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NAMES_SHOWN = 12
FAILURES = (zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, NotImplementedError)


def check_expansion(packed: int, unpacked: int, location: object) -> None:
    if unpacked > max(_ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * packed):
        raise InputError(
            f"{location} unpacks to over {MOST_EXPANSION} times its size, which text does not. "
            "If you trust it, unpack it yourself."
        )


class _Counted(io.RawIOBase):
    """With `packed`, it refuses to give much more than has been read from there."""

    def __init__(self, stream: IO[bytes], packed: "_Counted | None" = None, location: object = None) -> None:
        self.count = 0
        self._stream, self._packed, self._location = stream, packed, location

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
    if not (opener := _DECOMPRESSORS.get(PurePosixPath(name).suffix)):
        return stream
    if stream.seekable():  # a look ahead refuses in a moment what would take a minute to parse
        packed = _Counted(stream)
        ahead = _Counted(opener(packed), packed, location)
        while packed.count * MOST_EXPANSION < _ALWAYS_ALLOWED_BYTES and ahead.read(_CHUNK_BYTES):
            pass
        stream.seek(0)
    packed = _Counted(stream)
    return io.BufferedReader(_Counted(opener(packed), packed, location), _CHUNK_BYTES)


def member_names(archive: IO[bytes], location: Location) -> list[str]:
    if location.archive_kind == ".zip":
        return [each.filename for each in zipfile.ZipFile(archive).infolist() if not each.is_dir()]
    return [_plain(each.name) for each in _open_tar(archive, location) if each.isreg()]


@contextmanager
def open_member(archive: IO[bytes], location: Location, name: str) -> Iterator[IO[bytes]]:
    if location.archive_kind == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            entry = zipped.getinfo(name)
            check_expansion(entry.compress_size, entry.file_size, location)
            if entry.flag_bits & 1:
                raise InputError(f"{location} needs a password; unpack it yourself")
            with zipped.open(entry) as member:
                yield member
        return
    with _open_tar(archive, location) as tar:
        found = next(each for each in tar if each.isreg() and _plain(each.name) == name)
        if found.issparse():
            raise InputError(f"{location} is a sparse file; unpack it yourself")
        yield io.BufferedReader(_Counted(tar.extractfile(found) or io.BytesIO()), _CHUNK_BYTES)


def each_member(tar: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Of a tar that is already decompressed, in one sweep."""
    with tarfile.open(fileobj=tar, mode="r|", bufsize=_CHUNK_BYTES) as opened:
        for each in opened:
            if each.isreg() and not each.issparse() and (member := opened.extractfile(each)):
                yield each.name, member


def find_member(names: list[str], location: Location) -> str:
    """By its whole path, or by an ending that fits one alone."""
    wanted = _plain(location.member or "")
    matches = [wanted] if wanted in names else [name for name in names if name.endswith(f"/{wanted}")]
    if len(matches) != 1:
        hint = f"It could be: {listing(matches)}." if matches else suggest(wanted, names[:1000])[:400]
        raise InputError(f"{location.container} has no single file '{wanted}'. {hint}")
    return matches[0]


def listing(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)


def _open_tar(archive: IO[bytes], location: Location) -> tarfile.TarFile:
    return tarfile.open(
        fileobj=decompressed(archive, location.container_name, location), mode="r|", bufsize=_CHUNK_BYTES
    )


def _plain(name: str) -> str:
    return name.removeprefix("./")
