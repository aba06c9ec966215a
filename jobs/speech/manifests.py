"""What a speech corpus lists, wherever it lives: a manifest, a Common Voice folder, a hub dataset, or shards."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urljoin

from lrmt.jobs.corpus.columns import MissingColumnError, Wanted, column_key, position_of
from lrmt.jobs.corpus.hub import hub_files, is_on_hub
from lrmt.jobs.corpus.locations import Location, is_local
from lrmt.jobs.corpus.reading import read_rows
from lrmt.jobs.corpus.streams import Fetcher
from lrmt.jobs.errors import InputError
from lrmt.jobs.recipes.corpora import Corpus

_AUDIO_HEADINGS = ("audio", "audio_filepath", "audio_path", "path", "file", "file_name", "filename", "wav_filename")
_TEXT_HEADINGS = ("sentence", "text", "transcript", "transcription")
_SPEAKER_HEADINGS = ("client_id", "speaker", "speaker_id", "creator_id")
_SPLIT_FILES = {"train": ["train"], "dev": ["dev", "val", "validation"], "test": ["test"]}
_SHARD_MANIFEST = re.compile(r"manifest_(\d+)\.json")
_ROWS_PER_GROUP = 256


class Entry(NamedTuple):
    line: int
    name: str
    audio: str | bytes  # a path or URL, a member of the group's shard, or the recording itself
    text: str
    speaker: str


class Group(NamedTuple):
    """Entries that are decoded, and cached, together."""

    entries: list[Entry]
    side: str  # train, dev or test
    manifest: str
    shard: str | None = None


@dataclass(frozen=True)
class _WantedClips(Wanted):
    """Columns are found by their usual headings. Transcripts and speakers may be missing."""

    speaker: str | Literal[False] | None = None
    needs_text: bool = True
    found: list[bool] = field(default_factory=list)  # whether there are transcripts, speakers and offsets
    holds_audio = True

    @property
    def names(self) -> set[str]:
        named = super().names | ({column_key(self.speaker)} if self.speaker and not self.speaker.isdecimal() else set())
        return named if self.pair or self.header is False else named | {*_AUDIO_HEADINGS, *_TEXT_HEADINGS}

    def positions(self, header: Sequence[str], location: object) -> list[int]:
        keys = list(map(column_key, header))
        audio, text, speaker = (
            next((keys.index(name) for name in usual if name in keys), None)
            for usual in (_AUDIO_HEADINGS, _TEXT_HEADINGS, _SPEAKER_HEADINGS)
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
        self.found[:] = [each is not None for each in (text, speaker, offset)]
        return [audio if each is None else each for each in (audio, text, speaker, offset)]


def read_groups(corpus: Corpus, fetcher: Fetcher, remarks: list[str]) -> Iterator[Group]:
    """`limit` counts each side's rows."""
    left = dict.fromkeys(_SPLIT_FILES, corpus.limit or 1 << 62)
    for side, manifest, shard in _manifests(corpus):
        entries = islice(_entries(corpus, side, manifest, shard, fetcher, remarks), left[side])
        while group := list(islice(entries, None if shard else _ROWS_PER_GROUP)):
            left[side] -= len(group)
            yield Group(group, side, manifest, shard)


def _manifests(corpus: Corpus) -> list[tuple[str, str, str | None]]:
    """(side, manifest, the shard that holds its recordings)"""
    location, *others = corpus.locations
    if others:
        raise InputError("a speech corpus is one manifest or folder, not aligned files")
    if is_on_hub(corpus) and corpus.folder:
        return _shards(corpus, hub_files(corpus, corpus.folder))
    if not is_local(location) or not Path(location).is_dir():
        return [(corpus.role, location, None)]
    folder = Path(location) / (corpus.folder or "")
    if any(folder.glob("manifest_*.json")):
        return _shards(corpus, list(map(str, folder.glob("manifest_*.json"))))

    def find(names: Sequence[str]) -> str | None:
        paths = (folder / f"{name}.{suffix}" for name in names for suffix in ("tsv", "csv", "jsonl"))
        return next((str(path) for path in paths if path.is_file()), None)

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
    for line, audio, text, who, offset in read_rows(
        corpus.model_copy(update={"locations": [manifest]}), wanted, fetcher
    ):
        name, audio = _recording(audio, line)
        if isinstance(audio, str):
            audio = PurePosixPath(audio).name if shard else _locate(audio, manifest)
        has_text, has_speaker, has_offset = wanted.found
        if has_offset and str(offset).strip("0., "):
            raise InputError(
                f"{manifest}, line {line}: it has an offset into its recording; cut each into its own file"
            )
        yield Entry(line, " ".join(name.split()), audio, str(text) * has_text, str(who).strip() * has_speaker)


def _recording(cell: Any, line: int) -> tuple[str, str | bytes]:
    """(name, path or content). Parquet files and hub datasets hold {bytes, path}."""
    path, content = (cell.get("path") or "", cell.get("bytes")) if isinstance(cell, dict) else (cell.strip(), None)
    path = path.replace("\\", "/")
    return path or f"row {line}", content if isinstance(content, bytes) else path


def _locate(path: str, manifest: str) -> str:
    """Beside its manifest, or in `clips` there. A manifest from elsewhere never names a file of this machine."""
    if not path:
        return ""
    if not is_local(manifest):
        is_relative = manifest.startswith("http") and "://" not in path and not Location.parse(manifest).archive_kind
        return urljoin(manifest, quote(path)) if is_relative else path if path.startswith("hf://") else ""
    if not is_local(path):
        return path
    folder = Path(Location.parse(manifest).container).parent
    in_clips = os.path.isfile(folder / "clips" / path)  # noqa: PTH113 - pathlib's raises on a name that is too long
    return str(folder / "clips" / path if in_clips else folder / path)
