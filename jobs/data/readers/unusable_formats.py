"""Recognises known formats that have no reader, so that they are refused by name and never cut at commas."""

from typing import NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.registry import starts_like
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.xml_stream import root_pattern


class _Format(NamedTuple):
    name: str
    remedy: str
    suffixes: str = ""  # separated by spaces
    pattern: str = ""  # a regular expression that is found in the file's first lines


_MAKE_TABLE = "Put its pairs in a table of two columns, and save that as .xlsx or as CSV in UTF-8."
_UNPACK = "Unpack it first. A file in a zip or tar archive can also be named, as in corpus.zip#train.en."
_FROM_ELAN = "Import it into ELAN, and save it as an .eaf file."
_AS_CATALOGUE = "It has one language. Export the translations as PO, XLIFF or TMX."
_AS_USFM = "Export the books as USFM."
# Sentences may start with tokens such as <unk>, which are never closed, or with markup that closes on each line.
_ANY_XML = r"""(?x)
      \A\s*<\?xml\b
    | \A\s*(?:<![^<>]*>\s*)* <(?P<root>[\w:.-]+)(?:\s[^<>]*)?> (?=\s*<\w)
      (?![^\0]*</(?P=root)>\s*\S)                                             # Nothing follows the root's end.
      (?: [^\0]*</(?P=root)>                                                  # Either that end is in sight,
        | (?:\s*<\w[^<>]*>)*? \s*                                             # or there are only tags as far as
          (?: <(?P<inner>[\w:.-]+)(?:\s[^<>]*)?>[^\0]*?</(?P=inner)> | <\w[^<>]*/> ) \s*<   # a whole element.
      )
"""

# The first that fits names the file, so the particular kinds of XML come before XML itself.
_FORMATS = [
    _Format("a Praat TextGrid", _FROM_ELAN, ".textgrid", r'\A\s*(File type = )?"?ooTextFile|\AooBinaryFile'),
    _Format("a CHAT transcript", _FROM_ELAN, ".cha", r"\A@UTF8$|^@Begin$"),
    _Format("a Transcriber file", _FROM_ELAN, ".trs", root_pattern("Trans")),
    _Format("an EXMARaLDA transcript", _FROM_ELAN, ".exb", root_pattern("basic-transcription")),
    _Format("a FLEx interlinear text", _FROM_ELAN, ".flextext", r"<interlinear-text\b"),
    _Format("a Toolbox file", _MAKE_TABLE, "", r"^\\(_sh|lx|tx|ref) "),
    _Format("a LIFT dictionary", _MAKE_TABLE, ".lift", root_pattern("lift")),
    _Format("a TBX term base", _MAKE_TABLE, ".tbx", root_pattern("martif|tbx")),
    _Format("a CoNLL-U treebank", _MAKE_TABLE, ".conllu .conll", r"^# (sent_id|text) = "),
    _Format("a Bible in USX, USFX or OSIS", _AS_USFM, ".usx .usfx .osis", root_pattern("usx|usfx|osis")),
    _Format("a Qt Linguist file", "Convert it to XLIFF with Qt's lconvert.", "", root_pattern("TS")),
    _Format("a compiled gettext catalogue", "Give its .po file, which msgunfmt can make again.", ".mo .gmo"),
    _Format("a file of a program's strings", _AS_CATALOGUE, ".properties .strings .ftl .resx .arb .ini"),
    _Format("subtitles in another format than SRT or VTT", "Save them as SRT.", ".ttml .dfxp .smi .stl"),
    _Format("SubStation Alpha subtitles", "Save them as SRT.", "", r"\A\s*\[Script Info\]"),
    _Format("MicroDVD subtitles", "Save them as SRT.", "", r"\A\{\d+\}\{\d+\}"),
    _Format("SubViewer subtitles", "Save them as SRT.", "", r"^\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+$"),
    _Format("a PDF document", _MAKE_TABLE, ".pdf", r"\A%PDF-"),
    _Format("a word processor's document", _MAKE_TABLE, ".docx .odt .rtf .pages .epub .tex", r"\A\{\\rtf"),
    _Format("a Markdown document", _MAKE_TABLE, ".md .markdown", r"^\|? *:?-{3,}:? *(\| *:?-{3,}:? *)+\|? *$"),
    _Format("a YAML document", _MAKE_TABLE, ".yaml .yml"),
    _Format("a spreadsheet in another format", "Save it as .xlsx, or as CSV in UTF-8.", ".numbers .xlsb .fods"),
    _Format("an Anki package", "In Anki, export Notes in Plain Text.", ".apkg .colpkg"),
    _Format("a database", _MAKE_TABLE, ".sqlite .sql", r"\ASQLite format 3"),
    _Format("an archive", _UNPACK, ".zip .tar .tgz .7z .rar .zst"),
    _Format("a web page", _MAKE_TABLE, ".html .htm", r"(?i)\A\s*<(!doctype html|html)\b"),
    _Format("an SGML test set", "Give its sentences as plain lines.", ".sgm", root_pattern("(src|ref|tst)set")),
    _Format("XML of a kind that has no reader", _MAKE_TABLE, "", _ANY_XML),
]
_BINARY_SIGNATURES = {
    "an archive or a workbook": (b"PK\x03\x04", b"7z\xbc\xaf", b"Rar!\x1a", b"\x28\xb5\x2f\xfd"),
    "an old Microsoft Office file": (b"\xd0\xcf\x11\xe0",),
}
_TAR_SIGNATURE = slice(257, 262)


def refuse_unusable_format(file: File, trust_suffix: bool, remedy: str | None = None) -> None:
    """Raises InputError if the file is of a known format that has no reader.

    The suffix of an aligned file is not to be trusted, since it is a language's code, as `tar` and `rar` can be.
    `remedy` replaces the usual advice, which is on making pairs.
    """
    named = [each for each in _FORMATS if trust_suffix and file.suffix in each.suffixes.split()]
    for known in named or [each for each in _FORMATS if each.pattern and starts_like(file, each.pattern)]:
        if remedy:
            raise InputError(f"{file} is {known.name}. {remedy}")
        raise InputError(f"{file} is {known.name}, which cannot be read as pairs of sentences. {known.remedy}")
    if file.first_bytes[_TAR_SIGNATURE] == b"ustar" and b"\0" in file.first_bytes:
        raise InputError(f"{file} is an archive. {_UNPACK}")
    for name, signatures in _BINARY_SIGNATURES.items():
        if file.first_bytes.startswith(signatures):
            raise InputError(f"{file} is {name}, and not text. Give a workbook alone, with its usual ending. {_UNPACK}")
