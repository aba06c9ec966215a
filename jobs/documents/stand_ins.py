"""Showing a model a sentence without its marks, and giving the marks back to its translation.

A mark that stands for a word is shown as a number, which most models copy, so the sentence keeps its grammar and the
model chooses the word's place. Tags are not shown at all.
"""

import re
from collections import Counter, deque
from collections.abc import Mapping
from itertools import count

import regex

from lrmt.jobs.documents.placeholders import find_placeholders, searchable
from lrmt.jobs.documents.projection import Projection, Tag, phrases_to_translate
from lrmt.jobs.documents.segments import Mark, Placeholder, Role, Segment, joined, text_of
from lrmt.jobs.documents.translated import TranslatedLine, TranslatedSentence

EMPTY = "empty"
PLACEHOLDER_GUESSED = "placeholder guessed"
FORMATTING_GUESSED = "formatting guessed"

_FIRST_STAND_IN = 71
_NUMBER = re.compile(r"(?<!\d)\d{1,9}(?!\d)")  # The digits may be any script's, since a model may write its own.
_SPACES = re.compile(r"[ \t\r\n\f\v\x85\u2028\u2029]+")
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\ud800-\udfff\ufffc\ufffe\uffff]")
_JOINS_WORDS = regex.compile(r"[^\w\s]{0,3}|[:,]? ")  # Words with only this between them, as in `%d/%d`, act as one.
_SYNTAX = re.compile(r"[`<>{}%@$&\\/]|-(?=-)")


