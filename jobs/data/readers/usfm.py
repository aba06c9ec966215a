"""The reader of two Bible translations in USFM, as Paratext saves them. It pairs them verse by verse."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.archives import listing
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.headings import visible
from lrmt.jobs.data.readers.registry import register_two_file_reader
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.verse_ranges import joined_verses

_BOOK_OR_VERSE = r"^[ \t]*\\id\s+\w{3}\b[^\0]*?\\(?:[chp]|mt\d?|toc1)\s|^[ \t]*\\v\s+\d"
_BOOK_START = re.compile(r"(?=\\id\s)")
_OTHER_SPACE = re.compile(r"[^\S\n ]")
_VERSE_NUMBERS = re.compile(r"(\d{1,3})[a-z]?(?:[-–,](\d{1,3})[a-z]?)*\.?")  # such as 4, 4a or 4-6
_ASIDES = {"note", "figure", "sidebar", "book"}  # These elements are never part of a verse.
_ASIDE_STYLES = {"rq", "fm", "va", "vp", "ca", "rem", "d"}  # references, other numberings, remarks and psalms' titles
_VERSE_PARAGRAPHS = ("versepara", "list")  # usfmtc's categories
# The parser takes all that follows a | for attributes, but people also type | for a danda or a click. So a bar that
# the first group does not match is hidden from it, as a code point that Unicode keeps out of all text.
_BAR = re.compile(r'(\\\+?(?:w[agh]?|rb|fig|jmp|xt|ref|[\w-]+-[se])\b[^\\]*|\|\s*[\w-]+=")|\|')
_HIDDEN_BAR = "\ufdd0"
# The parser takes // for an optional line break, but directly before a letter it is a typed click, as in //Gam.
_CLICK = re.compile(r"//(?=['’]?[^\W\d_])")
_HIDDEN_CLICK = "\ufdd1"
_UNHIDDEN = str.maketrans({_HIDDEN_BAR: "|", _HIDDEN_CLICK: "//"})


@dataclass
class _Verse:
    """The text under one `\\v`, which may stand for several verses."""

    first: int
    last: int
    label: str
    line: int
    pieces: list[str] = field(default_factory=list)


_Chapter = tuple[str, int]  # the book's code, and the chapter's number
_Chapters = dict[_Chapter, list[_Verse]]


@register_two_file_reader("USFM", pattern=_BOOK_OR_VERSE)
def read_usfm(source: File, target: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields a row for each verse. Verses that either side joins, as in `\\v 4-5`, are joined on both."""
    sources, targets = _chapters(source), _chapters(target)
    shared = [chapter for chapter in sources if chapter in targets]
    if not shared:
        books = [listing(list(dict.fromkeys(book for book, _ in side))) or "no verse" for side in (sources, targets)]
        raise InputError(f"{source} has {books[0]} and {target} has {books[1]}, with no chapter in common")
    surplus = {chapter: _last_verse(sources[chapter]) - _last_verse(targets[chapter]) for chapter in shared}
    renumbered = [chapter for chapter in shared if _is_numbered_differently(chapter, surplus)]
    uneven = [chapter for chapter in shared if surplus[chapter] and chapter not in renumbered]
    if renumbered:
        spec.warnings.append(f"the two files number the verses of {_listed(renumbered)} differently, so none was used.")
    if uneven:
        spec.warnings.append(f"the two files end {_listed(uneven)} at different verses. Check the pairs there.")
    for chapter in sources | targets:
        if chapter not in renumbered:
            yield from _paired(sources.get(chapter, []), targets.get(chapter, []))


def _listed(chapters: list[_Chapter]) -> str:
    return listing([f"{book} {number}" for book, number in chapters])


def _last_verse(verses: list[_Verse]) -> int:
    return max(verse.last for verse in verses)


def _is_numbered_differently(chapter: _Chapter, surplus: dict[_Chapter, int]) -> bool:
    """Returns whether equal numbers may stand for different verses. `surplus` is how many more the source has.

    Some traditions count a psalm's title as its first verse, and some begin a chapter a few verses earlier, which its
    neighbour then lacks. A chapter that is only shorter may just be unfinished.
    """
    book, number = chapter
    if book == "PSA":
        return surplus[chapter] != 0
    return any(surplus[chapter] * surplus.get((book, other), 0) < 0 for other in (number - 1, number + 1))


