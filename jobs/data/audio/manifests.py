"""Lists the recordings and transcripts of a speech corpus.

A corpus is a manifest in any format that has a reader, a Common Voice folder, a hub dataset, or a set of manifests that
each have a tar archive of recordings, which is called a shard.
"""

import errno
import math
import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urljoin

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, is_local
from lrmt.jobs.data.audio.spans import PartialRowError, Span, span_positions
from lrmt.jobs.data.readers.columns import ColumnSpec, MissingColumnError, parse_number, position_of
from lrmt.jobs.data.readers.headings import column_key
from lrmt.jobs.data.readers.hub import hub_folder_files, is_on_hub
from lrmt.jobs.data.readers.reading import read_rows
from lrmt.jobs.data.readers.streams import Fetcher, explaining
from lrmt.jobs.recipes.corpora import Corpus

SIDES = ("train", "dev", "test")
_AUDIO_HEADINGS = ("audio", "audio_filepath", "audio_path", "path", "file", "file_name", "filename", "wav_filename")
_TEXT_HEADINGS = ("sentence", "text", "transcript", "transcription")
_SPEAKER_HEADINGS = ("client_id", "speaker", "speaker_id", "creator_id")
_DURATION_HEADINGS = ("duration", "seconds", "duration_seconds", "duration_s")
_MANIFEST_NAMES = {"train": ["train"], "dev": ["dev", "val", "validation"], "test": ["test"]}  # in a folder, by side
_SHARD_MANIFEST = re.compile(r"manifest_(\d+)\.json")
_ROWS_PER_GROUP = 256
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


class UnreadableError(InputError):
    """The machine would not read a file, which says nothing about what the file holds."""

    def __init__(self, path: object, error: OSError) -> None:
        super().__init__(
            f"cannot read {path}: {error.strerror or error}. Check its disk and its permissions, or take it out of "
            "the manifest, then try again. What has been decoded so far is kept."
        )


class Entry(NamedTuple):
    """One row of a manifest."""

    line: int
    name: str  # of the recording, as the manifest gives it
    audio: str | bytes  # a path or URL, a member of the group's shard, or the recording itself
    text: str
    speaker: str
    seconds: float = math.nan  # as the manifest states it
    span: Span | None = None  # its times, if they are to be checked against its recording's length


class Group(NamedTuple):
    """Entries that are decoded, and cached, together."""

    entries: list[Entry]
    side: str  # train, dev or test
    manifest: str
    shard: str | None = None
    origin: str = ""  # names the manifest, or the part of a hub dataset, that it comes from

    @property
    def holds_sound(self) -> bool:
        """Whether the manifest itself holds the recordings, as Parquet can."""
        return any(isinstance(entry.audio, bytes) for entry in self.entries)


class _Manifest(NamedTuple):
    side: str
    location: str
    shard: str | None = None  # the archive that holds its recordings


@dataclass(frozen=True)
class _ManifestColumns(ColumnSpec):
    """Asks a reader for the recording, transcript, speaker and times, found by their usual headings.

    Rows always have all eight cells. The recording's cell fills in for a column that the manifest lacks, and `missing`
    names those columns once the header has been read.
    """

    speaker: str | Literal[False] | None = None  # the speakers' column, with None for "find it" and False for "none"
    needs_text: bool = True
    missing: set[str] = field(default_factory=set)
    holds_audio = True

    @property
    def names(self) -> set[str]:
        names = super().names
        if self.speaker and not self.speaker.isdecimal():
            names.add(column_key(self.speaker))
        if self._goes_by_headings:
            names.update(_AUDIO_HEADINGS, _TEXT_HEADINGS)
        return names

    def positions(self, header: Sequence[str], location: object, sample: Sequence[Sequence[str]] = ()) -> list[int]:
        keys = list(map(column_key, header))

        def find(*headings: str) -> int | None:
            return next((keys.index(heading) for heading in headings if heading in keys), None)

        if self._goes_by_headings:
            audio, text = find(*_AUDIO_HEADINGS), find(*_TEXT_HEADINGS)
        else:
            audio, text = super().positions(header, location)[:2]
        if audio is None or (text is None and self.needs_text):
            lacking = "recordings such as 'path'" if audio is None else "transcripts such as 'sentence'"
            raise MissingColumnError(
                f"{location} has no column of {lacking}. Set `columns` to the recording's and the "
                f"transcript's, from: {', '.join(name.strip()[:40] for name in header)}"
            )
        speaker = None
        if self.speaker is None:
            speaker = find(*_SPEAKER_HEADINGS)
        elif self.speaker:
            speaker = position_of(header, self.speaker, location)
        optional = {"text": text, "speaker": speaker, "offset": find("offset"), "seconds": find(*_DURATION_HEADINGS)}
        optional.update(zip(Span._fields, span_positions(header), strict=True))
        self.missing.clear()
        self.missing.update(name for name, position in optional.items() if position is None)
        return [audio, *(audio if position is None else position for position in optional.values())]

    @property
    def _goes_by_headings(self) -> bool:
        return not self.pair and self.header is not False


