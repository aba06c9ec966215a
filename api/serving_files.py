"""Translating what a caller sends: texts of several lines, pieces of HTML and files. No message names a path."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from lrmt.api.documents import DOCUMENT_SUFFIXES
from lrmt.api.inputs import read_lines
from lrmt.api.serving import MOST_DOCUMENT_CHARACTERS, TranslationJob, check_length
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.protection import translate_segments
from lrmt.jobs.documents.rewriting import doubts_about, translate_file
from lrmt.jobs.documents.segments import Placeholder, Role, Segment, joined
from lrmt.jobs.documents.translated import TranslatedLine

_WEBLATE_MARK = re.compile(r"(\[X\d+X\])")  # Weblate sends such a mark in place of each placeholder and tag.
_PLAIN_TEXT = ".txt"
# Parsed XML takes over ten times its size in memory, and a server works on several files at once.
_MOST_UNPACKED_BYTES = 24 << 20
UPLOAD_SUFFIXES = sorted({_PLAIN_TEXT, *DOCUMENT_SUFFIXES})


class TranslatedFile(NamedTuple):
    name: str
    content: bytes
    flagged: int  # This counts the distinct passages that have a fault.
    doubtful: list[TranslatedLine]  # These are the least confident of them.


def translate_lines(job: TranslationJob, lines: Sequence[str]) -> list[TranslatedLine]:
    """Translates plain lines. Their placeholders, addresses and the white space around them come back as they were."""
    return [each.line for each in translate_segments(list(map(_with_weblate_marks, lines)), job.with_sentences)]


def translate_texts(job: TranslationJob, texts: Sequence[str]) -> list[str]:
    """Translates each text line for line."""
    translated = iter(translate_lines(job, [line for text in texts for line in text.split("\n")]))
    return ["\n".join(next(translated)["translation"] for _ in text.split("\n")) for text in texts]


def translate_html(job: TranslationJob, texts: Sequence[str]) -> list[str]:
    # The byte-order mark overrules any encoding that a page declares, which no longer holds for text that is decoded.
    pages = (translate_upload(job, "q.html", text.encode("utf-8-sig")) for text in texts)
    return [page.content.decode("utf-8-sig") for page in pages]


def translate_upload(
    job: TranslationJob, name: str, content: bytes, column: str | None = None, encoding: str = "utf-8"
) -> TranslatedFile:
    """Returns the file in its own format, with the target language in its name, as in `notes.tw.docx`."""
    path = PureWindowsPath(name)  # A client may send a whole path, with either kind of slash.
    if path.suffix.lower() not in UPLOAD_SUFFIXES:
        raise InputError(f"{path.name}: this format is not supported. Send one of {', '.join(UPLOAD_SUFFIXES)}.")
    new_name = f"{path.stem}.{job.target_code}{path.suffix}"
    with _temporary_files(path.name) as (file, output):
        file.write_bytes(content)
        if file.suffix == _PLAIN_TEXT:
            return _translate_plain_text(job, file, encoding, new_name)
        outcome = translate_file(
            file, output, job.direction, job.with_sentences, column, encoding, _MOST_UNPACKED_BYTES
        )
        return TranslatedFile(new_name, output.read_bytes(), outcome["flagged"], outcome["doubtful"])


def _translate_plain_text(job: TranslationJob, file: Path, encoding: str, new_name: str) -> TranslatedFile:
    sources = list(islice(read_lines(file, encoding), MOST_DOCUMENT_CHARACTERS + 1))
    check_length(sum(len(line) or 1 for line in sources))
    lines = translate_lines(job, sources)
    flagged, doubtful = doubts_about({line["source"]: line for line in lines}.values())
    content = "".join(f"{line['translation']}\n" for line in lines).encode()
    return TranslatedFile(new_name, content, flagged, doubtful)


@contextmanager
def _temporary_files(name: str) -> Iterator[tuple[Path, Path]]:
    """Yields paths for a file and its translation. Of the caller's name they have only the suffix."""
    suffix = PureWindowsPath(name).suffix.lower()
    with tempfile.TemporaryDirectory(prefix="lrmt-serve-") as folder:
        file, output = (Path(folder, f"{stem}{suffix}").resolve() for stem in ("uploaded", "translated"))
        try:
            yield file, output
        except InputError as error:
            message = str(error).replace(str(file), file.name).replace(str(output), file.name)
            raise InputError(message.replace(file.name, name)) from None


def _with_weblate_marks(line: str) -> Segment:
    pieces = _WEBLATE_MARK.split(line)
    return joined(Placeholder(Role.WORD, each) if _WEBLATE_MARK.fullmatch(each) else each for each in pieces)
