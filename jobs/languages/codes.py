"""Parsing language codes, and looking them up in ISO 639.

Users write a language as NLLB does (`twi_Latn`), as a BCP 47 tag (`ak-GH`), as a bare code (`tw`) or by name (`Twi`).
The `iso639` package is slow to import, so the functions that need it import it themselves.
"""

import re

_SEPARATOR = re.compile(r"[_-]")
_SCRIPT_CODE_LENGTH = 4
_TWO_OR_THREE_LETTER_CODES = ("pt1", "pt3")  # These are iso639's names for the parts of the standard.


def language_subtag(code: str) -> str:
    """Returns the part of a code that names the language, in lower case: `twi` for `twi_Latn`, `ak` for `ak-GH`."""
    return _SEPARATOR.split(code.strip())[0].lower()


def script_subtag(code: str) -> str | None:
    """Returns the ISO 15924 code that ends an NLLB-style code, such as `Deva` for `npi_Deva`, or None.

    Only its form is checked. `scripts.declared_script` also checks that Unicode has such a script.
    """
    last = code.rpartition("_")[2]
    if len(last) == _SCRIPT_CODE_LENGTH and last.istitle():
        return last
    return None


def normalised_tag(code: str) -> str:
    """Returns a spelling in which equal tags compare equal: `en-us` for both `en_US` and `EN-us`."""
    return code.strip().casefold().replace("_", "-")


def is_english(code: str) -> bool:
    """Tells whether the code is one of English, in any script or region."""
    return language_subtag(code) in ("en", "eng")


def three_letter_code(label: str) -> str | None:
    """Returns the ISO 639-3 code for a label such as `Spanish`, `es` or `spa_Latn`, or None if it names no language."""
    from iso639 import Lang, is_language

    subtag = language_subtag(label)
    for spelling in (subtag, subtag.title()):
        if is_language(spelling):
            return Lang(spelling).pt3
    return None


def two_letter_code(code: str) -> str:
    """Returns the ISO 639-1 code of the language, or else of its macrolanguage: `ne` for `npi_Deva`.

    If neither has one, or the code is not in ISO 639, its language subtag is returned.
    """
    from iso639 import Lang, is_language

    subtag = language_subtag(code)
    if not is_language(subtag, _TWO_OR_THREE_LETTER_CODES):
        return subtag
    language = Lang(subtag)
    for candidate in (language, language.macro()):
        if candidate and candidate.pt1:
            return candidate.pt1
    return subtag


def english_name(code: str) -> str | None:
    """Returns the language's name, such as `German` for `deu_Latn` or `de`, or None if the code is not in ISO 639."""
    from iso639 import Lang, is_language

    subtag = language_subtag(code)
    if not is_language(subtag, _TWO_OR_THREE_LETTER_CODES):
        return None
    return Lang(subtag).name.partition(" (")[0]  # The standard has names such as "Nepali (individual language)".


def related_subtags(code: str) -> set[str]:
    """Returns the language subtags of the same language, its macrolanguage and its members (Akan includes Twi)."""
    from iso639 import Lang, is_language

    subtag = language_subtag(code)
    related = {subtag}
    for spelling in (subtag, subtag.title()):
        if is_language(spelling):
            language = Lang(spelling)
            for relative in (language, language.macro(), *language.individuals()):
                if relative:
                    related |= {relative.pt1, relative.pt3}
    return related


def is_major_language_code(word: str) -> bool:
    """Tells whether a lower-case word is a code in ISO 639-1 or 639-2, which list the few hundred larger languages."""
    from iso639 import is_language

    return is_language(word, ("pt1", "pt2t", "pt2b"))


def is_major_language_name(word: str) -> bool:
    """Tells whether a word is the English name of a language in ISO 639-2.

    The thousands of smaller languages are left out, because they have names such as Day and One.
    """
    from iso639 import Lang, is_language

    name = word.title()
    return is_language(name, "name") and bool(Lang(name).pt2t)
