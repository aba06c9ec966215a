"""One corpus, read and cleaned, in the cache: its rows as `source<TAB>target` lines, beside flat arrays.

Only the arrays are ever in memory whole, and only a few at a time.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core import files
from lrmt.jobs.core.locations import Location, is_local
from lrmt.jobs.data import cleaning, suspicions
from lrmt.jobs.data.characters import script_of, usual_script
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.keys import RowKeys
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.data.readers.hub import is_on_hub
from lrmt.jobs.data.readers.reading import PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.recipes.corpora import Corpus

# Raise when reading, cleaning or splitting changes, so that older cache entries are not reused.
RULES_VERSION = 3
_TYPES = {"lengths": np.int32, "fates": np.int8, "lines": np.int64, "scores": np.float64, "sentence_rows": np.int64}
_SPENT = ("fingerprints", "lengths", "scores")  # arrays that are needed only while a snapshot is made


@dataclass(frozen=True)
class Snapshot:
    folder: Path

    @property
    def text(self) -> Path:
        return self.folder / "text"

    @property
    def sha256(self) -> str:
        return str(files.read_json(self.folder / "snapshot.json")["sha256"])

    def findings(self) -> Findings:
        return Findings(**files.read_json(self.folder / "snapshot.json")["findings"])

    def array(self, name: str) -> NDArray[Any]:
        """One of the fields of `cleaning.Cleaned`, for all rows."""
        values = np.fromfile(self.folder / name, _TYPES.get(name, np.uint64))
        return values.reshape(-1, 2) if name in ("keys", "lengths") else values

    def row_keys(self) -> RowKeys:
        return RowKeys(self.array("keys"), self.array("sentence_keys"), self.array("sentence_rows"))

    def as_part(self) -> Part:
        """Of a corpus with role test, from which nothing is dropped."""
        return Part(str(self.text), len(self.array("fates")), self.sha256)

    def is_intact(self) -> bool:
        try:
            return bool(files.read_json(self.folder / "snapshot.json")["checksums"] == _checksums(self))
        except (FileNotFoundError, ValueError):
            return False


def take_snapshot(name: str, corpus: Corpus, rules: Sequence[InputRules], fetcher: Fetcher) -> Snapshot:
    """Unless there is one of the same content and settings."""
    settings = corpus.model_dump(exclude={"holdout", "folder", "speaker"}) | {"group": corpus.holdout.group}
    options, cache = (RULES_VERSION, settings, [each.as_json() for each in rules]), fetcher.cache / "corpora"
    content = _content_identity(corpus, fetcher)
    if not content or not Snapshot(folder := cache / files.value_hash(options, content)[:32]).is_intact():
        with files.scratch_folder(cache) as scratch:
            draft = Snapshot(scratch / "snapshot")
            _write(draft, name, corpus, rules, fetcher)
            unchanged = content and content == _content_identity(corpus, fetcher)
            folder = cache / files.value_hash(options, content if unchanged else draft.sha256)[:32]
            if folder.exists() and not Snapshot(folder).is_intact():
                files.discard(folder)
            files.publish(draft.folder, folder, flush=False)
    os.utime(folder)  # so that `prune` leaves it
    return Snapshot(folder)


def _content_identity(corpus: Corpus, fetcher: Fetcher) -> list[str] | None:
    """What fixes the content without parsing it. Nothing does for a URL of which only the start is read."""
    if is_on_hub(corpus):
        return [corpus.revision] if corpus.revision else None
    containers = dict.fromkeys(Location.parse(location).container for location in corpus.locations)
    if corpus.limit and not all(map(is_local, containers)):
        return None
    paths = list(map(fetcher.path, containers))
    return list(map(files.quick_hash, paths)) if all(path.is_file() for path in paths) else None


def _write(snapshot: Snapshot, name: str, corpus: Corpus, rules: Sequence[InputRules], fetcher: Fetcher) -> None:
    reader, digest = PairReader(corpus, fetcher), hashlib.sha256()
    findings = reader.findings
    snapshot.folder.mkdir()
    with ExitStack() as stack:
        outputs = [stack.enter_context((snapshot.folder / field).open("wb")) for field in cleaning.Cleaned._fields]
        rows_written = 0
        for batch in reader.batches():
            if not rows_written:
                suspicions.judge_columns(batch, [each.language for each in rules], corpus.clean, findings)
                sides = zip(rules, (batch.sources, batch.targets), strict=True)
                scripts = [script_of(each.language) or usual_script(side) for each, side in sides]
            suspicions.find_garbled_rows(batch, findings)
            cleaned = cleaning.clean_batch(batch, corpus, rules, scripts, findings)
            cleaned = cleaned._replace(sentence_rows=cleaned.sentence_rows + rows_written)
            rows_written += len(cleaned.keys)
            digest.update(cleaned.text)
            for output, values in zip(outputs, cleaned, strict=True):
                output.write(values)  # type: ignore[arg-type]
            fetcher.on_progress(f"reading {name}: {findings.rows:,} rows")
    suspicions.explain_garbled_rows(findings)

    fates = snapshot.array("fates")
    if corpus.role != "test" and corpus.clean.duplicates:
        cleaning.mark_duplicates(fates, snapshot.array("fingerprints"), snapshot.array("scores"))
    if corpus.role == "train":
        cleaning.mark_lengths(fates, snapshot.array("lengths"), corpus.clean)
    if corpus.top:
        cleaning.mark_low_scores(fates, snapshot.array("scores"), snapshot.array("fingerprints"), corpus.top)
    fates.tofile(snapshot.folder / "fates")
    for spent in _SPENT:
        (snapshot.folder / spent).unlink()
    described = {"sha256": digest.hexdigest(), "findings": asdict(findings), "checksums": _checksums(snapshot)}
    files.write_json(snapshot.folder / "snapshot.json", described)


def _checksums(snapshot: Snapshot) -> dict[str, str]:
    return {name: files.quick_hash(snapshot.folder / name) for name in cleaning.Cleaned._fields if name not in _SPENT}
