"""Pretrain a small NLLB-architecture model on Twi news and FLORES, then run both Twi recipes on it, all by the queue.

python -m benchmarks.twi_stand_in SHARED WORK
"""

import csv
import shutil
import sys
from pathlib import Path

import yaml

from benchmarks import miniature
from benchmarks.runs import run_recipe
from lrmt import api
from lrmt.jobs.corpus.splitting import sentence_key


def pretraining_pairs(data: Path) -> list[tuple[str, str]]:
    """None of them shares a sentence with the corpora that the recipes use."""
    pairs = []
    for part in ("train", "dev", "test"):
        pairs += api.read_pairs([str(data / "mafand-twi" / f"{part}.json")], ["twi", "en"])
    for part in ("dev", "devtest"):
        pairs += api.read_pairs([str(data / "flores200" / part / f"{code}_Latn.{part}") for code in ("twi", "eng")])
    later = [*api.read_pairs([str(data / "twi-human/train.csv")], ["text", "label"])]
    later += api.read_pairs([str(data / "twi-akuapem/verified_data.csv")])
    taken = {sentence_key(sentence) for pair in later for sentence in pair}
    return [pair for pair in pairs if taken.isdisjoint(map(sentence_key, pair))]


def pretrain(data: Path, work: Path) -> Path:
    pretrained = work / "stand-in"
    if pretrained.exists():
        return pretrained
    pairs = pretraining_pairs(data)
    with (work / "pretraining.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("twi", "english"), *pairs])
    tokenizer = miniature.train_tokenizer((sentence for pair in pairs for sentence in pair), pieces=3000)
    miniature.save_random_model(work / "random", tokenizer, **miniature.shape(256, 3, 4, 768), attention_dropout=0.0)
    phase = {"name": "pretrain", "corpus": "news", "directions": "both", "epochs": 10, "batch_size": 32}
    recipe = {
        "languages": {"source": "twi_Latn", "target": "eng_Latn"},
        "model": {"base": "random", "adapter": "none"},
        "corpora": {"news": {"from": "pretraining.csv", "holdout": {"dev": 100}}},
        "phases": [phase | {"learning_rate": 1.5e-3, "warmup": 0.1, "checkpoint_every": 1000}],
    }
    (work / "stand-in.yaml").write_text(yaml.safe_dump(recipe))
    run = run_recipe(work / "stand-in.yaml")
    shutil.copytree(next(checkpoint["path"] for checkpoint in run["checkpoints"] if checkpoint["best"]), pretrained)
    tokenizer.save_pretrained(pretrained)
    return pretrained


def main(shared: Path, work: Path) -> None:
    data = shared / "data"
    work.mkdir(parents=True, exist_ok=True)
    common = [f"model.base={pretrain(data, work)}", f"corpora.human.from={data / 'twi-human/train.csv'}"]
    synthetic = [
        f"corpora.synthetic.from={data / 'twi-akuapem/verified_data.csv'}",
        "corpora.synthetic.columns=[Akuapem Twi, English]",
        "phases.synthetic.steps=3000",
    ]
    run_recipe("twi-curriculum", *common, *synthetic)
    run_recipe("twi-direct", *common)


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
