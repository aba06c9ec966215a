"""The queue at a glance."""

import socket
from datetime import timedelta
from typing import Any

from sqlalchemy.orm import Session

from lrmt.api.context import timestamp, transaction
from lrmt.api.records import describe_step, first_error
from lrmt.db import queries
from lrmt.db.models import Role, Schedule, State, Step, now
from lrmt.scheduler import queue
from lrmt.scheduler.schedules import all_schedules
from lrmt.scheduler.settings import Settings
from lrmt.worker import presence

MISSING_ROLE_WARNINGS = {
    Role.WORKER: "No worker is alive, so nothing will run. Start one with `lrmt-jobs worker`.",
    Role.SCHEDULER: "No scheduler is alive, so no schedule will fire. Start `lrmt-jobs worker --scheduler`.",
}
STALLED = "has lost its worker, and is not advancing. It goes on from its last checkpoint once a worker starts."
_LONGEST_SILENCE = timedelta(minutes=2)


def status() -> dict[str, Any]:
    """Live workers, running steps, waiting steps in order and with the reason, paused runs, schedules and warnings."""
    settings = Settings.from_environment()
    with transaction() as session:
        workers, schedulers = (presence.alive(session, settings, role) for role in (Role.WORKER, Role.SCHEDULER))
        running, queued = queue.steps_in(session, State.RUNNING), queue.steps_in(session, State.QUEUED)
        paused = {step.run_id: step for step in reversed(queue.steps_in(session, State.PAUSED))}
        waits, latest = [], {step.run_id: step for step in running}
        for step in queued:
            earlier = latest.get(step.run_id)
            waits.append(earlier.kind if earlier else "a free device" if workers else "a worker")
            latest[step.run_id] = step
        stalled = [step for step in running if not workers or _is_silent(step)]
        schedules = [describe_schedule(session, each) for each in all_schedules(session)]
        warnings = [MISSING_ROLE_WARNINGS[role] for role in presence.missing_roles(session, settings)]
        warnings += [f"{step.run_id} {STALLED}" for step in stalled]
        warnings += filter(None, map(_warning_of_failure, schedules))
        return {
            "workers": [{"pid": each.pid, "host": each.host, "device": each.device} for each in workers],
            "schedulers": [{"pid": each.pid, "host": each.host} for each in schedulers],
            "running": [
                _entry(step) | {"stopping": step.run.state != State.RUNNING, "stalled": step in stalled}
                for step in running
            ],
            "queued": [_entry(step) | {"waits_for": cause} for step, cause in zip(queued, waits, strict=True)],
            "paused": [_entry(step) for step in reversed(paused.values())],
            "schedules": schedules,
            "warnings": warnings,
        }


def is_serving(role: str) -> bool:
    """Whether a worker, or a scheduler, on this host is alive and reaching the database."""
    with transaction() as session:
        services = presence.alive(session, Settings.from_environment(), Role(role))
    return any(each.host == socket.gethostname() and presence.is_responsive(each) for each in services)


def describe_schedule(session: Session, schedule: Schedule) -> dict[str, Any]:
    last = queries.last_evaluation(session, schedule.name)
    return {
        "name": schedule.name,
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "run": schedule.run_id,
        "recipe": schedule.recipe,
        **schedule.request,
        "next_run_at": timestamp(schedule.next_run_at),
        "last_fired_at": timestamp(schedule.last_fired_at),
        "skipped": schedule.skipped,
        "last_evaluation": last and {"run": last.id, "state": last.state, "error": first_error(last)},
    }


def _is_silent(step: Step) -> bool:
    return step.heartbeat_at is not None and now() - step.heartbeat_at > _LONGEST_SILENCE


def _warning_of_failure(schedule: dict[str, Any]) -> str | None:
    last = schedule["last_evaluation"]
    if not last or last["state"] != State.FAILED:
        return None
    return f"The schedule {schedule['name']} failed when it last fired, in {last['run']}: {last['error']}"


def _entry(step: Step) -> dict[str, Any]:
    return {"run": step.run_id, "priority": step.run.priority, **describe_step(step)}
