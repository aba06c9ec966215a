"""Training a Transformer from scratch with JoeyNMT and with Eole, each in its own environment and tuned for a CPU.

Both get text that is already cut into pieces. Their clocks run only while they update.
"""

import os
import random
import re
import shutil
import subprocess
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import sacrebleu
import yaml
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from benchmarks.harness import Bench

_TORCH = "torch==2.13.0"
_VERSIONS = {"eole": "0.6.4", "joeynmt": "2.3.0"}
_UNDECLARED = {"eole": "aiohttp", "joeynmt": "importlib_metadata"}  # Each imports this without requiring it.
_BEAM = 4
_LONGEST = 64
_VARIABLES = {
    "PYTHONPATH": "",
    "PYTHONUNBUFFERED": "1",
    "GLIBC_TUNABLES": "",
    # Keep freed memory, and the kernels for every shape of batch.
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_MMAP_THRESHOLD_": "1000000000",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "8192",
    "LRU_CACHE_CAPACITY": "8192",
}

# These settings were chosen on Multi30k's dev set, in bf16.
_EOLE_EVERY = 50
_EOLE_MODEL = {
    "embeddings": {"position_encoding_type": "Rotary", "normalize": True},
    "rope_config": {"rotary_theta": 1000},  # it cannot reload a model whose rotary settings are all defaults
}
_EOLE_TRAINING = {
    "use_amp": False,  # In bf16, Kahan summation is quicker than mixed precision.
    "batch_type": "tokens",
    "batch_size": 1536,
    "normalization": "tokens",
    "bucket_size": 29000,
    "optim": "adamw",
    "adam_beta2": 0.98,
    "weight_decay": 0.1,
    "learning_rate": 0.0015,
    "decay_method": "cosine",
    "warmup_steps": 200,
    "train_steps": 700,
    "max_grad_norm": 1.0,
    "dropout": [0.0],
    "attention_dropout": [0.0],
    "label_smoothing": 0.1,
    "param_init_method": "normal",
    "param_init": 0.02,
}
# Eole's settings, for longer: JoeyNMT has only sinusoidal positions, with which Eole learned more slowly.
_JOEYNMT = {"pairs": 96, "updates": 900, "every": 100, "rate": 0.0015, "warmup": 250, "dropout": 0.0}

# JoeyNMT's command has no mixed precision on a CPU, and fails to build this schedule. Its classes offer both.
_JOEYNMT_TRAINING = """
import sys, torch
from joeynmt.builders import WarmupExponentialDecayScheduler
from joeynmt.config import load_config, parse_global_args, set_validation_args
from joeynmt.prediction import prepare
from joeynmt.training import TrainManager

given = parse_global_args(load_config(sys.argv[1]))
model, train, dev, _ = prepare(given, rank=0, mode="train")
trainer = TrainManager(
    0, model, given.model_dir, given.device, seed=given.seed, train_args=given.train,
    autocast={"device_type": "cpu", "dtype": torch.bfloat16, "enabled": sys.argv[2] == "bf16"},
    dev_args=set_validation_args(given.test),
)
trainer.scheduler_step_at = "step"
trainer.scheduler = WarmupExponentialDecayScheduler(
    trainer.optimizer, given.train.learning_rate, given.train.max_updates, given.train.learning_rate_warmup, 0.1
)
trainer.scheduler.step(0)
trainer.train_and_validate(train, dev)
"""


@dataclass(frozen=True)
class Course:
    """What every toolkit is asked to do. `train` and `test` are each a source file and a target file."""

    shape: dict  # This is a recipe's `model.scratch`.
    train: tuple[Path, Path]
    test: tuple[Path, Path]
    precision: str
    goal: float  # This is the BLEU to reach on `test`.
    limit_seconds: float


class Checkpoint(NamedTuple):
    seconds: float
    step: int
    test_bleu: float


@dataclass(frozen=True)
class Race:
    version: str
    parameters: int
    checkpoints: list[Checkpoint]  # These are the ones that were scored, earliest first.


