"""Telling which language a column holds, from its heading or its words, without guessing."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from lrmt.jobs.data.readers.headings import heading_words, is_language_tag, is_ordinary_heading_word
from lrmt.jobs.languages.builtin import recognise_language
from lrmt.jobs.languages.codes import (
    code_of_name,
    is_major_language_code,
    related_subtags,
    script_subtag,
    three_letter_code,
)
from lrmt.jobs.languages.scripts import main_script

# Each of these is also the code of some small language.
_FILE_ENDINGS = {"txt", "csv", "tsv", "dev", "val", "raw", "tok", "out", "hyp", "col", "eaf", "srt", "vtt", "sfm"}
# NLLB names these scripts by the mixture that a language is written in.
_SCRIPT_OF_LANGUAGE = {"jpn": "Jpan", "kor": "Hang", "zho": "Hans", "cmn": "Hans", "yue": "Hant"}


def languages_of_columns(labels: Sequence[str], columns: Sequence[Sequence[str]]) -> list[str | None]:
    """Returns a code such as `twi_Latn` for each column, or None where nothing tells. `labels` are their headings."""
    named = [language_in_heading(label) for label in labels]
    recognised = list(map(recognise_language, columns))
    if len(columns) == 2 and any(are_alike(recognised[side], named[1 - side]) for side in (0, 1)):
        # Some published corpora have their headings the wrong way round.
        is_confirmed = any(map(are_alike, recognised, named))
        named = named if is_confirmed else named[::-1]
    codes: list[str | None] = []
    for name, guess, column in zip(named, recognised, columns, strict=True):
        is_sure = recognised.count(guess) == 1 and not any(are_alike(guess, other) for other in named)
        code = name or (guess if is_sure else None)
        codes.append(code and with_script(code, column))
    return [code if codes.count(code) == 1 else None for code in codes]


def label_of_file(location: str) -> str:
    """Returns the part of an aligned file's name that may name its language: `es` of train.es.txt, or `Twi`."""
    stem, *endings = PurePosixPath(location).name.split(".")
    endings = [each for each in endings if each.lower() not in _FILE_ENDINGS and is_language_tag(each)]
    return endings[-1] if endings else re.sub(r"^(train|dev|test)[_-]", "", stem)


def with_script(language: str, sentences: Sequence[str]) -> str:
    """Returns `twi_Latn` for `Twi`, `tw` or `twi`. A code with more parts, or that ISO 639 lacks, stays as it is."""
    if script_subtag(language) or (is_language_tag(language) and not language.isalpha()):
        return language
    code = code_of_name(language)
    if is_language_tag(language):
        code = _code_or_name(language.lower(), language.istitle()) or three_letter_code(language)
    script = _SCRIPT_OF_LANGUAGE.get(code or "") or main_script(" ".join(sentences))
    return f"{code}_{script}" if code and script else language


def are_alike(first: str | None, second: str | None) -> bool:
    """Returns whether two codes are of one language, or of a language and its macrolanguage."""
    return bool(first and second and (related_subtags(first) & related_subtags(second)) - {""})


def _code_or_name(word: str, is_capitalised: bool) -> str | None:
    """A short word may be one language's code and another's name, as `ga` is. Returns None if either is likely."""
    as_code, as_name = three_letter_code(word), code_of_name(word)
    if as_name in (None, as_code):
        return as_code
    if code_of_name(word, larger_only=True):
        return as_name if is_capitalised else None
    return as_code if is_major_language_code(word) and (len(word) == 2 or not is_capitalised) else None


def language_in_heading(heading: str) -> str | None:
    """Returns the code that a heading such as `hch_Latn`, `Kinyarwanda` or `Text (Tok Pisin)` gives."""
    if script_subtag(heading) and is_language_tag(heading):
        return heading
    if is_language_tag(heading) and len(parts := re.split(r"[_-]", heading)) > 1 and len(parts[-1]) == 2:
        return three_letter_code(heading)  # The last part is a region, as in en-US.
    words = [word for word in heading_words(heading) if not is_ordinary_heading_word(word) and word.isalpha()]
    if not words:
        return None
    if len(words) == 1 and words[0] not in _FILE_ENDINGS and is_language_tag(words[0]):
        return _code_or_name(words[0], is_capitalised=words[0].title() in heading)
    if code := code_of_name(" ".join(words)):
        return code
    larger = {code for word in words if (code := code_of_name(word, larger_only=True))}
    return larger.pop() if len(larger) == 1 else None
