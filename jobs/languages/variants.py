"""Ways of typing the same text, which the checks for duplicates and leaks see through.

A plain spelling is only ever compared, and never stored or shown. So it may join letters that some language keeps
apart: two sentences that differ in nothing else are the same sentence for these checks.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.languages.characters import JoinedSentences, SequenceFinder
from lrmt.jobs.languages.encodings import forms_by_sign, replace_other_forms, unify_encodings
from lrmt.jobs.languages.word_characters import APOSTROPHE_LETTERS, APOSTROPHE_MARKS, TYPED_CLICKS

# These are letters or marks to Unicode, or become marks in NFKC, so replacing them changes a sentence's wording.
_LETTER_VARIANTS = {
    # The okina, the saltillo and the other apostrophe-like letters, and the accents that are typed in their place.
    **dict.fromkeys(APOSTROPHE_LETTERS + "ʹˈˊˋՙߴߵ´᾽᾿", "'"),
    **dict.fromkeys("ʺˮ", '"'),
    "ː": ":",
    "ꞏ": "·",
    **TYPED_CLICKS,
    "+": "ɨ",  # Keys leave out a plus sign, so the other direction would join words that differ in this vowel.
    # Tatweel and its N'Ko counterpart only stretch a word, and these marks only select a shape.
    **dict.fromkeys("\u0640\u07fa\u034f\u180b\u180c\u180d\u180f\ufe0e\ufe0f", ""),
    # Arabic, Persian and Urdu keyboards have different characters for yeh, kaf, heh and the digits.
    **dict.fromkeys("\u06cc\u0649", "\u064a"),
    "\u06a9": "\u0643",
    **dict.fromkeys("\u06c1\u06d5", "\u0647"),
    "\u06c0": "\u0647\u0654",
    "\u06c2": "\u0647\u0654",
    "\u06c3": "\u0629",
    **{chr(0x6F0 + digit): chr(0x660 + digit) for digit in range(10)},
    # Khmer's subscripts DA and TA have one shape, as do Myanmar's zero and WA, and its NYA and U.
    "\u17d2\u178a": "\u17d2\u178f",
    "\u1040": "\u101d",
    "\u1009": "\u1025",
    "\u09f7": "\u0964",  # This Bengali numeral is often typed for the danda.
    # Yiddish digraphs.
    "\u05f0": "\u05d5\u05d5",
    "\u05f1": "\u05d5\u05d9",
    "\u05f2": "\u05d9\u05d9",
    # Marks below a letter: the cedilla for Romanian's comma, a line for Yoruba's dot, and a minus sign for a macron.
    **dict(zip("șțȘȚ", "şţŞŢ", strict=True)),
    "\u0329": "\u0323",
    "\u0320": "\u0331",
    # Letters with a twin in another alphabet: schwa, Ewe's capital D, Chuvash's and Ossetian's vowels, palochka.
    **dict(zip("\u01dd\u04d9\u018e\u04d8", "əəƏƏ", strict=True)),
    **dict.fromkeys("\u00d0\u0189", "\u0110"),
    **dict.fromkeys("\u00f0\u0256", "\u0111"),
    **dict(zip("\u04d1\u04d7\u04ab\u04d5\u04d0\u04d6\u04aa\u04d4", "ăĕçæĂĔÇÆ", strict=True)),
    **dict.fromkeys("\u04c0\u04cf", "I"),
}
# Unicode does not count Ethiopic's doubled word separator as the end of a sentence.
_TYPED_FULL_STOPS = {"፡፡": "።"}
_PUNCTUATION_VARIANTS = {
    **dict.fromkeys(APOSTROPHE_MARKS, "'"),
    **dict.fromkeys("≠‡", "#"),
    "‖": "||",
    "꞉": ":",
    "\u0f0c": "\u0f0b",  # Tibetan's syllable mark has a form that forbids a line break.
    # Direction marks, joiners and invisible word separators.
    **dict.fromkeys("\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069", ""),
    **dict.fromkeys("\u200b\u200c\u200d\u2060\u180e", ""),
}
_VARIANTS = _LETTER_VARIANTS | _TYPED_FULL_STOPS | _PUNCTUATION_VARIANTS
_BY_LAST_CHARACTER = {ord(variant[-1]): variant for variant in _VARIANTS}
_PUNCTUATION, _LETTER, _ENCODING = 1, 2, 4  # These are the kinds of variant, as distinct bits.

# Hebrew and Arabic are written with or without these vowel marks.
_VOWEL_MARKS = re.compile("[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670]")
# Beside a Cyrillic letter, the digit, a Latin l or Ukrainian's capital I may be typed for the palochka.
_TYPED_PALOCHKA = re.compile("[1l\u0406](?:(?<=[\u0400-\u04ff].)|(?=[\u0400-\u04ff]))")
_FIRST_CYRILLIC, _LAST_VOWEL_MARK = 0x400, 0x670


class PlainSpellings(NamedTuple):
    """The plain spellings of some sentences."""

    texts: list[str]  # one for each sentence
    changed: set[int]  # the sentences that may differ from their plain spelling
    reworded: set[int]  # those of them in which more than punctuation and invisible characters may differ


def plain_spelling(text: str) -> str:
    """Returns the one spelling that all the ways of typing a text share, in NFC and with single spaces."""
    plain = unify_encodings(text)
    for variant, replacement in _VARIANTS.items():
        plain = plain.replace(variant, replacement)
    return _tidied(plain) or text


def plain_spellings(sentences: JoinedSentences) -> PlainSpellings:
    """Returns `plain_spelling` of sentences that are in NFC and have single spaces, many times faster."""
    positions, kinds = _variant_finder()(sentences)
    plain = _replace_variants(sentences, positions, kinds)

    # A sentence with a double encoding is done again, since its encodings must be unified first.
    unified = _unify_once(sentences, positions[kinds >= _ENCODING])
    if not unified:
        return plain
    again = JoinedSentences(list(unified.values()))
    positions, kinds = _variant_finder()(again)
    texts = _replace_variants(again, positions, kinds).texts
    for index in again.rows_containing(positions[kinds >= _ENCODING]):  # Few need a second round.
        texts[index] = plain_spelling(again.texts[index])
    for row, text in zip(unified, texts, strict=True):
        plain.texts[row] = text
    plain.changed.update(unified)
    plain.reworded.update(unified)
    return plain


def loose_spellings(sentences: JoinedSentences, plain: PlainSpellings) -> dict[int, str]:
    """Returns, by row, spellings that are close enough to show a leak, but not to drop a row as a duplicate.

    Vowel marks may be all that tells two rows apart. A single word keeps them, since a word list has many such pairs.
    """
    in_these_scripts = (sentences.codes >= _FIRST_CYRILLIC) & (sentences.codes <= _LAST_VOWEL_MARK)
    spellings = {}
    for row in np.flatnonzero(np.logical_or.reduceat(in_these_scripts, sentences.starts)).tolist():
        text = plain.texts[row]
        loose = _TYPED_PALOCHKA.sub("I", _VOWEL_MARKS.sub("", text) if " " in text else text)
        if loose != text:
            spellings[row] = _tidied(loose) or text
    return spellings


def with_real_full_stops(sentences: JoinedSentences) -> JoinedSentences:
    """Returns the sentences with a full stop that Unicode knows in place of each typed one."""
    return sentences.replace(_TYPED_FULL_STOPS)


def _unify_once(sentences: JoinedSentences, positions: NDArray[np.intp]) -> dict[int, str]:
    """Returns, by row, the sentences that one round of unifying changes. Signs of other forms end at `positions`."""
    signs = defaultdict(set)
    for row, position in zip(sentences.rows_of(positions).tolist(), positions.tolist(), strict=True):
        for sign in (sentences.joined[position], sentences.joined[position - 1 : position + 1]):
            if sign in forms_by_sign():
                signs[row].add(sign)
    unified = {row: replace_other_forms(sentences.texts[row], found) for row, found in signs.items()}
    return {row: text for row, text in unified.items() if text != sentences.texts[row]}


def _replace_variants(
    sentences: JoinedSentences, positions: NDArray[np.intp], kinds: NDArray[np.uint8]
) -> PlainSpellings:
    """Replaces the variants that end at `positions`, and leaves double encodings alone."""
    texts = list(sentences.texts)
    variants = positions[kinds % _ENCODING != 0]
    last_characters = sentences.codes[variants]
    present = {_BY_LAST_CHARACTER[code] for code in np.unique(last_characters).tolist()}
    untidy: set[int] = set()
    for variant in filter(present.__contains__, _VARIANTS):
        replacement = _VARIANTS[variant]
        rows = sentences.rows_containing(variants[last_characters == ord(variant[-1])])
        for row in rows:
            texts[row] = texts[row].replace(variant, replacement)
        if not replacement or variant in _LETTER_VARIANTS:
            untidy.update(rows)
    for row in untidy:
        texts[row] = _tidied(texts[row]) or sentences.texts[row]

    reworded = sentences.rows_containing(positions[kinds & _LETTER != 0])
    return PlainSpellings(texts, set(sentences.rows_containing(variants)), set(reworded))


def _tidied(text: str) -> str:
    """Removing a character may leave two spaces together, or a letter beside a mark that it combines with."""
    if "  " in text:
        text = " ".join(text.split())
    return unicodedata.normalize("NFC", text.strip())


@cache
def _variant_finder() -> SequenceFinder:
    kinds = dict.fromkeys(forms_by_sign(), _ENCODING)
    for variant in _VARIANTS:
        kinds[variant] = kinds.get(variant, 0) | (_LETTER if variant in _LETTER_VARIANTS else _PUNCTUATION)
    return SequenceFinder(kinds)
