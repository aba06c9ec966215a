"""Sharing the models among many requests: those that arrive together are translated in one batch."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from lrmt.jobs.documents.translated import TranslatedLine, TranslateLines

# A batch holds about 40 ordinary sentences. A larger one is little quicker, and keeps the other requests waiting.
BATCH_CHARACTERS = 3000
_LEAST_CHARACTERS_OF_A_LINE = 30  # A line of one word still takes a place in the batch.
_SECONDS_BETWEEN_ARRIVALS = 0.005
_MOST_SECONDS_OF_GATHERING = 0.1


class JobCancelled(Exception):
    """The caller has gone, or the server is stopping."""


class ModelError(Exception):
    """A model could not translate. The cause is kept apart, because its message may name a run or a path."""


@dataclass(eq=False)
class _Request:
    translate: TranslateLines
    lines: Sequence[str]
    result: Future[list[TranslatedLine]] = field(default_factory=Future)


class RequestBatcher:
    """Takes lines from any number of threads, and translates them all in the one thread that calls `run`.

    A long job is cut into parts that fill a batch each. Batches of such parts take turns with batches of short
    requests, so a short request waits for one part, and not for a whole document.
    """

    def __init__(self) -> None:
        self._short: deque[_Request] = deque()
        self._long: deque[_Request] = deque()
        self._changed = threading.Condition()
        self._is_closed = False

    def in_parts(self, translate: TranslateLines, lines: Sequence[str]) -> Iterator[list[TranslatedLine]]:
        """Yields the lines' translations, a part at a time. A part is queued only when it is asked for."""
        parts = list(_parts_of(lines))
        queue = self._long if len(parts) > 1 else self._short
        for part in parts:
            request = _Request(translate, part)
            with self._changed:
                if self._is_closed:
                    raise JobCancelled
                queue.append(request)
                self._changed.notify()
            yield request.result.result()

    def run(self) -> None:
        """Translates until `close` is called."""
        while self._wait_for_work():
            for queue in (self._short, self._long):
                if batch := self._take_batch(queue):
                    _translate_batch(batch)

    def close(self) -> None:
        """Ends `run` after its present batch. Callers that are still waiting get JobCancelled."""
        with self._changed:
            self._is_closed = True
            for queue in (self._short, self._long):
                while queue:
                    queue.pop().result.set_exception(JobCancelled())
            self._changed.notify()

    def _wait_for_work(self) -> bool:
        """Waits for a request, and then for as long as others keep arriving. Returns False once it is closed.

        Without the second wait, the first of several simultaneous requests would be translated alone.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._short or self._long or self._is_closed)
            deadline = time.monotonic() + _MOST_SECONDS_OF_GATHERING
            while self._changed.wait(_SECONDS_BETWEEN_ARRIVALS) and time.monotonic() < deadline:
                pass
            return not self._is_closed

    def _take_batch(self, queue: deque[_Request]) -> list[_Request]:
        """Removes the oldest request from the queue, and the later ones for the same model that fit in beside it."""
        with self._changed:
            if not queue or self._is_closed:
                return []
            batch = [queue.popleft()]
            room = BATCH_CHARACTERS - size_of(batch[0].lines)
            for request in list(queue):
                if request.translate == batch[0].translate and (size := size_of(request.lines)) <= room:
                    queue.remove(request)
                    batch.append(request)
                    room -= size
            return batch


def size_of(lines: Sequence[str]) -> int:
    """Returns how much of a batch the lines take, in characters."""
    return sum(max(len(line), _LEAST_CHARACTERS_OF_A_LINE) for line in lines)


def _parts_of(lines: Sequence[str]) -> Iterator[list[str]]:
    part: list[str] = []
    room = BATCH_CHARACTERS
    for line in lines:
        size = size_of([line])
        if part and size > room:
            yield part
            part, room = [], BATCH_CHARACTERS
        part.append(line)
        room -= size
    if part:
        yield part


def _translate_batch(batch: list[_Request]) -> None:
    """Gives each request its result. If the batch fails, each is tried alone, so that only the one at fault fails."""
    if len(batch) > 1:
        with suppress(Exception):
            translated = iter(batch[0].translate([line for request in batch for line in request.lines]))
            for request in batch:
                request.result.set_result([next(translated) for _ in request.lines])
    for request in batch:
        if not request.result.done():
            try:
                request.result.set_result(request.translate(request.lines))
            except Exception as error:
                failure = ModelError()
                failure.__cause__ = error
                request.result.set_exception(failure)
