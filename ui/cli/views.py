"""The API's results as text for people."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from lrmt.ui.cli.output import byte_size, duration, local_time, table

Record = Mapping[str, Any]
_METRIC_LABELS = {"chrf++": "chrF++", "bleu": "BLEU", "chrf": "chrF", "ter": "TER"}
_BAR_WIDTH = 16


def step_title(step: Record) -> str:
    return f"{step['kind']} {step['phase']}" if step["phase"] else step["kind"]


def activity(step: Record) -> str:
    detail = step["detail"]
    formats: dict[str, Callable[[Any], str]] = {
        "activity": str,
        "step": lambda done: f"step {done:,}/{detail['steps']:,}",
        "loss": "loss {:.3f}".format,
        "tokens_per_second": "{:,.0f} tokens/s".format,
        "peak_memory_bytes": byte_size,
        "seconds_left": lambda seconds: f"{duration(seconds)} left",
    }
    return ", ".join(describe(detail[key]) for key, describe in formats.items() if key in detail)


def steps_table(steps: Sequence[Record]) -> str:
    rows = [
        (step_title(step), step["state"], _bar(step["progress"]), duration(step["seconds"]), _remark(step))
        for step in steps
    ]
    return table(("step", "state", "progress", "time", ""), rows, numeric=["time"])


def scores_table(scores: Sequence[Record]) -> str:
    if not scores:
        return "No scores yet."
    lines: dict[tuple[Any, ...], dict[str, float]] = {}
    line_of = itemgetter("run", "test_set", "sentences", "direction", "model")
    for _, of_run in groupby(scores, key=itemgetter("run")):
        # Scores that can be compared stand together.
        for score in sorted(of_run, key=itemgetter("test_set", "direction")):
            lines.setdefault(line_of(score), {})[score["metric"]] = score["value"]
    rows = [(*key, *(f"{values[metric]:.2f}" for metric in _METRIC_LABELS)) for key, values in lines.items()]
    labels = list(_METRIC_LABELS.values())
    body = table(("run", "test set", "rows", "direction", "model", *labels), rows, numeric=["rows", *labels])
    used = dict.fromkeys(map(itemgetter("metric", "signature"), scores))
    signatures = [f"{_METRIC_LABELS[metric]}: {signature}" for metric, signature in used]
    return "\n".join([body, "", "Higher is better, except for TER.", *signatures])


def runs_table(runs: Sequence[Record]) -> str:
    if not runs:
        return "No runs yet. Try: lrmt-jobs submit demo --wait"
    rows = [(run["run"], run["state"], local_time(run["created_at"]), local_time(run["finished_at"])) for run in runs]
    return table(("run", "state", "submitted", "finished"), rows)


def status_screen(status: Record) -> str:
    workers = [f"Worker {worker['pid']} on {worker['host']}, device {worker['device']}" for worker in status["workers"]]
    if not status["running"] and not status["queued"]:
        return "\n".join([*workers, "The queue is empty."])
    rows = [
        (step["run"], step_title(step), step["state"], _bar(step["progress"]), activity(step))
        for step in status["running"] + status["queued"]
    ]
    heading = workers or ["No worker is alive. Start one with `lrmt-jobs worker`."]
    return "\n".join([*heading, "", table(("run", "step", "state", "progress", ""), rows)])


def outcome(run: Record, scores: Sequence[Record]) -> str:
    """Why the run failed, or what it produced."""
    return _sections(
        *(f"{step_title(step)} failed: {step['error']}" for step in run["steps"] if step["error"]),
        _listing("Notes", run["notes"]),
        scores_table(scores) if scores else "",
        _listing("Plots", run["artifacts"]),
    )


def run_page(run: Record, scores: Sequence[Record]) -> str:
    checkpoints = [
        (each["phase"], each["step"], _dev_score(each), "best" if each["best"] else "", each["path"])
        for each in run["checkpoints"]
    ]
    return _sections(
        f"{run['run']}: {run['state']}, submitted {local_time(run['created_at'])}\n{run['folder']}",
        steps_table(run["steps"]),
        *(_listing(step_title(step), _fact_lines(step["facts"])) for step in run["steps"]),
        table(("phase", "step", "dev chrF++", "", "checkpoint"), checkpoints, ["step", "dev chrF++"])
        if checkpoints
        else "",
        outcome(run, scores),
    )


def forecast_page(dry_run: Record) -> str:
    if not (forecast := dry_run["forecast"]):
        return "No forecast: the device is busy and has not been measured yet. Try again when it is free."
    rows = [
        (step_title(step), byte_size(step["peak_memory_bytes"]), duration(step["seconds"]), _how(step))
        for step in forecast["steps"]
    ]
    peak, limit = byte_size(forecast["peak_memory_bytes"]), byte_size(forecast["memory_limit_bytes"])
    overhead = f", plus {byte_size(size)} for the GPU's driver" if (size := forecast["gpu_overhead_bytes"]) else ""
    download = f", and {byte_size(size)} to download" if (size := forecast["download_bytes"]) else ""
    return _sections(
        f"Forecast for {forecast['device']}",
        table(("step", "memory", "time", "plan"), rows, numeric=["memory", "time"]),
        f"Memory: {peak}{overhead}, of {limit}\n"
        f"Disk: {byte_size(forecast['disk_bytes'])}{download}\n"
        f"Time: roughly {duration(forecast['seconds'])}",
    )


def checks_table(checks: Sequence[Record]) -> str:
    columns = ("check", "outcome", "detail")
    return table(columns, ([check[column] for column in columns] for check in checks))


def _how(step: Record) -> str:
    if step["kind"] != "train_phase":
        return str(step["precision"])
    extras = ", activation checkpointing" * step["activation_checkpointing"] + ", 8-bit Adam" * (
        step["optimizer_bits"] == 8
    )
    return f"{step['precision']}, {step['updates']:,} updates, up to {step['tokens_per_pass']:,} tokens a pass{extras}"


def _dev_score(checkpoint: Record) -> str:
    return "" if checkpoint["dev_score"] is None else f"{checkpoint['dev_score']:.2f}"


def _fact_lines(facts: Record) -> list[str]:
    lines = []
    for name, value in facts.items():
        if name == "corpora":
            for corpus, entry in value.items():
                sizes = ", ".join(
                    f"{entry[part]['pairs']:,} {part}" for part in ("train", "dev", "test") if part in entry
                )
                lines.append(f"corpus {corpus}: {sizes}; sha256 {entry['sha256'][:16]}")
        elif isinstance(value, dict):
            lines.append(f"{name}: " + ", ".join(f"{key} {item}" for key, item in value.items()))
        elif name.endswith("_bytes"):
            lines.append(f"{name.removesuffix('_bytes').replace('_', ' ')}: {byte_size(value)}")
        elif isinstance(value, bool):
            lines.append(f"{name.replace('_', ' ')}: {'yes' if value else 'no'}")
        elif value is not None:
            lines.append(f"{name.replace('_', ' ')}: {format(value, ',' if isinstance(value, int) else '')}")
    return lines


def _remark(step: Record) -> str:
    return activity(step) or (f"{step['attempts']} attempts" if step["attempts"] > 1 else "")


def _bar(fraction: float) -> str:
    return f"{'━' * int(fraction * _BAR_WIDTH):·<{_BAR_WIDTH}} {int(fraction * 100):3d}%"


def _listing(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *lines]) if lines else ""


def _sections(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))
