"""What a format's module is given: the file's content, the two languages, and a way to translate a segment."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import webencodings

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.formats.language_tags import names_language
from lrmt.jobs.documents.placeholders import laid_out, with_layout
from lrmt.jobs.documents.segments import Segment, joined
from lrmt.jobs.languages.codes import english_name

if TYPE_CHECKING:
    from lrmt.jobs.recipes.directions import Direction

MOST_TEXT_BYTES = 32 << 20  # A whole Bible takes 5 to 15 MiB.
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n?|\n")


class Text(NamedTuple):
    """A file's text with its own line ends, and how it was stored."""

    content: str
    codec: str
    byte_order_mark: bytes

    @property
    def lines(self) -> list[str]:
        """The lines, each with its ending."""
        return _LINE.findall(self.content)

    @property
    def newline(self) -> str:
        """The ending to give to a new line."""
        first = _LINE_END.search(self.content)
        return first[0] if first else "\n"

    def encode(self, content: str) -> bytes:
        """Stores new content in the same way, except that an encoding which lacks letters gives way to UTF-8."""
        return self.byte_order_mark + content.encode(self.codec if self.codec.startswith("utf-") else "utf-8")


@dataclass
class Document:
    """A file that is being translated. A format must ask for the same segments each time that it rewrites one."""

    name: str
    data: bytes
    encoding: str
    column: str | None
    direction: "Direction"
    translator: Callable[[Segment], Segment | None]
    most_unpacked_bytes: int  # This limits a Word file or a workbook, which is a zip archive.
    kept: int = 0  # A format counts here the existing translations that it leaves alone.

    def translate(self, segment: Segment) -> Segment | None:
        """Returns a segment's translation, or None if it is to stay exactly as it is written."""
        return self.translator(joined(segment))

    def translate_text(self, text: str) -> str:
        """Translates plain text, keeping its line breaks and tabs."""
        translated = self.translate(with_layout(text))
        return text if translated is None else laid_out(translated)

    def text(self, declared_encoding: str | None = None) -> Text:
        """Decodes the file. An encoding that the file declares counts unless the user named another."""
        if len(self.data) > MOST_TEXT_BYTES:
            raise InputError(f"{self.name} is over {MOST_TEXT_BYTES >> 20} MiB, the limit for its format. Divide it.")
        named = webencodings.lookup(self.encoding)
        if named is None:
            raise InputError(f"unknown encoding '{self.encoding}'; use a name such as utf-8, utf-16 or cp1252")
        declared = webencodings.lookup(declared_encoding or "") if named.name == "utf-8" else None
        try:
            content, used = webencodings.decode(self.data, declared or named, errors="strict")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{self.name}, line {line}: not valid {error.encoding}. "
                "Save the file as UTF-8, or name its encoding, such as cp1252."
            ) from None
        if "\0" in content:
            raise InputError(f"{self.name} holds NUL bytes. Save it as UTF-8 text, or name its encoding.")
        mark = next((each for each in _BYTE_ORDER_MARKS if self.data.startswith(each)), b"")
        return Text(content, used.codec_info.name, mark)

    def refuse_other_language(self, label: str) -> None:
        """Raises InputError if the file's existing translations are labelled as being in another language."""
        theirs, ours = english_name(label), english_name(self.direction.target)
        if self.kept and theirs and ours and not names_language(label, self.direction.target):
            raise InputError(
                f"{self.name} has translations into {theirs} ({label}), and the model writes {ours}. "
                "Choose another direction, give a file without translations, or correct the file's language."
            )


def without_line_end(line: str) -> str:
    return line.rstrip("\r\n")


def line_end(line: str) -> str:
    return line[len(without_line_end(line)) :]
