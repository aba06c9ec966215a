"""The tables. Change them only together with a migration."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import JSON, DateTime, Dialect, Double, ForeignKey, Index, Text, TypeDecorator, UniqueConstraint, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from lrmt.db.home_paths import HomePath


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (State.QUEUED, State.RUNNING)
UNFINISHED = (*ACTIVE, State.PAUSED)


class Role(StrEnum):
    WORKER = "worker"
    SCHEDULER = "scheduler"


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """A time that is always read as UTC. SQLite stores no time zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        datetime: UtcTime,
        dict[str, Any]: JSON,
        list[str]: JSON,
    }


class Run(Base):
    __tablename__ = "runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    recipe: Mapped[dict[str, Any]]
    folder: Mapped[str] = mapped_column(HomePath)
    priority: Mapped[int] = mapped_column(default=0)
    state: Mapped[str] = mapped_column(default=State.QUEUED, index=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]

    steps: Mapped[list["Step"]] = relationship(back_populates="run", order_by="Step.position")
    evaluation: Mapped["Evaluation | None"] = relationship(back_populates="run", foreign_keys="Evaluation.run_id")


class Evaluation(Base):
    """Marks a run whose one step scores a checkpoint of another run."""

    __tablename__ = "evaluations"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    subject_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    schedule: Mapped[str | None] = mapped_column(index=True)  # Not a key, so that history outlives its schedule.
    request: Mapped[dict[str, Any]]

    run: Mapped[Run] = relationship(back_populates="evaluation", foreign_keys=[run_id])
    subject: Mapped[Run] = relationship(foreign_keys=[subject_id])


class Sweep(Base):
    """Runs of one recipe that compete on dev. Only the winner is then scored on test."""

    __tablename__ = "sweeps"

    id: Mapped[str] = mapped_column(primary_key=True)
    decided_at: Mapped[datetime | None]
    winner_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"))

    trials: Mapped[list["Trial"]] = relationship(back_populates="sweep", order_by="Trial.position")


class Trial(Base):
    """Marks a run as part of a sweep."""

    __tablename__ = "trials"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    sweep_id: Mapped[str] = mapped_column(ForeignKey("sweeps.id"), index=True)
    position: Mapped[int]
    settings: Mapped[dict[str, Any]]  # These are the values of the keys that were varied, apart from the seed.

    run: Mapped[Run] = relationship()
    sweep: Mapped[Sweep] = relationship(back_populates="trials")


class Schedule(Base):
    __tablename__ = "schedules"

    name: Mapped[str] = mapped_column(primary_key=True)
    cron: Mapped[str]
    timezone: Mapped[str]
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id"))
    recipe: Mapped[str | None]  # If there is no `run_id`, the latest run with this name is scored.
    request: Mapped[dict[str, Any]]
    next_run_at: Mapped[datetime]
    last_fired_at: Mapped[datetime | None]
    skipped: Mapped[str | None]  # Why the last firing queued nothing.


_IS_RUNNING = text("state = 'running'")


class Step(Base):
    __tablename__ = "steps"
    __table_args__ = (
        UniqueConstraint("run_id", "position", name="one_step_per_position"),
        # A NOT EXISTS guard in the claim would lose races on PostgreSQL; an index cannot.
        Index("one_step_per_device", "device", unique=True, sqlite_where=_IS_RUNNING, postgresql_where=_IS_RUNNING),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"))
    position: Mapped[int]
    kind: Mapped[str]
    phase: Mapped[str | None]
    state: Mapped[str] = mapped_column(default=State.QUEUED, index=True)
    attempts: Mapped[int] = mapped_column(default=0)  # It counts starts, and fences off earlier ones' writes.
    crashes: Mapped[int] = mapped_column(default=0)  # It counts deaths since the last new checkpoint.
    device: Mapped[str | None]
    heartbeat_at: Mapped[datetime | None]
    seconds: Mapped[float] = mapped_column(default=0.0)
    progress: Mapped[float] = mapped_column(default=0.0)
    detail: Mapped[dict[str, Any]] = mapped_column(default=dict)
    facts: Mapped[dict[str, Any]] = mapped_column(default=dict)
    notes: Mapped[list[str]] = mapped_column(default=list)
    error: Mapped[str | None]

    run: Mapped[Run] = relationship(back_populates="steps")
    checkpoints: Mapped[list["Checkpoint"]] = relationship(order_by="Checkpoint.training_step", viewonly=True)
    artifacts: Mapped[list["Artifact"]] = relationship(order_by="Artifact.id", viewonly=True)


def _owning_step(**options: Any) -> Mapped[int]:
    return mapped_column(ForeignKey("steps.id", ondelete="CASCADE"), **options)


class Metric(Base):
    __tablename__ = "metrics"

    step_id: Mapped[int] = _owning_step(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    training_step: Mapped[int] = mapped_column(primary_key=True)
    value: Mapped[float]


class Checkpoint(Base):
    __tablename__ = "checkpoints"

    step_id: Mapped[int] = _owning_step(primary_key=True)
    training_step: Mapped[int] = mapped_column(primary_key=True)
    path: Mapped[str] = mapped_column(HomePath)
    dev_score: Mapped[float | None]
    best: Mapped[bool]


class Score(Base):
    __tablename__ = "scores"

    id: Mapped[int] = mapped_column(primary_key=True)
    step_id: Mapped[int] = _owning_step(index=True)
    model: Mapped[str]
    test_set: Mapped[str]
    direction: Mapped[str]
    metric: Mapped[str]
    value: Mapped[float]
    signature: Mapped[str]
    hypotheses: Mapped[str] = mapped_column(HomePath)
    sentences: Mapped[int]
    test_set_hash: Mapped[str]
    details: Mapped[dict[str, Any]]
    low: Mapped[float | None]  # `low` and `high` are the ends of the score's 95% interval.
    high: Mapped[float | None]


class Artifact(Base):
    __tablename__ = "artifacts"

    id: Mapped[int] = mapped_column(primary_key=True)
    step_id: Mapped[int] = _owning_step(index=True)
    path: Mapped[str] = mapped_column(HomePath)


class Service(Base):
    """A worker or scheduler that has announced itself."""

    __tablename__ = "services"

    machine: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str] = mapped_column(primary_key=True)  # Containers share a machine, and may have the same pids.
    pid: Mapped[int] = mapped_column(primary_key=True)
    role: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[str | None]
    heartbeat_at: Mapped[datetime]