def eole(bench: Bench, course: Course) -> Race:
    program = _environment(bench, "eole") / "eole"
    folder = _emptied(bench.work / "race/eole")
    shape = course.shape
    pieces = _cut_into_pieces(course, folder)
    (folder / "vocabulary").write_text("".join(f"{piece}\t1\n" for piece in _ordinary(pieces)), encoding="utf-8")
    settings = {
        "seed": 1,
        "src_vocab": "vocabulary",
        "share_vocab": True,
        "src_vocab_size": shape["pieces"],
        "data": {"corpus": {"path_src": "train.source", "path_tgt": "train.target"}},
        "report_every": _EOLE_EVERY,
        "model": {
            "architecture": "transformer",
            "hidden_size": shape["width"],
            "heads": shape["heads"],
            "transformer_ff": shape["feed_forward"],
            "encoder": {"layers": shape["encoder_layers"]},
            "decoder": {"layers": shape["decoder_layers"]},
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            **_EOLE_MODEL,
            "embeddings": {"word_vec_size": shape["width"], **_EOLE_MODEL["embeddings"]},
        },
        "training": {
            "model_path": "model",
            "save_checkpoint_steps": _EOLE_EVERY,
            "num_workers": 0,
            "compute_dtype": course.precision,
            "self_attn_backend": "pytorch",
            "log_attention_entropy": False,
            **_EOLE_TRAINING,
        },
    }
    (folder / "train.yaml").write_text(yaml.safe_dump(settings))
    times = _train(
        [program, "train", "-config", "train.yaml"],
        folder,
        course.limit_seconds,
        resumes=r"Start training loop|Saving",
        pauses=r"Step +(\d+)/",
    )

    def translate(step: int) -> str:
        decoding = {
            "model_path": f"model/step_{step}",
            "src": "held-out.source",
            "output": "held-out.output",
            "beam_size": _BEAM,
            "max_length": _LONGEST,
            "batch_size": 64,
            "compute_dtype": "fp32",
            "self_attn_backend": "pytorch",
        }
        (folder / "predict.yaml").write_text(yaml.safe_dump(decoding))
        _run([program, "predict", "-config", "predict.yaml"], folder)
        return (folder / "held-out.output").read_text(encoding="utf-8")

    parameters = _logged(folder, r"number of parameters: (\d+)")
    return Race(_VERSIONS["eole"], parameters, _score(times, translate, pieces, course))


def joeynmt(bench: Bench, course: Course) -> Race:
    python = _environment(bench, "joeynmt") / "python"
    folder = _emptied(bench.work / "race/joeynmt")
    shape = course.shape
    pieces = _cut_into_pieces(course, folder)
    (folder / "vocabulary").write_text("".join(f"{piece}\n" for piece in _ordinary(pieces)), encoding="utf-8")
    (folder / "model").mkdir()
    _write_in_batches(folder, _JOEYNMT["pairs"], _JOEYNMT["updates"])
    side = {"level": "word", "voc_file": "vocabulary"}
    stack = {
        "type": "transformer",
        "num_heads": shape["heads"],
        "hidden_size": shape["width"],
        "ff_size": shape["feed_forward"],
        "layer_norm": "pre",  # with post-norm and a short warm-up it can fail to learn at all
        "dropout": _JOEYNMT["dropout"],
        "embeddings": {"embedding_dim": shape["width"], "scale": True},
    }
    settings = {
        "name": "peer",
        "model_dir": "model",
        "use_cuda": False,
        "data": {
            "train": "batches",
            "dev": "one",
            "src": side | {"lang": "source"},
            "trg": side | {"lang": "target"},
        },
        "model": {
            "tied_embeddings": True,
            "tied_softmax": True,
            "initializer": "normal",
            "init_weight": 0.02,
            "embed_initializer": "normal",
            "embed_init_weight": 0.02,
            "encoder": stack | {"num_layers": shape["encoder_layers"]},
            "decoder": stack | {"num_layers": shape["decoder_layers"]},
        },
        "training": {
            "optimizer": "adamw",
            "adam_betas": [0.9, 0.98],
            "learning_rate": _JOEYNMT["rate"],
            "learning_rate_warmup": _JOEYNMT["warmup"],
            "learning_rate_min": 0.0,
            "scheduling": "warmupinversesquareroot",  # it must be given one that it can build
            "clip_grad_norm": 1.0,
            "label_smoothing": 0.1,
            "normalization": "tokens",
            "batch_size": _JOEYNMT["pairs"],
            "shuffle": False,
            "epochs": 1,
            "updates": _JOEYNMT["updates"],
            "logging_freq": _JOEYNMT["every"],
            "validation_freq": _JOEYNMT["every"],
            "keep_best_ckpts": -1,  # all
            "print_valid_sents": [],
        },
        "testing": {"beam_size": _BEAM, "beam_alpha": 1.0, "max_output_length": _LONGEST, "batch_size": 16},
    }
    (folder / "train.yaml").write_text(yaml.safe_dump(settings))
    times = _train(
        [python, "-c", _JOEYNMT_TRAINING, "train.yaml", course.precision],
        folder,
        course.limit_seconds,
        resumes=r"EPOCH 1$|Checkpoint saved",
        pauses=r"Step: +(\d+),",
    )

    def translate(step: int) -> str:
        settings["testing"]["load_model"] = f"model/{step}.ckpt"
        (folder / "predict.yaml").write_text(yaml.safe_dump(settings))
        sources = (folder / "held-out.source").read_text(encoding="utf-8")
        return _run([python, "-m", "joeynmt", "translate", "predict.yaml"], folder, sources)

    parameters = _logged(folder, r"Total params: (\d+)")
    return Race(_VERSIONS["joeynmt"], parameters, _score(times, translate, pieces, course))


