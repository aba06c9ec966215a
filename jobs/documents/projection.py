"""Putting tags into a translation that was made without them.

A span's words are translated once more by themselves, and the span goes around the stretch of the translation that
is most like the result. This needs nothing of the model but its text, and it cannot change the sentence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from lrmt.jobs.documents.segments import Mark, closing_marks
from lrmt.jobs.documents.translated import TranslatedLine
from lrmt.jobs.languages.word_characters import UNSPACED_SET, compile_pattern

# A unit is a number or a stand-in, a word, a letter of a script without spaces, or any other character.
_UNIT = compile_pattern(rf"[Xx]?\d+|(?:(?!{UNSPACED_SET}|[Xx]?\d)\w)+|[^\s\p{{M}}]\p{{M}}*")
_COMBINING = regex.compile(r"\p{M}*")
_PUNCTUATION = regex.compile(r"\p{P}")
_MOST_TAGS = 200  # Beyond so many in one segment, they simply keep their order and their proportions.
_REACH = 30  # An end of a span is looked for within so many units of where its proportions would put it.
_LEAST_LIKENESS = 0.3
_COST_OF_A_CHARACTER = 0.0005  # Of two stretches that are equally alike, the one nearer the expected place wins.
_COST_OF_OTHER_SURROUNDINGS = 12  # A point moves up to so many characters to keep its punctuation or its space.


class Tag(NamedTuple):
    offset: int
    mark: Mark


@dataclass
class Span:
    """A pair of tags with the stretch of text between them, or a single tag, which has no length."""

    marks: list[Mark]
    start: int
    end: int
    children: list["Span"] = field(default_factory=list)


class _NoRoom(Exception):
    """The translation is too short to give each span a stretch of its own."""


def phrases_to_translate(source: str, tags: Sequence[Tag]) -> list[str]:
    """Returns the text of each span that must be looked for in the translation."""
    if not tags or len(tags) > _MOST_TAGS:
        return []
    words = _Text(source)
    spans = _span_tree(source, tags).children
    for span in spans:
        spans += span.children
    phrases = (source[slice(*words.whole_words(span))] for span in spans if span.start < span.end)
    return [phrase for phrase in phrases if any(map(str.isalpha, phrase))]


class _Text:
    """A text and the offsets of its units."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.starts, self.ends = np.array([unit.span() for unit in _UNIT.finditer(text)] or [(0, 0)]).T

    def whole_words(self, span: Span) -> tuple[int, int]:
        """Returns a span's offsets, widened so that they cut no unit."""
        first = min(int(np.searchsorted(self.ends, span.start, "right")), len(self.ends) - 1)
        last = max(int(np.searchsorted(self.starts, span.end)) - 1, 0)
        return int(self.starts[first]), int(self.ends[last])

    def surroundings(self, offset: int) -> tuple[bool, ...]:
        """Tells whether punctuation, and whether a space, lies before an offset and after it."""
        before, after = self.text[max(0, offset - 2) : offset], self.text[offset : offset + 2]
        signs = [_PUNCTUATION.match(side) is not None for side in (before.rstrip()[-1:], after.lstrip())]
        return *signs, before[-1:].isspace(), after[:1].isspace()


