"""The kinds of character that transcripts are made of, and the tidying that comes before words are looked for.

The upper-case names that end in `_SET` are sets for the `regex` library's version 1 syntax.
"""

import regex

from lrmt.jobs.languages.encodings import unify_encodings

APOSTROPHE = "'"
# Unicode counts these apostrophes as letters: the modifier one, okina, half rings, saltillo and raised glottal stop.
APOSTROPHE_LETTERS = "ʼʻʽʾʿꞌꞋˀ"
APOSTROPHE_MARKS = "’‘‛`´′＇՚׳"
TYPED_CLICKS = {"ǀ": "|", "ǁ": "||", "ǂ": "#", "ǃ": "!"}
# The zero-width joiner and non-joiner, and Mongolian's counterparts, choose the shapes of the letters around them.
JOINERS = "\u200c\u200d\u180b\u180c\u180d\u180e\u180f"
ZERO_WIDTH_SPACE = "\u200b"

# Unicode's word-breaking rules add some modifier symbols, such as tone bars, to its letters. The signs that are listed
# are whole words of Burmese, Shan and Sindhi, although Unicode files them under punctuation and symbols.
WORD_SET = r"[\p{L}\p{M}\p{N}[\p{Word_Break=ALetter}&&\p{Sk}]၌၍၎၏႞႟۽۾]"
IDEOGRAPHIC_SET = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Yi}]&&\p{L}--\p{Word_Break=ALetter}]"
# These are the letters and marks of the scripts that put no spaces between words.
UNSPACED_SET = rf"[[[\p{{Line_Break=SA}}\p{{Javanese}}\p{{Balinese}}]&&[\p{{L}}\p{{M}}]]{IDEOGRAPHIC_SET}\p{{Yi}}]"


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Compiles a pattern that may hold this module's sets."""
    return regex.compile(pattern, regex.VERSION1)


_TATWEEL = "\u0640"
# Armenian writes its marks of emphasis, exclamation, question and abbreviation over a vowel inside the word.
_ARMENIAN_MARKS = "՛՜՞՟"
_SILENT = compile_pattern(
    rf"[[\p{{Cf}}\p{{Default_Ignorable_Code_Point}}{_TATWEEL}{_ARMENIAN_MARKS}]--[{JOINERS}{ZERO_WIDTH_SPACE}]]"
)
_ALPHABETIC_SET = r"[\p{Latin}\p{Greek}\p{Cyrillic}]"
# Alphabets have no use for joiners or zero-width spaces inside a word, so there they came with pasted text.
_STRAY_INVISIBLE = compile_pattern(
    rf"[{JOINERS}](?<!(?!{_ALPHABETIC_SET})\p{{L}}\p{{M}}{{0,4}}.)"
    rf"|{ZERO_WIDTH_SPACE}(?<={_ALPHABETIC_SET}\p{{M}}{{0,4}}.)(?={_ALPHABETIC_SET})"
)
# An editor puts brackets around a letter or two that the speaker swallowed, as in `kw[a]ti`.
_RESTORED_LETTERS = compile_pattern(r"\[(?|(?<=[\p{LC}\p{M}].)(\p{LC}{1,2})\]|(\p{LC}{1,2})\](?=\p{Ll}))")
_TAG = compile_pattern(r"\[[^\[\]]{1,60}\]|\{[^{}]{1,60}\}|(?<!<)<[^\s<>][^<>]{0,59}(?<!\s)>(?!>)")
_PLAIN_APOSTROPHES = str.maketrans(dict.fromkeys(APOSTROPHE_MARKS, APOSTROPHE))
# Two apostrophes are a typed quotation mark. Scripts without spaces use one only for that, and the dot between names.
_NOT_IN_A_WORD = compile_pattern(
    rf"''(?:(?<!{WORD_SET}..)|(?!{WORD_SET}))|['·](?:(?<=[{UNSPACED_SET}\p{{Tibetan}}].)|(?={UNSPACED_SET}))"
)
_TYPED_GERSHAYIM = compile_pattern(r'"(?<=\p{Hebrew}.)(?=\p{Hebrew})')


def tidy(text: str) -> str:
    """Returns the text with one encoding for each letter, and without tags or characters that are never spoken.

    Every punctuation mark that looks like an apostrophe becomes `'`. Case is left alone.
    """
    # Joiners are judged after the encodings are unified, because some old encodings of a letter end in one.
    text = _STRAY_INVISIBLE.sub("", unify_encodings(_SILENT.sub("", text)))
    text = _TAG.sub(" ", _RESTORED_LETTERS.sub(r"\1", text))
    return _TYPED_GERSHAYIM.sub("״", _NOT_IN_A_WORD.sub(" ", plain_apostrophes(text)))


def plain_apostrophes(text: str) -> str:
    """Returns the text with `'` for every punctuation mark that looks like it."""
    return text.translate(_PLAIN_APOSTROPHES)
