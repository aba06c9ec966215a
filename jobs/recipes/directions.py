"""A corpus's two languages, and the directions in which a model can translate between them."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from lrmt.jobs.recipes.fields import Name, Section, explained

# A phase's directions are a word that holds for each of its corpora, or else a list of names such as eng_Latn-twi_Latn.
Directions = Annotated[
    Literal["forward", "backward", "both"] | Annotated[list[str], Field(min_length=1)],
    BeforeValidator(lambda given: [given] if isinstance(given, str) and "-" in given else given),
    explained("forward, backward, both, or a list such as [eng_Latn-twi_Latn]"),
]


class Direction(NamedTuple):
    """The language that a model reads and the language that it writes."""

    source: str
    target: str

    @property
    def name(self) -> str:
        return f"{self.source}-{self.target}"

    @property
    def reverse(self) -> "Direction":
        return Direction(self.target, self.source)


class Languages(Section):
    """The languages of a corpus's first and second column."""

    source: Name
    target: Name

    @property
    def codes(self) -> frozenset[str]:
        """The two codes. They are equal for corpora of the same languages, whichever column has which."""
        return frozenset((self.source, self.target))

    @property
    def forward(self) -> Direction:
        return Direction(self.source, self.target)

    def select(self, wanted: Directions) -> list[Direction]:
        """Returns the directions between these languages that a phase's `directions` asks for, forward first."""
        both = [self.forward, self.forward.reverse]
        if isinstance(wanted, list):
            return [direction for direction in both if direction.name in wanted]
        return {"forward": both[:1], "backward": both[1:], "both": both}[wanted]

    def among(self, directions: Sequence[Direction]) -> list[Direction]:
        """Returns those of the directions that run between these languages."""
        return [direction for direction in directions if set(direction) == self.codes]

    def orient(self, rows: Sequence[tuple[str, str]], direction: Direction) -> tuple[list[str], list[str]]:
        """Returns the sources and the references that a corpus's rows have in this direction."""
        firsts = [row[0] for row in rows]
        seconds = [row[1] for row in rows]
        return (firsts, seconds) if direction.source == self.source else (seconds, firsts)
