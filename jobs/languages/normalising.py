"""What is ignored when transcripts are compared, and when they become a recogniser's labels.

A change to what a normaliser returns needs a new name, which signatures carry.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol

import regex

from lrmt.jobs.core import files
from lrmt.jobs.languages.word_characters import (
    APOSTROPHE,
    APOSTROPHE_LETTERS,
    JOINERS,
    TYPED_CLICKS,
    UNSPACED_SET,
    WORD_SET,
    ZERO_WIDTH_SPACE,
    compile_pattern,
    tidy,
)

NORMALISER_FILE = "normaliser.json"

# These belong to any word that they stand inside: the apostrophe, Catalan's middle dot and Hebrew's gershayim.
_INSIDE_WORDS = APOSTROPHE + "·״"
# Besides the zero-width space, these are Tibetan's two syllable dots and Ethiopic's word space.
_SEPARATORS = ZERO_WIDTH_SPACE + "་༌፡"
_FORGIVEN = str.maketrans(
    dict.fromkeys(JOINERS, "")
    | dict.fromkeys(APOSTROPHE_LETTERS, APOSTROPHE)
    | dict.fromkeys("ː꞉", ":")
    | TYPED_CLICKS
    | {"≠": "#", "‡": "#", "‖": "||"}
    | {"\u06a9": "\u0643"}  # Persian and Arabic keyboards have different characters for kaf.
    | dict.fromkeys(_SEPARATORS, " ")
)
_PERSIAN_YEH, _ARABIC_YEH = "\u06cc", "\u064a"
_SPOKEN = compile_pattern(rf"[[{WORD_SET}\p{{S}}]--\p{{M}}]")
_CHEROKEE = compile_pattern(r"\p{Cherokee}+")
_UNSPACED_CHARACTER = compile_pattern(rf"{UNSPACED_SET}\p{{M}}*")
_SPACE_IN_UNSPACED_TEXT = compile_pattern(rf" (?:(?<={UNSPACED_SET} )|(?={UNSPACED_SET}))")


class Normaliser(Protocol):
    """Reduces a transcript to what was said."""

    name: ClassVar[str]

    @property
    def signature(self) -> str:
        """The name, and every setting that can change a score."""

    def label(self, text: str) -> str:
        """Returns what a model that spells letter by letter is trained to write."""

    def words(self, text: str) -> str:
        """Returns the words that WER counts, joined by single spaces."""

    def characters(self, text: str) -> str:
        """Returns the characters that CER counts."""

    def as_json(self) -> dict[str, Any] | None:
        """Returns what `normaliser_from_json` reads."""


@dataclass(frozen=True)
class LanguageNormaliser(Normaliser):
    """Keeps a language's words in lower case, and drops punctuation and tags. `learn_normaliser` finds the settings.

    Attributes:
        letters: The punctuation marks and symbols that the language spells with, in the order of their code points.
        never_first: Those of them that are punctuation when they come before a word.
        never_last: Those of them that are punctuation when they come after a word.
        dotless_i: Whether `I` is the capital of `ı`, as in Turkish.
        splits_unspaced: Whether WER counts each character of a script without spaces, since no words are marked.
        apostrophe: What labels have where a punctuation mark was typed for the apostrophe. Scores take all alike.
        two_yehs: Whether the Arabic and the Persian yeh are different letters, as in Pashto.
    """

    name: ClassVar[str] = "lrmt-2"

    letters: str = ""
    never_first: str = ""
    never_last: str = ""
    dotless_i: bool = False
    splits_unspaced: bool = False
    apostrophe: str = APOSTROPHE
    two_yehs: bool = False

    @property
    def signature(self) -> str:
        settings = {
            "norm": self.name,
            "letters": self.letters,
            "notfirst": self.never_first,
            "notlast": self.never_last,
            "case": "dotless-i" if self.dotless_i else "",
            "unspaced": "char" if self.splits_unspaced else "",
            "yeh": "two" if self.two_yehs else "",
        }
        # A bar separates the parts of a signature, so a bar that is a letter is given by its code.
        return "|".join(f"{key}:{value.replace('|', 'U+007C')}" for key, value in settings.items() if value)

    def label(self, text: str) -> str:
        """Joiners stay, and so does a script's own separator between two words."""
        text = self._lower(tidy(text))
        if APOSTROPHE not in self._not_before_words:
            text = self._quotation.sub(r" \1 ", text)
        pieces: list[str] = []
        end_of_last_word = 0
        for run in self._run_of_letters.finditer(text):
            word = run[0].lstrip(self._not_before_words).rstrip(self._not_after_words)
            if not _SPOKEN.search(word):
                continue
            if pieces:
                pieces.append(_separator(text[end_of_last_word : run.start()]))
            pieces.append(word)
            end_of_last_word = run.end()
        return "".join(pieces).replace(APOSTROPHE, self.apostrophe)

    def words(self, text: str) -> str:
        words = self._spoken_words(text)
        if self.splits_unspaced:
            return " ".join(_UNSPACED_CHARACTER.sub(r" \g<0> ", words).split())
        return words

    def characters(self, text: str) -> str:
        """Where a script needs no spaces, writers put them in as they please, so they are not counted."""
        return _SPACE_IN_UNSPACED_TEXT.sub("", self._spoken_words(text))

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    def _spoken_words(self, text: str) -> str:
        """Joiners, and the way in which an apostrophe, a colon, a click, kaf or yeh was typed, cannot be heard."""
        words = self.label(text).translate(_FORGIVEN)
        if not self.two_yehs:
            words = words.replace(_PERSIAN_YEH, _ARABIC_YEH)
        return unicodedata.normalize("NFC", words)

    def _lower(self, text: str) -> str:
        if self.dotless_i:
            text = text.replace("I", "ı")
        # Python's lower case of İ has a second dot, which no language writes.
        text = text.lower().replace("i\u0307", "i")
        # Cherokee is written in what Unicode calls its capitals.
        return unicodedata.normalize("NFC", _CHEROKEE.sub(lambda run: run[0].upper(), text))

    @cached_property
    def _not_before_words(self) -> str:
        return self.never_first + "".join(each for each in _INSIDE_WORDS if each not in self.letters)

    @cached_property
    def _not_after_words(self) -> str:
        return self.never_last + "".join(each for each in _INSIDE_WORDS if each not in self.letters)

    @cached_property
    def _run_of_letters(self) -> regex.Pattern[str]:
        return compile_pattern(f"{word_set(self.letters + _INSIDE_WORDS + JOINERS)}+")

    @cached_property
    def _quotation(self) -> regex.Pattern[str]:
        """Matches from an apostrophe that starts a word to the next one, if that can only close a quotation."""
        letter = word_set(self.letters.replace(APOSTROPHE, ""))
        closing = "'" if APOSTROPHE in self.never_last else f"(?<!{letter})'"
        return compile_pattern(
            rf"(?<!{letter})'(?={letter})((?:[^']|(?<={letter})'(?={letter}))*+){closing}(?!{letter})"
        )


