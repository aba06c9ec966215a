"""A segment is text that is translated as a whole, such as a paragraph, with the marks that stand among its words."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby
from typing import Any

LINK = "a"  # Every format gives this name to the marks around a link.


class Role(Enum):
    OPEN = auto()  # It starts a span, such as bold text or a link.
    CLOSE = auto()  # It ends the span that has its name.
    WORD = auto()  # It stands for a word of the sentence, as a placeholder, an address or a piece of code does.
    POINT = auto()  # It lies between words, as a footnote's sign does.
    BREAK = auto()  # No sentence runs across it.


@dataclass(frozen=True, eq=False)
class Mark:
    """Something that the model never sees, and that comes back exactly once."""

    role: Role
    content: Any  # This is whatever the format needs to write the mark again.
    name: str = ""


@dataclass(frozen=True, eq=False)
class Placeholder(Mark):
    """A mark that was found in plain text, and that becomes text again. Its content is that text."""

    is_positional: bool = False  # A program fills `%s` and `{}` in the order in which they stand.


Segment = list[str | Mark]


def joined(pieces: Iterable[str | Mark]) -> Segment:
    """Returns the pieces with neighbouring strings made one, and without empty strings."""
    segment: Segment = []
    for is_text, run in groupby(filter(None, pieces), lambda piece: isinstance(piece, str)):
        if is_text:
            segment.append("".join(map(str, run)))
        else:
            segment += run
    return segment


def text_of(segment: Segment) -> str:
    """Returns a segment as it is written, without any marks whose content is not text."""
    contents = (piece if isinstance(piece, str) else piece.content for piece in segment)
    return "".join(content for content in contents if isinstance(content, str))


def has_letters(segment: Segment) -> bool:
    """Tells whether there is anything to translate."""
    return any(isinstance(piece, str) and any(map(str.isalpha, piece)) for piece in segment)


def closing_marks(segment: Segment) -> dict[Mark, Mark]:
    """Returns the mark that closes each span. Marks that have no partner, or that cross another span, are left out."""
    partners = {}
    unclosed: list[Mark] = []
    for mark in segment:
        if isinstance(mark, str):
            continue
        if mark.role is Role.OPEN:
            unclosed.append(mark)
        elif mark.role is Role.CLOSE:
            if unclosed and unclosed[-1].name == mark.name:
                partners[unclosed.pop()] = mark
            else:
                unclosed.clear()
    return partners
