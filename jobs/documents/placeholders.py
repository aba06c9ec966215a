"""Finding in plain text what must not be translated: placeholders, tags, addresses and code."""

import re
from collections import deque
from collections.abc import Iterator

import regex

from lrmt.jobs.documents.segments import LINK, Mark, Placeholder, Role, Segment, joined

OBJECT = "\ufffc"  # While text is searched, this stands for a mark that takes up room.
# An address ends at a space, at a quotation mark, and where a script without spaces takes over.
_IN_ADDRESS = rf"""[^\s<>"`()\[\]{OBJECT}\p{{Pi}}\p{{Pf}}\p{{LB=SA}}\p{{ea=W}}\p{{ea=F}}]"""
_NOT_AFTER_LATIN = r"(?<![\p{Latin}\d_])"
# Every repetition is bounded or possessive, so that a search takes time in proportion to the text.
_PLACEHOLDER = regex.compile(
    rf"""
      (?P<code> (?<![\w`]) (?P<ticks>`{{1,3}}+) [^`\s] [^`\n]{{0,500}}+ (?<!\s) (?P=ticks) (?![\w`])
              | <(?P<element>code|kbd|samp|tt|pre)\b[^<>]{{0,500}}+> (?s:.){{0,500}}? </(?P=element)> )
    | (?P<comment> <!-- (?s:.){{0,500}}? --> )
    | (?P<tag> <(?P<slash>/)? (?P<name>[A-Za-z][A-Za-z\d:_.-]{{0,40}}+|\d{{1,2}}(?=/?>))
               (?: \s++ (?=/?>|[\w:@.\s-]{{1,80}}+=) [^<>]{{0,2000}}+ | / )? > )
    | (?P<address> {_NOT_AFTER_LATIN} (?: [A-Za-z][A-Za-z\d+]{{1,15}}+:// | www\.(?=\w) | mailto:(?=\w) )
                   (?: {_IN_ADDRESS} | \({_IN_ADDRESS}{{0,200}}+\) )+ (?<![\p{{Terminal_Punctuation}}'*_~…])
                 | (?<![A-Za-z\d_.+-]) [A-Za-z\d][A-Za-z\d_.+-]{{0,63}}+ @ [A-Za-z\d-]++ (?:\.[A-Za-z\d-]++)++
                 | (?<![\w.@/-]) (?:[a-z\d-]{{2,63}}+\.){{1,4}} (?:com|org|net|edu|gov) (?:\.[a-z]{{2}})?
                   (?![\w-]) (?: /{_IN_ADDRESS}* (?<![\p{{Terminal_Punctuation}}'*_~…]) )?
                 | (?<![^\s(\[>"'\p{{Pi}}]) (?: --[a-z]{{2,}}+ (?:-[a-z\d]++)*+        # an option of a command
                                         | (?:~|\.\.?|/[a-z]++) (?:/\.?[A-Za-z\d_-]++(?:\.[A-Za-z\d]++)*+)++
                                         | [A-Z]:(?:\\[A-Za-z\d_-]++(?:\.[A-Za-z\d]++)*+)++ )
                 | (?<![\w$]) \$[A-Za-z_][A-Za-z\d_]++ )
    | (?P<template> \{{\{{ [^\n]{{0,300}}? \}}\}}\}}? | \{{% [^\n]{{0,300}}? %\}} )
    | (?P<braces> [$%\#]? \{{ (?: \s?[$-][\w-]{{1,60}}+\s? | [\w.\[\]\#-]{{0,60}}+ (?:![rsa])? (?::[^{{}}\s]{{0,30}}+)?
                              | \w{{1,60}}+ ,\s* (?:plural|select|selectordinal|number|date|time)\b
                                (?: [^{{}}] | \{{ (?:[^{{}}]|\{{[^{{}}]{{0,80}}+\}}){{0,300}}+ \}} ){{0,300}}+ ) \}} )
    | (?P<style> \{{\\ [^{{}}]{{0,200}}+ \}} )                                       # as in subtitles
    | (?P<percent> %% | (?! (?<=\d) %-?\p{{L}}{{2}} )                                # but not "100%sure"
                   % (?: (?P<key> \([\w.-]{{1,60}}+\) | \d{{1,2}}\$ )? [-+\#0']{{0,3}} (?:\d{{1,3}}|\*)?
                         (?:\.(?:\d{{1,3}}|\*))? (?: (?:hh?|ll?|[Ljzt]) (?=[diouxXfeg]) )? [A-Za-z@]
                       | (?P<key> [1-9] (?!\d) ) ) )
    | (?P<entity> &(?:[A-Za-z][A-Za-z\d]{{1,30}}+|\#\d{{1,7}}|\#[xX][\dA-Fa-f]{{1,6}}); )
    | (?P<escape> \\[nt] )
    """,
    regex.VERBOSE,
)
# Most lines have none of these signs, and this search is many times quicker than the one above.
_SIGN = re.compile(r"[`<{%@$&\\/]|--|www\.|mailto:|\.(?:com|org|net|edu|gov)")
_BREAKING_TAGS = {"br", "hr", "p", "div", "li", "ul", "ol", "tr", "td", "th", "h1", "h2", "h3", "h4", "h5", "h6"}
# A line break before a small letter only wraps a sentence. Tabs and runs of spaces lay text out in columns.
_LAYOUT = regex.compile(r"(?P<wrap>(?<=[\p{L}\p{M},]) ?\r?\n(?=\p{Ll}))|\s*[\n\r\t]\s*|[ ]{2,}|\s+(*SKIP)(*FAIL)")


