"""The one way in for every kind of corpus: a file of any registered format, aligned files, or a hub dataset."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice
from pathlib import PurePosixPath
from typing import NamedTuple, NoReturn

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, format_suffix, is_local
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.readers import (  # noqa: F401 - each registers a reader
    delimited,
    elan,
    excel,
    excel_97,
    json_files,
    open_document,
    parquet,
    po,
    subtitles,
    tmx,
    usfm,
    xliff,
)
from lrmt.jobs.data.readers.aligned import read_aligned
from lrmt.jobs.data.readers.archives import listing
from lrmt.jobs.data.readers.columns import LETTER_OR_DIGIT, ColumnSpec, Row
from lrmt.jobs.data.readers.headings import visible
from lrmt.jobs.data.readers.hub import is_on_hub, read_hub
from lrmt.jobs.data.readers.plain_text import read_paragraphs
from lrmt.jobs.data.readers.registry import (
    ReadFunction,
    reader_for_content,
    reader_for_suffix,
    starts_like,
    two_file_reader_for,
)
from lrmt.jobs.data.readers.review_sheet import CORRECTION_COLUMN, corrected_rows, review_columns
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS, Fetcher, File
from lrmt.jobs.data.readers.unusable_formats import refuse_unusable_format
from lrmt.jobs.languages.characters import code_points
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.folders import is_folder, own_files

Pair = tuple[str, str]

# These members of an archive are passed over in the search for its data.
_NOT_DATA = re.compile(r"(^|/)(__macosx/|[._]\w|(readme|licen[cs]e|about|citation)\b[^/]*$)", re.IGNORECASE)
_NOT_DATA_ENDINGS = ("md", "pdf", "xml", "ids")  # So are these, unless `columns` names them as languages.
_SURROGATE = re.compile("[\ud800-\udfff]")
_WHITE_SPACE = [code for code in range(0x3001) if chr(code).isspace()]
_BATCH_ROWS = 2048
_BATCH_CHARACTERS = 1 << 21
_ROWS_PER_LENGTH_SAMPLE = 32


class Batch(NamedTuple):
    """Some consecutive rows of a corpus, column by column."""

    lines: Sequence[int]
    sources: list[str]
    targets: list[str]
    extras: list[Sequence[str]]  # the scores, then the groups, where the corpus has them

    def where(self, chosen: Sequence[bool]) -> "Batch":
        """Returns the rows for which `chosen` is true."""
        return Batch(
            lines=list(compress(self.lines, chosen)),
            sources=list(compress(self.sources, chosen)),
            targets=list(compress(self.targets, chosen)),
            extras=[list(compress(column, chosen)) for column in self.extras],
        )


class PairReader:
    """Streams a corpus's pairs, each side as one line with single spaces.

    Rows with an empty side are skipped. What was changed or skipped is recorded in `findings`. `languages` are the
    recipe's, and help to recognise a header.
    """

    def __init__(self, corpus: Corpus, fetcher: Fetcher, languages: Sequence[str] = ()) -> None:
        self.findings = Findings()
        self._corpus = own_files(corpus) if is_folder(corpus) else corpus
        self._fetcher = fetcher
        self._languages = languages

    def __iter__(self) -> Iterator[Pair]:
        for batch in self.batches():
            yield from zip(batch.sources, batch.targets, strict=True)

    def batches(self) -> Iterator[Batch]:
        """Yields the pairs in batches, up to the corpus's `limit`. Raises InputError if there is none."""
        if self._corpus.reviewed:
            rows = corrected_rows(read_rows(self._corpus, review_columns(self._column_spec()), self._fetcher))
        else:
            rows = read_rows(self._corpus, self._column_spec(), self._fetcher)
        limit = self._corpus.limit or sys.maxsize
        pairs = 0
        while pairs < limit:
            chunk = _take(rows, min(_BATCH_ROWS, limit - pairs))
            if not chunk:
                break
            batch = self._without_empty_rows(self._as_batch(chunk))
            pairs += len(batch.lines)
            if batch.lines:
                yield batch
        if not pairs:
            causes = "".join(f". {warning.removesuffix('.')}" for warning in self.findings.warnings)
            wanted = "text" if self._corpus.language else "pair with text on both sides"
            if self._corpus.reviewed:
                wanted = f"correction. Write each in the column '{CORRECTION_COLUMN}', beside the model's translation"
            raise InputError(f"{self._corpus.locations[0]} holds no {wanted}{causes}")

    def _column_spec(self) -> ColumnSpec:
        corpus = self._corpus
        return ColumnSpec(
            pair=corpus.columns * 2 if corpus.language and corpus.columns else corpus.columns,
            one_language=corpus.language is not None,
            extras=[name for name in (corpus.score, corpus.holdout.group) if name],
            header=corpus.header,
            sheet=corpus.sheet,
            quoted=corpus.quoted,
            version=corpus.reader_version,
            languages=self._languages,
            warnings=self.findings.warnings,
            headings=self.findings.headings,
        )

    def _as_batch(self, rows: list[Row]) -> Batch:
        lines, sources, targets, *extras = zip(*rows, strict=True)
        batch = Batch(lines, self._tidied(sources, lines), self._tidied(targets, lines), list(extras))
        self.findings.rows += len(lines)
        self.findings.add_repairs("white_space", lines, (sources, targets), (batch.sources, batch.targets))
        return batch

    def _without_empty_rows(self, batch: Batch) -> Batch:
        has_text = self._test_for_text()
        doubtful = [text for text in batch.sources + batch.targets if not text[:1].isalnum()]  # This saves time.
        if all(map(has_text, doubtful)):
            return batch
        is_whole = [all(map(has_text, pair)) for pair in zip(batch.sources, batch.targets, strict=True)]
        empty = batch.where([not each for each in is_whole])
        self.findings.add("empty", empty.lines, empty.sources, empty.targets)
        return batch.where(is_whole)

    def _test_for_text(self) -> Callable[[str], object]:
        """A side such as `...` translates nothing. A test set keeps it, so that scores compare with other people's."""
        if self._corpus.reader_version == 1:
            return bool
        return visible if self._corpus.role == "test" else LETTER_OR_DIGIT.search

    def _tidied(self, side: Sequence[str], lines: Sequence[int]) -> list[str]:
        if max(map(len, side)) > MAX_LINE_CHARACTERS:
            too_long = [len(text) > MAX_LINE_CHARACTERS for text in side]
            self._refuse(lines, too_long, f"over {MAX_LINE_CHARACTERS:,} characters long")
        try:
            return with_single_spaces(side)
        except UnicodeEncodeError:
            self._refuse(lines, [bool(_SURROGATE.search(text)) for text in side], "half of a \\u escape pair")

    def _refuse(self, lines: Sequence[int], is_faulty: list[bool], cause: str) -> NoReturn:
        raise InputError(f"{self._corpus.locations[0]}, line {lines[is_faulty.index(True)]}: {cause}")


