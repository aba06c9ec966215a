"""The repairs that are made to any text of a language before a model sees it, in training and afterwards."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import regex

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.languages.builtin import Orthography, built_in, data_for
from lrmt.jobs.languages.keyboard import Keyboard
from lrmt.jobs.languages.open_vowels import orthography_from_alphabet
from lrmt.jobs.languages.scripts import LATIN, has_non_latin_letter, is_non_latin_letter, is_unspaced, letter_script

RULES_FILE = "orthography.json"
# Version 1 removed word separators from every script, and repaired letters only in the languages that have a file.
VERSION = 2
# The zero-width joiner and non-joiner are not listed, because they change how Devanagari is written.
_INVISIBLE = "\u00ad\u200b\u2060\ufeff\x00\x7f"
# A script without spaces uses these to show where a word ends, and where it does not.
_WORD_SEPARATORS = "\u200b\u2060"
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_LETTER_BEFORE = regex.compile(r"(?<=(\p{L})\p{M}*)")


class InputRules:
    """Repairs sentences in one language, according to its orthography.

    Attributes:
        first_version: The language's rules as version 1 had them, if these repair more letters. Rows are ranked for a
            split by their text under those rules, so that a better repair moves no row to another side.
    """

    def __init__(
        self, language: str, orthography: Orthography, version: int = VERSION, first_version: "InputRules | None" = None
    ) -> None:
        self.language = language
        self.version = version
        self.first_version = first_version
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
            return self._remove_invisible_characters(sentences)
        if name == "look_alikes":
            return self._replace_look_alikes_in_words(self._replace_look_alikes(sentences))
        if name == "keyboard":
            return list(map(self._keyboard.repair, sentences))
        return list(map(partial(unicodedata.normalize, "NFC"), sentences))

    def as_json(self) -> dict[str, Any]:
        """Returns the language and its orthography, in the form in which they are saved beside a model."""
        return {"language": self.language, **self._orthography.model_dump()}

    def _remove_invisible_characters(self, sentences: list[str]) -> list[str]:
        joined = "\n".join(sentences)
        present = [character for character in _INVISIBLE if character in joined]
        for character in present:
            may_belong = character in _WORD_SEPARATORS and self.version > 1
            sentences = [
                _without(character, each) if character in each and not (may_belong and is_unspaced(each)) else each
                for each in sentences
            ]
        return sentences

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
    def _run_of_look_alikes(self) -> regex.Pattern[str]:
        return regex.compile(rf"(?:[{regex.escape(''.join(self._orthography.look_alikes))}]\p{{M}}*)+")

    def _replace_run(self, run: regex.Match[str]) -> str:
        """Leaves a run that touches a letter of another script, since it is in a real Greek or Russian word."""
        before = _LETTER_BEFORE.match(run.string, run.start())
        neighbours = (before[1] if before else "") + run.string[run.end() : run.end() + 1]
        if any(map(is_non_latin_letter, neighbours)):
            return run[0]
        return "".join(self._orthography.look_alikes.get(character, character) for character in run[0])

    def _replace_look_alikes_in_words(self, sentences: list[str]) -> list[str]:
        look_alikes = self._orthography.look_alikes_in_words
        joined = "\n".join(sentences) if look_alikes else ""
        if not any(character in joined for character in look_alikes):
            return sentences
        return [
            each if look_alikes.keys().isdisjoint(each) else _WORD.sub(self._replace_in_word, each)
            for each in sentences
        ]

    def _replace_in_word(self, word: regex.Match[str]) -> str:
        look_alikes = self._orthography.look_alikes_in_words
        scripts = {letter_script(character) for character in word[0] if character not in look_alikes}
        if scripts - {None} != {LATIN}:
            return word[0]
        return "".join(look_alikes.get(character, character) for character in word[0])


def _without(character: str, sentence: str) -> str:
    """Removes a character and tidies the spaces. A sentence that would be left empty stays as it is."""
    return " ".join(sentence.replace(character, "").split()) or sentence


def rules_for(language: str, setting: Orthography | str | None = None, version: int = VERSION) -> InputRules:
    """Returns the rules for a language.

    `setting` is a recipe's own orthography, the name of a language to borrow one from, or `none`. Without it, the
    language's built-in orthography is used or, if it has none, the one that its alphabet calls for.
    """
    if isinstance(setting, Orthography):
        return InputRules(language, setting, version)
    if setting is not None and setting != "none" and not data_for(setting):
        raise InputError(f"orthography.{language}: there are no rules for '{setting}'. {suggest(setting, built_in())}")
    data = data_for(setting or language)
    listed = Orthography.model_validate(data.get("orthography", {}))
    if setting is None and not data and version > 1 and (inferred := orthography_from_alphabet(language)):
        return InputRules(language, inferred, version, first_version=InputRules(language, listed, version=1))
    return InputRules(language, listed, version)


def save_rules(rules: Sequence[InputRules], folder: Path) -> None:
    """Writes the rules into a model's or a run's folder."""
    files.write_json(folder / RULES_FILE, [each.as_json() | {"version": each.version} for each in rules])


def saved_rules(folder: Path | None) -> list[InputRules]:
    """Returns the rules that the model in a folder was trained under, even if the built-in ones have since changed."""
    if folder is None or not (folder / RULES_FILE).exists():
        return []
    rules = []
    for saved in files.read_json(folder / RULES_FILE):
        language = saved.pop("language")
        version = saved.pop("version", 1)
        rules.append(InputRules(language, Orthography.model_validate(saved), version))
    return rules


def load_rules(folder: Path | None, language: str) -> InputRules:
    """Returns the saved rules for one language, or rules with an empty orthography if the folder has none for it."""
    by_language = {each.language: each for each in saved_rules(folder)}
    return by_language.get(language) or InputRules(language, Orthography())
