"""Telling whether a word before a period is an abbreviation, by its shape and by the lists of the sentencex library."""

import unicodedata
from functools import lru_cache

import regex
import sentencex

from lrmt.jobs.languages.codes import is_english, language_subtag

_SYLLABLE = r"(?:\p{L}\p{M}*)"
_DOTTED = regex.compile(rf"(?:{_SYLLABLE}{{1,4}}\.)+{_SYLLABLE}{{1,2}}")  # Examples are U.S, Ph.D, ዓ.ም and यू.एस.
# In a Brahmic script, a lone consonant is a syllable, and may be a word such as Sinhala's ය.
_INITIAL = regex.compile(r"\p{Lu}\p{M}*|[^\P{Lo}\p{InSC=Consonant}\p{Hangul}\p{Han}]")
_TITLE = regex.compile(r"[A-Z][a-z]|[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{2,3}")  # Examples are Bi, Bw and Dkt.
# These stand before names, and have neither that shape nor a place in all the library's lists. They are model-written.
_BEFORE_NAMES = regex.compile("v|vs|Alh|Amb|Dra|EE|Engr?|Ing|Lic|Mhe|Sra|Srta|डॉ|डा|प्रो|श्री|ডা|ດຣ")
_ET_CETERA = frozenset(["etc", "ecc", "usw"])  # Before a capital, these mostly do end their sentence.
_FINAL_VOWEL = regex.compile(r"\p{L}\p{M}*[aeiouɛɔəɨʉ]\p{M}*$")
_SPACED_ABBREVIATION = regex.compile(r"\s\p{L}{1,3}\.")  # This is the second half of "a. C." or "z. B.".
_CAPITALISED_WORD = regex.compile(r"\W*(\p{Lu}\w*)")
_ANY_NAME = "Kofi"  # It stands for a next word that does not show whether a sentence begins.
_LONGEST_LISTED = 8
_LONGEST_UNLISTED = 4
# These are the other languages that the library has lists for. Loading ISO 639 to find their codes would slow down
# every short translation.
_LIBRARY_CODES = {
    "bul": "bg",
    "cat": "ca",
    "dan": "da",
    "deu": "de",
    "ell": "el",
    "fin": "fi",
    "fra": "fr",
    "ita": "it",
    "kaz": "kk",
    "nld": "nl",
    "pol": "pl",
    "por": "pt",
    "rus": "ru",
    "slk": "sk",
    "spa": "es",
    "ukr": "uk",
}
# The library's lists for these scripts are mostly the names of Latin letters, which all their languages use.
_LANGUAGE_OF_SCRIPT = {
    "ARABIC": "ar",
    "BENGALI": "bn",
    "DEVANAGARI": "hi",
    "GUJARATI": "gu",
    "GURMUKHI": "pa",
    "KANNADA": "kn",
    "MALAYALAM": "ml",
    "TAMIL": "ta",
    "TELUGU": "te",
}


def is_abbreviation(word: str, language: str, after: str = "") -> bool:
    """Tells whether a sentence goes on after a word and its period, although the text `after` could begin a new one."""
    found = _CAPITALISED_WORD.match(after)
    next_word = found[1] if found else _ANY_NAME
    if _has_abbreviation_shape(word, after):
        # An English sentence may end in "U.S.", and the library knows the words with which the next would begin.
        return not (is_english(language) and _library_cuts("en", "U.S", next_word))
    if not word or len(word) > _LONGEST_LISTED or word.isupper() or word in _ET_CETERA:
        return False
    if word.islower() and _ends_in_vowel(word):
        return False  # The library lists "no", "me" and "via", which are more often ordinary words.
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script in _LANGUAGE_OF_SCRIPT:
        return not _library_cuts(_LANGUAGE_OF_SCRIPT[script], word, next_word)
    if not _library_cuts("en", word, next_word):
        # English titles are found in every language, but its other abbreviations may be words there.
        return is_english(language) or word.istitle()
    subtag = language_subtag(language)
    code = _LIBRARY_CODES.get(subtag, subtag)
    return code in _LIBRARY_CODES.values() and not _library_cuts(code, word, next_word)


def is_surely_whole(word: str, language: str) -> bool:
    """Tells whether a word is on no list, and is long or ends in a vowel, as few abbreviations do."""
    if not word or word[-1].isdigit() or is_abbreviation(word, language):
        return False
    if len(word) > _LONGEST_LISTED:
        return True
    return (len(word) > _LONGEST_UNLISTED or _ends_in_vowel(word)) and _library_cuts("en", word, _ANY_NAME)


def _ends_in_vowel(word: str) -> bool:
    return bool(_FINAL_VOWEL.search(unicodedata.normalize("NFD", word)))


def _has_abbreviation_shape(word: str, after: str) -> bool:
    if len(word) == 1 and word.isalpha() and _SPACED_ABBREVIATION.match(after):
        return True
    return any(shape.fullmatch(word) for shape in (_DOTTED, _INITIAL, _TITLE, _BEFORE_NAMES))


@lru_cache(maxsize=4096)
def _library_cuts(code: str, word: str, next_word: str) -> bool:
    """The library does not give out its lists, so it is asked about a short text that holds the two words."""
    return len(sentencex.segment(code, f"It was the {word}. {next_word} is here")) > 1
