"""The built-in data on languages. Each language has one YAML file in this folder.

A file lists the language's `codes`, its `telltales` (common words and letters by which to recognise it) and,
optionally, its `orthography`.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, ConfigDict, Field

from lrmt.jobs.languages.codes import language_subtag

_MIN_SHARE_TO_GUESS = 0.4
_SHARE_WITH_A_COMMON_WORD = 0.015
_SHARE_OF_WORDS_TO_RECOGNISE = 0.5
_Character = Annotated[str, Field(pattern=r"^\S$")]
_Replacement = Annotated[str, Field(pattern=r"^\S+$")]


class Orthography(BaseModel):
    """The mistakes that are repaired in one language's text, as a language's file or a recipe lists them.

    Attributes:
        look_alikes: The right spelling for each character that only looks like one of the language's letters.
        look_alikes_in_words: The same, for characters that are replaced only in a word of Latin letters.
        keyboard: The letter that each digit or bracket stands for when people type without the right keyboard.
        keyboard_exceptions: Words in which those digits and brackets mean themselves, such as `3pm`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    look_alikes: dict[_Character, _Replacement] = {}
    look_alikes_in_words: dict[_Character, _Replacement] = {}
    keyboard: dict[_Character, _Replacement] = {}
    keyboard_exceptions: list[str] = []


@cache
def built_in() -> dict[str, dict[str, Any]]:
    """Returns the contents of every language's file, by the language's name in lower case."""
    return {path.stem: yaml.safe_load(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def data_for(language: str) -> dict[str, Any]:
    """Returns the data for a name, or for a code such as `twi_Latn`, `tw` or `ak-GH`. It is empty if there is none."""
    subtag = language_subtag(language)
    for name, data in built_in().items():
        if subtag == name or subtag in data["codes"]:
            return data
    return {}


def share_resembling(sentences: Sequence[str], language: str) -> float | None:
    """Returns the share of the sentences that hold a telltale word or letter of the language.

    Returns None if the language has no telltales on record.
    """
    telltales = data_for(language).get("telltales")
    if not telltales:
        return None
    pattern = re.compile("|".join(each if len(each) == 1 else rf"\b{each}\b" for each in telltales), re.IGNORECASE)
    resembling = [sentence for sentence in sentences if pattern.search(sentence)]
    return len(resembling) / len(sentences)


def recognise_language(sentences: Sequence[str]) -> str | None:
    """Is as `guess_language`, but also wants half of the telltale words, since neighbours share letters such as ɛ."""
    code = guess_language(sentences)
    if code is None:
        return None
    words = [each for each in data_for(code)["telltales"] if len(each) > 1]
    counts = Counter(word for sentence in sentences for word in set(re.findall(r"\w+", sentence.lower())))
    common = [word for word in words if counts[word] >= _SHARE_WITH_A_COMMON_WORD * len(sentences)]
    return code if len(common) >= _SHARE_OF_WORDS_TO_RECOGNISE * len(words) else None


def guess_language(sentences: Sequence[str]) -> str | None:
    """Returns the code of the built-in language that the sentences resemble, or None if they resemble none.

    This is for looking at a file that no recipe describes.
    """
    share, code = max((share_resembling(sentences, name) or 0, data["codes"][0]) for name, data in built_in().items())
    return f"{code}_Latn" if share >= _MIN_SHARE_TO_GUESS else None
