"""Pretrain a small NLLB-architecture model on other Twi text, then run both Twi recipes on it, all by the queue.

On the news alone it learns too little translation for an adapter to build on. So it also gets every second pair of
twi-akuapem, and the remaining pairs stand in for the synthetic corpus.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

import yaml

from benchmarks.harness import Bench, print_heading, print_row, read_pairs, write_pairs
from lrmt.jobs.data.keys import sentence_key
from lrmt.jobs.data.readers.reading import Pair


def compare_recipes(bench: Bench) -> None:
    from benchmarks.runs import run_recipe

    common = [f"model.base={pretrain(bench)}", f"corpora.human.from={bench.data / 'twi-human/train.csv'}"]
    synthetic = write_pairs(bench.work / "synthetic.csv", _akuapem(bench)[::2])
    runs = [
        run_recipe("twi-curriculum", *common, f"corpora.synthetic.from={synthetic}", "phases.synthetic.steps=1000"),
        run_recipe("twi-direct", *common),
    ]
    columns = ["run", "model", "rows", "chrF++", "BLEU", "chrF", "TER"]
    print_heading("The stand-in on the held-out human pairs, Twi to English", columns)
    for run in runs:
        wanted = {"test_set": "human", "direction": "twi_Latn-eng_Latn"}
        scores = [each for each in run["results"] if wanted.items() <= each.items()]
        for model in dict.fromkeys(each["model"] for each in scores):
            values = [f"{each['value']:.2f}" for each in scores if each["model"] == model]
            print_row(run["run"], model, f"{scores[0]['sentences']} ({scores[0]['test_set_hash'][:8]})", *values)


def pretrain(bench: Bench) -> Path:
    """Returns the stand-in's folder, training it first if it is not there."""
    from testbed import miniature

    akuapem = _akuapem(bench)
    news = _without(_news(bench), bench.pairs() + akuapem)
    tokenizer = miniature.train_tokenizer((sentence for pair in news for sentence in pair), pieces=3000)
    miniature.save_random_model(
        bench.work / "random", tokenizer, **miniature.shape(256, 3, 4, 768), attention_dropout=0.0
    )
    on_news = _train(bench.work / "random", bench.work / "stand-in-news", news, epochs=10, batch_size=32)
    sentences = _without(akuapem[1::2], bench.pairs() + akuapem[::2])
    return _train(on_news, bench.work / "stand-in", sentences, epochs=7, batch_size=48)


def _train(base: Path, trained: Path, pairs: Sequence[Pair], **length: int) -> Path:
    from benchmarks.runs import run_recipe

    if trained.exists():
        return trained
    phase = {"name": "pretrain", "corpus": "text", "directions": "both", "learning_rate": 1.5e-3, "warmup": 0.1}
    recipe = {
        "languages": {"source": "twi_Latn", "target": "eng_Latn"},
        "model": {"base": str(base), "adapter": "none"},
        "corpora": {"text": {"from": str(write_pairs(trained.with_suffix(".csv"), pairs)), "holdout": {"dev": 100}}},
        "phases": [phase | length | {"checkpoint_every": 1000}],
    }
    trained.with_suffix(".yaml").write_text(yaml.safe_dump(recipe))
    checkpoints = run_recipe(trained.with_suffix(".yaml"))["checkpoints"]
    shutil.copytree(next(checkpoint["path"] for checkpoint in checkpoints if checkpoint["best"]), trained)
    for file in base.glob("tokenizer*"):
        shutil.copy(file, trained)
    return trained


def _news(bench: Bench) -> list[Pair]:
    pairs = []
    for part in ("train", "dev", "test"):
        pairs += read_pairs(bench.data / "mafand-twi" / f"{part}.json", columns=["twi", "en"])
    for part in ("dev", "devtest"):
        pairs += read_pairs(*(bench.data / "flores200" / part / f"{code}_Latn.{part}" for code in ("twi", "eng")))
    return pairs


def _akuapem(bench: Bench) -> list[Pair]:
    return read_pairs(bench.data / "twi-akuapem/verified_data.csv", columns=["Akuapem Twi", "English"])


def _without(pairs: Sequence[Pair], others: Sequence[Pair]) -> list[Pair]:
    """Returns the pairs that share no sentence with `others`."""
    taken = {sentence_key(sentence) for pair in others for sentence in pair}
    return [pair for pair in pairs if taken.isdisjoint(map(sentence_key, pair))]
