"""One way in for every kind of corpus."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice, zip_longest
from pathlib import PurePosixPath
from typing import NamedTuple, NoReturn

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, format_suffix, is_local
from lrmt.jobs.data.characters import with_single_spaces
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.hub import is_on_hub, read_hub
from lrmt.jobs.data.readers.records import read_json, read_parquet
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS, Fetcher, File
from lrmt.jobs.data.readers.tables import read_table
from lrmt.jobs.data.readers.tmx import read_tmx
from lrmt.jobs.data.readers.unpacking import listing
from lrmt.jobs.data.readers.workbooks import read_workbook
from lrmt.jobs.recipes.corpora import Corpus

Pair = tuple[str, str]

_READERS: dict[str, Callable[[File, ColumnSpec], Iterator[Row]]] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    ".parquet": read_parquet,
    ".tmx": read_tmx,
}
_REFUSED = {
    **dict.fromkeys((".xls", ".ods", ".numbers", ".docx", ".pdf"), "Save it as .xlsx, or as CSV in UTF-8."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar", ".zst"), "Unpack it first."),
    ".apkg": "In Anki, export Notes in Plain Text.",
}
_NOT_DATA = re.compile(r"(^|/)(__macosx/|[._]\w|(readme|licen[cs]e|about|citation)\b[^/]*$)|\.(md|pdf|xml|ids)$", re.I)
_SURROGATE = re.compile("[\ud800-\udfff]")
_BATCH_ROWS, _BATCH_CHARACTERS = 2048, 1 << 21


class Batch(NamedTuple):
    lines: Sequence[int]
    sources: list[str]
    targets: list[str]
    extras: list[Sequence[str]]  # the score, then the group, where the corpus has them

    def where(self, chosen: Sequence[bool]) -> "Batch":
        lines, sources, targets, *extras = (list(compress(each, chosen)) for each in (*self[:3], *self.extras))
        return Batch(lines, sources, targets, list(extras))  # type: ignore[arg-type]


class PairReader:
    """Streams pairs, each side one line with single spaces. What it changed or skipped is in `findings`."""

    def __init__(self, corpus: Corpus, fetcher: Fetcher) -> None:
        self.findings = Findings()
        self._corpus = corpus
        self._fetcher = fetcher

    def __iter__(self) -> Iterator[Pair]:
        for batch in self.batches():
            yield from zip(batch.sources, batch.targets, strict=True)

    def batches(self) -> Iterator[Batch]:
        rows, pairs, limit = self._rows(), 0, self._corpus.limit or 1 << 62
        while pairs < limit and (chunk := _take(rows, min(_BATCH_ROWS, limit - pairs))):
            lines, sources, targets, *extras = zip(*chunk, strict=True)
            batch = Batch(lines, self._tidied(sources, lines), self._tidied(targets, lines), list(extras))
            self.findings.rows += len(lines)
            self.findings.add_repairs("white_space", lines, (sources, targets), batch[1:3])
            if not (all(batch.sources) and all(batch.targets)):
                whole = [all(pair) for pair in zip(batch.sources, batch.targets, strict=True)]
                self.findings.add("empty", *batch.where([not each for each in whole])[:3])
                batch = batch.where(whole)
            pairs += len(batch.lines)
            if batch.lines:
                yield batch
        if not pairs:
            raise InputError(f"{self._corpus.locations[0]} holds no pair with text on both sides")

    def _tidied(self, side: Sequence[str], lines: Sequence[int]) -> list[str]:
        if max(map(len, side)) > MAX_LINE_CHARACTERS:
            too_long = [len(text) > MAX_LINE_CHARACTERS for text in side]
            self._refuse(lines, too_long, f"over {MAX_LINE_CHARACTERS:,} characters long")
        try:
            return with_single_spaces(side)
        except UnicodeEncodeError:
            self._refuse(lines, [bool(_SURROGATE.search(text)) for text in side], "half of a \\u escape pair")

    def _refuse(self, lines: Sequence[int], faulty: list[bool], cause: str) -> NoReturn:
        raise InputError(f"{self._corpus.locations[0]}, line {lines[faulty.index(True)]}: {cause}")

    def _rows(self) -> Iterator[Row]:
        corpus = self._corpus
        extras = [name for name in (corpus.score, corpus.holdout.group) if name]
        wanted = ColumnSpec(
            corpus.columns,
            extras,
            corpus.header,
            corpus.sheet,
            corpus.quoted,
            self.findings.warnings,
            headings=self.findings.headings,
        )
        return read_rows(corpus, wanted, self._fetcher)


def is_local_corpus(corpus: Corpus) -> bool:
    """Returns whether all its files are on this machine."""
    return all(map(is_local, corpus.locations))


def read_rows(corpus: Corpus, wanted: ColumnSpec, fetcher: Fetcher) -> Iterator[Row]:
    if is_on_hub(corpus):
        return read_hub(corpus, wanted, fetcher)
    locations = list(map(Location.parse, corpus.locations))
    if len(locations) == 1 and locations[0].archive_kind and not locations[0].member:
        locations = _choose_members(locations[0], fetcher.members(locations[0]), wanted)
    files = [File(each, corpus.encoding, fetcher, only_start=bool(corpus.limit)) for each in locations]
    for file in files:
        if file.suffix in _REFUSED:
            remedy = "Name its file, as in corpus.zip#train.en." if len(files) > 1 else _REFUSED[file.suffix]
            raise InputError(f"{file}: {file.suffix} files cannot be read here. {remedy}")
    if len(files) == 1:
        return _READERS.get(files[0].suffix, read_table)(files[0], wanted)
    if len(files) != 2 + len(wanted.extras):
        raise InputError("aligned files are source, target, then one each for `score` and `holdout.group` if set")
    wanted.headings[:] = [file.suffix.removeprefix(".") for file in files[:2]]
    return _read_aligned(files)


def _take(rows: Iterator[Row], count: int) -> list[Row]:
    """Fewer where they are very long, so that a batch's memory is bounded."""
    taken: list[Row] = []
    characters = 0
    while (
        len(taken) < count
        and characters < _BATCH_CHARACTERS
        and (more := list(islice(rows, min(32, count - len(taken)))))
    ):
        taken += more
        characters += len(more) * (len(more[0][1]) + len(more[0][2]))
    return taken


