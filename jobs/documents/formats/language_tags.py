"""Naming a language in a document, as browsers, word processors and translators' tools expect."""

from fontTools.unicodedata import script_horizontal_direction  # type: ignore[import-untyped]

from lrmt.jobs.languages.codes import language_subtag, related_subtags, shortest_code, usual_code
from lrmt.jobs.languages.scripts import declared_script


def language_tag(code: str) -> str:
    """Returns a BCP 47 tag: `de` for `deu_Latn`, and `zh-Hant` for `zho_Hant`.

    The script is named only for Chinese, where it decides the font, since the text itself shows any other.
    """
    language = usual_code(code)
    script = declared_script(code)
    return f"{language}-{script}" if script in ("Hans", "Hant") else language


def names_language(label: str, code: str) -> bool:
    """Tells whether a label such as `de-AT` or `German` stands for a language, or for its macrolanguage."""
    label = label.partition("@")[0]  # gettext has labels such as `sr@latin`.
    return bool(label.strip()) and language_subtag(shortest_code(label) or label) in related_subtags(code)


def is_right_to_left(code: str) -> bool:
    """Tells whether a code names a script that is written from right to left."""
    script = declared_script(code)
    return script is not None and script_horizontal_direction(script, "LTR") == "RTL"
