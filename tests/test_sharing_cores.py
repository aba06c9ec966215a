"""Moving torch's threads onto fewer cores while the machine is busy. `benchmarks busy` measures the speed."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
import torch

from lrmt.jobs.core.errors import Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.runtime import cores
from lrmt.jobs.runtime.cores import on_fewer_cores, sharing_cores, without_spinning
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
from lrmt.jobs.steps.contract import run_step
from testbed import toy
from testbed.servers import eventually
from tests.steps import Recorder, curves

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)


@pytest.fixture
def two_cores():
    """This thread has two cores and two torch threads, so that two busy programs are enough on any machine."""
    allowed, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, chosen := set(sorted(allowed)[:2]))
    torch.set_num_threads(2)
    yield chosen
    torch.set_num_threads(threads)
    cores._set_affinity(allowed)


@contextmanager
def two_busy_programs():
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


@pytest.mark.slow
def test_busy_programs_move_the_threads_together_and_a_failure_gives_the_cores_back(two_cores, monkeypatch):
    # What this process really gets depends on the other tests. Told that it gets half a core in either arrangement, the
    # watcher keeps the threads together. It still measures that no core is idle, which more load cannot change.
    clocks = SimpleNamespace(monotonic=time.monotonic, process_time=lambda: time.monotonic() / 2)
    monkeypatch.setattr(cores, "time", clocks)
    with two_busy_programs(), pytest.raises(ZeroDivisionError), sharing_cores(), sharing_cores():
        eventually(lambda: len(os.sched_getaffinity(0)) == 1)
        assert torch.get_num_threads() == 2
        raise ZeroDivisionError
    assert os.sched_getaffinity(0) == two_cores


def test_the_idle_team_of_threads_ends_with_the_block(two_cores):
    before = {thread.id for thread in psutil.Process().threads()}
    with without_spinning(two_cores):
        team = {thread.id for thread in psutil.Process().threads()} - before
    assert len(team) > len(two_cores)
    eventually(lambda: not team & {thread.id for thread in psutil.Process().threads()})


@pytest.mark.slow
def test_the_weights_are_the_same_on_fewer_cores(two_cores, prepared, toy_corpus, monkeypatch):
    monkeypatch.setattr(cores, "_can_share", lambda: False)  # Only this test moves the threads.
    recipe = toy.scratch_recipe(toy_corpus, {"width": 128}, steps=4)
    spread, moved = prepared(recipe, "spread"), prepared(recipe, "moved")
    run_step("train_phase", spread, Reporter())
    with on_fewer_cores(1, two_cores), without_spinning(two_cores):
        run_step("train_phase", moved, Reporter())
    first, second = (best_checkpoint(spec, "main").path / "model.safetensors" for spec in (spread, moved))
    assert first.read_bytes() == second.read_bytes()


class ThreadRecorder(Recorder):
    """Notes at each report how many threads torch has, and whether the load watcher is running."""

    def __init__(self, stop_at=None):
        super().__init__(stop_at)
        self.seen = set()

    def progress(self, fraction, activity, **detail):
        super().progress(fraction, activity, **detail)
        self.seen.add((torch.get_num_threads(), is_load_watched()))


def is_load_watched():
    return any(isinstance(thread, cores._LoadWatcher) for thread in threading.enumerate())


@pytest.mark.slow
def test_training_on_two_watched_threads_resumes_bit_for_bit(two_cores, prepared, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus, {"width": 128}, steps=4) | {"decoding": {"max_tokens": 8}}
    unbroken, broken = prepared(recipe, "unbroken"), prepared(recipe, "broken")
    whole, stopping, resuming = ThreadRecorder(), ThreadRecorder(("training", 2)), ThreadRecorder()
    run_step("train_phase", unbroken, whole)
    with pytest.raises(Stopped):
        run_step("train_phase", broken, stopping)
    assert [each.step for each in stopping.kept] == [2]
    assert (is_load_watched(), os.sched_getaffinity(0)) == (False, two_cores)
    run_step("train_phase", broken, resuming)

    assert whole.seen == stopping.seen == resuming.seen == {(2, True)}
    first, second = (spec.phase_folder("main") / "step-000004/model.safetensors" for spec in (unbroken, broken))
    assert first.read_bytes() == second.read_bytes()
    for name in ("loss", "gradient_norm", "dev_loss"):
        assert curves(broken)[name] == curves(unbroken)[name]
