"""What a user may ask for in translating lines, and what comes back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

LINES_AT_A_TIME = 2048  # This many are enough to fill batches with sentences of like length.


class Translating(NamedTuple):
    keyboard: bool = False  # The lines were typed with stand-ins for letters that the keyboard lacks.
    glossary: str | None = None  # This is the path of a table of terms.
    trim_vocabulary: bool = False  # The model chooses only among the tokens of the run's languages.


class TranslatedSentence(TypedDict):
    source: str  # This is what the model read, after the repairs to spelling.
    translation: str


class TranslatedLine(TypedDict):
    source: str  # This is the line as it was given.
    translation: str
    confidence: float  # It goes from 0 to 1, and is that of the line's most doubtful sentence.
    flags: list[str]  # These name what is wrong with the translation, such as `looping`.
    sentences: list[TranslatedSentence]


TranslateLines = Callable[[Sequence[str]], list[TranslatedLine]]
