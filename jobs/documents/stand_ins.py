"""Showing a model a sentence without its marks, and giving the marks back to its translation.

A mark that stands for a word is shown as a stand-in that most models copy: a name such as X1, or a number for a
quantity. The sentence thus keeps its grammar, and the model chooses the word's place. Tags are not shown at all.
"""

import re
from collections import Counter, deque
from collections.abc import Mapping
from itertools import count, filterfalse

import regex

from lrmt.jobs.documents.flags import EMPTY, FORMATTING_GUESSED, PLACEHOLDER_GUESSED
from lrmt.jobs.documents.placeholders import find_placeholders, searchable
from lrmt.jobs.documents.projection import Projection, Tag, phrases_to_translate
from lrmt.jobs.documents.segments import Mark, Placeholder, Role, Segment, joined, text_of
from lrmt.jobs.documents.translated import TranslatedLine, TranslatedSentence

_FIRST_NUMBER = 71
_STAND_IN = re.compile(r"([Xx]?)(?<!\d)(\d{1,9})(?!\d)")  # A model may write the digits of its own script.
_QUANTITY = re.compile(r"%\S*[diuf]|\W*(?:n|count|num|number|total)\W*s?")
_SPACES = re.compile(r"[ \t\r\n\f\v\x85\u2028\u2029]+")
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\ud800-\udfff\ufffc\ufffe\uffff]")
_JOINS_WORDS = regex.compile(r"[^\w\s]{0,3}|[:,]? |x")  # Words with only this between them, as in `%d/%d`, act as one.
_SYNTAX = re.compile(r"[`<>{}%@$&\\/]|-(?=-)|(?<=www)\.|(?<=mailto):|\.(?=com|org|net|edu|gov)")


