"""Keeping passwords, hub tokens and terminal escape codes out of logs and messages, whoever wrote the text."""

import os
import re
from typing import Any, TextIO
from urllib.parse import unquote

_SHAPED_LIKE_A_SECRET = re.compile(
    r"""\bhf_[a-z0-9]{30,}                                     # a hub token
    | (://[^\s:/@]*:) [^\s/]+ (?=@) | (https?://) [^\s:/@]+ (?=@)  # a password or token before a URL's host
    | ((?:password|token|secret|signature|api_?key)=) [^\s&'"]+  # one in a query or a connection string
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SHORTEST_SECRET = 8  # Hiding a short password such as "lrmt" wherever it occurs would give it away.
_secrets: set[str] = set()
# Control characters other than tab and newline, and the surrogates that stand for a file name's undecodable bytes.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def keep_secret(secret: str | None) -> None:
    """Makes `redact` hide this password from now on, whether or not it is percent-encoded."""
    if secret:
        _secrets.update((secret, unquote(secret)))


def redact(text: str) -> str:
    """Returns the text with `***` in place of each known secret, and of anything that is shaped like one."""
    for secret in (*_secrets, os.environ.get("HF_TOKEN", "").strip(), os.environ.get("PGPASSWORD", "")):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _SHAPED_LIKE_A_SECRET.sub(r"\1\2\3***", text)


def escape_controls(text: str) -> str:
    """Spells out the characters that a terminal would obey, so that it shows them. JSON keeps its meaning."""
    return _CONTROLS.sub(_spelled_out, text)


def _spelled_out(control: re.Match[str]) -> str:
    # JSON never holds a raw character below the space. It may hold the others, so they get JSON's own notation.
    code = ord(control[0])
    return f"\\x{code:02x}" if code < ord(" ") else f"\\u{code:04x}"


class RedactedStream:
    """Wraps a text stream, and hides secrets and control characters in all that is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escape_controls(redact(text)))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
