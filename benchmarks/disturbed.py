"""Checks on real Twi text that a run whose files are taken from under it ends as one that is left alone."""

import shutil

import torch
from safetensors.torch import load_file

from benchmarks.harness import Bench, print_heading, print_row, read_pairs, write_pairs
from testbed import miniature
from testbed.disturbed import run_curriculum


def compare(bench: Bench) -> None:
    shutil.rmtree(work := bench.work / "disturbed", ignore_errors=True)
    (work / "synthetic").mkdir(parents=True)
    akuapem = read_pairs(bench.data / "twi-akuapem/verified_data.csv", columns=["Akuapem Twi", "English"])
    write_pairs(work / "synthetic/train.csv", akuapem)
    tokenizer = miniature.train_tokenizer((sentence for pair in akuapem for sentence in pair), pieces=2000)
    miniature.save_random_model(model := work / "model", tokenizer, init_std=0.1, **miniature.shape(64, 2, 4, 128))
    torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()

    overrides = ["phases.synthetic.steps=600", "phases.human.epochs=2", "decoding.max_tokens=24"]
    overrides += [f"phases.{name}.learning_rate=5e-3" for name in ("synthetic", "human")]
    inputs = (model, work / "synthetic", bench.data / "twi-human/train.csv", overrides)
    calm, _ = run_curriculum(work / "calm", *inputs, disturb=False)
    disturbed, shard_requests = run_curriculum(work / "disturbed", *inputs, disturb=True)
    print_heading("twi-curriculum, disturbed against left alone", ["what", "count", "equal"])
    print_row("best and last checkpoints", len(disturbed.weights), disturbed.weights == calm.weights)
    print_row("scores", len(disturbed.scores), disturbed.scores == calm.scores)
    print_row("requests for the failing shard", shard_requests, "")
    if disturbed != calm:
        raise SystemExit(1)
