"""Runs, scores, forecasts and checks as text for people."""

from collections.abc import Sequence

from lrmt.api.views.wording import (
    Record,
    byte_size,
    duration,
    fact_lines,
    local_time,
    probe_histories,
    purpose,
    shortened,
    step_title,
)
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.tasks import task_named
from lrmt.ui.cli.data_views import data_page
from lrmt.ui.cli.layout import listing, sections, table, visible
from lrmt.ui.cli.queue_views import steps_table
from lrmt.ui.cli.score_views import scores_page


def runs_table(runs: Sequence[Record]) -> str:
    if not runs:
        return "No runs yet. Try: lrmt-jobs submit demo --wait"
    rows = [
        (run["run"], run["state"], local_time(run["created_at"]), local_time(run["finished_at"]), purpose(run))
        for run in runs
    ]
    return table(("run", "state", "submitted", "finished", ""), rows)


def outcome(run: Record, scores: Sequence[Record], failures: Sequence[Record] = (), verbose: bool = False) -> str:
    """Returns the verdict on a run, and then its scores and notes."""
    return sections(
        listing(f"Verdict on {run['run']}", run["verdict"]),
        scores_page(scores, failures, verbose) if scores or failures else "",
        listing("Notes", run["notes"]),
    )


def run_page(run: Record, scores: Sequence[Record], failures: Sequence[Record], verbose: bool) -> str:
    more = "--verbose adds the settings, checkpoints, probes and files. `lrmt-jobs report` has the plots."
    return sections(
        outcome(run, scores, [each for each in failures if each["run"] != run["run"]], verbose),
        f"{run['run']}: {run['state']}, submitted {local_time(run['created_at'])}",
        purpose(run),
        steps_table(run["steps"]),
        data_page(run["data_report"], verbose, with_warnings=False) if run["data_report"] else "",
        _particulars(run) if verbose else more,
    )


def _particulars(run: Record) -> str:
    checkpoints = [
        (each["phase"], each["step"], _dev_score(each), "best" if each["best"] else "", each["path"])
        for each in run["checkpoints"]
    ]
    lead_metric = task_named(run["recipe"]["task"]).metrics[0]
    dev = f"dev {LABELS[lead_metric]}"
    return sections(
        *(listing(step_title(step), fact_lines(step["facts"])) for step in run["steps"]),
        table(("phase", "step", dev, "", "checkpoint"), checkpoints, ["step", dev]) if checkpoints else "",
        *(_probe(source, checks) for source, checks in probe_histories(run["probes"]).items()),
        listing("Files", [run["folder"], *run["artifacts"]]),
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
    lines = [f"{when:<{width}}  {visible(shortened(output))}" for when, output in checks]
    return listing(f"Probe “{visible(source)}”", lines)


def _dev_score(checkpoint: Record) -> str:
    return "" if checkpoint["dev_score"] is None else f"{checkpoint['dev_score']:.2f}"
