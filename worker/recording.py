"""Writing what a step reports to the database, from a thread, so that an outage cannot stall training."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from sqlalchemy import delete, insert
from sqlalchemy.orm import Session

from lrmt.db import models
from lrmt.db.connection import OUTAGES, Database
from lrmt.db.models import Step
from lrmt.jobs.redaction import redact
from lrmt.jobs.reporting import KeptCheckpoint, Reporter
from lrmt.jobs.steps.contract import StepResult
from lrmt.scheduler import queue

Write = Callable[[Session, Step], None]

_SECONDS_BETWEEN_WRITES = 0.5
_SECONDS_TO_RECORD_ENDING = 600


class DatabaseReporter(Reporter):
    def __init__(
        self,
        database: Database,
        attempt: queue.Attempt,
        seconds_before: float,
        stop: threading.Event,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._database = database
        self._attempt = attempt
        self._started = time.monotonic() - seconds_before
        self._stop = stop
        self._on_progress = on_progress
        self._progress: tuple[float, dict[str, object]] | None = None
        self._pending: deque[Write] = deque()
        self._ending = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
        self._writer.start()

    def stop_requested(self) -> bool:
        return self._stop.is_set()

    def progress(self, fraction: float, activity: str, **detail: float) -> None:
        self._progress = fraction, {"activity": activity, **detail}
        self._on_progress()

    def metrics(self, step: int, values: Mapping[str, float]) -> None:
        super().metrics(step, values)

        def write(session: Session, row: Step) -> None:
            for name, value in values.items():
                session.merge(models.Metric(step_id=row.id, name=name, training_step=step, value=value))

        self._pending.append(write)

    def restart_metrics(self, curves: Mapping[str, Mapping[int, float]]) -> None:
        points = [
            {"step_id": self._attempt.step_id, "name": name, "training_step": step, "value": value}
            for name, curve in curves.items()
            for step, value in curve.items()
        ]

        def write(session: Session, row: Step) -> None:
            session.execute(delete(models.Metric).where(models.Metric.step_id == row.id))
            if points:
                session.execute(insert(models.Metric), points)

        self._pending.append(write)

    def probes(self, by_step: Mapping[int, Sequence[Mapping[str, str]]]) -> None:
        rows = [{"step": step, **probe} for step, probes in by_step.items() for probe in probes]

        def write(_: Session, row: Step) -> None:
            row.facts = {"probes": rows}

        self._pending.append(write)

    def checkpoints(self, kept: Sequence[KeptCheckpoint]) -> None:
        def write(session: Session, row: Step) -> None:
            table = models.Checkpoint
            before = session.scalars(delete(table).where(table.step_id == row.id).returning(table.training_step))
            if max((each.step for each in kept), default=0) > max(before, default=0):
                row.crashes = 0  # a long run may survive any number of reboots, so long as it advances
            rows = [
                {"step_id": row.id, "training_step": step, "path": path, "dev_score": dev_score, "best": best}
                for step, path, dev_score, best in kept
            ]
            if rows:
                session.execute(insert(table), rows)

        self._pending.append(write)

    def succeeded(self, result: StepResult) -> None:
        def write(session: Session, row: Step) -> None:
            row.facts, row.notes = row.facts | result.facts, result.notes
            session.add_all(models.Score(step_id=row.id, **score._asdict()) for score in result.scores)
            session.add_all(models.Artifact(step_id=row.id, path=path) for path in result.artifacts)
            queue.succeed(row)

        self._end(write)

    def failed(self, cause: str) -> None:
        self._end(lambda _, row: queue.fail(row, redact(cause).replace("\0", "")))  # PostgreSQL refuses NUL

    def stopped(self) -> None:
        self._end(lambda _, row: queue.requeue(row))

    def _end(self, write: Write) -> None:
        self._pending.append(write)
        self._ending.set()
        self._writer.join(_SECONDS_TO_RECORD_ENDING)

    def _keep_writing(self) -> None:
        reachable = True
        while self._pending or not self._ending.is_set():
            try:
                self._write()
                reachable = True
                self._ending.wait(_SECONDS_BETWEEN_WRITES)
            except OUTAGES as error:
                if reachable:
                    self.log(f"Cannot write to the database; carrying on and retrying: {error.orig}")
                reachable = False
                time.sleep(_SECONDS_BETWEEN_WRITES)

    def _write(self) -> None:
        writes = self._pending.copy()
        with self._database.transaction() as session:
            if row := queue.fenced_step(session, self._attempt):
                row.seconds = time.monotonic() - self._started
                if self._progress:
                    row.progress, row.detail = self._progress
                for write in writes:
                    write(session, row)
            else:
                self._stop.set()
        for _ in writes:
            self._pending.popleft()
