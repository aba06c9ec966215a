"""Answering a request that has failed, in LibreTranslate's form and with nothing about this machine."""

import logging

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from lrmt import api
from lrmt.api.serving_batches import JobCancelled

logger = logging.getLogger(__name__)


def failure_of(error: Exception) -> HTTPException:
    """Only a fault in the request is explained. Any other error could name a run or a path, so it is only logged."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, api.InputError):
        return HTTPException(400, str(error))
    if isinstance(error, JobCancelled | ClientDisconnect):
        return HTTPException(503, "the server is stopping.")  # A caller that has gone reads no answer.
    logger.error("A request failed.", exc_info=error)
    return HTTPException(500, "the translation failed. Whoever runs this server can see why in its log.")


async def explain(_request: Request, error: Exception) -> JSONResponse:
    failure = failure_of(error)
    return JSONResponse({"error": failure.detail}, failure.status_code, failure.headers)
