"""The reader of TMX translation memories. A memory's columns are its language tags."""

from collections.abc import Iterator
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError, UnclearChoiceError
from lrmt.jobs.data.readers.columns import ColumnSpec, MissingColumnError, Row
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.xml_stream import XmlStream, root_pattern
from lrmt.jobs.languages.codes import language_subtag, normalised_tag

_FORMATTING_CODES = {"bpt", "ept", "it", "ph", "ut"}  # These hold the original document's markup, and not its text.


class _Unit(NamedTuple):
    """One translation unit, which is a `tu` element."""

    line: int
    sentences: dict[str, str]  # by language tag
    properties: dict[str, str]  # by type


@register_reader(".tmx", pattern=root_pattern("tmx"))
def read_tmx(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields a row for each unit. Extra columns are the unit's properties.

    If `spec` names no languages, the memory must have only two, and its header's `srclang` is the source.
    """
    parser = _Parser(file)
    tags = [normalised_tag(column) for column in spec.pair or ()]
    spec.headings[:] = tags
    languages_seen: set[str] = set()
    has_source = has_target = False
    for line, sentences, properties in parser.units(file.chunks()):
        languages_seen.update(sentences)
        if not spec.pair:
            if len(languages_seen) > 2:
                choices = ", ".join(sorted(languages_seen))
                message = f"{file}, line {line}: set `columns` to two of its languages: {choices}"
                raise UnclearChoiceError(message, "columns", sorted(languages_seen))
            if len(tags) < 2:
                tags = sorted(dict.fromkeys([*tags, *sentences]), key=lambda tag: tag != parser.source_language)
                spec.headings[:] = tags if len(tags) == 2 else []
        texts = [_sentence(sentences, tag, file, line) for tag in tags]
        source, target, *_ = *texts, "", ""  # The first units may not yet have shown both languages.
        has_source = has_source or bool(source)
        has_target = has_target or bool(target)
        yield line, source, target, *(properties.get(name.casefold(), "") for name in spec.extras)
    if spec.pair and languages_seen and not (has_source and has_target):
        absent = spec.pair[1] if has_source else spec.pair[0]
        choices = ", ".join(sorted(languages_seen))
        raise MissingColumnError(f"{file} has no language '{absent}'. Set `columns` to two of: {choices}")


def _sentence(sentences: dict[str, str], tag: str, file: File, line: int) -> str:
    """Returns the unit's sentence in a language, or "" if it has none. The tag `en` also stands for `en-US`."""
    if tag in sentences:
        return sentences[tag]
    regional = [other for other in sentences if language_subtag(other) == tag]
    if len(regional) > 1:
        raise InputError(f"{file}, line {line}: '{tag}' could be {' or '.join(regional)}; name one in `columns`")
    return sentences[regional[0]] if regional else ""


class _Parser(XmlStream[_Unit]):
    """Collects the sentences and properties of each unit."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self.source_language = ""
        self._unit = _Unit(0, {}, {})
        self._language = ""
        self._property_type = ""
        self._text: list[str] | None = None  # It is None outside a sentence or a property.
        self._formatting_depth = 0

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "tuv":
            self._language = normalised_tag(attributes.get("xml:lang") or attributes.get("lang", ""))
        elif name in ("seg", "prop"):
            self._text = []
            self._property_type = attributes.get("type", "").casefold()
        elif name == "tu":
            self._unit = _Unit(self.line, {}, {})
        elif name in _FORMATTING_CODES:
            self._formatting_depth += 1
        elif name == "header":
            self.source_language = normalised_tag(attributes.get("srclang", ""))

    def end_element(self, name: str) -> None:
        if name == "seg":
            if self._language in self._unit.sentences:
                self.refuse(f"a unit has two sentences in '{self._language}'; give each a unit of its own")
            self._unit.sentences[self._language] = "".join(self._text or ())
            self._text = None
        elif name == "prop":
            self._unit.properties[self._property_type] = "".join(self._text or ())
            self._text = None
        elif name == "tu":
            self.finished.append(self._unit)
        elif name in _FORMATTING_CODES:
            self._formatting_depth -= 1

    def characters(self, text: str) -> None:
        if self._text is not None and not self._formatting_depth:
            self._text.append(text)
