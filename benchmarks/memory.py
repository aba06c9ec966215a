"""Whole steps of the large jobs, to see whether they fit the memory limit and how close their forecasts come."""

import time
from collections.abc import Iterator
from typing import Any

from benchmarks import harness, quality, twi_stand_in
from benchmarks.harness import Bench, gib, isolated, print_heading, print_row
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepResult, StepSpec, run_step

_FULL = ["model.adapter=none", "model.quantization=none"]
_JOBS = {
    "QLoRA, 600M": ("600M", []),
    "full fine-tune, 600M, limit 5.6 GiB": ("600M", [*_FULL, "memory.limit=5.6GiB"]),
    "QLoRA, 1.3B": ("1.3B", []),
    "QLoRA, 3.3B": ("3.3B", []),
}


def compare_with_forecasts(bench: Bench) -> None:
    jobs = dict(_selected_jobs(bench))
    memory_columns = ["forecast GiB", "measured GiB", "error", "whole card GiB"]
    print_heading("Memory", ["job", "step", "plan", "tokens/s", *memory_columns, "forecast s", "took s"])
    spares = harness.spare_processes(2 * len(jobs))
    for name, recipe in jobs.items():
        spec = harness.fresh_run(bench, recipe)
        assume_tokens = name in _JOBS
        for forecast in isolated(_forecast, recipe, str(spec.cache), assume_tokens):
            started = time.perf_counter()
            result, whole_card = harness.watching_card(spares.pop(), _step, forecast["kind"], spec, assume_tokens)
            seconds = time.perf_counter() - started
            expected = forecast["peak_memory_bytes"]
            measured = result.facts["peak_memory_bytes"]
            print_row(
                name,
                forecast["kind"],
                _describe_plan(result.facts),
                result.facts.get("tokens_per_second", ""),
                gib(expected),
                gib(measured),
                f"{expected / measured - 1:+.0%}",
                gib(whole_card),
                round(forecast["seconds"]),
                round(seconds),
            )


def _selected_jobs(bench: Bench) -> Iterator[tuple[str, Recipe]]:
    """Yields each job's name and recipe. On a CPU, the only job in NLLB's shapes is the first."""
    corpus = harness.write_pairs(bench.work / "memory.csv", bench.pairs())

    def sizes(dev: int, test: int, steps: int) -> list[str]:
        holdout = f"{{dev: {bench.scaled(dev)}, test: {bench.scaled(test)}}}"
        return [f"corpora.human.holdout={holdout}", f"phases.human.steps={bench.scaled(steps)}"]

    if bench.on_gpu:
        jobs = list(_JOBS.items())
        common = [*sizes(dev=100, test=431, steps=40), "phases.human.checkpoint_every=30"]
    else:
        jobs = list(_JOBS.items())[:1]
        common = sizes(dev=16, test=32, steps=12)
    common.append("decoding.max_tokens=32")  # Random weights never stop writing, and this is a typical output.
    for name, (size, changes) in jobs:
        if bench.selects(name):
            yield name, harness.twi_direct(*bench.overrides(corpus, size), *common, *changes)

    name = "QLoRA, t5-small"
    if bench.shared and bench.selects(name):
        changes = [f"phases.main.steps={bench.scaled(20)}", f"corpora.flores.limit={bench.scaled(200)}"]
        yield name, quality.multi30k_recipe(bench, *changes)
    name = "QLoRA, Twi stand-in"
    if bench.shared and bench.selects(name):
        changes = [f"model.base={twi_stand_in.pretrain(bench)}", *sizes(dev=100, test=431, steps=40)]
        yield name, harness.twi_direct(*bench.overrides(corpus), *changes)


def _step(kind: str, spec: StepSpec, assume_tokens: bool) -> StepResult:
    return harness.step_with_tokens_in_use(kind, spec) if assume_tokens else run_step(kind, spec, harness.Quiet())


def _forecast(recipe: Recipe, cache: str, assume_tokens: bool) -> list[dict[str, Any]]:
    from lrmt.jobs.runtime.calibration import examine_device
    from lrmt.jobs.steps.forecast import forecast

    if assume_tokens:
        harness.assume_tokens_in_use()
    examine_device(cache)
    return forecast(recipe.as_json(), cache)["steps"]


def _describe_plan(facts: dict[str, Any]) -> str:
    parts = [facts["precision"]]
    if "tokens_per_pass" in facts:
        parts += [f"micro-batches of {facts['tokens_per_pass']} tokens", f"{facts['optimizer_bits']}-bit Adam"]
        if facts["activation_checkpointing"]:
            parts.append("checkpointing")
        if facts["cuda_graphs"]:
            parts.append("graphs")
    return ", ".join(parts)