def find_placeholders(text: str) -> list[regex.Match[str]]:
    """Returns a match for each placeholder, whose `lastgroup` names its kind."""
    return list(_PLACEHOLDER.finditer(text)) if _SIGN.search(text) else []


def placeholder_at(text: str, start: int, end: int) -> regex.Match[str] | None:
    """Returns the placeholder that starts exactly at `start`, if there is one."""
    return _PLACEHOLDER.match(text, start, end)


def with_placeholders(segment: Segment) -> Segment:
    """Returns the segment with a Placeholder in place of each one in its text."""
    marked: Segment = []
    for piece in _with_placeholders_unbroken(segment):
        if isinstance(piece, Mark):
            marked.append(piece)
            continue
        end = 0
        for match in find_placeholders(piece):
            marked += [piece[end : match.start()], _as_mark(match)]
            end = match.end()
        marked.append(piece[end:])
    return _with_lone_tags_as_words(joined(marked))


def with_layout(text: str) -> Segment:
    """Returns a segment in which the line breaks, tabs and columns of a plain text are marks."""
    segment: Segment = []
    end = 0
    for match in _LAYOUT.finditer(text):
        segment.append(text[end : match.start()])
        if match["wrap"]:
            segment += [Mark(Role.POINT, match[0], "wrap"), " "]
        else:
            segment.append(Mark(Role.BREAK, match[0]))
        end = match.end()
    return joined([*segment, text[end:]])


def laid_out(segment: Segment) -> str:
    """Returns the text of a segment that came from `with_layout`."""
    texts = [piece if isinstance(piece, str) else piece.content for piece in segment]
    for index, piece in enumerate(segment):
        if isinstance(piece, Mark) and piece.name == "wrap":
            for neighbour, strip in ((index - 1, str.rstrip), (index + 1, str.lstrip)):
                if 0 <= neighbour < len(segment) and isinstance(segment[neighbour], str):
                    texts[neighbour] = strip(texts[neighbour])
    return "".join(texts)


def searchable(piece: str | Mark) -> str:
    """Returns what a piece adds to the text in which placeholders are looked for."""
    if isinstance(piece, str):
        return piece
    if isinstance(piece, Placeholder):
        return str(piece.content)
    return OBJECT if piece.role in (Role.WORD, Role.BREAK) else ""


def _as_mark(match: regex.Match[str]) -> Placeholder:
    text, kind = match[0], match.lastgroup
    if kind == "tag":
        name = match["name"].lower()
        if name in _BREAKING_TAGS:
            return Placeholder(Role.BREAK, text)
        if text.endswith("/>"):
            return Placeholder(Role.WORD, text)
        return Placeholder(Role.CLOSE if match["slash"] else Role.OPEN, text, f"<{name}>")
    if kind == "escape":
        return Placeholder(Role.BREAK, text)
    if kind in ("comment", "style"):
        return Placeholder(Role.POINT, text)
    is_unnamed = (kind == "percent" and not match["key"] and text != "%%") or text.startswith(("{}", "{:", "{!", "{%"))
    return Placeholder(Role.WORD, text, is_positional=is_unnamed)


def _with_lone_tags_as_words(segment: Segment) -> Segment:
    """A tag that nothing closes, such as `<file>`, stands for a word."""
    closed = {piece.name for piece in segment if isinstance(piece, Placeholder) and piece.role is Role.CLOSE}
    return [
        Placeholder(Role.WORD, piece.content, is_positional=True)
        if isinstance(piece, Placeholder) and piece.role is Role.OPEN and piece.name not in closed
        else piece
        for piece in segment
    ]


def _with_placeholders_unbroken(segment: Segment) -> Segment:
    """Moves any mark that lies inside a placeholder to its end. Word processors cut text into runs anywhere."""
    matches = deque(find_placeholders("".join(map(searchable, segment))))
    if not matches or len(segment) == 1:
        return joined(segment)

    def pieces() -> Iterator[str | Mark]:
        offset = 0
        held: list[Mark] = []
        for piece in segment:
            while matches and matches[0].end() <= offset:
                matches.popleft()
            is_inside = bool(matches) and matches[0].start() < offset
            length = len(searchable(piece))
            if isinstance(piece, str) and held:
                rest = matches[0].end() - offset
                yield piece[:rest]
                if rest <= length:
                    yield from held
                    yield piece[rest:]
                    held = []
            elif isinstance(piece, str) or not is_inside:
                yield piece
            elif length or (piece.role is Role.CLOSE and piece.name == LINK):
                yield from [*held, piece]  # An address ends with its link, and nothing runs across an object.
                held = []
                matches.popleft()
            else:
                held.append(piece)
            offset += length

    return joined(pieces())
