"""The reader of gettext's PO catalogues, in which programs are translated."""

import gettext
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import webencodings

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.bilingual import Languages, side_order, warn_of_unfinished
from lrmt.jobs.data.readers.columns import ColumnSpec, MissingColumnError, Row
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import File

CREDITS = {"translator-credits", "translator_credits", "Your names", "Your emails"}  # Translators sign in these.
_MANY = 5  # The plural form for this number stands for the English plural. Many languages have a dual for 2.
# polib ends a line at each of these, which would cut a message in two. They all become spaces later anyway.
_NOT_LINE_ENDS = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")
# polib takes the last character of a line for its closing quote, so it would silently lose a letter.
_UNCLOSED_QUOTE = re.compile(r'^[ \t]*(?:msg\S+[ \t]+)?"(?:[^"\\\n]|\\.)*$', re.MULTILINE)
DECLARED_CHARSET = re.compile(r'^"Content-Type:.*?charset=(?!(?:us-)?ascii)([\w-]+)', re.MULTILINE | re.IGNORECASE)


@register_reader(".po", pattern=r'^msgid[ \t]+".*\n(?:[ \t]*".*\n)*(?:msgstr|msgid_plural)\b', needs_whole_file=True)
def read_po(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields a row for each message, and another for its plural. Fuzzy and obsolete messages are left out."""
    catalogue = parse_catalogue(_in_declared_encoding(file).whole_text(), file)
    # By gettext's convention, messages are written in English.
    languages = Languages(catalogue.metadata.get("X-Source-Language", "en"), catalogue.metadata.get("Language", ""))
    order = side_order(languages, spec, file)
    if order is None:
        raise MissingColumnError(f"{file} has the columns {languages}. Give `columns` as those, or leave it out.")
    if "X-Source-Language" not in catalogue.metadata:
        spec.headings[order.index(0)] = "source"  # A convention is too little for a warning of swapped columns.
    singular, plural = plural_forms(catalogue.metadata.get("Plural-Forms", ""))
    fuzzy_lines = []
    for entry in catalogue:
        if entry.obsolete or not entry.msgid or entry.msgid in CREDITS:
            continue
        line = max(entry.linenum, 1)  # polib gives 0 for a message at the very start.
        if entry.fuzzy:
            fuzzy_lines.append(line)
            continue
        pairs = [(entry.msgid, entry.msgstr_plural.get(singular, entry.msgstr))]
        if entry.msgid_plural and plural != singular:
            pairs.append((entry.msgid_plural, entry.msgstr_plural.get(plural, "")))
        for pair in pairs:
            yield line, pair[order[0]], pair[order[1]]
    warn_of_unfinished(fuzzy_lines, "fuzzy", spec, file)


def parse_catalogue(text: str, file: object) -> Any:
    """Returns polib's catalogue for a text whose lines end in LF. Raises InputError if it is not sound."""
    import polib  # type: ignore[import-untyped]

    text = _NOT_LINE_ENDS.sub(" ", text)
    if unclosed := _UNCLOSED_QUOTE.search(text):
        line = text.count("\n", 0, unclosed.start()) + 1
        raise InputError(f"{file}, line {line}: a closing double quote is missing")
    try:
        # polib opens a string that is a file's name, and the last line break keeps this one from being such a name.
        return polib.pofile(text + "\n", encoding="utf-8")
    except (OSError, ValueError) as error:
        raise InputError(f"{file} is not a sound PO catalogue: {error}") from None


def _in_declared_encoding(file: File) -> File:
    """Returns the file with the encoding that its header names, unless the user named one or the file is UTF-8."""
    declared = DECLARED_CHARSET.search(file.first_text)
    if file.encoding != "utf-8" or not declared or webencodings.lookup(declared[1]) in (None, webencodings.UTF8):
        return file
    return file if is_utf_8(file.whole_bytes()) else replace(file, encoding=declared[1])


def is_utf_8(content: bytes) -> bool:
    """An editor that saves a catalogue as UTF-8 leaves the header as it was, so the header alone cannot tell."""
    try:
        content.decode("utf-8")
    except UnicodeDecodeError:
        return False
    return True


def plural_forms(header: str) -> tuple[int, int]:
    """Returns which translation is for one thing, and which for many. In Arabic, the first is for none."""
    try:
        form_for = gettext.c2py(header.partition("plural=")[2].partition(";")[0])
        return form_for(1), form_for(_MANY)
    except (ValueError, ArithmeticError):
        return 0, 1
