"""What the benchmarks share: a fresh process for each contender, the 600M-shaped workload, and tables."""

import csv
import gc
import math
import multiprocessing
import os
import pkgutil
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from tokenizers import Tokenizer

from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data.readers.reading import Pair, PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepResult, StepSpec, run_step

TOKENS_IN_USE = 32_000
GPU_LIMIT = 6 << 30
_CARD_USE = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]


@dataclass(frozen=True)
class Bench:
    """The command's options, and the corpora and models that several benchmarks use."""

    work: Path
    shared: Path | None
    precision: str
    scale: float = 1.0
    only: tuple[str, ...] = ()

    def scaled(self, count: int) -> int:
        """Returns a number of updates, epochs or sentences multiplied by --scale, and at least 1."""
        return max(1, round(count * self.scale))

    def selects(self, row: str) -> bool:
        """Returns whether --only leaves in the row with this name."""
        return not self.only or any(text in row for text in self.only)

    @property
    def data(self) -> Path:
        if self.shared is None:
            raise SystemExit("This benchmark needs real text: pass --shared.")
        return self.shared / "data"

    @property
    def on_gpu(self) -> bool:
        return has_card()

    @property
    def device_overrides(self) -> list[str]:
        return [f"training.precision={self.precision}", f"memory.limit={GPU_LIMIT if self.on_gpu else 'null'}"]

    def pairs(self) -> list[Pair]:
        """Returns the human Twi corpus, or without --shared, made-up sentences of similar lengths."""
        if self.shared:
            return read_pairs(self.data / "twi-human/train.csv", columns=["text", "label"])
        generator = np.random.default_rng(0)
        lengths = generator.lognormal(3.2, 0.48, (4000, 1)) * generator.lognormal(0, 0.13, (4000, 2))
        words = [f"{first}{second}" for first in "bdfgkmnpst" for second in "aeiouɛɔ"]
        return [tuple(" ".join(generator.choice(words, math.ceil(count))) for count in pair) for pair in lengths]

    def model(self, size: str = "600M") -> Path:
        """Returns the folder of a model with random weights in one of NLLB's shapes, making it if need be."""
        folder = self.work / f"nllb-{size}-{'real' if self.shared else 'made-up'}-text"
        if not (folder / "tokenizer.json").exists():
            isolated(_save_model, folder, size, self.pairs())
        return folder

    def overrides(self, corpus: Path, size: str = "600M") -> list[str]:
        """Returns the settings that point a Twi recipe at the random model and `corpus`, with nothing held out."""
        return [*self.device_overrides, f"model.base={self.model(size)}", f"corpora.human={{from: {corpus}}}"]

    def environment(self, name: str, requirements: Sequence[str]) -> Path:
        """Installs another tool into a virtual environment of its own, once, and returns its folder of programs."""
        folder = self.work / "environments" / name
        record = folder / "installed"
        if not record.exists() or record.read_text().split() != list(requirements):
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            install = [folder / "bin/pip", "install", "--quiet", *requirements]
            subprocess.run(install, check=True, env=os.environ | {"PYTHONPATH": ""})
            record.write_text("\n".join(requirements))
        return folder / "bin"


class Quiet(Reporter):
    """Prints only that memory ran out, since a retry spoils a timing."""

    def log(self, message: str) -> None:
        if message.startswith("Out of memory"):
            super().log(message)


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls the function so that its peak memory is its own: in a new process on a CPU, on an emptied card on a GPU."""
    if not has_card():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
    import torch

    gc.collect()
    torch.cuda.set_per_process_memory_fraction(1.0)
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    try:
        return function(*arguments)
    finally:
        mock.patch.stopall()


def call_by_name(function: str) -> Any:
    """Calls "module:function". This spares the parent from importing torch, which would count in its child's peak."""
    return pkgutil.resolve_name(function)()


@cache
def has_card() -> bool:
    if shutil.which("nvidia-smi") is None:
        return False
    return subprocess.run(_CARD_USE, capture_output=True).returncode == 0


def spare_processes(count: int) -> list[ProcessPoolExecutor]:
    """Returns processes for `watching_card`. With a card, they start importing now, which takes no GPU memory."""
    pools = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(count)]
    if has_card():
        for pool in pools:
            pool.submit(_import_libraries)
    return pools