TOOLKITS = {"JoeyNMT": joeynmt, "Eole": eole}


def _environment(bench: Bench, package: str) -> Path:
    return bench.environment(package, [_TORCH, f"{package}=={_VERSIONS[package]}", _UNDECLARED[package]])


def _variables() -> dict[str, str]:
    return os.environ | _VARIABLES


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _cut_into_pieces(course: Course, folder: Path) -> SentencePieceProcessor:
    """Learns a joint vocabulary, and writes the training pairs and the test sources in its pieces."""
    SentencePieceTrainer.train(
        input=list(map(str, course.train)),
        model_prefix=str(folder / "pieces"),
        model_type="bpe",
        vocab_size=course.shape["pieces"],
        character_coverage=1.0,
        pad_id=3,
        minloglevel=2,
    )
    pieces = SentencePieceProcessor(model_file=str(folder / "pieces.model"))
    for name, lines in {
        "train.source": _lines(course.train[0]),
        "train.target": _lines(course.train[1]),
        "held-out.source": _lines(course.test[0]),
    }.items():
        _write_lines(folder / name, [" ".join(cut) for cut in pieces.encode(lines, out_type=str)])
    return pieces


def _ordinary(pieces: SentencePieceProcessor) -> list[str]:
    """Returns the pieces without the four special ones, since each toolkit adds its own."""
    return [pieces.id_to_piece(index) for index in range(4, len(pieces))]


def _write_in_batches(folder: Path, size: int, count: int) -> None:
    """JoeyNMT does not batch by length, so it gets a file that holds every batch in order."""
    pairs = [
        (source.count(" ") + target.count(" ") + max(source.count(" "), target.count(" ")), source, target)
        for source, target in zip(_lines(folder / "train.source"), _lines(folder / "train.target"), strict=True)
        if source and target
    ]
    generator = random.Random(0)
    rows = []
    while len(rows) < size * count:
        generator.shuffle(pairs)
        ordered = sorted(pairs[: len(pairs) // size * size or None], key=lambda pair: pair[0])
        batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
        generator.shuffle(batches)
        rows += [pair for batch in batches for pair in batch]
    for index, side in ((1, "source"), (2, "target")):
        _write_lines(folder / f"batches.{side}", [row[index] for row in rows])
        _write_lines(folder / f"one.{side}", [rows[0][index]])  # it saves only after validating


def _train(command: list, folder: Path, limit_seconds: float, resumes: str, pauses: str) -> dict[int, float]:
    """Trains, and returns the seconds of training at each checkpoint's step, up to the limit.

    The clock starts at each line of the log that matches `resumes`, and stops at each that matches `pauses`.
    """
    times = {}
    seconds = since = 0.0
    with (
        (folder / "train.log").open("w", encoding="utf-8", buffering=1) as log,
        subprocess.Popen(
            command, cwd=folder, env=_variables(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        ) as process,
    ):
        try:
            for line in process.stdout:
                log.write(line)
                if re.search(resumes, line):
                    since = time.perf_counter()
                elif found := re.search(pauses, line):
                    seconds += time.perf_counter() - since
                    if seconds > limit_seconds:
                        return times
                    times[int(found[1])] = seconds
            if process.wait():
                raise RuntimeError(f"Training failed: see {log.name}")
        finally:
            process.kill()
    return times


def _logged(folder: Path, pattern: str) -> int:
    return int(re.search(pattern, (folder / "train.log").read_text(encoding="utf-8"))[1])


def _run(command: list, folder: Path, given: str = "") -> str:
    result = subprocess.run(command, cwd=folder, env=_variables(), input=given, capture_output=True, encoding="utf-8")
    if result.returncode:
        raise RuntimeError(f"Decoding failed:\n{result.stderr[-3000:]}")
    return result.stdout


def _score(
    times: dict[int, float], translate: Callable[[int], str], pieces: SentencePieceProcessor, course: Course
) -> list[Checkpoint]:
    """Scores only the checkpoints that bisection needs to find where the goal is reached, since decoding is slow."""
    references = _lines(course.test[1])
    scored = []

    def test_bleu(step: int) -> float:
        lines = translate(step).split("\n")[: len(references)]
        bleu = sacrebleu.corpus_bleu([pieces.decode_pieces(line.split()) for line in lines], [references]).score
        scored.append(Checkpoint(times[step], step, bleu))
        return bleu

    bisect_left(list(times), course.goal, key=test_bleu)
    return sorted(scored)
