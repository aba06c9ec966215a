"""What a speech corpus lists, wherever it lives: a manifest, a Common Voice folder, a hub dataset, or shards."""

import errno
import math
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urljoin

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, is_local
from lrmt.jobs.data.readers.columns import ColumnSpec, MissingColumnError, column_key, position_of
from lrmt.jobs.data.readers.hub import hub_files, is_on_hub
from lrmt.jobs.data.readers.reading import read_rows
from lrmt.jobs.data.readers.streams import Fetcher, explaining
from lrmt.jobs.recipes.corpora import Corpus

_AUDIO_HEADINGS = ("audio", "audio_filepath", "audio_path", "path", "file", "file_name", "filename", "wav_filename")
_TEXT_HEADINGS = ("sentence", "text", "transcript", "transcription")
_SPEAKER_HEADINGS = ("client_id", "speaker", "speaker_id", "creator_id")
_DURATION_HEADINGS = ("duration", "seconds", "duration_seconds", "duration_s")
_SPLIT_FILES = {"train": ["train"], "dev": ["dev", "val", "validation"], "test": ["test"]}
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
    line: int
    name: str
    audio: str | bytes  # a path or URL, a member of the group's shard, or the recording itself
    text: str
    speaker: str
    seconds: float = math.nan  # as the manifest states it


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


@dataclass(frozen=True)
class _WantedClips(ColumnSpec):
    """Columns are found by their usual headings. Transcripts and speakers may be missing."""

    speaker: str | Literal[False] | None = None
    needs_text: bool = True
    found: list[bool] = field(default_factory=list)  # whether there are transcripts, speakers, offsets and durations
    holds_audio = True

    @property
    def names(self) -> set[str]:
        named = super().names | ({column_key(self.speaker)} if self.speaker and not self.speaker.isdecimal() else set())
        return named if self.pair or self.header is False else named | {*_AUDIO_HEADINGS, *_TEXT_HEADINGS}

    def positions(self, header: Sequence[str], location: object) -> list[int]:
        keys = list(map(column_key, header))
        audio, text, speaker, duration = (
            next((keys.index(name) for name in usual if name in keys), None)
            for usual in (_AUDIO_HEADINGS, _TEXT_HEADINGS, _SPEAKER_HEADINGS, _DURATION_HEADINGS)
        )
        if self.pair or self.header is False:
            audio, text = super().positions(header, location)[:2]
        if audio is None or (text is None and self.needs_text):
            lacking = "recordings such as 'path'" if audio is None else "transcripts such as 'sentence'"
            raise MissingColumnError(
                f"{location} has no column of {lacking}. Set `columns` to the recording's and the "
                f"transcript's, from: {', '.join(name.strip()[:40] for name in header)}"
            )
        if self.speaker is not None:
            speaker = position_of(header, self.speaker, location) if self.speaker else None
        offset = keys.index("offset") if "offset" in keys else None
        self.found[:] = [each is not None for each in (text, speaker, offset, duration)]
        return [audio if each is None else each for each in (audio, text, speaker, offset, duration)]


def read_groups(corpus: Corpus, fetcher: Fetcher, remarks: list[str]) -> Iterator[Group]:
    """`limit` counts each side's rows."""
    left = dict.fromkeys(_SPLIT_FILES, corpus.limit or 1 << 62)
    for side, manifest, shard in _manifests(corpus):
        entries = islice(_entries(corpus, side, manifest, shard, fetcher, remarks), left[side])
        while group := list(islice(entries, None if shard else _ROWS_PER_GROUP)):
            left[side] -= len(group)
            yield Group(group, side, manifest, shard, f"{manifest} {corpus.config} {corpus.split}")


def file_status(path: str) -> os.stat_result | None:
    """Returns None if there is no such file. One that cannot be looked at, as in a locked folder, is not missing."""
    try:
        status = os.stat(path)  # noqa: PTH116 - building a Path for each of 100,000 rows would take longer than this
    except ValueError:  # The name holds NUL.
        return None
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise UnreadableError(path, error) from None
    return status if stat.S_ISREG(status.st_mode) else None


