"""Every family and way of training on this device, in miniature: does a stopped phase resume to the same weights?

The tests answer that for the CPU. This is how to ask it of a GPU, in the precision that --precision names.
"""

import shutil
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Quiet, isolated, print_heading, print_row
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, Stopped
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import StepResult, StepSpec, run_step
from lrmt.jobs.steps.preflight import preflight

_STEPS = 24
# It lies between two dev checks, so the resumed phase starts with other CUDA graphs than the unbroken one has.
_STOP_AT = 15
_SCRATCH_SHAPE = {"width": 64, "feed_forward": 128, "encoder_layers": 1, "decoder_layers": 2, "pieces": 400}


class _Stopper(Quiet):
    """Asks the phase to stop after one of its updates."""

    def __init__(self) -> None:
        self._step = 0.0

    def progress(self, fraction: float, activity: str, **detail: float) -> None:
        self._step = detail.get("step", 0)

    def stop_requested(self) -> bool:
        return self._step == _STOP_AT


def compare(bench: Bench) -> None:
    print_heading("Resuming", ["run", "precision", "loss", "skipped updates", "scores", "same weights after a stop"])
    all_same = True
    for name, document in miniature_recipes(bench.work / "miniatures").items():
        if not bench.selects(name):
            continue
        recipe = parse_recipe(document | {"training": {"precision": bench.precision}})
        try:
            recipe = preflight(recipe, Fetcher(bench.work / "cache"))
        except InputError as refusal:
            print_row(name, bench.precision, "", "", "", f"refused: {refusal}")
            continue
        unbroken, result = isolated(_train, recipe, bench.work / "unbroken", False)
        resumed, _ = isolated(_train, recipe, bench.work / "resumed", True)
        scores = isolated(run_step, "evaluate", unbroken, Quiet()).scores
        losses = list(unbroken.read_phase_summary("main")["curves"]["loss"].values())
        is_same = _last_weights(unbroken) == _last_weights(resumed)
        all_same = all_same and is_same
        loss = f"{losses[0]:.2f} to {losses[-1]:.2f}"
        print_row(name, result.facts["precision"], loss, result.facts["skipped_steps"], len(scores), is_same)
    if not all_same:
        raise SystemExit("A resumed phase ended with other weights.")


def miniature_recipes(folder: Path) -> dict[str, dict[str, Any]]:
    """Writes miniature models and toy corpora to `folder`, once, and returns a recipe for each way of training."""
    if not folder.exists():
        isolated(_write_inputs, folder)
    phase = {"name": "main", "corpus": "toy", "steps": _STEPS, "checkpoint_every": 12, "learning_rate": 3e-3}

    def text(model: dict[str, Any], source: str = "twi_Latn", target: str = "eng_Latn", **more: Any) -> dict[str, Any]:
        return {
            "languages": {"source": source, "target": target},
            "model": model,
            "corpora": {"toy": {"from": str(folder / "words.csv"), "holdout": {"dev": 8, "test": 10}}},
            "phases": [phase | more],
            "decoding": {"max_tokens": 12},
        }

    def speech(model: dict[str, Any]) -> dict[str, Any]:
        return {
            "task": "speech",
            "languages": "twi_Latn",
            "model": model,
            "corpora": {"toy": {"from": str(folder / "clips/clips.tsv"), "holdout": {"dev": 5, "test": 8}}},
            "phases": [phase],
        }

    def base(name: str, **settings: Any) -> dict[str, Any]:
        return {"base": str(folder / name), **settings}

    separate_tables = _SCRATCH_SHAPE | {"norm": "pre", "vocabulary": "separate"}
    return {
        "NLLB, LoRA": text(base("nllb", adapter={"targets": "all-linear"}), directions="both"),
        "NLLB, QLoRA": text(base("nllb-untied", quantization="nf4")),
        "NLLB, all weights": text(base("nllb", adapter="none"), label_smoothing=0.1),
        "M2M-100, LoRA": text(base("m2m-100"), "ha", "en"),
        "mBART, LoRA": text(base("mbart"), "ne_NP", "en_XX"),
        "Marian, all weights": text(base("marian", adapter="none")),
        "T5, LoRA": text(base("t5-gated")),
        "T5, all weights": text(base("t5", adapter="none")),
        "scratch, Muon": text({"scratch": _SCRATCH_SHAPE}, batch_tokens=500, directions="both"),
        "scratch, AdamW": text({"scratch": separate_tables}, batch_tokens=500, optimizer="adamw"),
        "XLS-R, bottleneck": speech(base("xls-r", adapter={"reduction": 4})),
        "wav2vec2, LoRA": speech(base("base", adapter="lora")),
        "Whisper, bottleneck": speech(base("whisper", adapter={"reduction": 4})),
    }


def _write_inputs(folder: Path) -> None:
    from testbed import families, toy, toy_speech

    with files.atomically(folder) as draft:
        for name in [*families.NAMES, "m2m-100"]:
            (draft / name).mkdir(parents=True)
            families.save(name, draft / name)
        for name in ("xls-r", "base", "whisper"):
            (draft / name).mkdir()
            toy_speech.save_model(name, draft / name)
        # The models lack the letter ŋ, so each run also adds a token.
        pairs = [(source.replace("nsuo", "ŋuo"), target) for source, target in toy.pairs(200, seed=1000)]
        toy.write_csv(draft / "words.csv", pairs)
        toy_speech.write_manifest(draft / "clips/clips.tsv", toy_speech.record(draft / "clips", 40))


def _train(recipe: Recipe, home: Path, with_a_stop: bool) -> tuple[StepSpec, StepResult]:
    shutil.rmtree(home, ignore_errors=True)
    spec = StepSpec(recipe, home / "runs/run", home / "cache")
    run_step("prepare", spec, Quiet())
    for phase in recipe.phases_to_train:
        spec = StepSpec(recipe, spec.folder, spec.cache, phase.name)
        if with_a_stop:
            try:
                run_step("train_phase", spec, _Stopper())
                raise SystemExit("The phase did not stop.")
            except Stopped:
                pass
        result = run_step("train_phase", spec, Quiet())
    return spec, result


def _last_weights(spec: StepSpec) -> dict[str, bytes]:
    last = max(spec.phase_folder("main").glob("step-*"))
    return {path.name: path.read_bytes() for path in last.glob("*.safetensors")}