def _choose_members(archive: Location, names: list[str], wanted: ColumnSpec) -> list[Location]:
    """Its only data file; or aligned files whose endings are the columns, as OPUS packs them."""
    data = [name for name in names if not _NOT_DATA.search(name)]
    endings = [
        [name for name in data if _ending(name) == column.lower()] for column in (*(wanted.pair or ()), *wanted.extras)
    ]
    if wanted.pair and all(len(each) == 1 for each in endings):
        return [archive._replace(member=name) for (name,) in endings]
    if len(data) != 1:
        raise InputError(
            f"{archive} holds {len(data)} data files: {listing(data)}. "
            f"Name one, as in {archive}#{(data or ['FILE'])[0]}; or set `columns` to the endings of two aligned ones."
        )
    return [archive._replace(member=data[0])]


def _ending(name: str) -> str:
    return format_suffix(PurePosixPath(name).name.lower()).removeprefix(".")


def _read_aligned(files: list[File]) -> Iterator[Row]:
    """Blank lines at the end of a file do not count; any other difference in length misaligns the pairs."""
    rows, number = enumerate(zip_longest(*(file.lines() for file in files)), 1), 0
    for number, lines in rows:
        if None in lines:
            break
        if lines[0] or lines[1]:
            yield number, *lines
    else:
        return
    lengths = [number - (not (line or "").strip()) for line in lines]
    for later, lines in rows:
        lengths = [later if (line or "").strip() else length for line, length in zip(lines, lengths, strict=True)]
    if len(set(lengths)) > 1:
        counts = [f"{file} has {length}" for file, length in zip(files, lengths, strict=True)]
        raise InputError(f"{counts[0]} lines but {' and '.join(counts[1:])}. Aligned files need the same number.")