def read_groups(corpus: Corpus, fetcher: Fetcher, warnings: list[str]) -> Iterator[Group]:
    """Yields the corpus's entries in groups, and adds what the readers had to guess to `warnings`.

    A shard is always one group. The corpus's `limit` counts each side's rows apart.
    """
    rows_left = dict.fromkeys(SIDES, corpus.limit or sys.maxsize)
    for manifest in _find_manifests(corpus):
        entries = islice(_read_entries(corpus, manifest, fetcher, warnings), rows_left[manifest.side])
        origin = f"{manifest.location} {corpus.config} {corpus.split}"
        while group := list(islice(entries, None if manifest.shard else _ROWS_PER_GROUP)):
            rows_left[manifest.side] -= len(group)
            yield Group(group, manifest.side, manifest.location, manifest.shard, origin)


def file_status(path: str) -> os.stat_result | None:
    """Returns a regular file's status, or None if there is no such file.

    A file that cannot be looked at, as in a locked folder, is not missing, so that raises UnreadableError.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - building a Path for each of 100,000 rows would take longer than this
    except ValueError:  # The name holds NUL.
        return None
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise UnreadableError(path, error) from None
    return status if stat.S_ISREG(status.st_mode) else None


def _find_manifests(corpus: Corpus) -> list[_Manifest]:
    location, *others = corpus.locations
    if others:
        raise InputError("a speech corpus is one manifest or folder, not aligned files")
    if is_on_hub(corpus) and corpus.folder:
        return _shard_manifests(corpus, hub_folder_files(corpus, corpus.folder))
    if not is_local(location) or file_status(location) or not Path(location).is_dir():
        return [_Manifest(corpus.role, location)]
    folder = Path(location) / (corpus.folder or "")
    with explaining(str(folder)):  # `glob` would take a folder that it may not list for an empty one.
        sharded = [str(path) for path in folder.iterdir() if path.match("manifest_*.json")]
    if sharded:
        return _shard_manifests(corpus, sharded)
    return _common_voice_manifests(corpus, folder)


def _common_voice_manifests(corpus: Corpus, folder: Path) -> list[_Manifest]:
    """A training manifest brings the folder's dev and test manifests, except for a side that `holdout` draws."""

    def find(names: Sequence[str]) -> str | None:
        paths = (str(folder / f"{name}.{suffix}") for name in names for suffix in ("tsv", "csv", "jsonl"))
        return next((path for path in paths if file_status(path)), None)

    names = _MANIFEST_NAMES[corpus.role] if corpus.split == "train" else [corpus.split]
    own = find(names)
    if not own:
        raise InputError(f"{folder} has no {names[0]}.tsv, as a Common Voice folder has, and no manifest_0.json")
    manifests = [_Manifest(corpus.role, own)]
    if names == ["train"]:
        for side, drawn in zip(("dev", "test"), corpus.holdout.sizes, strict=True):
            if not drawn and (published := find(_MANIFEST_NAMES[side])):
                manifests.append(_Manifest(side, published))
    return manifests


