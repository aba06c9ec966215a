"""LibreTranslate's API, which Weblate, OmegaT and other translators' tools speak."""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from lrmt.api.serving import TranslationJob
from lrmt.api.serving_files import UPLOAD_SUFFIXES, translate_html, translate_texts
from lrmt.api.serving_languages import AUTO, ServedLanguages, UnsupportedDirectionError
from lrmt.ui.web.access import MOST_CHARACTERS
from lrmt.ui.web.request_fields import TextFields, parse_fields
from lrmt.ui.web.translation_state import State
from lrmt.ui.web.workload import result_for

# Weblate saves its settings only if this request succeeds, whichever languages the server has. It ignores the answer.
_WEBLATES_CHECK = {"q": ["test"], "source": "en", "target": "de"}
_MILLISECONDS_AFTER_TYPING = 500

router = APIRouter()


@router.get("/languages")
async def languages(request: Request, state: State) -> list[dict[str, Any]]:
    state.check_host_if_no_token(request)
    served = state.languages
    return [
        _described(served, code)
        | {"targets": [served.public_codes[target] for source, target in served.directions if source == code]}
        for code in served.names
    ]


@router.post("/translate")
async def translate(request: Request, state: State) -> dict[str, Any]:
    fields = await state.admitted_fields(request)
    given = parse_fields(TextFields, fields)
    text = " ".join(given.q)
    try:
        direction = state.languages.find(given.source, given.target, text)
    except UnsupportedDirectionError:
        if all(fields[name] == value for name, value in _WEBLATES_CHECK.items()):
            return {"translatedText": [""]}
        raise
    job = TranslationJob(state.service, direction)
    translate_all = translate_html if given.format == "html" else translate_texts
    running = state.places_for(given.q).start(lambda: translate_all(job, given.q))
    answers: dict[str, list[Any]] = {"translatedText": await result_for(request, job, running)}
    if given.source == AUTO:
        confidence = round(100 * state.languages.share_of_sources(direction.source, text))
        detected = {"language": state.languages.public_codes[direction.source], "confidence": confidence}
        answers["detectedLanguage"] = [detected for _ in given.q]
    if given.alternatives > 0:
        answers["alternatives"] = [[] for _ in given.q]
    return answers if isinstance(fields["q"], list) else {name: values[0] for name, values in answers.items()}


@router.post("/translate_file")
async def translate_file(request: Request, state: State) -> dict[str, str]:
    job, running = await state.start_document(request)
    key = state.downloads.add(await result_for(request, job, running))
    return {"translatedFileUrl": str(request.url_for("download_file", key=key))}


@router.get("/download_file/{key}")
async def download_file(key: str, request: Request, state: State) -> Response:
    state.check_host_if_no_token(request)
    return state.downloads.response(key)


@router.get("/frontend/settings")
async def settings(request: Request, state: State) -> dict[str, Any]:
    """Apps read this to learn the server's limits and whether to ask their user for a key."""
    state.check_host_if_no_token(request)
    source, target = state.languages.directions[0]
    return {
        "apiKeys": state.token is not None,
        "keyRequired": state.token is not None,
        "charLimit": MOST_CHARACTERS,
        "frontendTimeout": _MILLISECONDS_AFTER_TYPING,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": UPLOAD_SUFFIXES,
        "language": {"source": _described(state.languages, source), "target": _described(state.languages, target)},
    }


def _described(served: ServedLanguages, code: str) -> dict[str, Any]:
    return {"code": served.public_codes[code], "name": served.names[code]}
