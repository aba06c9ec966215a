"""gettext's catalogues. Messages without a translation get one that is marked fuzzy, and other lines do not change."""

import re
from typing import Any

import polib  # type: ignore[import-untyped]

from lrmt.jobs.data.readers.po import CREDITS, DECLARED_CHARSET, is_utf_8, parse_catalogue, plural_forms
from lrmt.jobs.documents.formats.document import Document, line_end, without_line_end
from lrmt.jobs.documents.formats.language_tags import language_tag, names_language
from lrmt.jobs.documents.placeholders import find_placeholders

_HEADER_BYTES = 1 << 16
_USUAL_PLURALS = "nplurals=2; plural=(n != 1);"  # gettext assumes these where a catalogue names none.
_PERCENT_FORMATS = {"c-format", "python-format", "php-format", "perl-format", "objc-format", "javascript-format"}
# A menu's item has a sign before the letter that is its shortcut, as in `_File` and `Save &As`.
_SHORTCUT = re.compile(r"(?:[^_&\n]{0,40} )?(?:[^\W_]{0,20}(?=&)|[A-Z]?[a-z]{0,20}(?=_))([_&])([^\W_])[^_&\n]{0,40}")
_NOT_A_SHORTCUT = re.compile(r"[A-Z]&[A-Z]|(?<![A-Za-z])[a-z]+_[a-z]")  # as in `Q&A` and `file_name`


def rewrite(document: Document) -> bytes:
    charset = DECLARED_CHARSET.search(document.data[:_HEADER_BYTES].decode("latin-1"))
    text = document.text(charset[1] if charset and not is_utf_8(document.data) else None)
    lines = text.lines
    catalogue = parse_catalogue("\n".join(map(without_line_end, lines)), document.name)
    entries = [entry for entry in catalogue if entry.msgid and not entry.obsolete]
    untranslated = [entry for entry in entries if not entry.msgstr and not any(entry.msgstr_plural.values())]
    document.kept = len(entries) - len(untranslated)
    document.refuse_other_language(catalogue.metadata.get("Language", ""))
    if not untranslated:
        return document.data
    header = _new_header(catalogue.metadata, any(entry.msgid_plural for entry in untranslated), document)
    plurals = (catalogue.metadata | header).get("Plural-Forms", "")
    for entry in untranslated:
        if entry.msgid not in CREDITS:
            _fill(lines, entry, _translations(entry, plurals, document), text.newline)
    if header:
        _write_header(lines, catalogue.metadata | header, text.newline)
    # gettext reads neither UTF-16 nor a byte-order mark.
    return "".join(lines).encode()


def _new_header(metadata: dict[str, str], needs_plurals: bool, document: Document) -> dict[str, str]:
    """Returns the header's fields that must change."""
    fields = {}
    if not names_language(metadata.get("Language", ""), document.direction.target):
        fields["Language"] = language_tag(document.direction.target).replace("-", "_")
    if "charset=utf-8" not in metadata.get("Content-Type", "").lower():
        fields["Content-Type"] = "text/plain; charset=UTF-8"
    plurals = metadata.get("Plural-Forms", "")
    if (plurals or needs_plurals) and not _count_of_forms(plurals):
        fields["Plural-Forms"] = _USUAL_PLURALS
    return fields


def _count_of_forms(plurals: str) -> int:
    count = re.search(r"nplurals\s*=\s*(\d)\b", plurals)
    return int(count[1]) if count else 0


def _translations(entry: Any, plurals: str, document: Document) -> dict[str, str]:
    """Returns the text for each of an entry's `msgstr` keywords."""
    has_format = not _PERCENT_FORMATS.isdisjoint(entry.flags)
    singular = _translate(entry.msgid, has_format, document)
    if not entry.msgid_plural:
        return {"msgstr": singular}
    plural = _translate(entry.msgid_plural, has_format, document)
    for_one, for_many = plural_forms(plurals)
    forms = range(_count_of_forms(plurals))
    return {f"msgstr[{form}]": singular if form == for_one != for_many else plural for form in forms}


def _translate(message: str, has_format: bool, document: Document) -> str:
    shortcut = _SHORTCUT.fullmatch(message)
    if not shortcut or find_placeholders(message) or _NOT_A_SHORTCUT.search(message):
        translation = document.translate_text(message)
        return _with_percent_signs_doubled(translation) if has_format and translation != message else translation
    sign, letter = shortcut.groups()
    plain = message.replace(sign, "")
    translation = document.translate_text(plain)
    if translation == plain:
        return message
    place = re.search(re.escape(letter), translation, re.IGNORECASE) or re.search(r"\w|$", translation)
    start = place.start() if place else 0
    return translation[:start] + sign + translation[start:]


def _with_percent_signs_doubled(text: str) -> str:
    """A model may write `%` for "per cent", which a program would take for the start of a placeholder."""
    parts, done = [], 0
    for match in find_placeholders(text):
        parts += [text[done : match.start()].replace("%", "%%"), match[0]]
        done = match.end()
    return "".join([*parts, text[done:].replace("%", "%%")])


def _fill(lines: list[str], entry: Any, translations: dict[str, str], newline: str) -> None:
    """Replaces an entry's empty `msgstr` lines and flags it. No line changes its number, so later entries are found."""
    start = max(entry.linenum - 1, 0)
    keyword = _next_line(lines, start, "msg")
    _replace_translations(lines, keyword, translations, newline)
    if entry.fuzzy:
        return
    comments = range(start, keyword)
    flags = next((number for number in comments if lines[number].startswith("#,")), None)
    if flags is None:
        place = next((number for number in comments if lines[number].startswith("#|")), keyword)
        lines[place] = f"#, fuzzy{newline}{lines[place]}"
    else:
        lines[flags] = f"#, fuzzy,{lines[flags].removeprefix('#,')}"


def _write_header(lines: list[str], fields: dict[str, str], newline: str) -> None:
    header = {"msgstr": "".join(f"{name}: {value}\n" for name, value in fields.items())}
    first = _next_line(lines, 0, "msg")
    following = "".join(lines[first : first + 2])
    if re.match(r'\s*msgid\s+""\s+msgstr', following):
        _replace_translations(lines, first, header, newline)
    else:
        lines.insert(0, newline.join(['msgid ""', *_field("msgstr", header["msgstr"]), "", ""]))


def _replace_translations(lines: list[str], start: int, translations: dict[str, str], newline: str) -> None:
    first = last = _next_line(lines, start, "msgstr")
    if first == len(lines):
        return
    while last + 1 < len(lines) and lines[last + 1].lstrip().startswith(('"', "msgstr")):
        last += 1
    written = newline.join(line for keyword, text in translations.items() for line in _field(keyword, text))
    lines[first : last + 1] = [written + line_end(lines[last]), *[""] * (last - first)]


def _next_line(lines: list[str], start: int, keyword: str) -> int:
    return next((each for each in range(start, len(lines)) if lines[each].lstrip().startswith(keyword)), len(lines))


def _field(keyword: str, text: str) -> list[str]:
    """Returns the lines of a keyword and its text, which is broken after each of its own line ends."""
    parts = [f'"{polib.escape(part)}"' for part in re.findall(r"[^\n]*\n|[^\n]+", text) or [""]]
    return [f"{keyword} {parts[0]}"] if len(parts) == 1 else [f'{keyword} ""', *parts]
