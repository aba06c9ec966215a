"""Do the large jobs fit the limit, and how close is the forecast? Whole steps."""

import time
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


def check(bench: Bench) -> None:
    corpus = harness.write_pairs(bench.work / "memory.csv", bench.pairs())
    # Random weights never stop writing; 32 tokens is a typical output.
    sizes = ["corpora.human.holdout={dev: 100, test: 431}", "phases.human.steps=40", "phases.human.checkpoint_every=30"]
    if not bench.on_gpu:
        sizes = ["corpora.human.holdout={dev: 16, test: 32}", "phases.human.steps=12"]
    columns = [
        "job",
        "step",
        "plan",
        "tokens/s",
        "forecast GiB",
        "measured GiB",
        "error",
        "whole card GiB",
        "forecast s",
        "took s",
    ]
    print_heading("Memory", columns)
    jobs = {
        name: harness.twi_direct(*bench.overrides(corpus, size), *sizes, "decoding.max_tokens=32", *changes)
        for name, (size, changes) in list(_JOBS.items())[: None if bench.on_gpu else 1]
    }
    if bench.shared:
        jobs["QLoRA, t5-small"] = quality.multi30k_recipe(bench, "phases.main.steps=20", "corpora.flores.limit=200")
        stand_in = [f"model.base={twi_stand_in.pretrain(bench)}", "corpora.human.holdout={dev: 100, test: 431}"]
        jobs["QLoRA, Twi stand-in"] = harness.twi_direct(*bench.overrides(corpus), *stand_in, "phases.human.steps=40")
    spares = harness.spare_processes(2 * len(jobs))
    for name, recipe in jobs.items():
        spec, assume_tokens = harness.fresh_run(bench, recipe), name in _JOBS
        for forecast in isolated(_forecast, recipe, str(spec.cache), assume_tokens):
            started = time.perf_counter()
            result, card = harness.watching_card(spares.pop(), _step, forecast["kind"], spec, assume_tokens)
            facts, seconds = result.facts, time.perf_counter() - started
            expected, measured = forecast["peak_memory_bytes"], facts["peak_memory_bytes"]
            figures = (gib(expected), gib(measured), f"{expected / measured - 1:+.0%}", gib(card))
            speed = facts.get("tokens_per_second", "")
            print_row(name, forecast["kind"], _plan(facts), speed, *figures, round(forecast["seconds"]), round(seconds))


def _step(kind: str, spec: StepSpec, assume_tokens: bool) -> StepResult:
    return harness.step_with_tokens_in_use(kind, spec) if assume_tokens else run_step(kind, spec, harness.Quiet())


def _forecast(recipe: Recipe, cache: str, assume_tokens: bool) -> list[dict[str, Any]]:
    from lrmt.jobs.runtime.calibration import examine_device
    from lrmt.jobs.steps.forecast import forecast

    if assume_tokens:
        harness.assume_tokens_in_use()
    examine_device(cache)
    return forecast(recipe.as_json(), cache)["steps"]


def _plan(facts: dict[str, Any]) -> str:
    if "tokens_per_pass" not in facts:
        return facts["precision"]
    extras = ", checkpointing" * facts["activation_checkpointing"] + ", graphs" * facts["cuda_graphs"]
    return "{precision}, {tokens_per_pass} tokens a pass, {optimizer_bits}-bit Adam".format_map(facts) + extras