class Projection:
    """Carries offsets in a source over to its translation. `line` says into which sentences the two were cut."""

    def __init__(self, source: str, translation: str, line: TranslatedLine) -> None:
        self.is_guess = False  # It becomes true once a span has been placed by its proportions alone.
        self._source = _Text(source)
        self._translation = _Text(translation)
        sentences = line["sentences"]
        self._source_cuts = _cuts([each["source"] for each in sentences], len(source))
        self._translation_cuts = _cuts([each["translation"] for each in sentences], len(translation))

    def point(self, offset: int, low: int = 0, high: int | None = None, taken: Sequence[Span] = ()) -> int:
        """Returns the edge of a unit that best answers to an offset, from `low` to `high` and outside `taken`."""
        text = self._translation
        high = len(text.text) if high is None else high
        if offset in (0, len(self._source.text)):
            return high if offset else low
        expected = min(max(self._expected(offset), low), high)
        near = _near(text.starts, expected)
        edges = {low, high, *text.starts[near].tolist(), *text.ends[near].tolist()}
        wanted = self._source.surroundings(offset)

        def cost(edge: int) -> float:
            differences = sum(own != other for own, other in zip(wanted, text.surroundings(edge), strict=True))
            at_an_end = edge in (0, len(text.text))
            return abs(edge - expected) + _COST_OF_OTHER_SURROUNDINGS * (differences + at_an_end)

        free = [edge for edge in edges if low <= edge <= high and not any(s.start < edge < s.end for s in taken)]
        free.sort(key=lambda edge: (abs(edge - expected), edge))
        cost_of_nearest = cost(free[0])  # No edge that is farther away than this can cost less.
        return min((edge for edge in free if abs(edge - expected) <= cost_of_nearest), key=cost)

    def tags(self, tags: Sequence[Tag], phrases: Mapping[str, str]) -> list[Tag]:
        """Returns the tags in the order of the translation. Spans stay nested, and single tags keep their order."""
        if len(tags) <= _MOST_TAGS:
            root = _span_tree(self._source.text, tags)
            partners = closing_marks([tag.mark for tag in tags])
            single = {tag.mark for tag in tags} - {*partners, *partners.values()}
            try:
                placed = self._inside(root, Span([], 0, len(self._translation.text)), phrases)
            except _NoRoom:
                pass
            else:
                if [tag.mark for tag in placed if tag.mark in single] == [t.mark for t in tags if t.mark in single]:
                    return placed
        self.is_guess = True
        placed = []
        for tag in tags:
            placed.append(Tag(self.point(tag.offset, placed[-1].offset if placed else 0), tag.mark))
        return placed

    def _inside(self, parent: Span, room: Span, phrases: Mapping[str, str]) -> list[Tag]:
        """Places a span's children within the `room` that it was given. Longer ones choose first, being surer."""
        places: dict[int, Span] = {}
        for index, child in sorted(enumerate(parent.children), key=lambda each: each[1].start - each[1].end):
            taken = list(places.values())
            if child.start == child.end:
                low = max((place.end for place in taken if place.start == place.end), default=room.start)
                # A tag that touches a span, as a footnote's sign does after a link, stays with it.
                spans = [(parent.children[each], place) for each, place in places.items() if place.start < place.end]
                edges = {span.start: place.start for span, place in spans} | {
                    span.end: place.end for span, place in spans
                }
                offset = room.start if child.start <= parent.start else edges.get(child.start, -1)
                if offset < low:
                    offset = room.end if child.start >= parent.end else self.point(child.start, low, room.end, taken)
                places[index] = Span([], offset, offset)
            elif (child.start, child.end) == (parent.start, parent.end):
                places[index] = room
            else:
                places[index] = self._stretch(child, room, taken, phrases)
        tags = []
        for index, place in sorted(places.items(), key=lambda each: (each[1].start, each[1].end, each[0])):
            child = parent.children[index]
            tags += [Tag(place.start, child.marks[0]), *self._inside(child, place, phrases)]
            tags += [Tag(place.end, mark) for mark in child.marks[1:]]
        return tags

    def _stretch(self, span: Span, room: Span, taken: Sequence[Span], phrases: Mapping[str, str]) -> Span:
        """Returns the free stretch of the translation that is most like a span. The arrays are [first, last] unit."""
        text = self._translation
        start, end = self._source.whole_words(span)
        phrase = self._source.text[start:end]
        expected_start, expected_end = self._expected(start), self._expected(end)
        firsts, lasts = _near(text.starts, expected_start)[:, None], _near(text.ends, expected_end)[None, :]
        starts, ends = text.starts[firsts], text.ends[lasts]
        # Names are often copied in a sentence, although they are translated when they stand alone.
        likeness = np.maximum(*(self._likeness(each, firsts, lasts) for each in (phrase, phrases.get(phrase, phrase))))
        distance = abs(starts - expected_start) + abs(ends - expected_end)
        scores = np.where(likeness < _LEAST_LIKENESS, 0, likeness) - _COST_OF_A_CHARACTER * distance
        # A span that covers part of a word, such as its first letter, covers the same share of the translated word.
        scale = (ends - starts) / max(1, end - start)
        starts, ends = starts + np.rint((span.start - start) * scale), ends - np.rint((end - span.end) * scale)
        free = (firsts <= lasts) & (room.start <= starts) & (starts < ends) & (ends <= room.end)
        for other in taken:
            free &= (ends <= other.start) | (other.end <= starts)
        if not free.any():
            raise _NoRoom
        best = np.unravel_index(np.where(free, scores, -np.inf).argmax(), free.shape)
        self.is_guess |= bool(likeness[best] < _LEAST_LIKENESS)
        return Span([], self._after_accents(int(starts[best])), self._after_accents(int(ends[best])))

    def _likeness(self, phrase: str, firsts: NDArray[np.intp], lasts: NDArray[np.intp]) -> NDArray[np.float64]:
        """Returns Dice's coefficient of the letter trigrams of a phrase and of each stretch of units."""
        text = self._translation
        wanted = [trigram for unit in _UNIT.findall(phrase) for trigram in _trigrams(unit)]
        known = set(wanted)
        low, high = int(min(firsts.min(), lasts.min())), int(max(firsts.max(), lasts.max())) + 1
        units = [_trigrams(text.text[text.starts[index] : text.ends[index]]) for index in range(low, high)]
        sizes = np.cumsum([0, *map(len, units)])
        found = np.cumsum([0, *(sum(trigram in known for trigram in unit) for unit in units)])
        shared = np.clip(found[lasts + 1 - low] - found[firsts - low], 0, len(wanted))
        return np.asarray(2 * shared / np.maximum(1, sizes[lasts + 1 - low] - sizes[firsts - low] + len(wanted)))

    def _expected(self, offset: int) -> float:
        return float(np.interp(offset, self._source_cuts, self._translation_cuts))

    def _after_accents(self, offset: int) -> int:
        accents = _COMBINING.match(self._translation.text, offset)
        return accents.end() if accents else offset


