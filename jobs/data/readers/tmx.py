"""Rows of a TMX translation memory. Its columns are its language tags."""

from collections.abc import Iterator
from typing import NoReturn
from xml.parsers import expat

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, MissingColumnError, Row
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS, File

_FORMATTING_CODES = {"bpt", "ept", "it", "ph", "ut"}  # they hold the original document's markup, not its text
_LONGEST_UNIT_BYTES = 16 * MAX_LINE_CHARACTERS

_Unit = tuple[int, dict[str, str], dict[str, str]]  # line; sentences by language; properties by type


def read_tmx(file: File, wanted: ColumnSpec) -> Iterator[Row]:
    parser, seen = _Parser(file), set[str]()
    tags, found = [_tag(column) for column in wanted.pair or ()], [False, False]
    for line, sentences, properties in parser.units():
        seen.update(sentences)
        if not wanted.pair:
            if len(seen) > 2:
                raise InputError(
                    f"{file}, line {line}: set `columns` to two of its languages: {', '.join(sorted(seen))}"
                )
            if len(tags) < 2:
                tags = sorted(dict.fromkeys([*tags, *sentences]), key=lambda tag: tag != parser.source_language)
        pair = [_sentence(sentences, tag, f"{file}, line {line}") for tag in tags] + ["", ""]
        found = [before or bool(text) for before, text in zip(found, pair, strict=False)]
        yield line, *pair[:2], *(properties.get(name.casefold(), "") for name in wanted.extras)
    if wanted.pair and seen and not all(found):
        absent = wanted.pair[found.index(False)]
        raise MissingColumnError(
            f"{file} has no language '{absent}'. Set `columns` to two of: {', '.join(sorted(seen))}"
        )


def _tag(name: str) -> str:
    return name.strip().casefold().replace("_", "-")


def _sentence(sentences: dict[str, str], tag: str, place: str) -> str:
    """`en` stands for en-US too."""
    if tag in sentences:
        return sentences[tag]
    regional = [other for other in sentences if other.partition("-")[0] == tag]
    if len(regional) > 1:
        raise InputError(f"{place}: '{tag}' could be {' or '.join(regional)}; name one in `columns`")
    return sentences[regional[0]] if regional else ""


class _Parser:
    def __init__(self, file: File) -> None:
        self.source_language = ""
        self._file = file
        self._finished: list[_Unit] = []
        self._unit: _Unit = (0, {}, {})
        self._label = self._language = ""
        self._text: list[str] | None = None
        self._code_depth = 0
        self._expat = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def units(self) -> Iterator[_Unit]:
        unanswered = 0
        try:
            for chunk in self._file.chunks():  # XML names its own encoding
                self._expat.Parse(chunk)
                unanswered = 0 if self._finished else unanswered + len(chunk)
                if unanswered > _LONGEST_UNIT_BYTES:
                    self._refuse(f"a unit is over {_LONGEST_UNIT_BYTES:,} bytes long")
                yield from self._finished
                self._finished.clear()
            self._expat.Parse(b"", True)
            yield from self._finished
        except (expat.ExpatError, LookupError, ValueError) as error:
            self._refuse(f"not valid XML ({str(error).partition(': line')[0]})")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if name == "tuv":
            self._language = _tag(attributes.get("xml:lang") or attributes.get("lang", ""))
        elif name in ("seg", "prop"):
            self._text, self._label = [], attributes.get("type", "").casefold()
        elif name == "tu":
            self._unit = (self._expat.CurrentLineNumber, {}, {})
        elif name in _FORMATTING_CODES:
            self._code_depth += 1
        elif name == "header":
            self.source_language = _tag(attributes.get("srclang", ""))

    def _end(self, name: str) -> None:
        if name == "seg":
            if self._language in self._unit[1]:
                self._refuse(f"a unit has two sentences in '{self._language}'; give each a unit of its own")
            self._unit[1][self._language], self._text = "".join(self._text or ()), None
        elif name == "prop":
            self._unit[2][self._label], self._text = "".join(self._text or ()), None
        elif name == "tu":
            self._finished.append(self._unit)
        elif name in _FORMATTING_CODES:
            self._code_depth -= 1

    def _characters(self, text: str) -> None:
        if self._text is not None and not self._code_depth:
            self._text.append(text)

    def _refuse_entity(self, name: str, *_: object) -> None:
        self._refuse(f"it uses the XML entity '{name}', and entities are never expanded. Write the text itself")

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self._file}, line {self._expat.CurrentLineNumber}: {cause}") from None
