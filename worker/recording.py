"""Writing what a step reports to the database, from a thread, so that an outage cannot stall training."""

import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import delete, insert
from sqlalchemy.orm import Session

from lrmt.db import models
from lrmt.db.connection import OUTAGES, Database
from lrmt.db.models import Step
from lrmt.jobs.core.redaction import redact
from lrmt.jobs.core.reporting import KeptCheckpoint, Reporter
from lrmt.jobs.steps.contract import StepResult
from lrmt.scheduler import queue
from lrmt.worker import timing

_SECONDS_TO_RECORD_ENDING = 600
_CHECKPOINTS, _RESULTS = "checkpoints", "results"
_LIMIT_EXCEEDED = "54"  # PostgreSQL's class of errors for a value that is too large. Its driver calls them operational.


class Write(NamedTuple):
    """A change to a step's records. `subject` tells the user what was lost if the database refuses it."""

    subject: str
    apply: Callable[[Session, Step], None]


class DatabaseReporter(Reporter):
    """Records one attempt's progress, metrics, checkpoints and ending.

    Writes wait out an outage. One that the database refuses is dropped alone, and the step's notes say so. If the
    attempt has been replaced, nothing is written and `stop` is set.
    """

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
        self._refusals: dict[str, str] = {}  # Why the database refused a write, by the write's subject.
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

        def write(name: str, value: float, session: Session, row: Step) -> None:
            session.merge(models.Metric(step_id=row.id, name=name, training_step=step, value=value))

        for name, value in values.items():
            if not math.isnan(value):  # SQLite cannot hold it, and the log has it.
                self._pending.append(Write("metrics", partial(write, name, value)))

    def restart_metrics(self, curves: Mapping[str, Mapping[int, float]]) -> None:
        points = [
            {"step_id": self._attempt.step_id, "name": name, "training_step": step, "value": value}
            for name, curve in curves.items()
            for step, value in curve.items()
            if not math.isnan(value)
        ]

        def write(session: Session, row: Step) -> None:
            session.execute(delete(models.Metric).where(models.Metric.step_id == row.id))
            if points:
                session.execute(insert(models.Metric), points)

        self._pending.append(Write("metrics", write))

    def probes(self, by_step: Mapping[int, Sequence[Mapping[str, str]]]) -> None:
        rows = [{"step": step, **probe} for step, probes in by_step.items() for probe in probes]

        def write(_: Session, row: Step) -> None:
            row.facts = _as_json({"probes": rows})

        self._pending.append(Write("probe sentences", write))

    def checkpoints(self, kept: Sequence[KeptCheckpoint]) -> None:
        def write(session: Session, row: Step) -> None:
            table = models.Checkpoint
            before = session.scalars(delete(table).where(table.step_id == row.id).returning(table.training_step))
            if max((each.step for each in kept), default=0) > max(before, default=0):
                row.crashes = 0  # A long run may survive any number of reboots, so long as it advances.
            rows = [
                {"step_id": row.id, "training_step": step, "path": path, "dev_score": dev_score, "best": best}
                for step, path, dev_score, best in kept
            ]
            if rows:
                session.execute(insert(table), rows)
            self._refusals.pop(_CHECKPOINTS, None)  # This list replaces any that was refused.

        self._pending.append(Write(_CHECKPOINTS, write))

    def work_saved(self) -> None:
        def write(_: Session, row: Step) -> None:
            row.crashes = 0

        self._pending.append(Write("progress", write))

    def succeeded(self, result: StepResult) -> None:
        """The step fails instead if its scores or checkpoints cannot be recorded, since nothing could use them."""

        def write(session: Session, row: Step) -> None:
            if _CHECKPOINTS in self._refusals:
                self._fail_for_lack_of(_CHECKPOINTS, session, row)
                return
            losses = [f"some of its {subject} could not be recorded: {why}" for subject, why in self._refusals.items()]
            row.facts = row.facts | _as_json(result.facts)
            row.notes = _as_json([*result.notes, *losses])
            for score in result.scores:
                session.add(models.Score(step_id=row.id, **score._replace(details=_as_json(score.details))._asdict()))
            session.add_all(models.Artifact(step_id=row.id, path=path) for path in result.artifacts)
            queue.succeed(row)

        self._end(Write(_RESULTS, write))

    def failed(self, cause: str) -> None:
        self._end(Write("failure", lambda _, row: queue.fail(row, _as_text(cause))))

    def stopped(self) -> None:
        self._end(Write("stop", lambda _, row: queue.requeue(row)))

    def _end(self, write: Write) -> None:
        self._pending.append(write)
        self._ending.set()
        self._writer.join(_SECONDS_TO_RECORD_ENDING)

    def _keep_writing(self) -> None:
        reachable = True
        while not self._ending.is_set() or self._pending:  # In this order, since `_end` appends and then sets.
            try:
                self._write_pending()
                reachable = True
                self._ending.wait(timing.SECONDS_BETWEEN_WRITES)
            except OUTAGES as error:
                if reachable:
                    self.log(f"Cannot write to the database; carrying on and retrying: {error.orig}")
                reachable = False
                time.sleep(timing.SECONDS_BETWEEN_WRITES)

    def _write_pending(self) -> None:
        """Writes all in one transaction or, if that is refused, each in its own."""
        writes = self._pending.copy()
        progress = Write("progress", self._write_progress)
        if self._commit([progress, *writes]) is None:
            for _ in writes:
                self._pending.popleft()
            return
        self._write_alone(progress)
        for write in writes:
            self._write_alone(write)
            self._pending.popleft()

    def _write_alone(self, write: Write) -> None:
        if (refusal := self._commit([write])) is None:
            return
        if write.subject not in self._refusals:
            self.log(f"The step's {write.subject} could not be recorded: {refusal}")
        self._refusals[write.subject] = refusal
        if write.subject == _RESULTS:
            self._pending.append(Write("failure", partial(self._fail_for_lack_of, _RESULTS)))

    def _commit(self, writes: Sequence[Write]) -> str | None:
        """Returns why the writes were refused, or None. An outage is raised, since trying again may help."""
        try:
            with self._database.transaction() as session:
                if row := queue.fenced_step(session, self._attempt):
                    for write in writes:
                        write.apply(session, row)
                else:
                    self._stop.set()
        except Exception as error:
            cause = getattr(error, "orig", None) or error
            if isinstance(error, OUTAGES) and not str(getattr(cause, "sqlstate", "")).startswith(_LIMIT_EXCEEDED):
                raise
            return _as_text(f"{type(cause).__name__}: {cause}").partition("\n")[0]
        return None

    def _write_progress(self, _: Session, row: Step) -> None:
        row.seconds = time.monotonic() - self._started
        if self._progress:
            row.progress, detail = self._progress
            row.detail = {name: value for name, value in _as_json(detail).items() if value is not None}

    def _fail_for_lack_of(self, subject: str, _: Session, row: Step) -> None:
        queue.fail(
            row,
            f"its work was done, but the database refused its {subject} ({self._refusals[subject]}). "
            f"`lrmt-jobs retry {row.run_id}` tries the step again.",
        )


def _as_text(text: str) -> str:
    """PostgreSQL refuses NUL, and neither database takes the surrogates that stand for a file name's stray bytes."""
    return redact(text).replace("\0", "").encode(errors="backslashreplace").decode()


def _as_json(value: object) -> Any:
    """NaN and infinity become null, arrays become lists, and whatever else JSON cannot hold becomes text."""
    written = json.dumps(value, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each))
    return json.loads(written, parse_constant=lambda _: None)
