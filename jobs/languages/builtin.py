"""The built-in data on each language: one YAML file in this folder."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

_LEAST_SHARE_TO_GUESS = 0.4


@cache
def built_in() -> dict[str, dict[str, Any]]:
    return {path.stem: yaml.safe_load(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def data_for(language: str) -> dict[str, Any]:
    """By a code such as twi_Latn, tw or ak-GH, or by name. Empty for a language without data."""
    plain = re.split(r"[_-]", language)[0].lower()
    return next((data for name, data in built_in().items() if plain in (name, *data["codes"])), {})


def share_resembling(sentences: Sequence[str], language: str) -> float | None:
    """Of sentences with one of its telltale words, or letters. None if it has none on record."""
    if not (telltales := data_for(language).get("telltales")):
        return None
    pattern = re.compile("|".join(each if len(each) == 1 else rf"\b{each}\b" for each in telltales), re.IGNORECASE)
    return sum(bool(pattern.search(sentence)) for sentence in sentences) / len(sentences)


def guess_language(sentences: Sequence[str]) -> str | None:
    """For looking at a file that no recipe describes."""
    share, code = max((share_resembling(sentences, name) or 0, data["codes"][0]) for name, data in built_in().items())
    return f"{code}_Latn" if share >= _LEAST_SHARE_TO_GUESS else None
