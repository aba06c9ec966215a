"""Runs, scores, forecasts and checks as text for people."""

from collections.abc import Sequence

from lrmt.api.views.score_tables import NUMERIC_COLUMNS, legend, score_tables
from lrmt.api.views.wording import (
    Record,
    byte_size,
    duration,
    fact_lines,
    local_time,
    probe_histories,
    purpose,
    step_title,
)
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.tasks import task_named
from lrmt.ui.cli.data_views import data_page
from lrmt.ui.cli.output import sections, table, visible
from lrmt.ui.cli.queue_views import steps_table


def scores_table(scores: Sequence[Record]) -> str:
    if not scores:
        return "No scores found."
    tables = [
        f"{title}\n{table(headings, rows, NUMERIC_COLUMNS)}".lstrip("\n")
        for title, headings, rows in score_tables(scores)
    ]
    return sections(*tables, "\n".join(legend(scores)))


def runs_table(runs: Sequence[Record]) -> str:
    if not runs:
        return "No runs yet. Try: lrmt-jobs submit demo --wait"
    rows = [
        (run["run"], run["state"], local_time(run["created_at"]), local_time(run["finished_at"]), purpose(run))
        for run in runs
    ]
    return table(("run", "state", "submitted", "finished", ""), rows)


def outcome(run: Record, scores: Sequence[Record]) -> str:
    """Describes why the run failed, or what it produced."""
    return sections(
        *(f"{step_title(step)} failed: {step['error']}" for step in run["steps"] if step["error"]),
        _listing("Notes", run["notes"]),
        scores_table(scores) if scores else "",
        _listing("Files", run["artifacts"]),
    )


def run_page(run: Record, scores: Sequence[Record]) -> str:
    checkpoints = [
        (each["phase"], each["step"], _dev_score(each), "best" if each["best"] else "", each["path"])
        for each in run["checkpoints"]
    ]
    lead_metric = task_named(run["recipe"]["task"]).metrics[0]
    dev = f"dev {LABELS[lead_metric]}"
    return sections(
        f"{run['run']}: {run['state']}, submitted {local_time(run['created_at'])}\n{run['folder']}",
        purpose(run),
        steps_table(run["steps"]),
        *(_listing(step_title(step), fact_lines(step["facts"])) for step in run["steps"]),
        data_page(run["data_report"]) if run["data_report"] else "",
        table(("phase", "step", dev, "", "checkpoint"), checkpoints, ["step", dev]) if checkpoints else "",
        *(_probe(source, checks) for source, checks in probe_histories(run["probes"]).items()),
        outcome(run, scores),
    )


def forecast_page(dry_run: Record) -> str:
    if not (forecast := dry_run["forecast"]):
        return "No forecast: the device is busy and has not been measured yet. Try again when it is free."
    rows = [
        (step_title(step), byte_size(step["peak_memory_bytes"]), duration(step["seconds"]), _plan(step))
        for step in forecast["steps"]
    ]
    memory = byte_size(forecast["peak_memory_bytes"])
    if forecast["gpu_overhead_bytes"]:
        memory += f", plus {byte_size(forecast['gpu_overhead_bytes'])} for the GPU's driver"
    disk = byte_size(forecast["disk_bytes"])
    if forecast["download_bytes"]:
        disk += f", and {byte_size(forecast['download_bytes'])} to download"
    return sections(
        f"Forecast for {forecast['device']}",
        table(("step", "memory", "time", "plan"), rows, numeric=["memory", "time"]),
        f"Memory: {memory}, of {byte_size(forecast['memory_limit_bytes'])}\n"
        f"Disk: {disk}\n"
        f"Time: roughly {duration(forecast['seconds'])}",
    )


def checks_table(checks: Sequence[Record]) -> str:
    columns = ("check", "outcome", "detail")
    return table(columns, ([check[column] for column in columns] for check in checks))


def _plan(step: Record) -> str:
    """Describes whichever settings the step's forecast has, so that any kind of step can be shown."""
    settings = [str(step["precision"])]
    if "updates" in step:
        settings.append(f"{step['updates']:,} updates")
    if "tokens_per_pass" in step:
        settings.append(f"up to {step['tokens_per_pass']:,} tokens a pass")
    if step.get("activation_checkpointing"):
        settings.append("activation checkpointing")
    if step.get("optimizer_bits") == 8:
        settings.append("8-bit Adam")
    return ", ".join(settings)


def _probe(source: str, checks: Sequence[tuple[str, str]]) -> str:
    width = max(len(when) for when, _ in checks)
    return _listing(f"Probe “{visible(source)}”", [f"{when:<{width}}  {visible(output)}" for when, output in checks])


def _dev_score(checkpoint: Record) -> str:
    return "" if checkpoint["dev_score"] is None else f"{checkpoint['dev_score']:.2f}"


def _listing(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *lines]) if lines else ""