def watching_card(pool: ProcessPoolExecutor, function: Callable[..., Any], *arguments: Any) -> tuple[Any, int | None]:
    """Returns the function's result, and the most bytes by which the driver saw the card's use rise meanwhile."""
    with pool:
        if not has_card():
            return pool.submit(function, *arguments).result(), None
        isolated(lambda: None)  # This empties the card.
        with subprocess.Popen([*_CARD_USE, "--loop-ms=50"], stdout=subprocess.PIPE, text=True) as sampler:
            try:
                before = int(sampler.stdout.readline())
                result = pool.submit(function, *arguments).result()
            finally:
                sampler.terminate()
            most_mebibytes = max(map(int, sampler.stdout.read().split()))
            return result, (most_mebibytes - before) << 20


def twi_direct(*overrides: str) -> Recipe:
    return load_recipe(find_recipe("twi-direct"), overrides)


def fresh_run(bench: Bench, recipe: Recipe, keep_baselines: bool = False) -> StepSpec:
    """Replaces the previous run with a prepared one, and returns what is needed to train its first phase."""
    shutil.rmtree(bench.work / "run", ignore_errors=True)
    if not keep_baselines:
        shutil.rmtree(bench.work / "cache/baselines", ignore_errors=True)
    spec = StepSpec(recipe, bench.work / "run", bench.work / "cache", recipe.phases[0].name)
    with mock.patch("lrmt.jobs.models.base_model.BaseModel.revision", return_value="random"):
        run_step("prepare", spec, Quiet())
    return spec


def assume_tokens_in_use() -> None:
    """Makes the sampled softmax as large as a real corpus would. A benchmark's corpus uses far fewer tokens."""
    from lrmt.jobs.tokenizers.examples import Examples

    mock.patch.object(Examples, "vocabulary", return_value=np.arange(TOKENS_IN_USE, dtype=np.int32)).start()


def skip_training_sample() -> None:
    """A phase with no dev set translates some training rows before and after. That is slow, and is never timed."""
    mock.patch("lrmt.jobs.training.loop.TrainingLoop._measure_sample").start()


def step_with_tokens_in_use(kind: str, spec: StepSpec) -> StepResult:
    assume_tokens_in_use()
    return run_step(kind, spec, Quiet())


def by_length(bench: Bench, pairs: Sequence[Pair], sides: int) -> list[Pair]:
    """Returns the distinct pairs of at most 128 tokens a side, sorted by the length of their first `sides` sides."""
    tokenizer = Tokenizer.from_file(str(bench.model() / "tokenizer.json"))
    lengths = {pair: [len(tokenizer.encode(side)) for side in pair] for pair in pairs}
    return sorted((pair for pair in lengths if max(lengths[pair]) <= 128), key=lambda pair: sum(lengths[pair][:sides]))


def chunks(pairs: list[Pair], size: int) -> list[list[Pair]]:
    return [pairs[start : start + size] for start in range(0, len(pairs) - size + 1, size)]


def spread(batches: list[list[Pair]], count: int) -> list[list[Pair]]:
    """Returns `count` of the batches, evenly spaced through the list."""
    count = min(count, len(batches))
    return [batches[int((index + 0.5) * len(batches) / count)] for index in range(count)]


def read_pairs(*paths: Path, **options: Any) -> list[Pair]:
    return list(PairReader(Corpus.model_validate({"from": list(map(str, paths))} | options), Fetcher(Path())))


def write_pairs(path: Path, pairs: Iterable[Pair], header: Pair = ("twi", "english")) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *pairs])
    return path


def gib(size: float | None) -> str:
    return "" if size is None else f"{size / 2**30:.2f}"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def _save_model(folder: Path, size: str, pairs: list[Pair]) -> None:
    from testbed import miniature

    tokenizer = miniature.train_tokenizer((side for pair in pairs for side in pair), pieces=6000)
    miniature.save_random_model(folder, tokenizer, half=size != "600M", **miniature.NLLB_SHAPES[size])


def _import_libraries() -> None:
    for name in ("peft", "transformers.models.m2m_100.modeling_m2m_100", "lrmt.jobs.steps.train_phase"):
        pkgutil.resolve_name(name)
