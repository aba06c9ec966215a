"""Translated documents, which wait in memory for a while under addresses that cannot be guessed."""

import asyncio
import secrets
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response

from lrmt.api.serving_files import TranslatedFile

_MINUTES_KEPT = 30
_MOST_FILES = 200
_MOST_BYTES = 200 << 20


class Downloads:
    """Only the event loop's thread may use it."""

    def __init__(self) -> None:
        self._files: dict[str, TranslatedFile] = {}

    def add(self, file: TranslatedFile) -> str:
        """Returns the file's key. The oldest files make room for it if need be."""
        while self._files and not self._has_room_for(file):
            del self._files[next(iter(self._files))]
        key = secrets.token_urlsafe()
        self._files[key] = file
        asyncio.get_running_loop().call_later(60 * _MINUTES_KEPT, self._files.pop, key, None)
        return key

    def response(self, key: str) -> Response:
        """Returns the file as an attachment. A browser that showed an HTML file would run its scripts on this site."""
        if not (file := self._files.get(key)):
            raise HTTPException(404, f"a translated file is kept for {_MINUTES_KEPT} minutes. Translate it again.")
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(file.content, headers=headers, media_type="application/octet-stream")

    def _has_room_for(self, file: TranslatedFile) -> bool:
        size = sum(len(each.content) for each in (*self._files.values(), file))
        return len(self._files) < _MOST_FILES and size <= _MOST_BYTES
