"""Parsing language codes, and looking them up in ISO 639.

Users write a language as NLLB does (`twi_Latn`), as a BCP 47 tag (`ak-GH`), as a bare code (`tw`) or by name (`Twi`).
The `iso639` package is slow to import, so the functions that need it import it themselves.
"""

import difflib
import re
import unicodedata
from functools import cache

from lrmt.jobs.core.errors import InputError

_SEPARATOR = re.compile(r"[_-]")
_SCRIPT_CODE_LENGTH = 4
_TWO_OR_THREE_LETTER_CODES = ("pt1", "pt3")  # These are iso639's names for the parts of the standard.
_EVERY_KIND_OF_CODE = ("pt1", "pt2b", "pt2t", "pt3", "pt5")
_PRIVATE_USE = re.compile(r"x|q[a-t][a-z]")
# Models still use these codes, which ISO 639-1 has withdrawn or never had.
_CODES_OF_MODELS = ("in", "iw", "ji", "jw", "mo", "ns", "sh")
_LEAST_LIKENESS_OF_A_SLIP = 0.8
# ISO 15924 has these besides Unicode's scripts: variants, mixtures, scripts that are not encoded, and private codes.
_OTHER_SCRIPT_CODES = re.compile(
    "Afak|Aran|Blis|Chis|Cirt|Cyrs|Egyd|Egyh|Geok|Hanb|Hans|Hant|Hntl|Hrkt|Inds|Jamo|Jpan|Jurc|Kitl|Kore|Kpel|Latf|Latg"
    "|Leke|Loma|Maya|Moon|Nkdb|Nkgb|Pcun|Pelm|Phlv|Piqd|Psin|Ranj|Roro|Sara|Seal|Shui|Syre|Syrj|Syrn|Teng|Visp|Wole"
    "|Zmth|Zsye|Zsym|Zxxx|Qaa[a-z]|Qab[a-x]"
)
_COMMON_SCRIPT_CODES = ("Latn", "Arab", "Cyrl", "Deva", "Ethi", "Beng", "Hans", "Hant")
_LEAST_LIKENESS_OF_A_SCRIPT = 0.75
# NLLB's codes name one member of these macrolanguages, where programs know only the macrolanguage's code.
_USUAL_CODES = {"arb": "ar", "azj": "az", "cmn": "zh", "khk": "mn", "lvs": "lv", "npi": "ne", "ory": "or", "pbt": "ps"}
_USUAL_CODES |= {"pes": "fa", "plt": "mg", "swh": "sw", "uzn": "uz", "ydd": "yi", "zsm": "ms", "als": "sq"}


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


def code_of_name(name: str, larger_only: bool = False) -> str | None:
    """Returns the ISO 639-3 code for a language's whole English name, such as `Tok Pisin`, or None.

    With `larger_only`, only the languages of ISO 639-2 count.
    """
    code, is_larger = _codes_by_whole_name().get(_plain_name(name), (None, False))
    return code if is_larger or not larger_only else None


@cache
def _codes_by_whole_name() -> dict[str, tuple[str, bool]]:
    """Returns each name's code, and whether that is in ISO 639-2. A name that small languages share has none."""
    from iso639 import iter_langs

    by_name: dict[str, set[tuple[str, bool, bool]]] = {}
    for language in filter(lambda each: each.pt3, iter_langs()):
        for name in (language.name, *language.other_names()):
            plain = _plain_name(re.split(r" \(|, ", name)[0] if language.pt2t else name.partition(" (")[0])
            by_name.setdefault(plain, set()).add((language.pt3, bool(language.pt2t), bool(language.pt1)))
    codes = {}
    for name, found in by_name.items():
        # Modern Greek has a code of two letters, and so comes before Ancient Greek.
        first = [each for each in found if each[2]] or [each for each in found if each[1]] or list(found)
        if len(first) == 1:
            codes[name] = first[0][:2]
    return codes


def shortest_code(label: str) -> str:
    """Returns the code by which CLDR knows a language: `ee` for `ewe_Latn` or `Ewe`, but `gaa` for `gaa_Latn`.

    A label that names no language gives its language subtag.
    """
    from iso639 import Lang

    code = three_letter_code(label)
    if not code:
        return language_subtag(label)
    return Lang(code).pt1 or code