def with_single_spaces(texts: Sequence[str]) -> list[str]:
    """Returns `" ".join(text.split())` of each text. Most need no change, and finding those that do is quicker."""
    codes = code_points(f" {' '.join(texts)} ")  # A space at either end of a text now makes two in a row.
    is_space = codes == ord(" ")
    double_spaces = np.flatnonzero(is_space[1:] & is_space[:-1])
    # All other white space lies in these ranges, and comparing with them is much quicker than `np.isin`.
    is_wide_space = (codes == 0x1680) | ((codes >= 0x2000) & (codes <= 0x205F)) | (codes == 0x3000)
    candidates = np.flatnonzero((codes < ord(" ")) | (codes == 0x85) | (codes == 0xA0) | is_wide_space)
    other_spaces = candidates[np.isin(codes[candidates], _WHITE_SPACE)] - 1  # less the leading space
    text_ends = np.cumsum(np.fromiter(map(len, texts), np.intp, len(texts)) + 1)
    rows = text_ends.searchsorted(np.concatenate([double_spaces, other_spaces]), "right")
    tidied = list(texts)
    for row in np.unique(rows).tolist():
        tidied[row] = " ".join(texts[row].split())
    return tidied


def is_local_corpus(corpus: Corpus) -> bool:
    """Returns whether all its files are on this machine."""
    return all(map(is_local, corpus.locations))


def needs_whole_file(location: Location, is_alone: bool) -> bool:
    """Returns whether a remote file must be downloaded whole before its first rows can be read.

    Unless it `is_alone` in its corpus, a file such as train.tar is Rarámuri text, and no archive.
    """
    if location.member or (is_alone and location.archive_kind):
        return True
    reader = reader_for_suffix(format_suffix(location.name))
    return reader is not None and reader.needs_whole_file


def whole_downloads(corpus: Corpus) -> list[Location]:
    """Returns those of the corpus's remote files that `needs_whole_file`."""
    remote = [Location.parse(location) for location in corpus.locations if not is_local(location)]
    return [each for each in remote if needs_whole_file(each, is_alone=len(corpus.locations) == 1)]


