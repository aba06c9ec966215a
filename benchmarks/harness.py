"""What the benchmarks share: a fresh process for each contender, the 600M-shaped workload, and tables."""

import csv
import gc
import math
import multiprocessing
import pkgutil
import shutil
import subprocess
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
    work: Path
    shared: Path | None
    precision: str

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
        """The human Twi corpus, or made-up sentences whose lengths are distributed like its."""
        if self.shared:
            return read_pairs(self.data / "twi-human/train.csv", columns=["text", "label"])
        generator = np.random.default_rng(0)
        lengths = generator.lognormal(3.2, 0.48, (4000, 1)) * generator.lognormal(0, 0.13, (4000, 2))
        words = [f"{first}{second}" for first in "bdfgkmnpst" for second in "aeiouɛɔ"]
        return [tuple(" ".join(generator.choice(words, math.ceil(count))) for count in pair) for pair in lengths]

    def model(self, size: str = "600M") -> Path:
        """Random weights in one of NLLB's shapes."""
        folder = self.work / f"nllb-{size}-{'real' if self.shared else 'made-up'}-text"
        if not (folder / "tokenizer.json").exists():
            isolated(_save_model, folder, size, self.pairs())
        return folder

    def overrides(self, corpus: Path, size: str = "600M") -> list[str]:
        """For a Twi recipe: this model and corpus, nothing held out."""
        return [*self.device_overrides, f"model.base={self.model(size)}", f"corpora.human={{from: {corpus}}}"]


class Quiet(Reporter):
    def log(self, message: str) -> None:
        if message.startswith("Out of memory"):
            super().log(message)


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that no contender inherits another's memory: a new process for a CPU's peak, an emptied card for a GPU's."""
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
    """For `isolated`, so that the parent need not import torch: a child's peak memory counts its parent's."""
    return pkgutil.resolve_name(function)()


@cache
def has_card() -> bool:
    return bool(shutil.which("nvidia-smi")) and not subprocess.run(_CARD_USE, capture_output=True).returncode


def spare_processes(count: int) -> list[ProcessPoolExecutor]:
    """For `watching_card`. On a GPU machine they do their imports now, side by side, which takes no GPU memory."""
    pools = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(count)]
    for pool in pools if has_card() else ():
        pool.submit(_import_libraries)
    return pools


def watching_card(pool: ProcessPoolExecutor, function: Callable[..., Any], *arguments: Any) -> tuple[Any, int | None]:
    """Run in a spare process. Also gives the most that the card's use rose by, as its driver counts it, in bytes."""
    with pool:
        if not has_card():
            return pool.submit(function, *arguments).result(), None
        isolated(int)
        with subprocess.Popen([*_CARD_USE, "--loop-ms=50"], stdout=subprocess.PIPE, text=True) as sampler:
            try:
                before = int(sampler.stdout.readline())
                result = pool.submit(function, *arguments).result()
            finally:
                sampler.terminate()
            return result, (max(map(int, sampler.stdout.read().split())) - before) << 20


def twi_direct(*overrides: str) -> Recipe:
    return load_recipe(find_recipe("twi-direct"), overrides)


def fresh_run(bench: Bench, recipe: Recipe, keep_baselines: bool = False) -> StepSpec:
    for folder in ("run",) if keep_baselines else ("run", "cache/baselines"):
        shutil.rmtree(bench.work / folder, ignore_errors=True)
    spec = StepSpec(recipe, bench.work / "run", bench.work / "cache", recipe.phases[0].name)
    with mock.patch("lrmt.jobs.models.base_model.BaseModel.revision", return_value="random"):
        run_step("prepare", spec, Quiet())
    return spec


def assume_tokens_in_use() -> None:
    """A real run's corpus uses about this many tokens, where a benchmark's small one uses a few thousand."""
    from lrmt.jobs.tokenizers.examples import Examples

    mock.patch.object(Examples, "vocabulary", return_value=np.arange(TOKENS_IN_USE, dtype=np.int32)).start()


def step_with_tokens_in_use(kind: str, spec: StepSpec) -> StepResult:
    assume_tokens_in_use()
    return run_step(kind, spec, Quiet())


def by_length(bench: Bench, pairs: Sequence[Pair], sides: int) -> list[Pair]:
    """The distinct pairs of at most 128 tokens a side, sorted by their source's length or by both sides'."""
    tokenizer = Tokenizer.from_file(str(bench.model() / "tokenizer.json"))
    lengths = {pair: [len(tokenizer.encode(side)) for side in pair] for pair in pairs}
    return sorted((pair for pair in lengths if max(lengths[pair]) <= 128), key=lambda pair: sum(lengths[pair][:sides]))


def chunks(pairs: list[Pair], size: int) -> list[list[Pair]]:
    return [pairs[start : start + size] for start in range(0, len(pairs) - size + 1, size)]


def spread(batches: list[list[Pair]], count: int) -> list[list[Pair]]:
    """Evenly from short to long."""
    count = min(count, len(batches))
    return [batches[int((index + 0.5) * len(batches) / count)] for index in range(count)]


def read_pairs(*paths: Path, **options: Any) -> list[Pair]:
    return list(PairReader(Corpus.model_validate({"from": list(map(str, paths))} | options), Fetcher(Path())))


def write_pairs(path: Path, pairs: Iterable[Pair]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("twi", "english"), *pairs])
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