def _span_tree(source: str, tags: Sequence[Tag]) -> Span:
    """Returns a span for the whole source, whose descendants hold the tags. No span starts or ends with a space."""
    partners = closing_marks([tag.mark for tag in tags])
    path = [Span([], 0, len(source))]
    for offset, mark in tags:
        current = path[-1]
        if current.marks and partners[current.marks[0]] is mark:
            inside = source[current.start : offset]
            current.start += len(inside) - len(inside.lstrip())
            current.end = current.start + len(inside.strip())
            current.marks.append(mark)
            path.pop()
        else:
            current.children.append(Span([mark], offset, offset))
            if mark in partners:
                path.append(current.children[-1])
    return path[0]


def _cuts(sentences: Sequence[str], length: int) -> NDArray[np.float64]:
    """Returns about where each sentence starts in a text of this length, and where the last one ends."""
    cuts = np.cumsum([0, *(len(sentence) + 1 for sentence in sentences or [""])])
    return np.asarray(cuts * length / cuts[-1])


def _near(offsets: NDArray[np.intp], offset: float) -> NDArray[np.intp]:
    middle = int(np.searchsorted(offsets, offset))
    return np.arange(max(0, middle - _REACH), min(len(offsets), middle + _REACH))


def _trigrams(unit: str) -> list[str]:
    padded = f" {unit.casefold()} "
    return [padded[index : index + 3] for index in range(len(padded) - 2)]
