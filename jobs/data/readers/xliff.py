"""The reader of XLIFF 1.2 and 2, in which translators' tools exchange their work."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.bilingual import Languages, side_order, warn_of_unfinished
from lrmt.jobs.data.readers.columns import ColumnSpec, MissingColumnError, Row
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.xml_stream import XmlStream, root_pattern

_UNITS = ("trans-unit", "unit")  # in version 1.2, and in version 2
_CONTAINERS = ("file", "group")
_FORMATTING_CODES = {"bpt", "ept", "it", "ph", "x"}  # These hold the original document's markup, and not its text.
_UNFINISHED_STATES = ("new", "needs-", "initial")
_DEEPEST_MARKUP = 100


class _Unit(NamedTuple):
    line: int
    languages: Languages
    element: Element


class _Segment(NamedTuple):
    sides: tuple[str, str]
    state: str


@register_reader(".xlf", ".xliff", ".sdlxliff", ".mxliff", ".mqxliff", pattern=root_pattern("xliff"))
def read_xliff(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields a row for each segment. A file that has several pairs of languages needs `spec` to name one."""
    orders: dict[Languages, tuple[int, int] | None] = {}
    unfinished_lines = []
    for line, languages, element in _Parser(file).units(file.chunks()):
        if languages not in orders:
            orders[languages] = side_order(languages, spec, file)
            chosen = [each for each, order in orders.items() if order]
            if len({str(each).casefold() for each in chosen}) > 1:
                raise InputError(f"{file}, line {line}: it has several languages. Set `columns` to {_either(chosen)}")
        if order := orders[languages]:
            for sides, state in _segments(element):
                if sides[1] and state.startswith(_UNFINISHED_STATES):
                    unfinished_lines.append(line)
                else:
                    yield line, sides[order[0]], sides[order[1]]
    if orders and not any(orders.values()):
        raise MissingColumnError(f"{file} lacks those columns. Set `columns` to {_either(list(orders))}")
    warn_of_unfinished(unfinished_lines, "as new or as needing work", spec, file)


def _either(choices: list[Languages]) -> str:
    return " or ".join(map(str, choices))


def _segments(unit: Element) -> list[_Segment]:
    """Only a unit's own children count, since its suggested translations also have sources and targets."""
    if unit.tag == "unit":
        return [
            _Segment((_text(each.find("source")), _text(each.find("target"))), each.get("state", ""))
            for each in unit.findall("segment")
        ]
    target = unit.find("target")
    state = "" if target is None else target.get("state", "")
    sources = _marked_sentences(unit.find("seg-source"))
    targets = _marked_sentences(target) if sources else {}
    if targets:
        return [_Segment((text, targets.get(key, "")), state) for key, text in sources.items()]
    return [_Segment((_text(unit.find("source")), _text(target)), state)]


def _marked_sentences(side: Element | None) -> dict[str | None, str]:
    """Returns, by their ids, the sentences into which a tool has divided a side of a version 1.2 unit."""
    if side is None:
        return {}
    return {mark.get("mid"): _text(mark) for mark in side.iter("mrk") if mark.get("mtype") == "seg"}


def _text(element: Element | None) -> str:
    if element is None:
        return ""
    if element.tag in _FORMATTING_CODES:
        is_line_break = element.get("ctype") == "lb" or element.get("subType") == "xlf:lb"
        return " " if is_line_break else ""
    if element.get("mtype") == "x-sdl-deleted":  # Trados keeps deleted text, to show it as a tracked change.
        return ""
    return (element.text or "") + "".join([_text(child) + (child.tail or "") for child in element])


class _Parser(XmlStream[_Unit]):
    """Builds a tree of each unit that is meant to be translated."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._languages = Languages("", "")
        self._translate = ["yes"]  # what each open file or group says of its units
        self._tree = TreeBuilder()
        self._depth = 0  # It is 0 outside a unit.
        self._unit_line = 0

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if self._depth or name in _UNITS:
            if not self._depth:
                self._tree = TreeBuilder()
                self._unit_line = self.line
            elif self._depth > _DEEPEST_MARKUP:
                self.refuse(f"its markup is nested over {_DEEPEST_MARKUP} levels deep")
            self._depth += 1
            self._tree.start(name, attributes)
            return
        if name in _CONTAINERS:
            self._translate.append(attributes.get("translate", self._translate[-1]))
        if "srcLang" in attributes:
            self._languages = Languages(attributes["srcLang"], attributes.get("trgLang", ""))
        elif "source-language" in attributes:
            self._languages = Languages(attributes["source-language"], attributes.get("target-language", ""))

    def end_element(self, name: str) -> None:
        name = name.rpartition(":")[2]
        if self._depth:
            element = self._tree.end(name)
            self._depth -= 1
            is_po_header = element.get("restype") == "x-gettext-domain-header"
            if not self._depth and element.get("translate", self._translate[-1]) != "no" and not is_po_header:
                self.finished.append(_Unit(self._unit_line, self._languages, element))
        elif name in _CONTAINERS:
            self._translate.pop()

    def characters(self, text: str) -> None:
        if self._depth:
            self._tree.data(text)
