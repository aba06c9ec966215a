"""Pretrain a small NLLB-architecture model on Twi news and FLORES, then run both Twi recipes on it by the queue."""

import shutil
from pathlib import Path

import yaml

from benchmarks.harness import Bench, print_heading, print_row, read_pairs, write_pairs
from lrmt.jobs.corpus.reading import Pair
from lrmt.jobs.corpus.splitting import sentence_key


def compare_recipes(bench: Bench) -> None:
    from benchmarks.runs import run_recipe

    common = [f"model.base={pretrain(bench)}", f"corpora.human.from={bench.data / 'twi-human/train.csv'}"]
    synthetic = [
        f"corpora.synthetic.from={bench.data / 'twi-akuapem/verified_data.csv'}",
        "corpora.synthetic.columns=[Akuapem Twi, English]",
        "phases.synthetic.steps=3000",
    ]
    runs = [run_recipe("twi-curriculum", *common, *synthetic), run_recipe("twi-direct", *common)]
    print_heading(
        "The stand-in on the held-out human pairs, Twi to English",
        ["run", "model", "rows", "chrF++", "BLEU", "chrF", "TER"],
    )
    for run in runs:
        scores = [
            each for each in run["results"] if (each["test_set"], each["direction"]) == ("human", "twi_Latn-eng_Latn")
        ]
        for model in dict.fromkeys(each["model"] for each in scores):
            values = [f"{each['value']:.2f}" for each in scores if each["model"] == model]
            print_row(run["run"], model, f"{scores[0]['sentences']} ({scores[0]['test_set_hash'][:8]})", *values)


def pretrain(bench: Bench) -> Path:
    from benchmarks import miniature
    from benchmarks.runs import run_recipe

    work, pretrained = bench.work, bench.work / "stand-in"
    if pretrained.exists():
        return pretrained
    pairs = _pretraining_pairs(bench)
    write_pairs(work / "pretraining.csv", pairs)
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


def _pretraining_pairs(bench: Bench) -> list[Pair]:
    """None of them shares a sentence with the corpora that the recipes use."""
    data, pairs = bench.data, []
    for part in ("train", "dev", "test"):
        pairs += read_pairs(data / "mafand-twi" / f"{part}.json", columns=["twi", "en"])
    for part in ("dev", "devtest"):
        pairs += read_pairs(*(data / "flores200" / part / f"{code}_Latn.{part}" for code in ("twi", "eng")))
    later = bench.pairs() + read_pairs(data / "twi-akuapem/verified_data.csv")
    taken = {sentence_key(sentence) for pair in later for sentence in pair}
    return [pair for pair in pairs if taken.isdisjoint(map(sentence_key, pair))]
