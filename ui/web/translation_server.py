"""Running the server that offers translation alone. It has none of the dashboard's addresses."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lrmt import api
from lrmt.api.serving import TranslationService, translation_service
from lrmt.api.serving_batches import JobCancelled, ModelError
from lrmt.ui.web import access, libretranslate, translation_page
from lrmt.ui.web.listening import answer_requests, listen
from lrmt.ui.web.translation_errors import explain
from lrmt.ui.web.translation_state import TranslationState


def serve_translation(runs: Sequence[str], glossary: Path | None, host: str, port: int, token: bytes | None) -> None:
    access.check_token_rule(host, token)
    with listen(host, port) as listener, translation_service(runs, glossary) as service:
        # uvicorn raises the signal again once it has stopped. An orderly exit then removes the uploaded files.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        answer_requests(create_app(service, token), listener, host, on_stop=service.batcher.close)


def create_app(service: TranslationService, token: bytes | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.translation = TranslationState(service, token)
    app.include_router(translation_page.router)
    app.include_router(libretranslate.router)
    for error in (HTTPException, api.InputError, ModelError, JobCancelled, ClientDisconnect, Exception):
        app.add_exception_handler(error, explain)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