class MaskedText:
    """A stretch of a segment that holds no break. `text` is what the model reads."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._words: dict[int, Segment] = {}
        self._offsets: dict[int, int] = {}
        self._tags: list[Tag] = []
        in_text = _numbers(" ".join(piece for piece in segment if isinstance(piece, str)))
        in_text += _numbers("".join(piece for piece in segment if isinstance(piece, str)))
        unused = (number for number in count(_FIRST_STAND_IN) if number not in in_text)
        parts, length, after_stand_in = [" "], 0, False
        for piece in _with_words_grouped(segment):
            if isinstance(piece, Mark):
                self._tags.append(Tag(length, piece))
                continue
            if isinstance(piece, str):
                part = _SPACES.sub(" ", piece).removeprefix(" " if parts[-1].endswith(" ") else "")
                part = f" {part}" if after_stand_in and part[:1].isdigit() else part
            else:
                number = next(unused)
                self._words[number], self._offsets[number] = piece, length
                part = f" {number}" if parts[-1][-1].isdigit() else str(number)
            if part:
                parts.append(part)
                length += len(part)
                after_stand_in = not isinstance(piece, str)
        self.text = "".join(parts[1:]).rstrip(" ")
        self._tags = [Tag(min(offset, len(self.text)), mark) for offset, mark in self._tags]
        self.phrases = phrases_to_translate(self.text, self._tags)

    def second_try(self, translation: str) -> str:
        """Returns the text without the numbers that a translation lost, since the model may have garbled them."""
        if not self._words:
            return self.text
        found = _numbers(translation)
        lost = {number for number in self._words if not found[number]}
        return _SPACES.sub(" ", _NUMBER.sub(lambda each: "" if int(each[0]) in lost else each[0], self.text)).strip(" ")

    def restore(self, line: TranslatedLine, phrases: Mapping[str, str]) -> tuple[Segment, list[str]]:
        """Returns a translation with every mark in it exactly once, and flags for whatever had to be guessed."""
        translation = _tidied(line["translation"])
        if translation == self.text:
            return self._segment, []
        restored, flags = self._with_marks(translation, line, phrases, "")
        if _placeholders_in(restored) != _placeholders_in(self._segment):
            # The model's text has run into an address, or has made a placeholder that a program could not fill.
            restored, flags = self._with_marks(_tidied(_SYNTAX.sub(" ", translation)), line, phrases, " ")
        return restored, flags

    def sentences(self, line: TranslatedLine) -> list[TranslatedSentence]:
        """Returns a line's sentences, with the words that the numbers stood for."""

        def unmasked(text: str) -> str:
            return _NUMBER.sub(lambda each: text_of(self._words.get(int(each[0]), [each[0]])), text)

        return [
            TranslatedSentence(source=unmasked(each["source"]), translation=unmasked(each["translation"]))
            for each in line["sentences"]
        ]

    def _with_marks(
        self, translation: str, line: TranslatedLine, phrases: Mapping[str, str], padding: str
    ) -> tuple[Segment, list[str]]:
        if not translation:
            return self._segment, [EMPTY]
        complete = self._with_every_number(translation, line)
        slots = [each for each in _NUMBER.finditer(complete) if int(each[0]) in self._words]
        numbers = [int(slot[0]) for slot in slots]
        positional = deque(number for number, word in self._words.items() if any(map(_is_positional, word)))
        must_keep_order = set(positional)
        in_order = [positional.popleft() if number in must_keep_order else number for number in numbers]
        flags = [PLACEHOLDER_GUESSED] if complete != translation or in_order != numbers else []

        tags: deque[Tag] = deque()
        if self._tags:
            projection = Projection(self.text, complete, line)
            tags += projection.tags(self._tags, phrases)
            flags += [FORMATTING_GUESSED] if projection.is_guess else []
        pieces: Segment = []
        done = 0
        words = [(*slot.span(), self._words[number]) for slot, number in zip(slots, in_order, strict=True)]
        for start, end, word in [*words, (len(complete), len(complete), [])]:
            while tags and tags[0].offset <= start:
                offset, mark = tags.popleft()
                pieces += [complete[done:offset], mark]
                done = max(done, offset)
            before = padding if word and complete[start - 1 : start].strip() else ""
            after = padding if complete[end : end + 1].strip() else ""
            pieces += [complete[done:start], before, *word, after]
            done = end
        return joined(pieces), flags

    def _with_every_number(self, translation: str, line: TranslatedLine) -> str:
        """Removes repeats of a stand-in, and puts each missing one at about the place that it had in the source."""
        missing = dict(self._offsets)

        def once(number: re.Match[str]) -> str:
            is_repeat = int(number[0]) in self._words and missing.pop(int(number[0]), None) is None
            return "" if is_repeat else number[0]

        translation = _tidied(_NUMBER.sub(once, translation))
        if not missing:
            return translation
        projection = Projection(self.text, translation, line)
        parts, done = [], 0
        for number, offset in missing.items():
            is_last = offset + len(str(number)) >= len(self.text)
            place = projection.point(len(self.text) if is_last else offset, done)
            is_before_punctuation = regex.match(r"\p{Terminal_Punctuation}", translation, pos=place)
            parts += [translation[done:place], f" {number}" if is_before_punctuation else f" {number} "]
            done = place
        return _tidied("".join([*parts, translation[done:]]))


def _with_words_grouped(segment: Segment) -> list[str | Mark | Segment]:
    """Returns the pieces, with a list in place of each run of marks that stand for words."""
    grouped: list[str | Mark | Segment] = []
    for piece in segment:
        if isinstance(piece, str) or piece.role is not Role.WORD:
            grouped.append(piece)
            continue
        match grouped[-2:]:
            case [*_, list() as word]:
                word.append(piece)
            case [list() as word, str() as between] if _JOINS_WORDS.fullmatch(between):
                word += [between, piece]
                grouped.pop()
            case _:
                grouped.append([piece])
    return grouped


def _numbers(text: str) -> Counter[int]:
    return Counter(map(int, _NUMBER.findall(text)))


def _tidied(text: str) -> str:
    return _SPACES.sub(" ", _NOT_TEXT.sub("", text)).strip()


def _is_positional(piece: str | Mark) -> bool:
    return isinstance(piece, Placeholder) and piece.is_positional


def _placeholders_in(segment: Segment) -> Counter[str]:
    """Counts the placeholders that a reader of the written segment would find."""
    text = "".join(searchable(piece) or " " for piece in segment)
    return Counter(match[0] for match in find_placeholders(text))