def usual_code(code: str) -> str:
    """Returns the code by which most programs know a language: `de` for `deu_Latn`, and `ne` for `npi_Deva`."""
    shortest = shortest_code(code)
    return _USUAL_CODES.get(shortest, shortest)


def require_known_language(code: str) -> None:
    """Raises InputError, with a suggestion, for a mistyped code or name such as `twii`.

    Any region or dialect may follow the language and its script. A private-use code is allowed. So is a name with a
    capital that ISO 639 lacks, such as Wixarika, unless it looks like a slip for one that it has.
    """
    subtag = language_subtag(code)
    if _is_code(subtag):
        _require_known_script(code)
        return
    if _plain_name(subtag) in _codes_by_name():
        return
    nearest = _nearest_code(subtag)
    is_own_name = code.istitle() and len(subtag) > 3 and not script_subtag(code)
    if is_own_name and not nearest:
        return
    message = f"'{code}' is not a language's code or name."
    if nearest:
        message += f" Did you mean '{nearest}{code.strip()[len(subtag) :]}' ({english_name(nearest)})?"
    raise InputError(
        f"{message} Use an ISO 639 code, as in twi_Latn. For a language that has none, use one from qaa to qtz."
    )


def _require_known_script(code: str) -> None:
    """Raises InputError if the second part of a code has the form of a script's code, but is not in ISO 15924."""
    from fontTools.unicodedata import Scripts  # type: ignore[import-untyped]

    script = next(iter(_SEPARATOR.split(code.strip())[1:]), "")
    if not re.fullmatch("[A-Z][a-z]{3}", script) or script in Scripts.NAMES or _OTHER_SCRIPT_CODES.fullmatch(script):
        return
    message = f"'{script}' in '{code}' is not a script's code."
    for known in (_COMMON_SCRIPT_CODES, Scripts.NAMES):
        if nearest := difflib.get_close_matches(script, known, 1, _LEAST_LIKENESS_OF_A_SCRIPT):
            message += f" Did you mean '{code.replace(script, nearest[0])}'?"
            break
    raise InputError(f"{message} Use an ISO 15924 code, as in twi_Latn. A dialect may follow it: twi_Latn_asante.")


def _is_code(subtag: str) -> bool:
    from iso639 import Lang, is_language
    from iso639.exceptions import DeprecatedLanguageValue, InvalidLanguageValue

    if _PRIVATE_USE.fullmatch(subtag) or subtag in _CODES_OF_MODELS or is_language(subtag, _EVERY_KIND_OF_CODE):
        return True
    try:
        Lang(subtag)
    except DeprecatedLanguageValue:
        return True  # NLLB has codes, such as `ajp`, that have since been withdrawn.
    except InvalidLanguageValue:
        pass
    return False


def _plain_name(name: str) -> str:
    """Returns the letters of a name in lower case, without accents."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFD", name.casefold())))


@cache
def _codes_by_name() -> dict[str, str]:
    """Returns a code for each language's name, and for each word of a longer one: people call Modern Greek "Greek"."""
    from iso639 import iter_langs

    larger_first = sorted(iter_langs(), key=lambda each: not each.pt2t)
    names = [(name, each.pt3 or each.pt5) for each in larger_first for name in (each.name, *each.other_names())]
    words = [(word, code) for name, code in names for word in re.split(r"[ -]", name)]
    codes: dict[str, str] = {}
    for name, code in names + words:
        if len(plain := _plain_name(name)) > 3:
            codes.setdefault(plain, code)
    return codes


def _nearest_code(subtag: str) -> str | None:
    """Returns the code of the language whose code or name is a slip away, preferring the larger languages."""
    from iso639 import iter_langs

    languages = [each for each in iter_langs() if each.pt3]
    larger = {each.pt3: each.pt3 for each in languages if each.pt2t}
    larger_names = {name: code for name, code in _codes_by_name().items() if code in larger}
    everything = {each.pt3: each.pt3 for each in languages} | _codes_by_name()
    for codes in (larger, larger_names, everything):
        alike = [each for each in codes if abs(len(each) - len(subtag)) <= 1 and each[0] == subtag[:1]]
        if nearest := difflib.get_close_matches(_plain_name(subtag), alike, 1, _LEAST_LIKENESS_OF_A_SLIP):
            return codes[nearest[0]]
    return None
