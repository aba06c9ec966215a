"""Putting back the letters that people type as digits and brackets, while leaving real numbers and brackets."""

import re
from collections.abc import Collection, Mapping

_BRACKETS = {")": "(", "]": "[", "}": "{"}
_ADDRESS = re.compile(r"://|@|www\.")
_SENTENCE_START = re.compile(r"(?:^|[.!?]\s)[\s\"'“‘(]*$")
_LAST_WORD = re.compile(r"\w*$")
_VOWELS = "aeiouɛɔ"
_LOOK_BACK = 24  # characters; enough to judge the word before a mark


class Keyboard:
    def __init__(self, letters: Mapping[str, str], exceptions: Collection[str]) -> None:
        self._letters = letters
        self._exceptions = {word.casefold() for word in exceptions}
        self._word = re.compile(rf"(?:[^\W_]|[{re.escape(''.join(letters))}'’])+") if letters else None

    def repair(self, sentence: str) -> str:
        if not self._word or not any(mark in sentence for mark in self._letters):
            return sentence
        literal = self._closing_brackets(sentence)
        for address in filter(_ADDRESS.search, sentence.split()):
            start = sentence.find(address)
            literal.update(range(start, start + len(address)))
        masked = "".join("\0" if index in literal else each for index, each in enumerate(sentence))
        characters = list(sentence)
        for word in self._word.finditer(masked):
            if self._is_typed_word(word[0]):
                starts_sentence = _SENTENCE_START.search(sentence[max(0, word.start() - _LOOK_BACK) : word.start()])
                characters[word.start() : word.end()] = self._spelled(word[0], bool(starts_sentence))
        return "".join(characters)

    def _is_typed_word(self, word: str) -> bool:
        others = [each for each in word if each not in self._letters]
        if word.casefold() in self._exceptions or any(map(str.isdigit, others)) or not any(map(str.isalpha, others)):
            return False
        # MP3 and GHS33 are no words, but Y3 and S3 begin sentences.
        is_acronym = len(others) > 1 and "".join(others).isupper()
        return not (is_acronym and all(each.isdigit() for each in word if each in self._letters))

    def _spelled(self, word: str, starts_sentence: bool) -> list[str]:
        in_capitals = sum(map(str.isupper, word)) > 1 and word.isupper()
        return [
            each if each not in self._letters
            else self._letters[each].upper() if in_capitals or (starts_sentence and not index)
            else self._letters[each]
            for index, each in enumerate(word)
        ]  # fmt: skip

    def _closing_brackets(self, sentence: str) -> set[int]:
        """Each opening bracket takes one: the first that follows a word that is whole without it, else the last."""
        closing: set[int] = set()
        for mark in _BRACKETS.keys() & self._letters.keys():
            # One that a letter follows is inside a word.
            candidates = [found.start() for found in re.finditer(rf"{re.escape(mark)}(?![^\W\d_])", sentence)]
            for opening in reversed([found.start() for found in re.finditer(re.escape(_BRACKETS[mark]), sentence)]):
                if later := [index for index in candidates if index > opening and index not in closing]:
                    closing.add(
                        next((index for index in later if self._follows_whole_word(sentence, index)), later[-1])
                    )
            if re.search(rf"(?:^|\s)a{re.escape(mark)}\s", sentence):  # a list: a) ... b) ...
                closing.update(found.end(1) for found in re.finditer(rf"(?:^|\s)([a-h]){re.escape(mark)}\s", sentence))
        return closing

    def _follows_whole_word(self, sentence: str, index: int) -> bool:
        word = _LAST_WORD.findall(sentence[max(0, index - _LOOK_BACK) : index])[0]
        if not word or word.isupper() or word[-1].isdigit():
            return True
        return not set(word.lower()).isdisjoint(_VOWELS) and set(word).isdisjoint(self._letters)
