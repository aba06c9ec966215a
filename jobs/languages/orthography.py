"""The repairs that are made to any text of a language before a model sees it, in training and afterwards."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.languages.builtin import Orthography, built_in, data_for
from lrmt.jobs.languages.keyboard import Keyboard
from lrmt.jobs.languages.scripts import has_non_latin_letter, is_non_latin_letter

RULES_FILE = "orthography.json"
# The zero-width joiner and non-joiner are not listed, because they change how Devanagari is written.
_INVISIBLE = "\u00ad\u200b\u2060\ufeff\x00\x7f"


class InputRules:
    """Repairs sentences in one language, according to its orthography."""

    def __init__(self, language: str, orthography: Orthography) -> None:
        self.language = language
        self._orthography = orthography
        self._keyboard = Keyboard(orthography.keyboard, orthography.keyboard_exceptions)

    @staticmethod
    def repairs(keyboard: bool) -> list[str]:
        """Returns the names of the repairs in the order in which they are made, with or without the keyboard's."""
        # Look-alikes are replaced before NFC is applied, which could join one of them to an accent.
        if keyboard:
            return ["invisible_characters", "look_alikes", "keyboard", "unicode_form"]
        return ["invisible_characters", "look_alikes", "unicode_form"]

    def apply(self, sentences: Sequence[str], keyboard: bool = False) -> list[str]:
        """Returns the sentences with single spaces and every repair made. `keyboard` also reads `y3` as `yɛ`."""
        repaired = [" ".join(sentence.split()) for sentence in sentences]
        for name in self.repairs(keyboard):
            repaired = self.repair(name, repaired)
        return repaired

    def repair(self, name: str, sentences: list[str]) -> list[str]:
        """Makes the one named repair to sentences that have no line breaks, and returns them."""
        if name == "invisible_characters":
            return _remove_invisible_characters(sentences)
        if name == "look_alikes":
            return self._replace_look_alikes(sentences)
        if name == "keyboard":
            return list(map(self._keyboard.repair, sentences))
        return list(map(partial(unicodedata.normalize, "NFC"), sentences))

    def as_json(self) -> dict[str, Any]:
        """Returns the language and its orthography, in the form in which they are saved beside a model."""
        return {"language": self.language, **self._orthography.model_dump()}

    def _replace_look_alikes(self, sentences: list[str]) -> list[str]:
        # Most batches need no repair, which one search of their joined text shows.
        joined = "\n".join(sentences)
        present = [character for character in self._orthography.look_alikes if character in joined]
        if not present:
            return sentences
        replaced = joined
        for character in present:
            replaced = replaced.replace(character, self._orthography.look_alikes[character])
        if has_non_latin_letter(replaced):  # Some of them may be real letters, so each is judged where it stands.
            replaced = self._run_of_look_alikes.sub(self._replace_run, joined)
        return replaced.split("\n")

    @cached_property
    def _run_of_look_alikes(self) -> re.Pattern[str]:
        return re.compile(f"[{re.escape(''.join(self._orthography.look_alikes))}]+")

    def _replace_run(self, run: re.Match[str]) -> str:
        """Leaves a run that touches a letter of another script, since it is in a real Greek or Russian word."""
        start, end = run.span()
        neighbours = run.string[max(0, start - 1) : start] + run.string[end : end + 1]
        if any(map(is_non_latin_letter, neighbours)):
            return run[0]
        return "".join(self._orthography.look_alikes[character] for character in run[0])


def _remove_invisible_characters(sentences: list[str]) -> list[str]:
    joined = "\n".join(sentences)
    for character in _INVISIBLE:
        if character in joined:
            sentences = [_without(character, each) if character in each else each for each in sentences]
    return sentences


def _without(character: str, sentence: str) -> str:
    """Removes a character and tidies the spaces. A sentence that would be left empty stays as it is."""
    return " ".join(sentence.replace(character, "").split()) or sentence


def rules_for(language: str, setting: Orthography | str | None = None) -> InputRules:
    """Returns the rules for a language.

    `setting` is a recipe's own orthography, the name of a language to borrow one from, or `none`. Without it, the
    language's built-in orthography is used, if it has one.
    """
    if isinstance(setting, Orthography):
        return InputRules(language, setting)
    if setting is not None and setting != "none" and not data_for(setting):
        raise InputError(f"orthography.{language}: there are no rules for '{setting}'. {suggest(setting, built_in())}")
    return InputRules(language, Orthography.model_validate(data_for(setting or language).get("orthography", {})))


def save_rules(rules: Sequence[InputRules], folder: Path) -> None:
    """Writes the rules into a model's or a run's folder."""
    files.write_json(folder / RULES_FILE, [each.as_json() for each in rules])


def saved_rules(folder: Path | None) -> list[InputRules]:
    """Returns the rules that the model in a folder was trained under, even if the built-in ones have since changed."""
    if folder is None or not (folder / RULES_FILE).exists():
        return []
    rules = []
    for saved in files.read_json(folder / RULES_FILE):
        language = saved.pop("language")
        rules.append(InputRules(language, Orthography.model_validate(saved)))
    return rules


def load_rules(folder: Path | None, language: str) -> InputRules:
    """Returns the saved rules for one language, or rules with an empty orthography if the folder has none for it."""
    by_language = {each.language: each for each in saved_rules(folder)}
    return by_language.get(language) or InputRules(language, Orthography())
