"""Training a Transformer from scratch with JoeyNMT and with Eole, each in its own environment and tuned for a CPU.

Both get text that is already cut into pieces. Their clocks run only while they update.
"""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import sacrebleu
import yaml
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

Data = dict[str, tuple[Path, Path]]

_TORCH = "torch==2.13.0"
_VERSIONS = {"eole": "0.6.4", "joeynmt": "2.3.0"}
_UNDECLARED = {"eole": "aiohttp", "joeynmt": "importlib_metadata"}  # imported but not required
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

# Chosen on Multi30k's dev set.
_EOLE_EVERY = 50
_EOLE_MODEL = {
    "embeddings": {"position_encoding_type": "Rotary", "normalize": True},
    "rope_config": {"rotary_theta": 1000},  # it cannot reload a model whose rotary settings are all defaults
}
_EOLE_TRAINING = {
    "compute_dtype": "bf16",
    "use_amp": False,  # bf16 weights with Kahan summation, which is quicker than mixed precision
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
    autocast={"device_type": "cpu", "dtype": torch.bfloat16, "enabled": True}, dev_args=set_validation_args(given.test),
)
trainer.scheduler_step_at = "step"
trainer.scheduler = WarmupExponentialDecayScheduler(
    trainer.optimizer, given.train.learning_rate, given.train.max_updates, given.train.learning_rate_warmup, 0.1
)
trainer.scheduler.step(0)
trainer.train_and_validate(train, dev)
"""


class Checkpoint(NamedTuple):
    seconds: float
    step: int
    dev_bleu: float
    test_bleu: float


@dataclass(frozen=True)
class Race:
    version: str
    parameters: int
    checkpoints: list[Checkpoint]  # those that were scored, earliest first


def eole(shape: dict, data: Data, folder: Path, limit_seconds: float, goal: float) -> Race:
    program = _environment("eole") / "eole"
    folder = _emptied(folder / "eole")
    pieces = _cut(shape, data, folder)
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
            "self_attn_backend": "pytorch",
            "log_attention_entropy": False,
            **_EOLE_TRAINING,
        },
    }
    (folder / "train.yaml").write_text(yaml.safe_dump(settings))
    times = _train(
        [program, "train", "-config", "train.yaml"],
        folder,
        limit_seconds,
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
    return Race(_VERSIONS["eole"], parameters, _score(times, translate, pieces, data, goal))


def joeynmt(shape: dict, data: Data, folder: Path, limit_seconds: float, goal: float) -> Race:
    python = _environment("joeynmt") / "python"
    folder = _emptied(folder / "joeynmt")
    pieces = _cut(shape, data, folder)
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
        [python, "-c", _JOEYNMT_TRAINING, "train.yaml"],
        folder,
        limit_seconds,
        resumes=r"EPOCH 1$|Checkpoint saved",
        pauses=r"Step: +(\d+),",
    )

    def translate(step: int) -> str:
        settings["testing"]["load_model"] = f"model/{step}.ckpt"
        (folder / "predict.yaml").write_text(yaml.safe_dump(settings))
        sources = (folder / "held-out.source").read_text(encoding="utf-8")
        return _run([python, "-m", "joeynmt", "translate", "predict.yaml"], folder, sources)

    parameters = _logged(folder, r"Total params: (\d+)")
    return Race(_VERSIONS["joeynmt"], parameters, _score(times, translate, pieces, data, goal))


TOOLKITS = {"JoeyNMT": joeynmt, "Eole": eole}


def _environment(package: str) -> Path:
    """Its folder of programs."""
    environment = Path(tempfile.gettempdir()) / "lrmt-toolkits" / package
    wanted = [_TORCH, f"{package}=={_VERSIONS[package]}", _UNDECLARED[package]]
    if not (done := environment / "installed").exists() or done.read_text().split() != wanted:
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", *wanted], check=True, env=_variables())
        done.write_text("\n".join(wanted))
    return environment / "bin"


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


def _held_out(data: Data) -> list[tuple[Path, Path]]:
    """Dev, then test unless it is dev again, as it is when tuning."""
    return list(dict.fromkeys([data["dev"], data["test"]]))


def _cut(shape: dict, data: Data, folder: Path) -> SentencePieceProcessor:
    SentencePieceTrainer.train(
        input=list(map(str, data["train"])),
        model_prefix=str(folder / "pieces"),
        model_type="bpe",
        vocab_size=shape["pieces"],
        character_coverage=1.0,
        pad_id=3,
        minloglevel=2,
    )
    pieces = SentencePieceProcessor(model_file=str(folder / "pieces.model"))
    for name, lines in {
        "train.source": _lines(data["train"][0]),
        "train.target": _lines(data["train"][1]),
        "held-out.source": [line for source, _ in _held_out(data) for line in _lines(source)],
    }.items():
        _write_lines(folder / name, [" ".join(cut) for cut in pieces.encode(lines, out_type=str)])
    return pieces


def _ordinary(pieces: SentencePieceProcessor) -> list[str]:
    """Each toolkit adds four special pieces of its own."""
    return [pieces.id_to_piece(index) for index in range(4, len(pieces))]


def _write_in_batches(folder: Path, size: int, count: int) -> None:
    """JoeyNMT does not batch by length, so it gets a file that holds every batch in order."""
    pairs = [
        (source.count(" ") + target.count(" ") + max(source.count(" "), target.count(" ")), source, target)
        for source, target in zip(_lines(folder / "train.source"), _lines(folder / "train.target"), strict=True)
        if source and target
    ]
    generator, rows = random.Random(0), []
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
    """The training seconds at each checkpoint within the limit, clocked by the toolkit's log."""
    times, seconds, since = {}, 0.0, 0.0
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
    times: dict[int, float], translate: Callable[[int], str], pieces: SentencePieceProcessor, data: Data, goal: float
) -> list[Checkpoint]:
    """Only the checkpoints that bisection needs to find where the goal is reached, since decoding is slow."""
    scored = []

    def test_bleu(step: int) -> float:
        outputs = (pieces.decode_pieces(line.split()) for line in translate(step).split("\n"))
        references = [_lines(target) for _, target in _held_out(data)]
        scores = [sacrebleu.corpus_bleu(list(islice(outputs, len(lines))), [lines]).score for lines in references]
        scored.append(Checkpoint(times[step], step, scores[0], scores[-1]))
        return scores[-1]

    bisect_left(list(times), goal, key=test_bleu)
    return sorted(scored)