class FixedNormaliser(Normaliser):
    """The normaliser of runs and scores that record no other. It takes only an apostrophe inside a word as a letter."""

    name: ClassVar[str] = "lrmt-1"

    _APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ`´", "'"))
    _INVISIBLE = regex.compile(r"\p{Cf}")
    _WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:'[\p{L}\p{M}\p{N}]+)*")

    @property
    def signature(self) -> str:
        return f"norm:{self.name}"

    def label(self, text: str) -> str:
        plain = unicodedata.normalize("NFC", self._INVISIBLE.sub("", text.translate(self._APOSTROPHES)).lower())
        return " ".join(self._WORD.findall(plain))

    def words(self, text: str) -> str:
        return self.label(text)

    def characters(self, text: str) -> str:
        return self.label(text)

    def as_json(self) -> None:
        return None


def word_set(letters: str) -> str:
    """Returns a set, for `compile_pattern`, of Unicode's letters, marks and digits together with these characters."""
    escaped = "".join(rf"\U{ord(letter):08x}" for letter in letters)
    return f"[{WORD_SET}{escaped}]"


def normaliser_from_json(saved: Mapping[str, Any] | None) -> Normaliser:
    """Returns the normaliser that a split, a model or a score records."""
    if saved is None:
        return FixedNormaliser()
    return LanguageNormaliser(**{key: value for key, value in saved.items() if key != "name"})


def save_normaliser(normaliser: Normaliser, folder: Path) -> None:
    """Writes the normaliser into a run's text folder, from which each checkpoint gets a copy."""
    if saved := normaliser.as_json():
        files.write_json(folder / NORMALISER_FILE, saved)


def load_normaliser(folder: Path | None) -> Normaliser:
    """Returns the normaliser that the run or the model in a folder was trained under."""
    if folder is None or not (folder / NORMALISER_FILE).exists():
        return FixedNormaliser()
    return normaliser_from_json(files.read_json(folder / NORMALISER_FILE))


def _separator(gap: str) -> str:
    """Returns what a label has in place of the spaces and punctuation between two words."""
    separators = [character for character in gap if character in _SEPARATORS]
    # Two Ethiopic word spaces are a typed full stop.
    if len(separators) == 1 and not any(map(str.isspace, gap)):
        return separators[0]
    return " "
