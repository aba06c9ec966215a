"""Streams XML with expat, which reports line numbers, fetches nothing, and lets entities be refused."""

from collections.abc import Iterable, Iterator
from typing import Generic, NoReturn, TypeVar
from xml.parsers import expat

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS

Unit = TypeVar("Unit")

_LONGEST_UNIT_BYTES = 16 * MAX_LINE_CHARACTERS


def root_pattern(name: str) -> str:
    """Returns a regular expression for the start of a document whose root element has this name."""
    return rf"\A\s*(?:<[?!][^\0]*?>\s*)?<(?:\w+:)?(?:{name})[\s>]"


class XmlStream(Generic[Unit]):
    """The base of a format's parser, which overrides the three handlers and adds each whole unit to `finished`."""

    def __init__(self, location: object) -> None:
        self.finished: list[Unit] = []
        self._location = location
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler = self.start_element
        self._expat.EndElementHandler = self.end_element
        self._expat.CharacterDataHandler = self.characters
        self._expat.EntityDeclHandler = self._refuse_entity
        self._expat.SkippedEntityHandler = self._refuse_entity

    @property
    def line(self) -> int:
        """The number of the line that is being parsed."""
        return self._expat.CurrentLineNumber

    def units(self, chunks: Iterable[bytes]) -> Iterator[Unit]:
        """Yields the document's units. XML names its own encoding, so it is given as bytes."""
        bytes_since_unit = 0
        try:
            for chunk in chunks:
                self._expat.Parse(chunk)
                bytes_since_unit = 0 if self.finished else bytes_since_unit + len(chunk)
                if bytes_since_unit > _LONGEST_UNIT_BYTES:
                    self.refuse(f"a unit is over {_LONGEST_UNIT_BYTES:,} bytes long")
                yield from self.finished
                self.finished.clear()
            self._expat.Parse(b"", True)
            yield from self.finished
        except (expat.ExpatError, LookupError, ValueError) as error:
            self.refuse(f"not valid XML ({str(error).partition(': line')[0]})")

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        """Handles a start tag."""

    def end_element(self, name: str) -> None:
        """Handles an end tag."""

    def characters(self, text: str) -> None:
        """Handles the text between two tags, or a part of it."""

    def refuse(self, cause: str) -> NoReturn:
        """Raises InputError for the line that is being parsed."""
        raise InputError(f"{self._location}, line {self.line}: {cause}") from None

    def _refuse_entity(self, name: str, *_: object) -> None:
        self.refuse(f"it uses the XML entity '{name}', and entities are never expanded. Write the text itself")
