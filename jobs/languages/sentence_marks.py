"""Finding the marks at which a sentence may end, in any script, and what stands on each side of them.

The marks and the cases are Unicode's (UAX #29). The lists here add what it lacks, and are model-written.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import regex

from lrmt.jobs.languages.sentence_rules import SentenceRules

SMALL_NUMBER = "#"

_LACKING_IN_UNICODE = "།༎༏༐༑๚๛…"  # Tibetan's shads, Thai's ends of a section, and the ellipsis.
_COMMAS = "၊꧈᭞᜵"  # Unicode counts these as sentence ends. In Burmese, Javanese, Balinese and Hanunoo they are commas.
_QUESTION_MARKS = "?!;\u037e؟፧‼‽⁇⁈⁉？！"  # Exclamation marks behave alike. The semicolon is found only in Greek.
_PERIODS = ".․…"

_DANDA_SCRIPT = r"[[\p{Devanagari}\p{Bengali}\p{Gurmukhi}\p{Gujarati}\p{Oriya}\p{Ol_Chiki}]--\d]"
_URDU_LETTERS = "ےںہھٹڈڑ"  # Arabic and Persian lack these.

# Each of these is a mark only where its script stands shortly before it.
_TYPED_MARKS = [
    r"[፡:] ?[፡:](?<=\p{Ethiopic}.{0,30})",  # Two word spaces or colons stand for ።.
    r":(?<=\p{Armenian}{2}.{1,60})(?![/\d])",  # A colon stands for ։.
    r"[|৷](?<=[\p{InSC=Consonant}\p{Ol_Chiki}].{1,30})",  # A bar or Bengali's currency sign stands for a danda.
    # The letter l or I stands for a danda, unless it begins something like "I-20", "I.P.L." or "I love you".
    rf"(?:ll?|I(?! \p{{Ll}}))(?<={_DANDA_SCRIPT}[\p{{QMark}}\p{{Pe}}\p{{Cf}}]? ?[lI]+)(?![-./'’]?[\p{{Latin}}\d])",
    rf"-(?<=\p{{Arabic}}\p{{M}}? ?-)(?<=[{_URDU_LETTERS}].{{1,60}})(?!\w)",  # A hyphen stands for Urdu's ۔.
    r";(?<=\p{Greek}{2}.{1,6})",  # NFC turns the Greek question mark into a semicolon.
    r" (?<=[ཀག][\u0f72-\u0f7d]? )(?![\p{Latin}\d])",  # Tibetan leaves out the shad after these two letters.
]
_KHMER_ET_CETERA = "។ល។"

# A quotation mark of any shape closes if a space follows it. Otherwise it may open the next sentence, or be a letter.
_CLOSERS = r"""(?:
    [\p{Pe}\p{Pf}\p{Quotation_Mark}\p{Cf}]{1,8}+(?!\w)
    | [\p{Pe}”»\p{Cf}]
    | \[\d{1,3}\]
    | \s[\p{Pe}\p{Pf}"']{1,4}+(?!\S)
)*+"""
_QUOTATION_MARK = regex.compile(r"[\p{Quotation_Mark}》〉]")

# These are matched backwards. A word in Latin letters is told apart from an unspaced script that it is attached to.
_LATIN_WORD = regex.compile(r"(?r)[\p{Latin}\d][\p{Latin}\p{M}\d.'’ʼ+]*")
_OTHER_WORD = regex.compile(r"(?r)[^\W\p{Latin}](?:[^\W\p{Latin}]|\.)*")
# Clicks and the ʻokina have no case, so the letter after them shows whether the word is capitalised.
_FIRST_LETTER = regex.compile(
    r"(?P<UPPER>\p{SB=Upper})|(?P<LOWER>\p{SB=Lower})|(?P<DIGIT>\p{N})|(?P<CASELESS>[^\P{L}\p{Latin}\p{Common}])"
)
_CHARACTERS_BEFORE = 24
_CHARACTERS_AFTER = 80


class MarkKind(Enum):
    PERIOD = auto()  # It also marks abbreviations, numbers and addresses.
    ELLIPSIS = auto()
    QUESTION = auto()  # It also stands at the end of speech that a sentence quotes.
    FULL_STOP = auto()  # It is a script's own, such as the danda, and has few other uses.


class Case(Enum):
    """How a text begins."""

    UPPER = auto()
    LOWER = auto()
    DIGIT = auto()
    CASELESS = auto()


class Mark(NamedTuple):
    """A run of marks in a paragraph. The text on each side is cut to a fixed length, so judging it takes fixed time."""

    before: str
    text: str
    closers: str  # The quotation marks and brackets that close after it.
    after: str
    end: int  # The position of `after` in the paragraph.

    @property
    def kind(self) -> MarkKind:
        marks = self.text.replace(" ", "")
        if any(each in _QUESTION_MARKS for each in marks):
            return MarkKind.QUESTION
        if not marks or marks.strip(_PERIODS):
            return MarkKind.FULL_STOP
        if "…" in marks or len(marks) > 2:
            return MarkKind.ELLIPSIS
        return MarkKind.PERIOD

    @property
    def word(self) -> str:
        """The word that the mark touches. It may be empty."""
        return last_word(self.before)

    @property
    def stored_word(self) -> str:
        """The word as the learned rules hold it. One sign stands for all the small numbers, which may be ordinals."""
        word = self.word
        return SMALL_NUMBER if word.isdigit() and len(word) <= 2 else word

    @property
    def closes_quotation(self) -> bool:
        return bool(_QUOTATION_MARK.search(self.closers))

    @property
    def ends_paragraph(self) -> bool:
        return not any(map(str.isalnum, self.after))

    @property
    def has_space_after(self) -> bool:
        return self.after[:1].isspace() or self.closers.endswith("\u200b")


def last_word(text: str) -> str:
    """Returns the word that ends a text, with any periods inside it, or in Tibetan the syllable."""
    ending = text[-_CHARACTERS_BEFORE:].rstrip("་༌")
    found = _LATIN_WORD.match(ending) or _OTHER_WORD.match(ending)
    return found[0] if found else ""


def first_case(text: str) -> Case:
    """Returns the case of a text's first letter or digit."""
    found = _FIRST_LETTER.search(text)
    return Case[found.lastgroup] if found and found.lastgroup else Case.CASELESS


def find_marks(paragraph: str, rules: SentenceRules) -> Iterator[Mark]:
    """Yields every run of marks in a paragraph, in order."""
    for found in _mark_pattern(rules.full_stops, rules.letters).finditer(paragraph):
        start, end = found.span()
        before = paragraph[max(0, start - _CHARACTERS_BEFORE) : start]
        yield Mark(before, found["marks"], found["closers"], paragraph[end : end + _CHARACTERS_AFTER], end)


@cache
def _mark_pattern(learned_stops: tuple[str, ...], letters: tuple[str, ...]) -> regex.Pattern[str]:
    terminal = rf"[[\p{{Sentence_Terminal}}{_LACKING_IN_UNICODE}]--[{_COMMAS}{''.join(letters)}]]"
    learned = [rf"{regex.escape(stop)}(?!\w)" for stop in learned_stops]
    mark = "|".join([terminal, *_TYPED_MARKS, *learned])
    # A run may have spaces in it, as in ". . ." and "། །", but a typed click that begins a word is no part of it.
    run = rf"(?:{mark})(?:{mark}|\s{terminal}++(?!\w)|\s།)*+"
    return regex.compile(rf"(?V1){_KHMER_ET_CETERA}(*SKIP)(*FAIL)|(?P<marks>{run})(?P<closers>(?x:{_CLOSERS}))")
