"""Caches one text corpus after reading and cleaning, so that unchanged content is never read twice.

A snapshot is a folder with the rows as `source<TAB>target` lines, beside one flat array for each thing that is known
about them. Only the arrays are ever in memory whole, and only a few at a time.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core import files
from lrmt.jobs.core.locations import Location, is_local
from lrmt.jobs.data import cleaning, diagnostics
from lrmt.jobs.data.cleaning import RowStatus
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.keys import RowKeys
from lrmt.jobs.data.mass_drops import refuse_dropping_most
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.data.readers.hub import is_on_hub
from lrmt.jobs.data.readers.reading import PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.languages.scripts import declared_script, detect_script, expected_script
from lrmt.jobs.recipes.corpora import Corpus

# Raise this when reading, cleaning or splitting changes, so that older cache entries are not reused.
RULES_VERSION = 6
# Stored runs did not check these living scripts unless a language's code named them.
_UNDETECTED_BY_FIRST_VERSION = ("Cans", "Hmng", "Kali", "Lana", "Mtei", "Olck", "Sylo", "Tale", "Talu", "Tavt")
_DESCRIPTION_FILE = "snapshot.json"
_SETTINGS_NOT_USED = {"holdout", "folder", "speaker", "languages", "translated_by", "translator", "corrects"}
# Each field of a cleaned batch is appended to a file. One file keeps an older name, which users' snapshots have.
_FILE_NAMES = {field: field for field in cleaning.CleanedBatch._fields} | {"statuses": "fates"}
# These are needed only while a snapshot is made.
_TEMPORARY_FIELDS = ("fingerprints", "plain_fingerprints", "lengths", "scores")
_TWO_COLUMN_FIELDS = ("keys", "lengths")
_DTYPES = {
    "keys": np.uint64,
    "sentence_keys": np.uint64,
    "sentence_rows": np.int64,
    "fingerprints": np.uint64,
    "plain_fingerprints": np.uint64,
    "lengths": np.int32,
    "statuses": np.int8,
    "lines": np.int64,
    "scores": np.float64,
    "groups": np.uint64,
}


@dataclass(frozen=True)
class Snapshot:
    """A cleaned corpus on disk. It still has the rows that cleaning marked to be dropped."""

    folder: Path

    @property
    def text(self) -> Path:
        """The file of rows."""
        return self.file("text")

    @property
    def sha256(self) -> str:
        """The hash of the file of rows."""
        return str(self._description()["sha256"])

    def findings(self) -> Findings:
        """Returns what reading and cleaning found."""
        return Findings(**self._description()["findings"])

    def file(self, field: str) -> Path:
        """Returns the file that holds a field of `cleaning.CleanedBatch`."""
        return self.folder / _FILE_NAMES[field]

    def array(self, field: str) -> NDArray[Any]:
        """Loads a field of `cleaning.CleanedBatch` for all rows."""
        values: NDArray[Any] = np.fromfile(self.file(field), _DTYPES[field])
        return values.reshape(-1, 2) if field in _TWO_COLUMN_FIELDS else values

    def row_keys(self) -> RowKeys:
        """Loads the keys of all rows."""
        return RowKeys(self.array("keys"), self.array("sentence_keys"), self.array("sentence_rows"))

    def as_part(self) -> Part:
        """Returns all its rows as one part. That suits a corpus with role test, from which nothing is dropped."""
        return Part(str(self.text), len(self.array("statuses")), self.sha256)

    def is_intact(self) -> bool:
        """Returns whether the snapshot exists and its files have their recorded checksums."""
        try:
            return bool(self._description()["checksums"] == _checksums(self))
        except (FileNotFoundError, ValueError):
            return False

    def _description(self) -> Any:
        return files.read_json(self.folder / _DESCRIPTION_FILE)


def take_snapshot(name: str, corpus: Corpus, rules: Sequence[InputRules], fetcher: Fetcher) -> Snapshot:
    """Returns the corpus's snapshot, reading and cleaning it unless the cache has one of the same content and settings.

    `rules` are the source language's and then the target's. `name` is used only to report progress.
    """
    settings = corpus.model_dump(exclude=_SETTINGS_NOT_USED) | {"group": corpus.holdout.group}
    options = (RULES_VERSION, settings, [each.as_json() for each in rules])
    cache = fetcher.cache / "corpora"

    def folder_for(identity: object) -> Path:
        return cache / files.value_hash(options, identity)[:32]

    content = _content_identity(corpus, fetcher)
    folder = folder_for(content)
    if not content or not Snapshot(folder).is_intact():
        with files.scratch_folder(cache) as scratch:
            draft = Snapshot(scratch / "snapshot")
            _write_snapshot(draft, name, corpus, rules, fetcher)
            if not content or content != _content_identity(corpus, fetcher):  # It may have changed as it was read.
                folder = folder_for(draft.sha256)
            if folder.exists() and not Snapshot(folder).is_intact():
                files.discard(folder)
            files.publish(draft.folder, folder, flush=False)
    os.utime(folder)  # `prune` leaves what was used recently.
    return Snapshot(folder)


def _content_identity(corpus: Corpus, fetcher: Fetcher) -> list[str] | None:
    """Returns hashes that identify the content without parsing it.

    Returns None where there are none, as for a URL of which only the start is read.
    """
    if is_on_hub(corpus):
        return [corpus.revision] if corpus.revision else None
    containers = dict.fromkeys(Location.parse(location).container for location in corpus.locations)
    if corpus.limit and not all(map(is_local, containers)):
        return None
    paths = [fetcher.path(container) for container in containers]
    if not all(path.is_file() for path in paths):
        return None
    return [files.quick_hash(path) for path in paths]


def _write_snapshot(
    snapshot: Snapshot, name: str, corpus: Corpus, rules: Sequence[InputRules], fetcher: Fetcher
) -> None:
    snapshot.folder.mkdir()
    sha256, findings = _write_batches(snapshot, name, corpus, rules, fetcher)
    diagnostics.explain_garbled_rows(findings)

    statuses = snapshot.array("statuses")
    if corpus.role != "test" and corpus.clean.duplicates:
        scores = snapshot.array("scores")
        cleaning.mark_duplicates(statuses, snapshot.array("fingerprints"), scores, RowStatus.DUPLICATE)
        respelled = RowStatus.RESPELLED if any(corpus.holdout.sizes) else RowStatus.DUPLICATE
        cleaning.mark_duplicates(statuses, snapshot.array("plain_fingerprints"), scores, respelled)
    # A row in one language may be a long paragraph, which is cut into sentences when it is translated.
    if corpus.role in ("train", "lexicon") and not corpus.language:
        cleaning.mark_lengths(statuses, snapshot.array("lengths"), corpus.clean)
    if corpus.top:
        cleaning.mark_low_scores(statuses, snapshot.array("scores"), snapshot.array("fingerprints"), corpus.top)
    statuses.tofile(snapshot.file("statuses"))
    # Swapped columns have a refusal of their own, and a stored run was accepted as it is.
    if corpus.reader_version > 1 and not findings.swapped:
        languages = [each.language for each in rules]
        rows = Part(str(snapshot.text), len(statuses), sha256)
        refuse_dropping_most(rows, statuses, snapshot.array("lines"), languages, corpus.clean, findings)

    for field in _TEMPORARY_FIELDS:
        snapshot.file(field).unlink()
    description = {"sha256": sha256, "findings": asdict(findings), "checksums": _checksums(snapshot)}
    files.write_json(snapshot.folder / _DESCRIPTION_FILE, description)


def _write_batches(
    snapshot: Snapshot, name: str, corpus: Corpus, rules: Sequence[InputRules], fetcher: Fetcher
) -> tuple[str, Findings]:
    """Reads and cleans the corpus into the snapshot's files. Returns the hash of its text, and what was found."""
    _keep_freed_memory()
    languages = [each.language for each in rules]
    reader = PairReader(corpus, fetcher, languages)
    findings = reader.findings
    digest = hashlib.sha256()
    rows_written = 0
    with ExitStack() as stack:
        text_file, *outputs = (stack.enter_context(snapshot.file(field).open("wb")) for field in _FILE_NAMES)
        # Hashing and writing let other threads run, so a batch's text is saved while the next batch is cleaned.
        saver = stack.enter_context(ThreadPoolExecutor(1))
        saving = saver.submit(_save_text, b"", text_file.write, digest.update)
        for batch in reader.batches():
            if not rows_written:  # The first batch speaks for the whole corpus.
                diagnostics.judge_columns(batch, languages, corpus.clean, findings)
                sides = zip(languages, (batch.sources, batch.targets), strict=True)
                scripts = [_script_of(language, side, corpus.reader_version) for language, side in sides]
            diagnostics.find_garbled_rows(batch, findings)
            cleaned = cleaning.clean_batch(batch, corpus, rules, scripts, findings)
            cleaned = cleaned._replace(sentence_rows=cleaned.sentence_rows + rows_written)
            rows_written += len(cleaned.keys)
            saving.result()
            saving = saver.submit(_save_text, cleaned.text, text_file.write, digest.update)
            for output, values in zip(outputs, cleaned[1:], strict=True):
                output.write(values)  # type: ignore[arg-type]
            fetcher.on_progress(f"reading {name}: {findings.rows:,} rows")
        saving.result()
    return digest.hexdigest(), findings


def _save_text(text: bytes, write: Callable[[bytes], int], add_to_hash: Callable[[bytes], None]) -> None:
    write(text)
    add_to_hash(text)


def _keep_freed_memory() -> None:
    """Saves a tenth of the time to clean, which would go on getting each batch's arrays afresh from the system.

    glibc keeps freed blocks for reuse up to the size of the largest that it has seen freed, with a limit of 32 MiB.
    This block is never written to, so it takes no memory.
    """
    np.empty(30 << 20, np.uint8)


def _script_of(language: str, sentences: Sequence[str], version: int) -> str | None:
    """Returns the script that a column's rows must be in, or None if they may be in any."""
    if version > 1:
        return expected_script(language) or detect_script(sentences)
    if declared := declared_script(language):
        return declared
    detected = detect_script(sentences)
    if detected in _UNDETECTED_BY_FIRST_VERSION:
        return None
    return detected


def _checksums(snapshot: Snapshot) -> dict[str, str]:
    kept = [snapshot.file(field) for field in _FILE_NAMES if field not in _TEMPORARY_FIELDS]
    return {path.name: files.quick_hash(path) for path in kept}
