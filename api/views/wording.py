"""The API's values in words, for the terminal and the browser alike."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from lrmt.jobs.core.disk import byte_size as byte_size  # The templates and the command line take it from here.
from lrmt.jobs.core.shortening import cut_short
from lrmt.jobs.scoring.stored import interval_of

Record = Mapping[str, Any]
_CHECKS_SHOWN = 6
_DIFFERENCES_SHOWN = 10
_CHARACTERS_SHOWN = 240
_NULL_IS_A_CHOICE = ("adapter", "targets", "max_ratio")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02d}m"
    return f"{minutes}m {rest:02d}s" if minutes else f"{rest}s"


def local_time(timestamp: str | None) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M") if timestamp else ""


def step_title(step: Record) -> str:
    return f"{step['kind']} {step['phase']}" if step["phase"] else step["kind"]


def activity(step: Record) -> str:
    detail = step["detail"]
    formats: dict[str, Callable[[Any], str]] = {
        "activity": str,
        "step": lambda done: f"step {done:,}/{detail['steps']:,}",
        "loss": "loss {:.3f}".format,
        "tokens_per_second": "{:,.0f} tokens/s".format,
        "audio_seconds_per_second": "{:,.1f} s of sound/s".format,
        "peak_memory_bytes": byte_size,
        "seconds_left": lambda seconds: f"{duration(seconds)} left",
    }
    return ", ".join(describe(detail[key]) for key, describe in formats.items() if key in detail)


def fact_lines(facts: Record) -> list[str]:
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
        elif isinstance(value, list):
            lines.append(f"{name.replace('_', ' ')}: {', '.join(map(str, value))}")
        elif isinstance(value, bool):
            lines.append(f"{name.replace('_', ' ')}: {'yes' if value else 'no'}")
        elif value is not None:
            lines.append(f"{name.replace('_', ' ')}: {format(value, ',' if isinstance(value, int) else '')}")
    return lines


def probe_histories(probes: Sequence[Record]) -> dict[str, list[tuple[str, str]]]:
    """Returns, for each probe sentence, pairs of when and what at its first and last dev checks and a few between."""
    by_source = defaultdict(list)
    for probe in probes:
        by_source[probe["source"]].append((f"{probe['phase']} {probe['step']:,}", probe["output"]))
    spread = [index / (_CHECKS_SHOWN - 1) for index in range(_CHECKS_SHOWN)]
    return {
        source: [checks[index] for index in sorted({round(share * (len(checks) - 1)) for share in spread})]
        for source, checks in by_source.items()
    }


def forecast_sentence(forecast: Record | None) -> str:
    if not forecast:
        return "There is no forecast, because the device is busy and has not been measured yet."
    download = f", after a download of {byte_size(forecast['download_bytes'])}" if forecast["download_bytes"] else ""
    needs = f"{duration(forecast['seconds'])} and {byte_size(forecast['peak_memory_bytes'])} of memory"
    return f"On {forecast['device']}, the run should take roughly {needs}{download}."


def failure_sentence(failure: Record) -> str:
    schedule = f" of the schedule {failure['schedule']}" if failure["schedule"] else ""
    return f"{local_time(failure['evaluated_at'])}: {failure['run']}{schedule} failed: {failure['error']}"


def decoding_remark(test: Record, names: Sequence[str]) -> str:
    """Says how two compared models were decoded differently, or returns nothing if they were not."""
    changes = [
        f"{each['key'].replace('_', ' ')} {each['first']} for {names[0]} and {each['second']} for {names[1]}"
        for each in test["decoding"]
    ]
    return f"Decoding differs, which may explain some of the gap: {'; '.join(changes)}." if changes else ""


def main_differences(changes: Sequence[Record]) -> list[Record]:
    """Returns the first few settings of the model and its training that both recipes have, but with other values."""
    return [
        each
        for each in changes
        if None not in (each["first"], each["second"]) and not each["key"].startswith(("corpora.", "model.revision"))
    ][:_DIFFERENCES_SHOWN]


def compared_side(side: Record) -> str:
    return f"{side['run']}, {compared_model(side)}" if side["run"] else f"the file {side['model']}"


def shortened(text: str) -> str:
    """A model that loops can write pages, of which the start shows enough."""
    return cut_short(text, _CHARACTERS_SHOWN)


def verdict(metric: Record, names: Sequence[str]) -> str:
    """Says which of two compared models, with these names, is better under a metric."""
    p_value = "p < 0.001" if metric["p_value"] < 0.001 else f"p = {metric['p_value']:.3f}"
    better = {"first": f"{names[0]} is better", "second": f"{names[1]} is better", None: "no clear difference"}
    return f"{better[metric['better']]} ({p_value})"


def compared_model(side: Record) -> str:
    step = "" if side["step"] is None else f", step {side['step']:,}"
    text = f"{side['model']}{step}{'' if side['is_best'] else ' (not its best checkpoint)'}"
    if "earlier_run" in side:
        text += f", which is the model of {side['earlier_run']}"
    for direction, other in side.get("other_directions", {}).items():
        text += f"; for {direction}, {compared_model(other)}"
    return text


def left_out(test: Record) -> str:
    return f"Rows left out because a model trained on them: {test['seen_rows']:,}." if test["seen_rows"] else ""


def with_interval(score: Record) -> str:
    ends = interval_of(score)
    return f"{score['value']:.2f}" + (f" [{ends[0]:.1f}, {ends[1]:.1f}]" if ends else "")


def setting(value: Any) -> str:
    if value is None:
        return "–"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def recipe_text(recipe: Record) -> str:
    """Returns a stored recipe as the text of a file that `submit` takes."""
    import yaml

    def pruned(value: Any) -> Any:
        if isinstance(value, list):
            return [pruned(item) for item in value]
        if not isinstance(value, Mapping):
            return value
        kept = {key: pruned(item) for key, item in value.items() if item is not None or key in _NULL_IS_A_CHOICE}
        if "base" in value:  # `submit` works out a model's parent from its base.
            kept.pop("parent", None)
        if "translated_by" in value or "teacher" in value:
            kept.pop("translator", None)
        return kept

    return yaml.safe_dump(pruned(recipe), allow_unicode=True, sort_keys=False, default_flow_style=None, width=110)


def queue_entries(status: Record) -> list[tuple[Record, str]]:
    """Returns each step in the queue, with what it is doing or what it waits for."""
    return [
        *((step, _doing(step)) for step in status["running"]),
        *((step, f"waits for {step['waits_for']}") for step in status["queued"]),
        *((step, f"waits for `lrmt-jobs resume {step['run']}`") for step in status["paused"]),
    ]


def _doing(step: Record) -> str:
    if step["stalled"]:
        return "has lost its worker"
    return "stopping" if step["stopping"] else activity(step)


def purpose(run: Record) -> str:
    if not run["evaluates"]:
        return ""
    return f"evaluates {run['evaluates']}" + (f", for the schedule {run['schedule']}" if run["schedule"] else "")


def schedule_target(schedule: Record) -> str:
    tests = f" on {', '.join(schedule['tests'])}" if schedule["tests"] else ""
    return (schedule["run"] or f"the latest {schedule['recipe']}") + tests


def last_firing(schedule: Record) -> str:
    if schedule["skipped"]:
        return f"skipped: {schedule['skipped']}"
    return f"{last['run']} {last['state']}" if (last := schedule["last_evaluation"]) else ""
