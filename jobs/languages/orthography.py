"""What is done to any text of a language before a model sees it, in training and afterwards."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.data.characters import code_points
from lrmt.jobs.languages.builtin import built_in, data_for
from lrmt.jobs.languages.keyboard import Keyboard
from lrmt.jobs.recipes.corpora import Orthography
from lrmt.jobs.recipes.schema import Recipe

RULES_FILE = "orthography.json"
_FIRST_GREEK = 0x370
# Joiners are not among them: they change how Devanagari is written.
_INVISIBLE = "\u00ad\u200b\u2060\ufeff\x00\x7f"


class InputRules:
    def __init__(self, language: str, orthography: Orthography) -> None:
        self.language = language
        self._orthography = orthography
        self._keyboard = Keyboard(orthography.keyboard, orthography.keyboard_exceptions)

    @staticmethod
    def repairs(keyboard: bool) -> list[str]:
        """In order. Look-alikes go before NFC, which could join one to an accent."""
        return ["invisible_characters", "look_alikes", *["keyboard"] * keyboard, "unicode_form"]

    def apply(self, sentences: Sequence[str], keyboard: bool = False) -> list[str]:
        repaired = [" ".join(sentence.split()) for sentence in sentences]
        for name in self.repairs(keyboard):
            repaired = self.repair(name, repaired)
        return repaired

    def repair(self, name: str, sentences: list[str]) -> list[str]:
        """The sentences have no line breaks. Most batches need nothing, which a look at their joined text shows."""
        if name == "keyboard":
            return list(map(self._keyboard.repair, sentences))
        if name == "unicode_form":
            return list(map(partial(unicodedata.normalize, "NFC"), sentences))
        joined = "\n".join(sentences)
        suspects = _INVISIBLE if name == "invisible_characters" else self._orthography.look_alikes
        if not (present := [character for character in suspects if character in joined]):
            return sentences
        if name == "look_alikes":
            return self._respelled(joined, present).split("\n")
        for character in present:
            sentences = [
                " ".join(each.replace(character, "").split()) or each if character in each else each
                for each in sentences
            ]
        return sentences

    def as_json(self) -> dict[str, Any]:
        return {"language": self.language, **self._orthography.model_dump()}

    @cached_property
    def _look_alikes(self) -> re.Pattern[str]:
        any_one = f"[{re.escape(''.join(self._orthography.look_alikes))}]"
        return re.compile(f"{any_one}+")

    def _respelled(self, text: str, present: list[str]) -> str:
        plain = text
        for character in present:
            plain = plain.replace(character, self._orthography.look_alikes[character])
        codes = code_points(plain)
        others = map(chr, np.unique(codes[codes >= _FIRST_GREEK]).tolist())
        return self._look_alikes.sub(self._respell, text) if any(map(_is_foreign, others)) else plain

    def _respell(self, run: re.Match[str]) -> str:
        """Beside a letter of another script, it is part of a word that really is Greek or Russian."""
        start, end = run.span()
        for neighbour in run.string[max(0, start - 1) : start] + run.string[end : end + 1]:
            if _is_foreign(neighbour):
                return run[0]
        return "".join(map(self._orthography.look_alikes.__getitem__, run[0]))


def _is_foreign(character: str) -> bool:
    is_beyond_latin = ord(character) >= _FIRST_GREEK and character.isalpha()
    return is_beyond_latin and not unicodedata.name(character, "").startswith(("LATIN", "MODIFIER"))


def rules_for(language: str, setting: Orthography | str | None = None) -> InputRules:
    """`setting` is a recipe's own rules, the name of a language to borrow them from, or `none`."""
    if isinstance(setting, Orthography):
        return InputRules(language, setting)
    if setting not in (None, "none") and not data_for(setting or ""):
        raise InputError(
            f"orthography.{language}: there are no rules for '{setting}'. {suggest(setting or '', built_in())}"
        )
    return InputRules(language, Orthography.model_validate(data_for(setting or language).get("orthography", {})))


def rules_for_recipe(recipe: Recipe) -> list[InputRules]:
    """For its source language, then its target."""
    return [
        rules_for(code, recipe.orthography.get(code)) for code in (recipe.languages.source, recipe.languages.target)
    ]


def save_rules(rules: Sequence[InputRules], folder: Path) -> None:
    files.write_json(folder / RULES_FILE, [each.as_json() for each in rules])


def saved_rules(folder: Path | None) -> list[InputRules]:
    """Those that a model was trained under, whatever the built-in ones have become."""
    saved = files.read_json(folder / RULES_FILE) if folder and (folder / RULES_FILE).exists() else []
    return [InputRules(each.pop("language"), Orthography.model_validate(each)) for each in saved]


def load_rules(folder: Path | None, language: str) -> InputRules:
    by_language = {each.language: each for each in saved_rules(folder)}
    return by_language.get(language) or InputRules(language, Orthography())