def _manifests(corpus: Corpus) -> list[tuple[str, str, str | None]]:
    """(side, manifest, the shard that holds its recordings)"""
    location, *others = corpus.locations
    if others:
        raise InputError("a speech corpus is one manifest or folder, not aligned files")
    if is_on_hub(corpus) and corpus.folder:
        return _shards(corpus, hub_files(corpus, corpus.folder))
    if not is_local(location) or file_status(location) or not Path(location).is_dir():
        return [(corpus.role, location, None)]
    folder = Path(location) / (corpus.folder or "")
    with explaining(str(folder)):  # `glob` would take a folder that it may not list for an empty one.
        sharded = [str(path) for path in folder.iterdir() if path.match("manifest_*.json")]
    if sharded:
        return _shards(corpus, sharded)

    def find(names: Sequence[str]) -> str | None:
        paths = (folder / f"{name}.{suffix}" for name in names for suffix in ("tsv", "csv", "jsonl"))
        return next((str(path) for path in paths if file_status(str(path))), None)

    names = _SPLIT_FILES[corpus.role] if corpus.split == "train" else [corpus.split]
    if not (own := find(names)):
        raise InputError(f"{folder} has no {names[0]}.tsv, as a Common Voice folder has, and no manifest_0.json")
    # A published split is used, unless the recipe draws that side itself.
    published = zip(("dev", "test"), corpus.holdout.sizes, strict=True) if names == ["train"] else ()
    held_out = [(side, path, None) for side, size in published if not size and (path := find(_SPLIT_FILES[side]))]
    return [(corpus.role, own, None), *held_out]


def _shards(corpus: Corpus, paths: Sequence[str]) -> list[tuple[str, str, str | None]]:
    numbered = [(found[1], path) for path in paths if (found := _SHARD_MANIFEST.fullmatch(path.rpartition("/")[2]))]
    if not numbered:
        raise InputError(f"{corpus.locations[0]} has no manifest_0.json in {corpus.folder}")
    return [
        (corpus.role, path, f"{path.rpartition('/')[0]}/audio_shards/audio_{number}.tar.xz")
        for number, path in sorted(numbered, key=lambda each: int(each[0]))
    ]


def _entries(
    corpus: Corpus, side: str, manifest: str, shard: str | None, fetcher: Fetcher, remarks: list[str]
) -> Iterator[Entry]:
    speaker = corpus.holdout.group or corpus.speaker
    wanted = _WantedClips(
        corpus.columns, (), corpus.header, corpus.sheet, corpus.quoted, remarks, speaker, side != "test"
    )
    folder = str(Path(Location.parse(manifest).container).parent) if is_local(manifest) else None
    for line, audio, text, who, offset, duration in read_rows(
        corpus.model_copy(update={"locations": [manifest]}), wanted, fetcher
    ):
        name, audio = _recording(audio, line)
        if isinstance(audio, str):
            audio = PurePosixPath(audio).name if shard else _locate(audio, manifest, folder)
        has_text, has_speaker, has_offset, has_duration = wanted.found
        if has_offset and str(offset).strip("0., "):
            raise InputError(
                f"{manifest}, line {line}: it has an offset into its recording; cut each into its own file"
            )
        text, who = str(text) if has_text else "", str(who).strip() if has_speaker else ""
        yield Entry(
            line, " ".join(name.split()), audio, text, who, parse_number(duration) if has_duration else math.nan
        )


def parse_number(cell: object) -> float:
    """Returns NaN for a cell that holds none."""
    try:
        return float(str(cell).replace(",", "."))
    except ValueError:
        return math.nan


def _recording(cell: Any, line: int) -> tuple[str, str | bytes]:
    """(name, path or content). Parquet files and hub datasets hold {bytes, path}."""
    path, content = (cell.get("path") or "", cell.get("bytes")) if isinstance(cell, dict) else (cell.strip(), None)
    path = path.replace("\\", "/")
    return path or f"row {line}", content if isinstance(content, bytes) else path


def _locate(path: str, manifest: str, folder: str | None) -> str:
    """Beside its manifest, or in `clips` there. A manifest from elsewhere never names a file of this machine."""
    if not path:
        return ""
    if folder is None:
        is_relative = manifest.startswith("http") and "://" not in path and not Location.parse(manifest).archive_kind
        return urljoin(manifest, quote(path)) if is_relative else path if path.startswith("hf://") else ""
    if not is_local(path):
        return path
    if path.startswith("/"):
        return path
    return in_clips if file_status(in_clips := f"{folder}/clips/{path}") else f"{folder}/{path}"
