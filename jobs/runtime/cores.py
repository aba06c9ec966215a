"""Keeping a fair share of the CPU while other programs are busy.

torch's OpenMP threads meet at a barrier after every operation, and spin there. When each of them takes turns with
another program, they are seldom running at the same moment, so they spend their turns waiting for each other. Fewer
threads would cure that, but would add numbers in another order and so change the weights. Instead, while the load
lasts, the same threads sleep at the barriers, and move onto half as many cores if that wins them more time.
"""

import ctypes
import math
import os
import random
import statistics
import sys
import threading
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import torch

from lrmt.jobs.core.private_api import openmp_parallel

_SAMPLE_SECONDS = 0.1
_SAMPLES_PER_TRIAL = 3
_SAMPLES_PER_REVIEW = 100  # The load may change, and programs of low priority fill any core that we leave.
_TOLERATED_SHORTAGE = 0.5  # The threads may lack this much of a core before anything is changed.
_WORTH_OF_TIME_TOGETHER = 1.25  # Threads that share a core lose less of their time in waking each other.

_watching = threading.Lock()


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Follows the machine's load while the block runs. It can be nested, and used as a decorator.

    Start no process inside it, because that process could inherit the smaller set of cores.
    """
    if not _can_share() or not _watching.acquire(blocking=False):
        yield
        return
    watcher = _LoadWatcher(torch.get_num_threads(), os.sched_getaffinity(0))
    try:
        watcher.start()
        try:
            yield
        finally:
            watcher.done.set()
            watcher.join()
    finally:
        _watching.release()


def _can_share() -> bool:
    """Returns whether there is spinning to prevent, and the means to prevent it.

    A single thread waits for no other, and OpenMP already sleeps when it has more threads than cores.
    """
    if sys.platform != "linux" or openmp_parallel() is None:
        return False
    return 1 < torch.get_num_threads() <= len(os.sched_getaffinity(0))


class _LoadEnded(Exception):
    """There is a core for each thread again, or the work is done."""


class _LoadWatcher(threading.Thread):
    """Samples the processor time that this process gets, and rearranges its threads while that is too little."""

    def __init__(self, threads: int, cores: Collection[int]) -> None:
        super().__init__(name="load watcher", daemon=True)
        self.done = threading.Event()
        self._cores = cores
        self._enough_cores = threads - _TOLERATED_SHORTAGE
        self._fewer_cores = math.ceil(threads / 2)

    def run(self) -> None:
        while not self.done.is_set():
            with suppress(_LoadEnded):
                self._observe(1)
                if not torch.cuda.is_initialized():  # A step on a card waits for the card, and not for OpenMP.
                    self._share()

    def _share(self) -> None:
        """Tries both arrangements and keeps the better. Without spinning, processor time is a measure of work."""
        with without_spinning(self._cores):
            spread_out = self._observe(_SAMPLES_PER_TRIAL)
        if spread_out < self._fewer_cores:
            with on_fewer_cores(self._fewer_cores, self._cores):
                self._observe(1)  # Spinning for a moment makes the kernel move other programs off these cores.
                with without_spinning(self._cores):
                    if self._observe(_SAMPLES_PER_TRIAL) * _WORTH_OF_TIME_TOGETHER > spread_out:
                        self._observe(_SAMPLES_PER_REVIEW)
                        return
        with without_spinning(self._cores):
            self._observe(_SAMPLES_PER_REVIEW)

    def _observe(self, samples: int) -> float:
        """Waits for so many samples, and returns how many cores' worth of time this process got during them.

        Raises `_LoadEnded` as soon as the process has enough cores again, or its work is done.
        """
        shares = []
        for _ in range(samples):
            started = time.monotonic()
            used_before = time.process_time()
            idle_before = self._idle_seconds()
            if self.done.wait(_SAMPLE_SECONDS):
                raise _LoadEnded
            seconds = time.monotonic() - started
            used = time.process_time() - used_before
            idle = self._idle_seconds() - idle_before
            if (used + idle) / seconds >= self._enough_cores:
                raise _LoadEnded
            shares.append(used / seconds)
        return statistics.mean(shares)

    def _idle_seconds(self) -> float:
        times = psutil.cpu_times(percpu=True)
        return float(sum(each.idle + each.iowait for core, each in enumerate(times) if core in self._cores))


@contextmanager
def without_spinning(cores: Collection[int]) -> Iterator[None]:
    """Makes OpenMP's waiting threads sleep almost at once.

    OpenMP reads GOMP_SPINCOUNT only at start-up, but its manual says that it cuts the count to 100 while it has more
    threads than cores. A team of idle threads brings that about, and lasts as long as the thread that started it.
    """
    start_team = openmp_parallel()
    assert start_team
    with ThreadPoolExecutor(1) as team_owner:
        no_work = ctypes.CDLL(None).getpid
        team_owner.submit(start_team, no_work, None, len(cores) + 1, 0).result()
        yield


@contextmanager
def on_fewer_cores(count: int, cores: Collection[int]) -> Iterator[None]:
    """Runs this process on `count` of its cores, chosen at random so that two processes do not always collide."""
    try:
        _set_affinity(random.SystemRandom().sample(sorted(cores), count))
        yield
    finally:
        _set_affinity(cores)


def _set_affinity(cores: Collection[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(OSError):  # The thread may have just ended, or the core may have been taken away.
            os.sched_setaffinity(thread.id, cores)
