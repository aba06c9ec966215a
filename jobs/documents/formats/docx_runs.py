"""The runs of a Word paragraph: reading them as a segment, and making new ones for its translation.

Word cuts text into runs wherever it was edited or checked for spelling. Runs that look alike are read as one, and
those that differ from most of the paragraph become spans.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from copy import deepcopy
from itertools import groupby
from typing import NamedTuple

from lxml import etree  # type: ignore[import-untyped]

from lrmt.jobs.documents.formats.xml_files import XML, Element, in_namespace_of, local_name
from lrmt.jobs.documents.segments import LINK, Mark, Role, Segment

_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "sdtContent", "dir", "bdo"}
_PROPERTIES = {"pPr", "rPr", "sdtPr", "sdtEndPr", "smartTagPr", "customXmlPr"}
_OUT_OF_DATE = {"proofErr", "lastRenderedPageBreak", "softHyphen"}  # These describe words that are about to change.
_NOT_SEEN = {"lang", "noProof"}
_BREAKS = {"br", "cr", "tab", "ptab"}
_WORDS = {"fldSimple", "oMath", "sym", "object", "ruby", "pgNum"}
_CODE_STYLES = {"code", "codechar", "htmlcode", "htmlkeyboard", "htmlpreformatted", "htmlpreformattedchar"}
_CODE_STYLES |= {"sourcecode", "sourcetext", "verbatimchar", "preformattedtext", "inlinecode", "codeblock"}


class _Item(NamedTuple):
    """One thing that a run holds, with the run's properties."""

    element: Element
    properties: Element | None


class _Edge(NamedTuple):
    """The start or the end of an element that holds runs, such as a link."""

    element: Element
    is_start: bool


class _Style(NamedTuple):
    """The start of text that has these properties."""

    properties: Element | None


_Part = _Item | _Edge | Element  # An element by itself lies between runs, as a bookmark does.


def has_code_style(properties: Element | None) -> bool:
    """Tells whether the properties of a run or a paragraph name a style that is used for code."""
    styles = [] if properties is None else properties.iterchildren("{*}rStyle", "{*}pStyle")
    return any(each.get(in_namespace_of(each, "val"), "").lower() in _CODE_STYLES for each in styles)


class Paragraph:
    """A paragraph's `segment`. The content of each of its marks is a _Style, or a list of parts."""

    def __init__(self, element: Element) -> None:
        self._element = element
        pieces = list(_with_fields_whole(list(_parts(element))))
        lengths: Counter[Hashable] = Counter()
        styles: dict[Hashable, Element | None] = {}
        for piece in pieces:
            if isinstance(piece, _Item):
                look = _look(piece.properties)
                # A link's own look must not spread to the words around it.
                lengths[look] += len(_text(piece)) * (1 if _is_in_link(piece) else 1000)
                styles.setdefault(look, piece.properties)
        usual = lengths.most_common(1)[0][0] if lengths else None
        self._usual_properties = styles.get(usual)
        self.segment: Segment = []
        for look, group in groupby(pieces, lambda each: _look(each.properties) if isinstance(each, _Item) else None):
            run = [_text(each) if isinstance(each, _Item) else each for each in group]
            if look is not None and look != usual:
                run = [Mark(Role.OPEN, _Style(styles[look]), "style"), *run, Mark(Role.CLOSE, [], "style")]
            self.segment += run

    def write(self, segment: Segment) -> None:
        """Replaces the paragraph's content. Pictures and the like are moved, so text boxes in them stay the same."""
        path = [_emptied(self._element)]
        styles = [self._usual_properties]
        for piece in segment:
            if isinstance(piece, str):
                text = etree.SubElement(_new_run(path[-1], styles[-1]), in_namespace_of(self._element, "t"))
                text.text = piece
                text.set(f"{XML}space", "preserve")
            elif piece.name == "style":
                styles = [*styles, piece.content.properties] if piece.role is Role.OPEN else styles[:-1]
            else:
                for part in piece.content:
                    if isinstance(part, _Item):
                        _new_run(path[-1], part.properties).append(part.element)
                    elif not isinstance(part, _Edge):
                        path[-1].append(part)
                    elif part.is_start:
                        path[-1].append(_emptied(part.element))
                        path.append(part.element)
                    else:
                        path.pop()


