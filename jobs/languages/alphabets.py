"""Which letters a language writes in the Latin script.

The source is the `gflanguages` package, which has CLDR's exemplar characters and those of many smaller languages.
"""

from functools import cache
from importlib import resources

from lrmt.jobs.languages.codes import normalised_tag, shortest_code
from lrmt.jobs.languages.scripts import LATIN, declared_script


@cache
def latin_letters(language: str) -> frozenset[str] | None:
    """Returns the letters of a language's Latin alphabet in lower case, or None if nothing is known of its alphabet.

    The set is empty if the code names another script, or if it names none and the language uses only others.
    """
    script = declared_script(language)
    if script not in (LATIN, None):
        return frozenset()
    code = shortest_code(language)
    records = {file.name: file for file in (resources.files("gflanguages") / "data" / "languages").iterdir()}
    region = normalised_tag(language).rpartition("-")[2].upper()  # Yoruba has ɛ and ɔ in Benin, but not in Nigeria.
    if latin := records.get(f"{code}_{LATIN}_{region}.textproto") or records.get(f"{code}_{LATIN}.textproto"):
        return _exemplar_characters(latin.read_text("utf-8")) or None
    if script is None and any(name.startswith(f"{code}_") for name in records):
        return frozenset()
    return None


def _exemplar_characters(record: str) -> frozenset[str]:
    # The package is slow to import. Its own loader is not used, because it parses every language's record.
    from gflanguages import LanguageProto, text_format  # type: ignore[import-untyped]

    language = text_format.Parse(record, LanguageProto())
    return frozenset(filter(str.isalpha, language.exemplar_chars.base.lower()))
