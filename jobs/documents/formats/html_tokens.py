"""Cutting HTML into tags and text that together are exactly the source, so that a page can be changed in place."""

import html
import re
from collections.abc import Mapping
from html.parser import HTMLParser
from itertools import pairwise
from typing import Literal, NamedTuple

from lrmt.jobs.core.errors import InputError

Kind = Literal["start", "end", "empty", "text", "other"]

_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
_NOT_PROSE = {"code", "kbd", "samp", "var", "tt", "pre", "script", "style", "svg", "math", "textarea", "rt", "rp"}
_NAME = re.compile(r"<[^\s/>]+")
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/=>]*)(?:\s*=+\s*(?:'[^']*'|"[^"]*"|[^>\s]*))?""")


class Token(NamedTuple):
    kind: Kind  # An `empty` element has no end tag, and `other` is a comment or a declaration.
    source: str
    name: str
    attributes: Mapping[str, str]

    @property
    def is_protected(self) -> bool:
        """Whether it is the tag of an element whose content is not to be translated."""
        classes = self.attributes.get("class", "").split()
        return (
            self.name in _NOT_PROSE or self.attributes.get("translate", "").lower() == "no" or "notranslate" in classes
        )

    def with_attributes(self, values: Mapping[str, str]) -> str:
        """Returns the tag's source with these attributes set, and with the rest exactly as it is written."""
        missing = {name: value for name, value in values.items() if self.attributes.get(name) != value}
        opening = _NAME.match(self.source)
        if not missing or not opening:
            return self.source

        def replaced(attribute: re.Match[str]) -> str:
            name = attribute[1].lower()
            return f'{attribute[1]}="{html.escape(missing.pop(name))}"' if name in missing else attribute[0]

        rest = _ATTRIBUTE.sub(replaced, self.source[opening.end() :])
        return opening[0] + "".join(f' {name}="{html.escape(value)}"' for name, value in missing.items()) + rest


def tokenize(source: str, file_name: str) -> list[Token]:
    """Returns the tokens of a page or of a fragment. A tag that is never finished is `other`, to the end."""
    scanner = _Scanner(source)
    try:
        # The parser holds back final text until it sees a tag. `close` would release it too, but that takes quadratic
        # time over unfinished tags in some versions of Python.
        scanner.feed(source + "<")
    except AssertionError:
        raise InputError(f"{file_name}, line {scanner.getpos()[0]}: a declaration that is not HTML") from None
    scanner.note("other")
    starts = [*scanner.starts, len(source)]
    return [
        token._replace(source=source[start:end])
        for token, (start, end) in zip(scanner.tokens, pairwise(starts), strict=True)
        if start < end
    ]


class _Scanner(HTMLParser):
    """Notes where each token starts."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.tokens: list[Token] = [Token("other", "", "", {})]
        self.starts = [0]
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", source))]

    def note(self, kind: Kind, name: str = "", attributes: list[tuple[str, str | None]] | None = None) -> None:
        line, column = self.getpos()
        self.starts.append(self._line_starts[line - 1] + column)
        # Of two attributes with one name, browsers take the first.
        self.tokens.append(Token(kind, "", name, {key: value or "" for key, value in reversed(attributes or [])}))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.note("empty" if tag in _VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.note("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self.note("end", tag)

    def handle_data(self, data: str) -> None:
        if self.tokens[-1].kind != "text":
            self.note("text")

    def handle_comment(self, data: str) -> None:
        self.note("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]