class MaskedText:
    """A stretch of a segment that holds no break. `text` is what the model reads.

    With `only_numbers`, no stand-in has a Latin letter, which a model might lack or write in another script.
    """

    def __init__(self, segment: Segment, only_numbers: bool = False) -> None:
        self.segment = segment
        self._words: dict[str, Segment] = {}
        self._offsets: dict[str, int] = {}
        self._tags: list[Tag] = []
        texts = [piece for piece in segment if isinstance(piece, str)]
        in_text = _stand_ins(" ".join(texts)) | _stand_ins("".join(texts))
        names = filterfalse(in_text.__contains__, (f"X{number}" for number in count(1)))
        numbers = filterfalse(in_text.__contains__, map(str, count(_FIRST_NUMBER)))
        parts, length, after_stand_in = [" "], 0, False
        for piece in _with_words_grouped(segment):
            if isinstance(piece, Mark):
                self._tags.append(Tag(length, piece))
                continue
            if isinstance(piece, str):
                part = _SPACES.sub(" ", piece).removeprefix(" " if parts[-1].endswith(" ") else "")
                part = f" {part}" if after_stand_in and part[:1].isdigit() else part
            else:
                is_number = only_numbers or bool(_QUANTITY.fullmatch(text_of(piece)))
                stand_in = next(numbers if is_number else names)
                self._words[stand_in], self._offsets[stand_in] = piece, length
                runs_together = is_number and (parts[-1][-1].isdigit() or parts[-1][-1] in "Xx")
                part = f" {stand_in}" if runs_together else stand_in
            if part:
                parts.append(part)
                length += len(part)
                after_stand_in = not isinstance(piece, str)
        self.text = "".join(parts[1:]).rstrip(" ")
        self._tags = [Tag(min(offset, len(self.text)), mark) for offset, mark in self._tags]
        self.phrases = phrases_to_translate(self.text, self._tags)

    def lost_in(self, translation: str) -> set[str]:
        """Returns the stand-ins that a translation lacks."""
        return self._words.keys() - _stand_ins(translation)

    def without(self, stand_ins: set[str]) -> str:
        """Returns the text without these stand-ins."""
        text = _STAND_IN.sub(lambda each: "" if _key(each) in stand_ins else each[0], self.text)
        return _SPACES.sub(" ", text).strip(" ")

    def restore(self, line: TranslatedLine, phrases: Mapping[str, str]) -> tuple[Segment, list[str]]:
        """Returns a translation with every mark in it exactly once, and flags for whatever had to be guessed."""
        translation = _tidied(line["translation"])
        if translation == self.text:
            return self.segment, []
        restored, flags = self._with_marks(translation, line, phrases, "")
        if _placeholders_in(restored) != _placeholders_in(self.segment):
            # The model's text has run into an address, or has made a placeholder that a program could not fill.
            restored, flags = self._with_marks(_tidied(_SYNTAX.sub(" ", translation)), line, phrases, " ")
        return restored, flags

    def sentences(self, line: TranslatedLine) -> list[TranslatedSentence]:
        """Returns a line's sentences, with the words that the stand-ins stood for."""

        def unmasked(text: str) -> str:
            return _STAND_IN.sub(lambda each: text_of(self._words.get(_key(each), [each[0]])), text)

        return [
            TranslatedSentence(source=unmasked(each["source"]), translation=unmasked(each["translation"]))
            for each in line["sentences"]
        ]

    def _with_marks(
        self, translation: str, line: TranslatedLine, phrases: Mapping[str, str], padding: str
    ) -> tuple[Segment, list[str]]:
        if not translation:
            return self.segment, [EMPTY]
        complete = self._with_every_stand_in(translation, line)
        slots = [each for each in _STAND_IN.finditer(complete) if _key(each) in self._words]
        found = list(map(_key, slots))
        positional = deque(stand_in for stand_in, word in self._words.items() if any(map(_is_positional, word)))
        must_keep_order = set(positional)
        in_order = [positional.popleft() if stand_in in must_keep_order else stand_in for stand_in in found]
        flags = [PLACEHOLDER_GUESSED] if complete != translation or in_order != found else []

        tags: deque[Tag] = deque()
        if self._tags:
            projection = Projection(self.text, complete, line)
            tags += projection.tags(self._tags, phrases)
            flags += [FORMATTING_GUESSED] if projection.is_guess else []
        pieces: Segment = []
        done = 0
        words = [(*slot.span(), self._words[stand_in]) for slot, stand_in in zip(slots, in_order, strict=True)]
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

    def _with_every_stand_in(self, translation: str, line: TranslatedLine) -> str:
        """Removes repeats of a stand-in, and puts each missing one at about the place that it had in the source."""
        missing = dict(self._offsets)

        def once(found: re.Match[str]) -> str:
            is_repeat = _key(found) in self._words and missing.pop(_key(found), None) is None
            return "" if is_repeat else found[0]

        translation = _tidied(_STAND_IN.sub(once, translation))
        if not missing:
            return translation
        projection = Projection(self.text, translation, line)
        parts, done = [], 0
        for stand_in, offset in missing.items():
            is_last = offset + len(stand_in) >= len(self.text)
            place = projection.point(len(self.text) if is_last else offset, done)
            is_before_punctuation = regex.match(r"\p{Terminal_Punctuation}", translation, pos=place)
            parts += [translation[done:place], f" {stand_in}" if is_before_punctuation else f" {stand_in} "]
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


def _key(stand_in: re.Match[str]) -> str:
    return f"{stand_in[1].upper()}{int(stand_in[2])}"


def _stand_ins(text: str) -> set[str]:
    """Returns whatever in a text has the form of a stand-in."""
    return set(map(_key, _STAND_IN.finditer(text)))


def _tidied(text: str) -> str:
    return _SPACES.sub(" ", _NOT_TEXT.sub("", text)).strip()


def _is_positional(piece: str | Mark) -> bool:
    return isinstance(piece, Placeholder) and piece.is_positional


def _placeholders_in(segment: Segment) -> Counter[str]:
    """Counts the placeholders that a reader of the written segment would find."""
    text = "".join(searchable(piece) or " " for piece in segment)
    return Counter(match[0] for match in find_placeholders(text))
