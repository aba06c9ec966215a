"""Putting back the letters that people type as digits and brackets, while leaving real numbers and brackets."""

import re
from collections.abc import Collection, Mapping

_OPENING_BRACKETS = {")": "(", "]": "[", "}": "{"}
_ADDRESS = re.compile(r"://|@|www\.")
_SENTENCE_START = re.compile(r"(?:^|[.!?]\s)[\s\"'“‘(]*$")
_LAST_WORD = re.compile(r"\w*$")
_VOWELS = "aeiouɛɔ"
_LOOK_BACK_CHARACTERS = 24  # This is enough to judge the word before a mark.


class Keyboard:
    """Repairs text that was typed without the language's keyboard, as in `Me p3 s3 me k)` for `Me pɛ sɛ me kɔ`.

    Args:
        letters: The letter for each mark, which is the digit or bracket that people type in its place.
        exceptions: Words in which the marks mean themselves, such as `3pm`.
    """

    def __init__(self, letters: Mapping[str, str], exceptions: Collection[str]) -> None:
        self._letters = letters
        self._exceptions = {word.casefold() for word in exceptions}
        # A word is a run of letters, digits, marks and apostrophes.
        self._word = re.compile(rf"(?:[^\W_]|[{re.escape(''.join(letters))}'’])+")

    def repair(self, sentence: str) -> str:
        """Returns the sentence with a letter in place of each mark that stands for one."""
        if not any(mark in sentence for mark in self._letters):
            return sentence
        literal = self._real_closing_brackets(sentence) | _positions_in_addresses(sentence)
        masked = "".join("\0" if index in literal else each for index, each in enumerate(sentence))
        characters = list(sentence)
        for word in self._word.finditer(masked):
            if self._is_typed_word(word[0]):
                starts_sentence = bool(_SENTENCE_START.search(_text_before(sentence, word.start())))
                characters[word.start() : word.end()] = self._spelled(word[0], starts_sentence)
        return "".join(characters)

    def _is_typed_word(self, word: str) -> bool:
        """Tells whether the marks in this word stand for letters."""
        if word.casefold() in self._exceptions:
            return False
        others = [each for each in word if each not in self._letters]
        if any(map(str.isdigit, others)) or not any(map(str.isalpha, others)):
            return False
        # MP3 and GHS33 are left alone. One capital is not enough for that, since Y3 and S3 begin sentences.
        is_acronym = len(others) > 1 and "".join(others).isupper()
        marks_are_digits = all(each.isdigit() for each in word if each in self._letters)
        return not (is_acronym and marks_are_digits)

    def _spelled(self, word: str, starts_sentence: bool) -> list[str]:
        """Returns what to write for each of the word's characters."""
        capitals = [each for each in word if each.isupper()]
        in_capitals = len(capitals) > 1 and word.isupper()
        spelled = []
        for index, character in enumerate(word):
            if character not in self._letters:
                spelled.append(character)
            elif in_capitals or (starts_sentence and index == 0):
                spelled.append(self._letters[character].upper())
            else:
                spelled.append(self._letters[character])
        return spelled

    def _real_closing_brackets(self, sentence: str) -> set[int]:
        """Returns the positions of the marks that close a bracket or label the item of a list."""
        positions: set[int] = set()
        for mark in _OPENING_BRACKETS.keys() & self._letters.keys():
            positions |= self._paired_brackets(sentence, mark)
            positions |= _list_labels(sentence, mark)
        return positions

    def _paired_brackets(self, sentence: str, mark: str) -> set[int]:
        """Pairs each opening bracket with a closing one, and returns the positions of the closing ones.

        An opening bracket takes the first that follows a word that is whole without it, or else the last.
        """
        # A mark that a letter follows is inside a word, so it closes nothing.
        candidates = [found.start() for found in re.finditer(rf"{re.escape(mark)}(?![^\W\d_])", sentence)]
        openings = [found.start() for found in re.finditer(re.escape(_OPENING_BRACKETS[mark]), sentence)]
        paired: set[int] = set()
        for opening in reversed(openings):
            later = [index for index in candidates if index > opening and index not in paired]
            if later:
                after_whole_words = (index for index in later if self._follows_whole_word(sentence, index))
                paired.add(next(after_whole_words, later[-1]))
        return paired

    def _follows_whole_word(self, sentence: str, index: int) -> bool:
        word = _LAST_WORD.findall(_text_before(sentence, index))[0]
        if not word or word.isupper() or word[-1].isdigit():
            return True
        has_vowel = any(each in _VOWELS for each in word.lower())
        has_mark = any(each in self._letters for each in word)
        return has_vowel and not has_mark


def _positions_in_addresses(sentence: str) -> set[int]:
    """Returns the positions of all the characters of web and email addresses."""
    positions: set[int] = set()
    for address in filter(_ADDRESS.search, sentence.split()):
        start = sentence.find(address)
        positions.update(range(start, start + len(address)))
    return positions


def _list_labels(sentence: str, mark: str) -> set[int]:
    """Returns the positions of the brackets in a list such as `a) ... b) ...`, which must have an item `a`."""
    if not re.search(rf"(?:^|\s)a{re.escape(mark)}\s", sentence):
        return set()
    return {found.end(1) for found in re.finditer(rf"(?:^|\s)([a-h]){re.escape(mark)}\s", sentence)}


def _text_before(sentence: str, index: int) -> str:
    return sentence[max(0, index - _LOOK_BACK_CHARACTERS) : index]
