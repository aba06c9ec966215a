"""The queue and the schedules as text for people."""

from collections.abc import Sequence

from lrmt.api.views.wording import (
    Record,
    activity,
    duration,
    last_firing,
    local_time,
    queue_entries,
    schedule_target,
    step_title,
)
from lrmt.ui.cli.layout import bar, sections, table


def steps_table(steps: Sequence[Record]) -> str:
    rows = [
        (step_title(step), step["state"], bar(step["progress"]), duration(step["seconds"]), _remark(step))
        for step in steps
    ]
    return table(("step", "state", "progress", "time", ""), rows, numeric=["time"])


def status_screen(status: Record) -> str:
    services = [f"Worker {each['pid']} on {each['host']}, device {each['device']}" for each in status["workers"]]
    if status["schedules"]:
        services += [f"Scheduler {each['pid']} on {each['host']}" for each in status["schedulers"]]
    rows = [
        (step["run"], step["priority"], step_title(step), step["state"], bar(step["progress"]), remark)
        for step, remark in queue_entries(status)
    ]
    return sections(
        "\n".join([*status["warnings"], *services]),
        table(("run", "priority", "step", "state", "progress", ""), rows, ["priority"])
        if rows
        else "The queue is empty.",
        schedules_table(status["schedules"]) if status["schedules"] else "",
    )


def schedules_table(schedules: Sequence[Record]) -> str:
    if not schedules:
        return "No schedules. Try: lrmt-jobs schedule add nightly --recipe twi-direct"
    rows = [
        (
            each["name"],
            f"{each['cron']} {each['timezone']}",
            schedule_target(each),
            local_time(each["next_run_at"]),
            last_firing(each),
        )
        for each in schedules
    ]
    return table(("schedule", "when", "evaluates", "next, local time", "last"), rows)


def _remark(step: Record) -> str:
    return activity(step) or (f"{step['attempts']} attempts" if step["attempts"] > 1 else "")
