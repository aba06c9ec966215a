"""Where a corpus lives: a path or URL, and perhaps a member of the archive that is there."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

HUB_PREFIX = "hub:"
LOCAL_COPY_HINT = "To use a local copy, give its path as the corpus's `from`: --set corpora.NAME.from=pairs.csv"
COMPRESSIONS = (".gz", ".bz2", ".xz")


def is_local(location: str) -> bool:
    return not location.startswith((HUB_PREFIX, "http://", "https://", "hf://"))


class Location(NamedTuple):
    container: str
    member: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Location":
        """`corpus.zip#train.tsv` names a member. Any other # is part of the name."""
        for index in (index for index, character in enumerate(text) if character == "#"):
            if cls(text[:index]).archive_kind and not (is_local(text) and Path(text).exists()):
                return cls(text[:index], text[index + 1 :] if is_local(text) else unquote(text[index + 1 :]))
        return cls(text)

    @property
    def container_name(self) -> str:
        path = self.container if is_local(self.container) else urlsplit(self.container).path
        name = PurePosixPath(path).name.lower()
        return name.removesuffix(".tgz") + ".tar.gz" if name.endswith(".tgz") else name

    @property
    def archive_kind(self) -> str | None:
        suffix = format_suffix(self.container_name)
        return suffix if suffix in (".zip", ".tar") else None

    @property
    def name(self) -> str:
        """Of the file that holds the rows, in lower case."""
        return PurePosixPath(self.member).name.lower() if self.member else self.container_name

    def __str__(self) -> str:
        return f"{self.container}#{self.member}" if self.member else self.container


def name_after(file: str, otherwise: str) -> str:
    """A corpus's name, for one that is given by its file alone."""
    return re.sub(r"\W+", "-", PurePosixPath(file).name.partition(".")[0])[:60].strip("-") or otherwise


def format_suffix(name: str) -> str:
    """The suffix that names the format: `.csv` for `pairs.csv.gz`."""
    path = PurePosixPath(name)
    return path.with_suffix("").suffix if path.suffix in COMPRESSIONS else path.suffix