def _parts(parent: Element) -> Iterator[_Part]:
    for child in parent:
        name = local_name(child)
        if name == "r" and child.tag == in_namespace_of(parent, "r"):
            properties = child.find("{*}rPr")
            yield from (_Item(each, properties) for each in child if local_name(each) not in {"rPr", *_OUT_OF_DATE})
        elif name in _CONTAINERS:
            yield from (_Edge(child, True), *_parts(child), _Edge(child, False))
        elif name not in _PROPERTIES and name not in _OUT_OF_DATE:
            yield child


def _with_fields_whole(parts: list[_Part]) -> Iterator[_Item | Mark]:
    """Yields the items of text, and marks for the rest. Word computes a field's text, unless the field is a link."""
    ends, unclosed = {}, []
    for index, part in enumerate(parts):
        if _field_stage(part) == "begin":
            unclosed.append(index)
        elif _field_stage(part) == "end" and unclosed:
            ends[unclosed.pop()] = index
    link_ends = set()
    index = 0
    while index < len(parts):
        part, stop = parts[index], index + 1
        if _field_stage(part) == "begin":
            end = ends.get(index, len(parts) - 1)
            shown = next((each + 1 for each in range(index, end) if _field_stage(parts[each]) == "separate"), end + 1)
            instruction = "".join(each.element.text or "" for each in parts[index:shown] if isinstance(each, _Item))
            if index not in ends:  # It goes on in later paragraphs, as a table of contents does.
                role, stop = Role.BREAK, shown
            elif instruction.strip().startswith("HYPERLINK") and shown <= end:
                role, stop = Role.OPEN, shown
                link_ends.add(end)
            else:
                role, stop = Role.WORD if shown <= end or "PAGE" in instruction else Role.POINT, end + 1
            edges = [each.is_start for each in parts[index:stop] if isinstance(each, _Edge)]
            # Nothing may move across a field that starts inside a container and ends outside it.
            yield Mark(role if not edges else Role.BREAK, parts[index:stop], LINK if role is Role.OPEN else "")
        elif index in link_ends:
            yield Mark(Role.CLOSE, [part], LINK)
        else:
            yield _piece(part)
        index = stop


def _piece(part: _Part) -> _Item | Mark:
    if isinstance(part, _Edge):
        name = local_name(part.element)
        return Mark(Role.OPEN if part.is_start else Role.CLOSE, [part], LINK if name == "hyperlink" else name)
    name = local_name(part.element if isinstance(part, _Item) else part)
    if isinstance(part, _Item) and name in ("t", "noBreakHyphen"):
        return Mark(Role.WORD, [part]) if has_code_style(part.properties) else part
    if name in _BREAKS or name in ("fldChar", "instrText"):
        return Mark(Role.BREAK, [part])
    return Mark(Role.WORD if name in _WORDS else Role.POINT, [part])


def _field_stage(part: _Part) -> str | None:
    if isinstance(part, _Item) and local_name(part.element) == "fldChar":
        return str(part.element.get(in_namespace_of(part.element, "fldCharType")))
    return None


def _text(item: _Item) -> str:
    return "\u2011" if local_name(item.element) == "noBreakHyphen" else item.element.text or ""


def _is_in_link(item: _Item) -> bool:
    return next(item.element.iterancestors("{*}hyperlink"), None) is not None


def _look(properties: Element | None) -> Hashable:
    """Returns a value that is equal for runs that look alike."""
    elements = [] if properties is None else properties.iterdescendants(etree.Element)
    settings = ((local_name(each), {k: v for k, v in each.items() if not k.endswith("}hint")}) for each in elements)
    return frozenset(
        (name, frozenset(values.items()))
        for name, values in settings
        if name not in _NOT_SEEN and (values or name != "rFonts")
    )


def _emptied(container: Element) -> Element:
    container[:] = [child for child in container if local_name(child) in _PROPERTIES]
    return container


def _new_run(parent: Element, properties: Element | None) -> Element:
    run = etree.SubElement(parent, in_namespace_of(parent, "r"))
    if properties is not None:
        run.append(deepcopy(properties))
    return run
