"""Running requests in threads, and refusing at once those for which there is no place."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from lrmt.api.serving import TranslationJob

Result = TypeVar("Result")
_SECONDS_BEFORE_RETRY = 5


class Places:
    """A fixed number of places for requests of one kind. Only the event loop's thread may use it."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._threads = ThreadPoolExecutor(count)

    def start(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """Starts the work in a thread, which keeps its place until it ends, or refuses it with status 429."""
        if not self._free:
            retry = {"Retry-After": str(_SECONDS_BEFORE_RETRY)}
            raise HTTPException(429, "the server is busy. Try again in a little while.", retry)
        self._free -= 1
        running = asyncio.wrap_future(self._threads.submit(work))
        running.add_done_callback(self._release)
        return running

    def _release(self, finished: asyncio.Future[Result]) -> None:
        self._free += 1
        if not finished.cancelled():
            finished.exception()  # asyncio would otherwise print the error of a job whose caller has gone.


async def result_for(request: Request, job: TranslationJob, running: asyncio.Future[Result]) -> Result:
    """Waits for a job's result. If the caller hangs up first, the job is cancelled."""
    hanging_up = asyncio.create_task(_hang_up(request))
    either: list[asyncio.Future[Any]] = [running, hanging_up]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        hanging_up.cancel()
        job.cancel()
    if not running.done():
        raise ClientDisconnect
    return running.result()


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
