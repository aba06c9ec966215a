"""HTML. Only the text, the attributes that people read and the page's language change."""

import html
import re
from collections.abc import Iterator

from lrmt.jobs.documents.formats.document import Document
from lrmt.jobs.documents.formats.html_tokens import Token, tokenize
from lrmt.jobs.documents.formats.language_tags import is_right_to_left, language_tag, names_language
from lrmt.jobs.documents.placeholders import find_placeholders
from lrmt.jobs.documents.segments import Mark, Role, Segment, text_of

# A sentence runs on through these elements. Any other tag ends it.
_INLINE = {"a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i", "img", "ins"}
_INLINE |= {"kbd", "mark", "math", "q", "rp", "rt", "ruby", "s", "samp", "small", "span", "strike", "strong", "sub"}
_INLINE |= {"sup", "svg", "time", "tt", "u", "var", "wbr"}
# The end tag of these may be left out, in which case a start tag of the same group ends them.
_SELF_ENDING = [{"p"}, {"li"}, {"dt", "dd"}, {"td", "th"}, {"tr"}, {"option"}, {"rt", "rp"}]
_READ_ATTRIBUTES = ("alt", "title", "placeholder", "aria-label", "label")
_READ_METADATA = {"description", "og:title", "og:description", "twitter:title", "twitter:description"}
_CHARSET = re.compile(rb"""<(?:meta|\?xml)\b[^<>]*?(?:charset|encoding)\s*=\s*["']?(?!utf-16)([\w-]+)""", re.IGNORECASE)
_CHARSET_BYTES = 4096


def rewrite(document: Document) -> bytes:
    declared = _CHARSET.search(document.data[:_CHARSET_BYTES])
    text = document.text(declared[1].decode() if declared else None)
    page = translate_html(text.content, document)
    # The page keeps the encoding that it declares. HTML can write any letter that the encoding lacks as a number.
    return text.byte_order_mark + page.encode(text.codec, "xmlcharrefreplace")


def translate_html(source: str, document: Document) -> str:
    """Translates a page or a fragment."""
    return "".join(_translated_parts(tokenize(source, document.name), document))


def inline_mark(token: Token, document: Document) -> Mark:
    """Returns the mark for a tag or a comment that stands in running text."""
    source = _translated_tag(token, document)
    if token.kind == "other" or token.name in ("wbr", "img"):
        return Mark(Role.POINT, source)
    if token.name not in _INLINE or token.kind == "empty":
        return Mark(Role.BREAK, source)
    return Mark(Role.OPEN if token.kind == "start" else Role.CLOSE, source, token.name)


def _translated_parts(tokens: list[Token], document: Document) -> Iterator[str]:
    segment: Segment = []
    sources: list[str] = []  # These are the segment as it is written, with its entities.
    index = 0
    while index < len(tokens):
        token = tokens[index]
        end = index + 1
        piece: str | Mark
        if token.kind == "text":
            piece = html.unescape(token.source)
        elif token.kind == "start" and token.is_protected:
            end = _end_of_element(tokens, index)
            role = Role.POINT if token.name in ("rt", "rp", "svg") else Role.WORD
            piece = Mark(role if token.name in _INLINE else Role.BREAK, "".join(t.source for t in tokens[index:end]))
        else:
            piece = inline_mark(token, document)
        index = end
        if isinstance(piece, Mark) and piece.name == "a" and piece.role is Role.OPEN and _ends_link(segment):
            yield _written(segment, sources, document)  # Links with no words between them are the items of a menu.
            segment, sources = [], []
        if isinstance(piece, Mark) and piece.role is Role.BREAK:
            yield _written(segment, sources, document) + piece.content
            segment, sources = [], []
        else:
            segment.append(piece)
            sources.append(token.source if isinstance(piece, str) else piece.content)
    yield _written(segment, sources, document)


def _ends_link(segment: Segment) -> bool:
    """Tells whether a segment ends with a link, and perhaps a separator such as a bar."""
    for piece in reversed(segment[-2:]):
        if isinstance(piece, Mark):
            return piece.name == "a" and piece.role is Role.CLOSE
        if piece.strip() not in ("", "|", "·", "•", "/", "»", ">"):
            return False
    return False


def _written(segment: Segment, sources: list[str], document: Document) -> str:
    translated = document.translate(segment)
    if translated is None:
        return "".join(sources)
    # A template's `{% if a > b %}` must stay as it is written, and so must `&gt;` in the same place.
    as_written = {
        html.unescape(match[0]): match[0]
        for piece, source in zip(segment, sources, strict=True)
        if isinstance(piece, str)
        for match in find_placeholders(source)
        if match.lastgroup in ("template", "address")
    }
    return text_of([_escaped(piece, as_written) if isinstance(piece, str) else piece for piece in translated])


def _escaped(text: str, as_written: dict[str, str]) -> str:
    parts, done = [], 0
    for match in find_placeholders(text):
        if match[0] in as_written:
            parts += [html.escape(text[done : match.start()], quote=False), as_written[match[0]]]
            done = match.end()
    return "".join([*parts, html.escape(text[done:], quote=False)])


def _end_of_element(tokens: list[Token], start: int) -> int:
    """Returns the index after the element that starts at `start`. Without an end tag, it ends with its parent."""
    name = tokens[start].name
    siblings = next((group for group in _SELF_ENDING if name in group), set())
    unclosed: dict[str, int] = {}
    for index in range(start + 1, len(tokens)):
        token = tokens[index]
        if token.kind == "start":
            if token.name in siblings and not any(map(unclosed.get, ("ul", "ol", "dl", "table"))):
                return index
            unclosed[token.name] = unclosed.get(token.name, 0) + 1
        elif token.kind == "end":
            if unclosed.get(token.name):
                unclosed[token.name] -= 1
            elif token.name == name:
                return index + 1
            elif token.name not in _INLINE and token.name != "br":
                return index
    return len(tokens)


def _translated_tag(token: Token, document: Document) -> str:
    attributes = token.attributes
    if token.kind not in ("start", "empty") or token.is_protected:
        return token.source
    names = [name for name in _READ_ATTRIBUTES if name in attributes]
    if token.name == "meta" and attributes.get("name", attributes.get("property", "")).lower() in _READ_METADATA:
        names.append("content")
    # A named button sends its value to the server, which expects it as it is.
    if token.name == "input" and attributes.get("type") in ("button", "submit", "reset") and "name" not in attributes:
        names.append("value")
    values = {name: document.translate_text(attributes[name]) for name in names if name in attributes}
    return token.with_attributes(values | _language_attributes(token, document))


def _language_attributes(token: Token, document: Document) -> dict[str, str]:
    """Relabels the page, and any element that is labelled with the language that is being replaced."""
    source, target = document.direction
    labels = [name for name in ("lang", "xml:lang") if name in token.attributes]
    if token.name != "html":
        labels = [name for name in labels if names_language(token.attributes[name], source)]
    values = dict.fromkeys(labels or (["lang"] if token.name == "html" else []), language_tag(target))
    old, new = ("rtl" if is_right_to_left(code) else "ltr" for code in (source, target))
    if old != new and (token.name == "html" or token.attributes.get("dir", "").lower() == old):
        values["dir"] = new
    return values
