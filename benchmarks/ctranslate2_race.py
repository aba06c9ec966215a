"""`translate`'s engine against CTranslate2 in int8, at NLLB-600M's shape, with 4 beams and 32 tokens an output.

Each contender has a process of its own, and they take turns, so that a slow spell of the machine touches them alike.
"""

import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import harness
from benchmarks.harness import TOKENS_IN_USE, Bench, gib, isolated, print_heading, print_row

_SENTENCES = 64
_OUTPUT_TOKENS = 32
_BEAMS = 4
_ROUNDS = 3
_RUN = "race"
ONLY_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "CT2_FORCE_CPU_ISA": "AVX2",
}

_translate: Callable[[list[str]], Any]  # Each contender's process has its own.


def race(bench: Bench) -> None:
    _race(bench, "All of the processor's instructions")


def race_with_avx2(bench: Bench) -> None:
    with mock.patch.dict(os.environ, ONLY_AVX2):
        _race(bench, "AVX2 only")


def _race(bench: Bench, title: str) -> None:
    sentences = [source for source, _ in bench.pairs()[:_SENTENCES]]
    one = sorted(sentences, key=len)[_SENTENCES // 2]
    converted = bench.work / "nllb-600M-ctranslate2"
    if not converted.exists():
        isolated(_convert, bench.model(), converted)
    contenders = {
        "lrmt-jobs": (_open_ours, bench, False),
        "lrmt-jobs, trimmed": (_open_ours, bench, True),
        "CTranslate2, batch 64": (_open_peer, bench, converted, 64, False),
        "CTranslate2, batch 32": (_open_peer, bench, converted, 32, False),
        "CTranslate2, map, batch 64": (_open_peer, bench, converted, 64, True),
        "CTranslate2, map, batch 32": (_open_peer, bench, converted, 32, True),
    }
    contenders = {name: call for name, call in contenders.items() if bench.selects(name)}
    seconds: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    print_heading(title, ["system", "sentences a second", "one sentence, seconds", "peak GiB"])
    # The benchmarks set this variable as a worker does for its steps, but a user's shell does not.
    with ExitStack() as stack, mock.patch.dict(os.environ, GLIBC_TUNABLES=""):
        pools = {}
        for name, call in contenders.items():
            if call[0] is _open_ours:
                isolated(*call)  # The first call writes the inference cache, which later calls only read.
            pools[name] = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            pools[name].submit(*call).result()
            pools[name].submit(_seconds, [one]).result()
        for _ in range(bench.scaled(_ROUNDS)):
            for name, pool in pools.items():
                seconds[name].append((pool.submit(_seconds, sentences).result(), pool.submit(_seconds, [one]).result()))
        for name, pool in pools.items():
            batch, single = map(min, zip(*seconds[name], strict=True))
            print_row(name, f"{_SENTENCES / batch:.1f}", f"{single:.2f}", gib(pool.submit(_peak_memory).result()))


def _open_ours(bench: Bench, trimmed: bool) -> None:
    """Opens the model as `translate` does. Random weights loop, so the second try at a loop is left out."""
    from lrmt.jobs.models.base_model import find_base_model
    from lrmt.jobs.models.search_options import PLAIN_SEARCH
    from lrmt.jobs.models.trained_model import TrainedModel
    from lrmt.jobs.runtime.hardware import open_cpu
    from lrmt.jobs.tasks.translation import predictor

    global _translate
    recipe = harness.twi_direct(*bench.overrides(bench.work / "unused.csv"), "decoding.quantization=int8")
    base = find_base_model(recipe.model, with_weights=True)
    model = TrainedModel(_RUN, recipe, base, bench.work, baseline_options=PLAIN_SEARCH)
    opener = predictor.TranslationPredictor(model.recipe_for_cpu, base, open_cpu())
    with mock.patch.object(predictor, "kept_tokens", return_value=list(range(TOKENS_IN_USE))):
        translator = opener.cached_translator(model, bench.work / "cache", trimmed)
    # The language's tag counts towards the limit.
    mock.patch("lrmt.jobs.decoding.translator.output_cap", return_value=_OUTPUT_TOKENS + 1).start()

    def translate(sentences: list[str]) -> None:
        outputs = translator.translations(sentences, model.directions[0])
        assert {each.tokens for each in outputs} == {_OUTPUT_TOKENS}

    _translate = translate


def _open_peer(bench: Bench, folder: Path, batch_size: int, with_map: bool) -> None:
    sys.modules["torch"] = sys.modules["transformers"] = None  # It would import them if it could, for its converters.
    import ctranslate2
    from tokenizers import Tokenizer

    global _translate
    tokenizer = Tokenizer.from_file(str(bench.model() / "tokenizer.json"))
    model = ctranslate2.Translator(str(folder), compute_type="int8", intra_threads=len(os.sched_getaffinity(0)))

    def translate(sentences: list[str]) -> None:
        encoded = tokenizer.encode_batch(sentences, add_special_tokens=False)
        results = model.translate_batch(
            [["twi_Latn", *each.tokens, "</s>"] for each in encoded],
            target_prefix=[["eng_Latn"]] * len(sentences),
            beam_size=_BEAMS,
            max_batch_size=batch_size,
            max_decoding_length=_OUTPUT_TOKENS + 1,
            use_vmap=with_map,
        )
        assert {len(each.hypotheses[0]) for each in results} == {_OUTPUT_TOKENS + 1}

    _translate = translate


def _convert(model: Path, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    from lrmt.jobs.core import files

    with files.atomically(folder) as draft:
        TransformersConverter(str(model)).convert(str(draft), quantization="int8")
        pieces = files.read_json(draft / "shared_vocabulary.json")[:TOKENS_IN_USE]
        (draft / "vmap.txt").write_text(f"\t{' '.join(pieces)}\n", encoding="utf-8")


def _seconds(sentences: list[str]) -> float:
    started = time.perf_counter()
    _translate(sentences)
    return time.perf_counter() - started


def _peak_memory() -> int:
    """Unlike `getrusage`, this does not count what the parent held when the process started."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
