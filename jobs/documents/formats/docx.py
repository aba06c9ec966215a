"""Word's documents: the body with its tables and text boxes, headers, footers, notes, and descriptions of pictures.

The XML is changed in place with lxml, because python-docx reaches neither footnotes nor text boxes.
"""

from lrmt.jobs.documents.formats.document import Document
from lrmt.jobs.documents.formats.docx_runs import Paragraph, has_code_style
from lrmt.jobs.documents.formats.language_tags import is_right_to_left, language_tag
from lrmt.jobs.documents.formats.xml_files import Element, Package, in_namespace_of, local_name

_PARTS_WITH_TEXT = ("header", "footer", "footnotes", "endnotes")
# Word refuses properties that are out of order. These come after each one that may be added.
_AFTER_LANG = {"eastAsianLayout", "specVanish", "oMath", "rPrChange"}
_LATER_PROPERTIES = {
    "lang": _AFTER_LANG,
    "rtl": {"cs", "em", "lang", *_AFTER_LANG},
    "bidi": {"adjustRightInd", "snapToGrid", "spacing", "ind", "contextualSpacing", "mirrorIndents", "suppressOverlap"}
    | {"jc", "textDirection", "textAlignment", "textboxTightWrap", "outlineLvl", "divId", "cnfStyle", "rPr", "sectPr"}
    | {"pPrChange"},
}


def rewrite(document: Document) -> bytes:
    package = Package(document.data, document.name, document.most_unpacked_bytes)
    main = package.main_part("document")
    for part in dict.fromkeys([main, *package.related(main, *_PARTS_WITH_TEXT).values()]):
        root = package.xml(part)
        for element in list(root.iter(in_namespace_of(root, "p"))):
            if has_code_style(element.find("{*}pPr")):
                continue
            paragraph = Paragraph(element)
            if translated := document.translate(paragraph.segment):
                paragraph.write(translated)
                _label_language(element, document)
        for picture in root.iter("{*}docPr"):
            for name in ("descr", "title"):
                if picture.get(name):
                    picture.set(name, document.translate_text(picture.get(name)))
    return package.saved()


def _label_language(paragraph: Element, document: Document) -> None:
    """Tells Word the new language, so that it checks the spelling of that one, and the direction if it has changed."""
    was_right_to_left, right_to_left = map(is_right_to_left, document.direction)
    tag = language_tag(document.direction.target)
    switch = {"val": "1" if right_to_left else "0"}
    if right_to_left != was_right_to_left:
        _set_property(paragraph, "pPr", "bidi", switch)
    for run in paragraph.iter(in_namespace_of(paragraph, "r")):
        is_own = next(run.iterancestors(paragraph.tag)) is paragraph  # Other runs are those of a text box.
        if is_own and run.find("{*}t") is not None and not has_code_style(run.find("{*}rPr")):
            _set_property(run, "rPr", "lang", {"bidi" if right_to_left else "val": tag})
            if right_to_left != was_right_to_left:
                _set_property(run, "rPr", "rtl", switch)


def _set_property(owner: Element, holder_name: str, name: str, values: dict[str, str]) -> None:
    holder = owner.find(f"{{*}}{holder_name}")
    if holder is None:
        holder = owner.makeelement(in_namespace_of(owner, holder_name))
        owner.insert(0, holder)
    setting = holder.find(f"{{*}}{name}")
    if setting is None:
        setting = owner.makeelement(in_namespace_of(owner, name))
        # Properties of later versions of Word have other namespaces, and come last.
        earlier = [each for each in holder if each.tag == in_namespace_of(owner, local_name(each))]
        holder.insert(sum(local_name(each) not in _LATER_PROPERTIES[name] for each in earlier), setting)
    setting.attrib.update({in_namespace_of(owner, key): value for key, value in values.items()})
