"""What translating a line gives: the text, and how far it can be trusted."""

from collections.abc import Callable, Sequence
from typing import TypedDict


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
