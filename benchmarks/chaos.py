"""200 seeded faults over 30 runs, on Redis and PostgreSQL, with two hosts of which one has two workers.

A host is a lock folder of its own. The faults' order is seeded; where each one lands depends on timing.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import psutil
import torch
import yaml
from sqlalchemy import select

from benchmarks.harness import Bench, print_heading, print_row
from lrmt import api
from lrmt.api.context import transaction
from lrmt.db.models import State, Step
from lrmt.jobs.core import files
from lrmt.scheduler import queue
from testbed import faults, servers, toy

_RUNS = 30
_FAULTS = 200
_SEED = 2027
_STEPS = 260
_HOSTS = ("first", "first", "second")
_LEASE_SECONDS = 4
_SECONDS_BETWEEN_FAULTS = (0.2, 1.5)
# Each step's process holds a second lock, which the queue knows nothing of, and reports if another step has it.
_WITNESS = """
import fcntl, os, sys
if "lrmt.worker.step_process" in sys.orig_argv:
    held = os.open(os.environ["LRMT_LOCK_DIR"] + "/witness", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.write(held, b"alone\\n")
    except BlockingIOError:
        os.write(held, b"together\\n")
"""


def run_chaos(bench: Bench) -> None:
    folder = bench.work / "chaos"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "model").mkdir(parents=True)
    (folder / "sitecustomize.py").write_text(_WITNESS)
    corpus = toy.write_csv(folder / "words.csv", toy.pairs(600, seed=1000))
    recipe = toy.recipe(toy.pretrain(folder / "model"), corpus, steps=_STEPS, checkpoint_every=20, batch_size=8)
    (folder / "toy.yaml").write_text(yaml.safe_dump(recipe))
    with ExitStack() as cleanup:
        chaos = _Chaos(folder, cleanup)
        runs = chaos.run()
        shown, scores = [api.show(run) for run in runs], Counter(score["run"] for score in api.results())
    torch.set_num_threads(1)
    unbroken = [faults.train_unbroken(run["recipe"], folder / "unbroken" / run["run"]) for run in shown]

    def has_same_rows(run: dict, phase: Path) -> bool:
        curves = files.read_json(phase / "summary.json")["curves"]
        expected = {name: [(int(step), value) for step, value in curves[name].items()] for name in ("loss", "dev_loss")}
        return expected.items() <= run["metrics"]["main"].items()

    witnessed = Counter(line for host in set(_HOSTS) for line in (folder / host / "witness").read_text().split())
    whole = [run for run in shown if run["state"] == "succeeded"]
    pairs = [(run, phase) for run, phase in zip(shown, unbroken, strict=True) if run in whole]
    outcomes = {
        "runs finished, each with one set of scores and plots": sum(
            (scores[run["run"]], len(run["artifacts"])) == (8, 3) for run in whole
        ),
        "with an unbroken run's weights": sum(
            faults.same_checkpoints(Path(run["folder"]) / "phases/main", phase) for run, phase in pairs
        ),
        "with an unbroken run's metric rows": sum(has_same_rows(run, phase) for run, phase in pairs),
    }
    print_heading(f"Chaos, {_RUNS} runs", ["what", "count", "seconds until the next attempt: median, most"])
    for name, count in chaos.injected.most_common():
        waits = sorted(chaos.waits[name])
        print_row(name, count, f"{waits[len(waits) // 2]:.1f}, {waits[-1]:.1f}" if waits else "")
    logs = [folder / "workers.log", *folder.glob("home/runs/*/run.log")]
    print_row("tracebacks in any log", sum(path.read_bytes().count(b"Traceback") for path in logs), "")
    totals = {"faults": chaos.injected.total(), "step processes": witnessed.total()}
    for name, count in (totals | {"started beside another on one device": witnessed["together"]} | outcomes).items():
        print_row(name, count, "")
    if witnessed["together"] or set(outcomes.values()) != {_RUNS} or chaos.injected.total() != _FAULTS:
        raise SystemExit(1)


class _Chaos:
    """Starts the servers and workers, and injects faults. A fault returns False or None if it does not apply now."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.injected: Counter[str] = Counter()
        self.waits: dict[str, list[float]] = defaultdict(list)
        self._folder = folder
        self._random = random.Random(_SEED)
        self._runs: list[str] = []
        self._postgres = servers.Postgres()
        self._redis = servers.Redis()
        cleanup.callback(self._postgres.remove)
        cleanup.callback(self._redis.stop)
        environment = {
            "LRMT_HOME": str(folder / "home"),
            "LRMT_LOCK_DIR": str(folder / "client"),
            "LRMT_DATABASE_URL": self._postgres.new_database(),
            "LRMT_BROKER_URL": self._redis.url,
            "LRMT_LEASE_SECONDS": str(_LEASE_SECONDS),
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        }
        cleanup.enter_context(mock.patch.dict(os.environ, environment))
        self._log = cleanup.enter_context((folder / "workers.log").open("a"))
        self._workers = [self._start_worker(host) for host in _HOSTS]
        cleanup.callback(lambda: [faults.kill_tree(worker.pid) for worker in self._workers])

    def run(self) -> list[str]:
        kinds = {
            "kill -9 of a step": lambda: self._kill(worker=False, step=True),
            "kill -9 of a worker": lambda: self._kill(worker=True, step=False),
            "kill -9 of both": lambda: self._kill(worker=True, step=True),
            "kill -9 while a checkpoint is written": self._kill_while_saving,
            "SIGTERM to a worker": self._terminate,
            "a damaged newest checkpoint": self._damage,
            "a host frozen past its lease": self._freeze_host,
            "pause and resume": lambda: self._interrupt(api.pause, api.resume),
            "cancel and retry": lambda: self._interrupt(api.cancel, api.retry),
            "a change of priorities": self._reorder,
            "Redis flushed": lambda: self._redis.flush() or True,
            "Redis restarted": lambda: self._restart(self._redis),
            "PostgreSQL restarted": lambda: self._restart(self._postgres),
            "repeated messages": self._repeat_messages,
        }
        for number, name in enumerate(self._random.choices(list(kinds), k=_FAULTS)):
            # Runs are fed in at the faults' pace, so that faults meet the first and the last alike.
            while len(self._runs) < min(_RUNS, 3 + number * _RUNS // _FAULTS):
                self._submit()
            time.sleep(self._random.uniform(*_SECONDS_BETWEEN_FAULTS))
            while not self._inject(name, kinds[name]):
                if not api.status()["queued"] and not api.status()["running"]:
                    if len(self._runs) == _RUNS:
                        return self._runs
                    self._submit()
                time.sleep(0.1)
        for run in self._runs:
            api.wait(run)
        return self._runs

    def _inject(self, name: str, fault) -> bool:
        outcome = fault()
        if isinstance(outcome, queue.Attempt):
            started = time.monotonic()
            servers.eventually(lambda: self._has_moved_on(outcome))
            self.waits[name].append(time.monotonic() - started)
        if outcome:
            self.injected[name] += 1
        return bool(outcome)

    def _has_moved_on(self, attempt: queue.Attempt) -> bool:
        """The step runs again, has ended, or waits only because every device is busy."""
        with transaction() as session:
            step, running = session.get_one(Step, attempt.step_id), queue.steps_in(session, State.RUNNING)
            if step.state == State.QUEUED:
                return len(running) == len(set(_HOSTS))
            return step.attempts > attempt.number or step.state != State.RUNNING

    def _submit(self) -> None:
        self._runs.append(api.submit(self._folder / "toy.yaml", [f"seed={len(self._runs)}"])["run"])

    def _start_worker(self, host: str) -> subprocess.Popen:
        environment = os.environ | {"LRMT_LOCK_DIR": str(self._folder / host)}
        program = Path(sys.executable).with_name("lrmt-jobs")
        return subprocess.Popen([program, "worker"], env=environment, stdout=self._log, stderr=self._log)

    def _replace_worker(self, index: int) -> None:
        self._workers[index].wait()
        self._workers[index] = self._start_worker(_HOSTS[index])

    def _victim(self, training: bool = False) -> tuple[int, psutil.Process, Step] | None:
        """Returns a worker's index, its step's process and the step's row, for a running step chosen at random.

        It never picks a step that one more death would fail, since by design that is reported and not retried.
        """
        found = []
        with transaction() as session:
            for index, worker in enumerate(self._workers):
                for process in faults.tree(worker.pid)[1:]:
                    with suppress(psutil.Error, ValueError):
                        step_id, number, _ = process.cmdline()[-3:]
                        step = session.get_one(Step, int(step_id))
                        fits = step.state == State.RUNNING and step.attempts == int(number) and step.run
                        if fits and step.crashes < queue.MAX_CRASHES - 1 and (not training or "loss" in step.detail):
                            found.append((index, process, step))
        return random.choice(found) if found else None

    def _kill(self, worker: bool, step: bool) -> queue.Attempt | None:
        if not (victim := self._victim()):
            return None
        index, process, row = victim
        targets = []
        if worker:
            targets.append(psutil.Process(self._workers[index].pid))
        if step:
            targets.append(process)
        faults.signal_all(targets, "kill")
        if worker:
            self._replace_worker(index)
        return queue.Attempt.latest(row)

    def _kill_while_saving(self) -> queue.Attempt | None:
        if (victim := self._victim(training=True)) and faults.kill_while_saving(victim[1], victim[2].run.folder, 3):
            return queue.Attempt.latest(victim[2])
        return None

    def _terminate(self) -> queue.Attempt | None:
        if not (victim := self._victim()):
            return None
        self._workers[victim[0]].send_signal(signal.SIGTERM)
        self._replace_worker(victim[0])
        return queue.Attempt.latest(victim[2])

    def _damage(self) -> queue.Attempt | None:
        if not (victim := self._victim(training=True)):
            return None
        _, process, step = victim
        phase = Path(step.run.folder) / "phases/main"
        faults.signal_all([process], "suspend")
        time.sleep(0.05)
        saved = sorted(phase.glob("step-*"))
        if len(saved) < 2 or (phase / "summary.json").exists():
            faults.signal_all([process], "resume")
            return None
        faults.flip_a_byte(saved[-1] / random.choice(["adapter_model.safetensors", "training_state.pt"]))
        faults.signal_all([process], "kill")
        return queue.Attempt.latest(step)

    def _freeze_host(self) -> bool:
        if not (victim := self._victim()):
            return False
        index, _, step = victim
        workers = [worker for worker, host in zip(self._workers, _HOSTS, strict=True) if host == _HOSTS[index]]
        frozen = [process for worker in workers for process in faults.tree(worker.pid)]
        faults.signal_all(frozen, "suspend")

        def is_reclaimed() -> bool:
            now = api.show(step.run_id)["steps"][step.position]
            return (now["state"], now["attempts"]) != ("running", step.attempts)

        servers.eventually(is_reclaimed)
        time.sleep(1)
        faults.signal_all(frozen, "resume")
        return True

    def _interrupt(self, stop, go_on) -> bool:
        if not (victim := self._victim(training=True)):
            return False
        stop(victim[2].run_id)
        go_on(victim[2].run_id)
        return True

    def _reorder(self) -> bool:
        if not (waiting := api.status()["queued"]):
            return False
        with suppress(api.InputError):  # it may just have ended
            api.set_priority(waiting[-1]["run"], min(1000, max(step["priority"] for step in waiting) + 1))
        return True

    def _restart(self, server: servers.Redis | servers.Postgres) -> bool:
        server.stop()
        time.sleep(random.uniform(0, 2))
        server.start()
        return True

    def _repeat_messages(self) -> bool:
        with transaction() as session:
            faults.repeat_messages(session.scalars(select(Step.id).order_by(Step.id.desc()).limit(12)))
        return True
