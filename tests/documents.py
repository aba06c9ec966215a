"""Translators whose output is known, and a way to put a document through one."""

import re

from lrmt.api.documents import translate_document
from lrmt.jobs.recipes.directions import Direction


class Model:
    """Translates each line with a function, and remembers what it was asked."""

    def __init__(self, function, target="deu_Latn"):
        self.direction = Direction("eng_Latn", target)
        self.seen = []
        self._function = function

    def with_sentences(self, lines):
        self.seen += lines
        return [
            {"source": line, "translation": self._function(line), "confidence": 0.5, "flags": [], "sentences": []}
            for line in lines
        ]


def shouting(target="deu_Latn"):
    return Model(str.upper, target)


def copying():
    return Model(str)


def reversing():
    """It writes the words in capitals and in the opposite order, before the same final punctuation."""

    def reverse(line):
        words, end = re.fullmatch(r"(.*?)([.!?]*)", line).groups()
        return " ".join(words.upper().split()[::-1]) + end

    return Model(reverse)


def translated(folder, name, content, model=None, **options):
    """Returns the translation of a file's content, as text if text was given, and the summary."""
    source, output = folder / name, folder / f"out-{name}"
    source.write_bytes(content.encode() if isinstance(content, str) else content)
    output.unlink(missing_ok=True)
    summary = translate_document(model or shouting(), source, output, **options)
    return output.read_bytes().decode() if isinstance(content, str) else output.read_bytes(), summary