def read_rows(corpus: Corpus, spec: ColumnSpec, fetcher: Fetcher) -> Iterator[Row]:
    """Returns the corpus's rows as its reader gives them, with the cells that `spec` asks for."""
    if is_on_hub(corpus):
        if spec.one_language and not spec.pair:
            raise InputError(f"{corpus.locations[0]} is a table. Name the column that holds the text with `columns`.")
        return read_hub(corpus, spec, fetcher)
    locations = list(map(Location.parse, corpus.locations))
    if len(locations) == 1 and locations[0].archive_kind and not locations[0].member:
        locations = _choose_members(locations[0], fetcher.members(locations[0]), spec)
    files = [File(each, corpus.encoding, fetcher, only_start=bool(corpus.limit)) for each in locations]
    if spec.one_language and not spec.pair:
        return read_paragraphs(files[0])
    if len(files) == 1:
        return _choose_reader(files[0], spec)(files[0], spec)
    return _read_one_file_each(files, spec)


def _choose_reader(file: File, spec: ColumnSpec) -> ReadFunction:
    """Goes by the suffix, then by the first bytes. A file of no known format is read as delimited text."""
    if reader := reader_for_suffix(file.suffix) or reader_for_content(file):
        return reader.read
    if spec.version == 1:
        return delimited.read_delimited
    if of_two := two_file_reader_for(file):
        raise InputError(
            f"{file} holds {of_two.name} in one language. Give the source's file and then the target's, "
            "as in `from: [SOURCE, TARGET]`."
        )
    refuse_unusable_format(file, trust_suffix=True)
    return delimited.read_delimited


def _read_one_file_each(files: list[File], spec: ColumnSpec) -> Iterator[Row]:
    """Reads a corpus with a file for each language. They may end in any language's code, so content decides."""
    source, target, *extras = files
    if spec.version == 1:
        return _read_as_aligned(files, spec)
    readers = [two_file_reader_for(source), two_file_reader_for(target)]
    if reader := readers[0] or readers[1]:
        if readers[0] is not readers[1]:
            known, other = (source, target) if readers[0] else (target, source)
            raise InputError(f"{known} holds {reader.name}, but {other} does not. Give both in the same format.")
        if extras or spec.extras:
            raise InputError(f"two files of {reader.name} can have no `score` or `holdout.group`")
        return reader.read(source, target, spec)
    for file in (source, target):
        if reader_for_content(file):
            raise InputError(f"{file} is not plain lines of text, and holds both languages itself. Give it alone.")
        if file.suffix.startswith(".json") and starts_like(file, r"\A\s*[{\[]"):
            raise InputError(f"{file} is JSON, and not plain lines of text. Give one file with both languages.")
        refuse_unusable_format(file, trust_suffix=file.has_format_ending)
    return _read_as_aligned(files, spec)


def _read_as_aligned(files: list[File], spec: ColumnSpec) -> Iterator[Row]:
    if len(files) != 2 + len(spec.extras):
        raise InputError("aligned files are source, target, then one each for `score` and `holdout.group` if set")
    return read_aligned(files, spec)


def _take(rows: Iterator[Row], count: int) -> list[Row]:
    """Returns the next `count` rows, or fewer where they are very long, so that a batch's memory is bounded."""
    taken: list[Row] = []
    characters = 0
    while len(taken) < count and characters < _BATCH_CHARACTERS:
        more = list(islice(rows, min(_ROWS_PER_LENGTH_SAMPLE, count - len(taken))))
        if not more:
            break
        taken += more
        _, source, target, *_ = more[0]  # Measuring one row in so many is quicker, and near enough.
        characters += len(more) * (len(source) + len(target))
    return taken


def _choose_members(archive: Location, names: list[str], spec: ColumnSpec) -> list[Location]:
    """Returns the archive's aligned files whose endings are the columns, as OPUS packs them, or its only data file."""
    data_files = [name for name in names if not _NOT_DATA.search(name)]
    if spec.pair:
        columns = [*spec.pair, *spec.extras]
        matches = [[name for name in data_files if _ending(name) == column.lower()] for column in columns]
        if all(len(each) == 1 for each in matches):
            return [archive._replace(member=name) for (name,) in matches]
    data_files = [name for name in data_files if _ending(name) not in _NOT_DATA_ENDINGS]
    if len(data_files) != 1:
        example = data_files[0] if data_files else "FILE"
        raise InputError(
            f"{archive} holds {len(data_files)} data files: {listing(data_files)}. "
            f"Name one, as in {archive}#{example}; or set `columns` to the endings of two aligned ones."
        )
    return [archive._replace(member=data_files[0])]


def _ending(name: str) -> str:
    return format_suffix(PurePosixPath(name).name.lower()).removeprefix(".")
