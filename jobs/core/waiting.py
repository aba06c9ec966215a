"""Waiting for something slow, such as the network, while a step goes on reporting and can still be stopped.

`on_wait` is called several times a second in the caller's thread. It ends the wait by raising.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_REPORTS_PER_SECOND = 5
_ITEMS_AHEAD = 16


def sleep(seconds: int, on_wait: Callable[[], None]) -> None:
    """Sleeps for that many seconds."""
    for _ in range(seconds * _REPORTS_PER_SECOND):
        on_wait()
        time.sleep(1 / _REPORTS_PER_SECOND)


def wait_for(call: Callable[[], T], on_wait: Callable[[], None]) -> T:
    """Runs `call` in another thread, and returns what it returns or raises what it raises."""

    def only_result() -> Iterator[T]:
        yield call()

    [result] = wait_for_each(only_result(), on_wait)
    return result


def wait_for_each(items: Iterable[T], on_wait: Callable[[], None]) -> Iterator[T]:
    """Yields `items`, which are produced in another thread.

    That thread is a daemon, so it cannot keep the process alive if it stalls.
    """
    ready: queue.Queue[T | BaseException] = queue.Queue(_ITEMS_AHEAD)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put(item)
                if abandoned.is_set():
                    return
            ready.put(StopIteration())
        except BaseException as error:
            ready.put(error)

    threading.Thread(target=produce, daemon=True).start()
    try:
        while True:
            try:
                item = ready.get(timeout=1 / _REPORTS_PER_SECOND)
            except queue.Empty:
                on_wait()
                continue
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        while not ready.empty():  # The producer may be waiting for room.
            ready.get()