def _shard_manifests(corpus: Corpus, paths: Sequence[str]) -> list[_Manifest]:
    """Pairs each manifest_N.json among the paths with its audio_shards/audio_N.tar.xz, in order of N."""
    numbered = []
    for path in paths:
        folder, _, name = path.rpartition("/")
        if found := _SHARD_MANIFEST.fullmatch(name):
            shard = f"{folder}/audio_shards/audio_{found[1]}.tar.xz"
            numbered.append((int(found[1]), _Manifest(corpus.role, path, shard)))
    if not numbered:
        raise InputError(f"{corpus.locations[0]} has no manifest_0.json in {corpus.folder}")
    return [manifest for _, manifest in sorted(numbered, key=lambda each: each[0])]


def _read_entries(corpus: Corpus, manifest: _Manifest, fetcher: Fetcher, warnings: list[str]) -> Iterator[Entry]:
    columns = _ManifestColumns(
        pair=corpus.columns,
        header=corpus.header,
        sheet=corpus.sheet,
        quoted=corpus.quoted,
        version=corpus.reader_version,
        warnings=warnings,
        speaker=corpus.holdout.group or corpus.speaker,
        needs_text=manifest.side != "test",
    )
    location = manifest.location
    folder = str(Path(Location.parse(location).container).parent) if is_local(location) else None
    rows = read_rows(corpus.model_copy(update={"locations": [location]}), columns, fetcher)
    spans: dict[str, Span] = {}  # the first of each recording
    for line, recording, text, speaker, offset, seconds, *times in rows:
        path, content = _parse_recording(recording)
        audio: str | bytes
        if content is not None:
            audio = content
        elif manifest.shard:
            audio = PurePosixPath(path).name
        elif folder is None:
            audio = _locate_remote(path, location)
        else:
            audio = _locate_local(path, folder)
        if "offset" not in columns.missing and str(offset).strip("0., "):
            raise PartialRowError(location, line, "it has an offset into its recording")
        span = _span(times, columns, is_packed=bool(manifest.shard) or content is not None)
        if span and path and spans.setdefault(path, span)[:2] != span[:2]:
            raise PartialRowError(location, line, f"an earlier row has another part of {path}")
        yield Entry(
            line=line,
            name=" ".join(path.split()) if path else f"row {line}",
            audio=audio,
            text="" if "text" in columns.missing else str(text),
            speaker="" if "speaker" in columns.missing else str(speaker).strip(),
            seconds=math.nan if "seconds" in columns.missing else parse_number(seconds),
            span=span,
        )


def _span(times: Sequence[object], columns: _ManifestColumns, is_packed: bool) -> Span | None:
    """Returns the row's times, or None if it has none that could describe a part of a recording.

    Sound that is packed with its manifest was cut for its row, so a duration alone says nothing there.
    """
    cells = zip(Span._fields, times, strict=True)
    span = Span(*("" if name in columns.missing else str(cell).strip() for name, cell in cells))
    has_times = span.start or span.end or (span.duration and not is_packed)
    return span if has_times and columns.version > 1 else None


def _parse_recording(cell: Any) -> tuple[str, bytes | None]:
    """Returns a cell's path, and the recording itself if the cell is {bytes, path}, as in Parquet and on the hub."""
    if not isinstance(cell, dict):
        return cell.strip().replace("\\", "/"), None
    path = (cell.get("path") or "").replace("\\", "/")
    content = cell.get("bytes")
    return path, content if isinstance(content, bytes) else None


def _locate_local(path: str, folder: str) -> str:
    """A local manifest's relative path is looked for in `clips` in the manifest's folder, and then in that folder."""
    if not path or not is_local(path) or path.startswith("/"):
        return path
    in_clips = f"{folder}/clips/{path}"
    return in_clips if file_status(in_clips) else f"{folder}/{path}"


def _locate_remote(path: str, manifest: str) -> str:
    """Returns a URL, or "" for a path that cannot be followed. A remote manifest never names a file of this machine."""
    if path and manifest.startswith("http") and "://" not in path and not Location.parse(manifest).archive_kind:
        return urljoin(manifest, quote(path))
    return path if path.startswith("hf://") else ""
