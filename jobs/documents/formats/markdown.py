"""Markdown. Each paragraph, heading and cell is replaced where it stands, and every other line is left as it is."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import yaml
from markdown_it.token import Token

from lrmt.jobs.documents.formats.document import Document, Text, without_line_end
from lrmt.jobs.documents.formats.html_page import translate_html
from lrmt.jobs.documents.formats.markdown_inline import parser, translate_inline

_READ_KEYS = {"title", "subtitle", "description", "summary"}
_TOML_FRONT_MATTER = re.compile(r"\+\+\+[ \t]*\r?\n.*?\n\+\+\+[ \t]*(?=\r?\n|\Z)", re.DOTALL)
# These are the syntax of GitHub and of site generators, which CommonMark takes for text: a task's box, the kind of a
# note, and a heading's anchor.
_FRAMED = re.compile(
    r"(\[[ xX]\]\s+|\[![A-Za-z]+\]\s*|(?:!!!|\?\?\?\+?|:::+)[^\n]*\s*|\[TOC\]|)(.*?)(\s\{:? ?[#.][^{}]*\}|\n:::+|)",
    re.DOTALL,
)
_LONGEST_FRONT_MATTER = 100_000


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def rewrite(document: Document) -> bytes:
    text = document.text()
    toml = _TOML_FRONT_MATTER.match(text.content)
    head = toml[0] if toml else ""
    body = text._replace(content=text.content.removeprefix(head))
    parts, done = [head], 0
    for edit in _edits(body, document):
        parts += [body.content[done : edit.start], edit.text]
        done = edit.end
    return text.encode("".join([*parts, body.content[done:]]))


def _edits(text: Text, document: Document) -> Iterator[_Edit]:
    """Yields the changes in the order of the file."""
    environment: dict[str, Any] = {}
    tokens = parser().parse(text.content, environment)
    lines = text.lines
    offsets = [0, *accumulate(map(len, lines))]
    done = 0
    for parent, token in pairwise([Token("root", "", 0), *tokens]):
        if not token.map or not token.content.strip():
            continue
        first, last = token.map
        if token.type == "front_matter":
            yield from _front_matter_edits(text.content[offsets[1] : offsets[last - 1]], offsets[1], document)
            continue
        content = token.content.strip()
        if token.type == "html_block":
            translated = translate_html(content, document)
        elif token.type == "inline" and (framed := _FRAMED.fullmatch(content)):
            translated = framed[1] + translate_inline(framed[2], environment, document) + framed[3]
        else:
            continue
        if parent.tag in ("td", "th"):
            content, translated = (cell.replace("|", "\\|") for cell in (content, translated))
            start = text.content.find(content, max(done, offsets[first]), offsets[first + 1])
            end = done = start + len(content)
        else:
            # The parser gives the lines without the quotation marks and bullets that start them.
            own_lines = content.split("\n")
            first += token.content[: token.content.index(content)].count("\n")
            last = first + len(own_lines) - 1
            start = offsets[first] + lines[first].rindex(own_lines[0].strip())
            end = offsets[last] + lines[last].rindex(own_lines[-1].strip()) + len(own_lines[-1].strip())
            margin = re.sub(r"[^>\s]", " ", text.content[offsets[first] : start])
            if len(own_lines) > 1 and (second := without_line_end(lines[first + 1])).endswith(own_lines[1]):
                margin = second.removesuffix(own_lines[1])
            content, translated = (each.replace("\n", text.newline + margin) for each in (content, translated))
        if translated != content and start >= 0:
            yield _Edit(start, end, translated)


def _front_matter_edits(source: str, offset: int, document: Document) -> Iterator[_Edit]:
    """Yields changes to the few settings that readers see. What is not YAML is left alone."""
    try:
        settings = yaml.compose(source, yaml.SafeLoader) if len(source) < _LONGEST_FRONT_MATTER else None
    except (yaml.YAMLError, RecursionError):
        return
    for key, node in settings.value if isinstance(settings, yaml.MappingNode) else []:
        if not (isinstance(key, yaml.ScalarNode) and isinstance(node, yaml.ScalarNode)) or key.value not in _READ_KEYS:
            continue
        start = node.start_mark.index
        written = source[start : node.end_mark.index].rstrip()
        # Other settings may refer to a value that has an anchor.
        if node.tag.endswith(":str") and not written.startswith("&"):
            translated = document.translate_text(node.value)
            if translated != node.value:
                yield _Edit(offset + start, offset + start + len(written), json.dumps(translated, ensure_ascii=False))
