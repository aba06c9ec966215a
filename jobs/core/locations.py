"""Where a corpus lives: a path or URL, and perhaps a member of the archive that is there."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

HUB_PREFIX = "hub:"
LOCAL_COPY_HINT = "To use a local copy, give its path as the corpus's `from`: --set corpora.NAME.from=pairs.csv"
COMPRESSIONS = (".gz", ".bz2", ".xz")
_MAX_NAME_LENGTH = 60  # A recipe allows no longer name for a corpus.


def is_local(location: str) -> bool:
    """Tells whether a location is a path on this machine, and not a URL or a dataset on the hub."""
    return not location.startswith((HUB_PREFIX, "http://", "https://", "hf://"))


class Location(NamedTuple):
    """A path or URL, called the container, and the name of one file inside it if it is an archive."""

    container: str
    member: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Location":
        """Reads a location as users write it. `corpus.zip#train.tsv` names a member, and any other # is text."""
        for found in re.finditer("#", text):
            container = text[: found.start()]
            member = text[found.end() :]
            if not cls(container).archive_kind:
                continue
            if not is_local(text):
                return cls(container, unquote(member))
            if not Path(text).exists():
                return cls(container, member)
        return cls(text)

    @property
    def container_name(self) -> str:
        """The container's file name in lower case, with `.tgz` written out as `.tar.gz`."""
        path = self.container if is_local(self.container) else urlsplit(self.container).path
        name = PurePosixPath(path).name.lower()
        if name.endswith(".tgz"):
            return name.removesuffix(".tgz") + ".tar.gz"
        return name

    @property
    def archive_kind(self) -> str | None:
        """`.zip` or `.tar` if the container is such an archive, and otherwise None."""
        suffix = format_suffix(self.container_name)
        return suffix if suffix in (".zip", ".tar") else None

    @property
    def name(self) -> str:
        """The name of the file that holds the rows, in lower case."""
        return PurePosixPath(self.member).name.lower() if self.member else self.container_name

    def __str__(self) -> str:
        return f"{self.container}#{self.member}" if self.member else self.container


def name_after(file: str, otherwise: str) -> str:
    """Returns a name for a corpus that is given by its file alone, or `otherwise` if the file suggests none."""
    stem = PurePosixPath(file).name.partition(".")[0]
    name = re.sub(r"\W+", "-", stem)[:_MAX_NAME_LENGTH].strip("-")
    return name or otherwise


def format_suffix(name: str) -> str:
    """Returns the suffix that names a file's format, which is `.csv` for `pairs.csv.gz`."""
    path = PurePosixPath(name)
    return path.with_suffix("").suffix if path.suffix in COMPRESSIONS else path.suffix
