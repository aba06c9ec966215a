"""XLIFF 1.2 and 2. A unit without a translation gets one whose state asks for a review."""

from copy import deepcopy

from lxml import etree  # type: ignore[import-untyped]

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.formats.document import Document
from lrmt.jobs.documents.formats.language_tags import language_tag, names_language
from lrmt.jobs.documents.formats.xml_files import XML, Element, in_namespace_of, local_name, parse_xml, xml_bytes
from lrmt.jobs.documents.placeholders import laid_out, with_layout
from lrmt.jobs.documents.segments import Mark, Role, Segment

_CONTAINERS = {"g", "mrk", "pc"}
_STARTS = {"bpt", "bx", "sc", "sm"}
_ENDS = {"ept", "ex", "ec", "em"}
_UNTRANSLATED_STATES = {"new", "needs-translation", "initial"}
_REVIEW_IN_VERSION_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
# Version 2 has no state for a draft, and tools take `translated` to mean that the text is ready for use.
_REVIEW_IN_VERSION_2 = {"state": "initial", "subState": "lrmt:needs-review"}


def rewrite(document: Document) -> bytes:
    root = parse_xml(document.data, document.name)
    if local_name(root) != "xliff":
        raise InputError(f"{document.name} is not XLIFF, since its root element is <{local_name(root)}>")
    as_read = etree.tostring(root)
    is_version_2 = root.get("version", "").startswith("2")
    attribute = "trgLang" if is_version_2 else "target-language"
    for scope in [root] if is_version_2 else root.iterfind("{*}file"):
        kept_before = document.kept
        for unit in list(scope.iter(in_namespace_of(root, "segment" if is_version_2 else "trans-unit"))):
            if _is_translatable(unit):
                _fill(unit, is_version_2, document)
        if document.kept > kept_before:
            document.refuse_other_language(scope.get(attribute, ""))
        if not names_language(scope.get(attribute, ""), document.direction.target):
            scope.set(attribute, language_tag(document.direction.target))
    return document.data if etree.tostring(root) == as_read else xml_bytes(root, document.data)


def _is_translatable(unit: Element) -> bool:
    settings = (each.get("translate") for each in (unit, *unit.iterancestors()))
    is_gettext_header = unit.get("restype") == "x-gettext-domain-header"
    return next(filter(None, settings), "yes") != "no" and not is_gettext_header


def _fill(unit: Element, is_version_2: bool, document: Document) -> None:
    source = unit.find("{*}seg-source")  # It is the source again, with a <mrk> around each sentence.
    if source is None:
        source = unit.find("{*}source")
    if source is None or not _content(source):
        return
    target = unit.find("{*}target")
    if target is not None and _is_translated(target, source, unit if is_version_2 else target):
        document.kept += 1
        return
    if target is None:
        target = unit.makeelement(in_namespace_of(unit, "target"))
        before = source.getprevious()
        target.tail, source.tail = source.tail, unit.text if before is None else before.tail
        source.addnext(target)
        if space := source.get(f"{XML}space"):
            target.set(f"{XML}space", space)
    elif target.get(f"{XML}lang") and not names_language(target.get(f"{XML}lang"), document.direction.target):
        target.set(f"{XML}lang", language_tag(document.direction.target))
    spaces = (each.get(f"{XML}space") for each in (source, *source.iterancestors()))
    segment = _segment(source, keeps_layout=next(filter(None, spaces), "") == "preserve")
    _write(target, document.translate(segment) or segment)
    if is_version_2:
        unit.attrib.update(_REVIEW_IN_VERSION_2)
    else:
        target.attrib.update(_REVIEW_IN_VERSION_1)
        if unit.get("approved"):
            unit.set("approved", "no")


def _content(element: Element) -> str:
    return "".join(element.itertext()).strip() or "".join(local_name(each) for each in element.iter("{*}x", "{*}ph"))


def _is_translated(target: Element, source: Element, with_state: Element) -> bool:
    """Some tools fill a new target with a copy of its source."""
    is_copy = _content(target) == _content(source) and with_state.get("state") in _UNTRANSLATED_STATES
    return bool(_content(target)) and not is_copy


def _segment(element: Element, keeps_layout: bool) -> Segment:
    def pieces(text: str | None) -> Segment:
        return with_layout(text or "") if keeps_layout else [text or ""]

    segment = pieces(element.text)
    for child in element:
        name = local_name(child)
        if name in _CONTAINERS and child.get("translate") != "no" and child.get("mtype") != "protected":
            opening, closing = (Role.BREAK, Role.BREAK) if child.get("mtype") == "seg" else (Role.OPEN, Role.CLOSE)
            inside = _segment(child, keeps_layout)
            segment += [Mark(opening, ("start", child), name), *inside, Mark(closing, ("end", child), name)]
        else:
            segment.append(_standalone_mark(child, name))
        segment += pieces(child.tail)
    return segment


def _standalone_mark(element: Element, name: str) -> Mark:
    content = ("whole", element)
    if name in _STARTS or name in _ENDS:
        pair = element.get("rid") or element.get("startRef") or element.get("id", "")
        return Mark(Role.OPEN if name in _STARTS else Role.CLOSE, content, f"code {pair}")
    if element.get("ctype") == "lb" or element.get("subType") == "xlf:lb":
        return Mark(Role.BREAK, content)
    return Mark(Role.POINT if name in ("", "it", "cp") else Role.WORD, content)


def _write(target: Element, segment: Segment) -> None:
    target.text = None
    target[:] = []
    path = [target]
    last = None  # This is the element that the text follows, unless the text starts its parent.
    text: Segment = []
    for piece in [*segment, Mark(Role.BREAK, ("end", target))]:
        if isinstance(piece, str) or isinstance(piece.content, str):
            text.append(piece)
            continue
        if last is None:
            path[-1].text = laid_out(text) or None
        else:
            last.tail = laid_out(text) or None
        text = []
        part, original = piece.content
        if part == "start":
            path.append(etree.SubElement(path[-1], original.tag, original.attrib))
            last = None
        elif part == "end":
            last = path.pop()
        else:
            last = deepcopy(original)
            path[-1].append(last)
