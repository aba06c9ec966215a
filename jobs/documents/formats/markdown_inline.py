"""The running text of Markdown: reading a paragraph as a segment, and writing its translation."""

import re
from collections import ChainMap, Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from lrmt.jobs.documents.formats.document import Document
from lrmt.jobs.documents.formats.html_page import inline_mark
from lrmt.jobs.documents.formats.html_tokens import tokenize
from lrmt.jobs.documents.placeholders import find_placeholders, placeholder_at
from lrmt.jobs.documents.segments import LINK, Mark, Role, Segment, joined

_Rule = Callable[[StateInline, bool], bool]
_SCHEME = re.compile(r"[A-Za-z][A-Za-z\d+]{1,15}$")
_UNTRANSLATED_ELEMENT = re.compile(
    r"""<(\w+)\s[^<>]{0,300}(?:translate=["']?no|notranslate)[^<>]{0,300}>.{0,2000}?</\1>""", re.DOTALL
)
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]<~$]|!\Z|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_SYNTAX = re.compile(r"^(\d*)((?<!\d)[#>+=:-]|(?<=\d)[.)](?!\S))|(?<= )()(#)(?=#*$)", re.MULTILINE)
_ESCAPE = re.compile(r"\\|&#?\w+;|#$")  # These would be read as other text, or be dropped from a heading.
_EMPHASIS = {"em", "strong", "s"}


@cache
def parser() -> MarkdownIt:
    """Returns a parser of CommonMark with GitHub's additions, whose tokens tell how links and code are written."""
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    markdown.use(front_matter_plugin).use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    markdown.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    rules = markdown.inline.ruler
    for name, rule in zip(rules.get_active_rules(), rules.getRules(""), strict=True):
        if name in ("backticks", "link", "image", "autolink", "footnote_ref", "math_inline"):
            rules.at(name, _noting_source(rule))
    rules.after("text", "verbatim", _verbatim)
    return markdown


def translate_inline(content: str, environment: dict[str, Any], document: Document) -> str:
    """Translates a paragraph, a heading or a cell. `environment` holds the file's link references."""
    tokens = _inline_tokens(content, environment)
    translated = document.translate(_segment(tokens, environment, document))
    if translated is None:
        return content
    # The plainest way of writing it that reads back as the same markup is the one that is kept.
    wanted = _markup(tokens)
    has_escapes = any(isinstance(piece, str) and _ESCAPE.search(piece) for piece in translated)
    for escape in dict.fromkeys((has_escapes, True)):
        written = _written(translated, escape, emphasis_as_html=False)
        blocks = parser().parse(written, {"references": ChainMap({}, environment.get("references", {}))})
        is_one_paragraph = [block.type for block in blocks] == ["paragraph_open", "inline", "paragraph_close"]
        if is_one_paragraph and _markup(blocks[1].children or []) == wanted:
            return written
    return _written(translated, escape=True, emphasis_as_html=True)  # Asterisks do not work next to some punctuation.


def _noting_source(rule: _Rule) -> _Rule:
    """Makes a rule note, on the last token that it adds, all the text that it has read."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        matched = rule(state, silent)
        if matched and len(state.tokens) > count:
            token = state.tokens[-1]
            token.meta["source"] = state.src[start : state.pos]
            if rule in (rules_inline.link, rules_inline.image):
                bracket = state.src.index("[", start)
                end = state.md.helpers.parseLinkLabel(state, bracket)
                label, target = state.src[bracket + 1 : end], state.src[end + 1 : state.pos]
                token.meta["target"] = f"[{label}]" if target in ("", "[]") else target  # The label will change.
        return matched

    return noting


def _verbatim(state: StateInline, silent: bool) -> bool:
    """Reads an address, a template's tag or an element of code whole, so that its underscores are not emphasis."""
    if silent or state.src[state.pos] not in ":{<":
        return False
    scheme = _SCHEME.search(state.pending[-16:]) if state.src.startswith("://", state.pos) else None
    before = scheme[0] if scheme else ""
    start = state.pos - len(before)
    found = placeholder_at(state.src, start, state.posMax)
    if found and found.lastgroup in ("address", "template", "code"):
        end = found.end()
    elif element := _UNTRANSLATED_ELEMENT.match(state.src, start, state.posMax):
        end = element.end()
    else:
        return False
    state.pending = state.pending.removesuffix(before)
    state.push("verbatim", "", 0).meta["source"] = state.src[start:end]
    state.pos = end
    return True


def _inline_tokens(content: str, environment: dict[str, Any]) -> list[Token]:
    return parser().parseInline(content, environment)[0].children or []


def _segment(tokens: Sequence[Token], environment: dict[str, Any], document: Document) -> Segment:
    segment: Segment = []
    in_autolink = False
    for token in tokens:
        if token.markup == "autolink":
            in_autolink = token.nesting > 0
            segment += [] if in_autolink else [Mark(Role.WORD, token.meta["source"])]
        elif not in_autolink:
            segment.append(_piece(token, environment, document))
    return joined(segment)


def _piece(token: Token, environment: dict[str, Any], document: Document) -> str | Mark:
    match token.type:
        case "text":
            return token.content
        case "softbreak":
            return " "
        case "hardbreak":
            return Mark(Role.BREAK, "  \n")
        case "link_open":
            return Mark(Role.OPEN, "[", LINK)
        case "link_close":
            return Mark(Role.CLOSE, "]" + token.meta["target"], LINK)
        case "image":
            description = translate_inline(token.content, environment, document)
            return Mark(Role.POINT, f"![{description}]{token.meta['target']}")
        case "footnote_ref":
            return Mark(Role.POINT, token.meta["source"])
        case "html_inline":
            return inline_mark(tokenize(token.content, document.name)[0]._replace(source=token.content), document)
    if token.tag in _EMPHASIS:
        return Mark(Role.OPEN if token.nesting > 0 else Role.CLOSE, token.markup, f"markdown {token.tag}")
    return Mark(Role.WORD, token.meta["source"])


def _markup(tokens: Sequence[Token]) -> Counter[str]:
    """Counts the links, code, tags and emphasis. It leaves out descriptions and attributes, which are translated."""

    def essence(token: Token) -> str:
        if token.type == "html_inline":
            return token.content.split()[0]
        return f"{token.type} {token.meta.get('target') or token.meta.get('source')}"

    return Counter(essence(token) for token in tokens if token.type not in ("text", "softbreak"))


def _written(segment: Segment, escape: bool, emphasis_as_html: bool) -> str:
    parts = []
    for piece in segment:
        if isinstance(piece, str):
            parts.append(_escaped(piece) if escape else piece)
        elif emphasis_as_html and piece.name.startswith("markdown "):
            parts.append(f"<{'/' if piece.role is Role.CLOSE else ''}{piece.name.removeprefix('markdown ')}>")
        else:
            parts.append(piece.content)
    written = "".join(parts)
    if not escape:
        return written
    return _BLOCK_SYNTAX.sub(lambda sign: f"{sign[1] or ''}\\{sign[2] or sign[4]}", written)


def _escaped(text: str) -> str:
    """Puts a backslash before whatever could be read as markup, except in placeholders that cannot be."""
    parts, done = [], 0
    for match in find_placeholders(text):
        if match.lastgroup in ("percent", "braces") and "*" not in match[0] and "<" not in match[0]:
            parts += [_INLINE_SYNTAX.sub(r"\\\g<0>", text[done : match.start()]), match[0]]
            done = match.end()
    return "".join([*parts, _INLINE_SYNTAX.sub(r"\\\g<0>", text[done:])])