def _paired(sources: list[_Verse], targets: list[_Verse]) -> Iterator[Row]:
    groups: list[tuple[list[_Verse], list[_Verse]]] = []
    last = -1
    both = [(verse, 0) for verse in sources] + [(verse, 1) for verse in targets]
    for verse, side in sorted(both, key=lambda each: each[0].first):
        if verse.first > last:
            groups.append(([], []))
        groups[-1][side].append(verse)
        last = max(last, verse.last)
    for own, others in groups:
        numbers = _numbers(own + others)
        yield (own or others)[0].line, _side(own, numbers), _side(others, numbers)


def _numbers(verses: list[_Verse]) -> set[int]:
    return {number for verse in verses for number in range(verse.first, verse.last + 1)}


def _side(verses: list[_Verse], numbers: set[int]) -> str:
    if _numbers(verses) != numbers:
        return ""
    return joined_verses([" ".join("".join(verse.pieces).translate(_UNHIDDEN).split()) for verse in verses])


def _chapters(file: File) -> _Chapters:
    """Books that were joined into one file are parsed one at a time, and each may bring a byte-order mark."""
    from usfmtc import USX  # type: ignore[import-untyped]

    text = _BAR.sub(lambda found: found[1] or _HIDDEN_BAR, file.whole_text().replace("\ufeff", ""))
    text = _CLICK.sub(_HIDDEN_CLICK, text)
    text = _OTHER_SPACE.sub(" ", text)  # The parser ends a marker only at a plain space.
    collector = _VerseCollector(file)
    for book in filter(str.strip, _BOOK_START.split(text)):
        try:
            document = USX.fromUsfm(io.StringIO(book))
            collector.collect(document.getroot(), document.grammar.marker_categories)
        except InputError:
            raise
        except Exception as error:  # The parser has no exception of its own.
            raise InputError(f"{file} is not sound USFM ({error}). Paratext's check of markers may say why.") from None
        collector.lines_before += book.count("\n")
    return collector.chapters


class _VerseCollector:
    """Walks through parsed books, and keeps the text that belongs to verses."""

    def __init__(self, file: File) -> None:
        self.chapters: _Chapters = defaultdict(list)
        self.lines_before = 0  # the lines of the file that come before the present book
        self._file = file
        self._book = ""
        self._chapter = 1
        self._verse: _Verse | None = None
        self._in_heading = False

    def collect(self, element: Any, categories: dict[str, str]) -> None:
        """Adds the verses of an element of USX, the XML form of USFM. `categories` are those of its markers."""
        style = element.get("style", "")
        if element.tag == "book":
            self._book = element.get("code", "").upper()
            self._chapter = 1
            self._verse = None
        elif element.tag == "chapter":
            self._chapter, _ = self._number_range(element)
            self._verse = None
        elif element.tag == "verse":
            self._start_verse(element)
        elif element.tag == "para":
            self._in_heading = categories.get(style) not in _VERSE_PARAGRAPHS or style in _ASIDE_STYLES
        elif element.tag == "table":
            self._in_heading = False

        if element.tag in _ASIDES or (style in _ASIDE_STYLES and element.tag != "para"):
            if (swallowed := element.find(".//verse")) is not None:
                self._refuse(swallowed, f"this verse lies inside a \\{style} that was never closed")
            return
        if element.tag in ("para", "cell", "optbreak"):
            self._add(" ")
        self._add(element.text)
        for child in element:
            self.collect(child, categories)
            self._add(child.tail)

    def _start_verse(self, element: Any) -> None:
        line = self.lines_before + _line_of(element)
        verse = _Verse(*self._number_range(element), element.get("number"), line)
        verses = self.chapters[self._book, self._chapter]
        if any(each.label == verse.label for each in verses):
            self._refuse(element, f"{self._book} {self._chapter}:{verse.label} comes twice; correct its \\c or \\v")
        verses.append(verse)
        self._verse = verse
        self._in_heading = False  # A verse ends a heading, even without the \p that should come between them.

    def _number_range(self, element: Any) -> tuple[int, int]:
        label = element.get("number") or ""
        found = _VERSE_NUMBERS.fullmatch(visible(label))
        if not found:
            self._refuse(
                element, f"'{label[:20]}' is not the number of a {element.tag}. A space must follow the number"
            )
        first, last = sorted([int(found[1]), int(found[2] or found[1])])
        return first, last

    def _add(self, text: str | None) -> None:
        if text and self._verse and not self._in_heading:
            self._verse.pieces.append(text)

    def _refuse(self, element: Any, cause: str) -> NoReturn:
        raise InputError(f"{self._file}, line {self.lines_before + _line_of(element)}: {cause}")


def _line_of(element: Any) -> int:
    return int(element.pos.l) + 1
