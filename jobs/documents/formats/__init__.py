"""The formats of documents. Each is a module here with a function `rewrite`, which takes a Document and returns bytes.

The table names the modules without importing them, so that asking what is a document costs nothing.
"""

from typing import NamedTuple


class Format(NamedTuple):
    name: str
    module: str


FORMATS = {
    ".docx": Format("docx", "docx"),
    ".html": Format("html", "html_page"),
    ".htm": Format("html", "html_page"),
    ".xhtml": Format("html", "html_page"),
    ".md": Format("markdown", "markdown"),
    ".markdown": Format("markdown", "markdown"),
    ".srt": Format("srt", "subtitles"),
    ".vtt": Format("vtt", "subtitles"),
    ".po": Format("po", "po"),
    ".pot": Format("po", "po"),
    ".xlf": Format("xliff", "xliff"),
    ".xliff": Format("xliff", "xliff"),
    ".csv": Format("csv", "delimited"),
    ".tsv": Format("tsv", "delimited"),
    ".xlsx": Format("xlsx", "workbook"),
    ".xlsm": Format("xlsm", "workbook"),
}
