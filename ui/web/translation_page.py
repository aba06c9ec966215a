"""The page on which colleagues translate, and the two addresses that its script calls."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from lrmt.api.serving import MOST_DOCUMENT_CHARACTERS, TranslationJob
from lrmt.api.serving_files import UPLOAD_SUFFIXES, TranslatedFile, translate_lines
from lrmt.jobs.documents.flags import FLAG_WORDS, faults_among
from lrmt.jobs.documents.translated import TranslatedLine
from lrmt.ui.web.access import MOST_CHARACTERS
from lrmt.ui.web.downloads import Downloads
from lrmt.ui.web.request_fields import TextFields, check_caller, parse_fields
from lrmt.ui.web.responses import page_response, script_response
from lrmt.ui.web.translation_errors import failure_of
from lrmt.ui.web.translation_state import MOST_FILE_BYTES, State
from lrmt.ui.web.workload import result_for

_SECONDS_BETWEEN_REPORTS = 0.5

router = APIRouter()


@router.get("/")
async def page(request: Request, state: State) -> HTMLResponse:
    await check_caller(request, state.token)
    return page_response(
        "translate.html",
        languages=state.languages,
        keys={direction.source: model.special_keys for direction, model in state.service.models.items()},
        suffixes=UPLOAD_SUFFIXES,
        most_characters=MOST_CHARACTERS,
        most_file_bytes=MOST_FILE_BYTES,
        most_document_characters=MOST_DOCUMENT_CHARACTERS,
    )


@router.get("/translate.js")
async def script(request: Request, state: State) -> Response:
    await check_caller(request, state.token)
    return script_response("translate.js")


@router.post("/page/text")
async def text(request: Request, state: State) -> list[dict[str, Any]]:
    """Returns each line of typed text with its translation, and how far that can be trusted."""
    given = parse_fields(TextFields, await state.admitted_fields(request))
    job = TranslationJob(state.service, state.languages.find(given.source, given.target))
    lines = "\n".join(given.q).split("\n")
    running = state.places_for(lines).start(lambda: translate_lines(job, job.as_typed(lines)))
    is_alone = sum(bool(line.strip()) for line in lines) == 1
    return [_in_words(line, is_alone) for line in await result_for(request, job, running)]


@router.post("/page/document")
async def document(request: Request, state: State) -> StreamingResponse:
    """Answers with a line of JSON for each report of progress, which also keeps the browser from giving up."""
    job, running = await state.start_document(request)
    return StreamingResponse(_reports(job, running, state.downloads), media_type="application/x-ndjson")


async def _reports(
    job: TranslationJob, running: asyncio.Future[TranslatedFile], downloads: Downloads
) -> AsyncIterator[str]:
    try:
        while not running.done():
            yield json.dumps({"progress": job.progress}) + "\n"
            await asyncio.wait([running], timeout=_SECONDS_BETWEEN_REPORTS)
        file = running.result()
        last: dict[str, Any] = {
            "name": file.name,
            "address": f"/download_file/{downloads.add(file)}",
            "flagged": file.flagged,
            "lines": [_in_words(line) for line in file.doubtful],
        }
    except Exception as error:
        last = {"error": failure_of(error).detail}
    finally:
        job.cancel()  # The browser may have left the page.
    yield json.dumps(last) + "\n"


def _in_words(line: TranslatedLine, is_alone: bool = False) -> dict[str, Any]:
    flags = line["flags"] if is_alone else faults_among(line["flags"])
    return {
        "source": line["source"],
        "translation": line["translation"],
        "confidence": line["confidence"],
        "warnings": [FLAG_WORDS[flag] for flag in flags],
    }
