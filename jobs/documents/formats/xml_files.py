"""Reading and writing XML files, alone or in the zip archives of Word and Excel, that may come from anyone."""

import io
import posixpath
import re
import zipfile
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.archives import FAILURES, check_expansion

Element = Any  # lxml has no types of its own.

XML = "{http://www.w3.org/XML/1998/namespace}"
_MOST_XML_BYTES = 128 << 20  # A parsed tree takes about ten times as much memory.
_DECLARATION = re.compile(rb"(?:\xef\xbb\xbf)?(?:<\?xml[^>]*\?>\s*)?")


def parse_xml(data: bytes, name: str) -> Element:
    """Returns the root element. Nothing is fetched, and a file that declares or uses entities is refused."""
    if len(data) > _MOST_XML_BYTES:
        raise InputError(f"{name} has over {_MOST_XML_BYTES >> 20} MiB of XML, which is the limit. Divide it.")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, strip_cdata=False)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{name} is not valid XML: {error.msg}") from None
    declarations = root.getroottree().docinfo.internalDTD
    if (declarations is not None and declarations.entities()) or next(root.iter(etree.Entity), None) is not None:
        raise InputError(f"{name} uses XML entities, which are never expanded. Write the text itself.")
    return root


def xml_bytes(root: Element, original: bytes) -> bytes:
    """Returns a tree as a file with the original's declaration, line ends and final line break."""
    tree = root.getroottree()
    if tree.docinfo.encoding.lower() != "utf-8" or b"\0" in original[:4]:
        return bytes(etree.tostring(tree, encoding="UTF-8", xml_declaration=True))
    declaration = _DECLARATION.match(original)
    body: bytes = etree.tostring(tree, encoding="UTF-8")
    if original.count(b"\r\n") == original.count(b"\n") > 0:  # An XML parser reads every line end as LF.
        body = body.replace(b"\n", b"\r\n")
    return (declaration[0] if declaration else b"") + body + original[len(original.rstrip()) :]


def local_name(element: Element) -> str:
    """Returns an element's name without its namespace. A comment has none."""
    return str(element.tag.rpartition("}")[2]) if isinstance(element.tag, str) else ""


def in_namespace_of(element: Element, name: str) -> str:
    """Returns the full name of an element or attribute that has the same namespace as `element`."""
    return str(element.tag.removesuffix(local_name(element))) + name


class Package:
    """A Word or Excel file. Parts that are not changed are copied byte for byte, so pictures and charts survive."""

    def __init__(self, data: bytes, name: str, most_unpacked_bytes: int) -> None:
        self._name = name
        self._xml_bytes = 0
        self._most_xml_bytes = min(_MOST_XML_BYTES, most_unpacked_bytes)
        self._parsed: dict[str, tuple[Element, bytes]] = {}
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                self._entries = archive.infolist()
                unpacked = sum(entry.file_size for entry in self._entries)
                check_expansion(len(data), unpacked, name)
                if unpacked > most_unpacked_bytes:
                    raise self._too_large(most_unpacked_bytes)
                self._parts = {entry.filename: _read(archive, entry) for entry in self._entries}
        except (*FAILURES, RuntimeError, EOFError, ValueError, OSError):
            raise self.unsound("it is damaged, has a password, or is in an older format") from None

    def unsound(self, cause: str) -> InputError:
        """Returns the error for a file that is not what its name says."""
        return InputError(f"{self._name} cannot be read: {cause}. Open it, and save it again in the same format.")

    def count_xml(self, size: int) -> None:
        """Adds to the size of the XML that is held in memory, and raises InputError if that is over the limit."""
        self._xml_bytes += size
        if self._xml_bytes > self._most_xml_bytes:
            raise self._too_large(self._most_xml_bytes)

    def xml(self, part: str) -> Element:
        """Returns a part's root element. Changes to it are saved."""
        if part not in self._parts:
            raise self.unsound(f"it lacks the part {part}")
        if part not in self._parsed:
            self.count_xml(len(self._parts[part]))
            root = parse_xml(self._parts[part], self._name)
            self._parsed[part] = root, etree.tostring(root)
        return self._parsed[part][0]

    def related(self, part: str, *kinds: str) -> dict[str, str]:
        """Returns, by their ids, the parts of these kinds that a part refers to. The package itself is the part ""."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            each.get("Id"): posixpath.normpath(posixpath.join("/", folder, each.get("Target", ""))).lstrip("/")
            for each in (self.xml(listing).iterfind("{*}Relationship") if listing in self._parts else [])
            if each.get("Type", "").rpartition("/")[2] in kinds and each.get("TargetMode") != "External"
        }

    def main_part(self, root_name: str) -> str:
        """Returns the name of the part that holds the document or the workbook."""
        for part in self.related("", "officeDocument").values():
            if local_name(self.xml(part)) == root_name:
                return part
        raise self.unsound(f"it holds no {root_name}")

    def saved(self) -> bytes:
        """Returns the file with the changes to its parts."""
        for part, (root, as_read) in self._parsed.items():
            if etree.tostring(root) != as_read:
                self._parts[part] = xml_bytes(root, self._parts[part])
        saved = io.BytesIO()
        with zipfile.ZipFile(saved, "w") as archive:
            for entry in {entry.filename: entry for entry in self._entries}.values():
                copy = zipfile.ZipInfo(entry.filename, entry.date_time)
                is_packed = entry.filename.lower().endswith((".png", ".jpg", ".jpeg"))
                archive.writestr(copy, self._parts[entry.filename], 0 if is_packed else zipfile.ZIP_DEFLATED)
        return saved.getvalue()

    def _too_large(self, most_bytes: int) -> InputError:
        return InputError(f"{self._name} is over {most_bytes >> 20} MiB once unpacked, which is the limit. Divide it.")


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """Unpacks no more than the size that an entry declares, since a bomb could declare a small one."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise NotImplementedError
    with archive.open(entry) as part:
        return part.read(entry.file_size + 1)
