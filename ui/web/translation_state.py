"""What the translation server's page and its API share: the models, the token, and the places for requests."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import Depends
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from lrmt import api
from lrmt.api.serving import TranslationJob, TranslationService
from lrmt.api.serving_batches import BATCH_CHARACTERS, size_of
from lrmt.api.serving_files import TranslatedFile, translate_upload
from lrmt.ui.web import access
from lrmt.ui.web.downloads import Downloads
from lrmt.ui.web.request_fields import FileFields, check_caller, parse_fields, read_fields
from lrmt.ui.web.workload import Places

MOST_FILE_BYTES = 10 << 20
# Each kind has places of its own, so that long work never causes a sentence to be refused.
_SHORT_TEXTS_AT_ONCE = 64
_LONG_TEXTS_AT_ONCE = 16
_DOCUMENTS_AT_ONCE = 4


class TranslationState:
    def __init__(self, service: TranslationService, token: bytes | None) -> None:
        self.service = service
        self.languages = service.languages
        self.token = token
        self.downloads = Downloads()
        self._short_texts = Places(_SHORT_TEXTS_AT_ONCE)
        self._long_texts = Places(_LONG_TEXTS_AT_ONCE)
        self._documents = Places(_DOCUMENTS_AT_ONCE)

    async def admitted_fields(self, request: Request, most_bytes: int = access.MOST_BODY_BYTES) -> dict[str, Any]:
        """Returns a request's fields if its caller may use the server. They are read first, as one may be the key."""
        fields = await read_fields(request, most_bytes)
        await check_caller(request, self.token, fields.get("api_key"))
        return fields

    def check_host_if_no_token(self, request: Request) -> None:
        """Guards the addresses to which LibreTranslate's clients send no key."""
        if self.token is None:
            access.check_host(request)

    def places_for(self, texts: Sequence[str]) -> Places:
        lines = [line for text in texts for line in text.split("\n")]
        return self._short_texts if size_of(lines) <= BATCH_CHARACTERS else self._long_texts

    async def start_document(self, request: Request) -> tuple[TranslationJob, asyncio.Future[TranslatedFile]]:
        """Starts translating the file that a request holds."""
        try:
            fields = await self.admitted_fields(request, MOST_FILE_BYTES + access.MOST_BODY_BYTES)
            given = parse_fields(FileFields, fields)
            upload = fields.get("file")
            if not isinstance(upload, UploadFile) or not upload.filename:
                raise api.InputError("Invalid request: missing file parameter")
            content = await upload.read()
        finally:
            await request.close()
        if len(content) > MOST_FILE_BYTES:
            raise HTTPException(413, f"a file may hold {MOST_FILE_BYTES:,} bytes at most")
        job = TranslationJob(self.service, self.languages.find(given.source, given.target))
        work = partial(translate_upload, job, upload.filename, content, given.column, given.encoding)
        return job, self._documents.start(work)


async def _state_of(request: Request) -> TranslationState:
    state: TranslationState = request.app.state.translation
    return state


State = Annotated[TranslationState, Depends(_state_of)]
