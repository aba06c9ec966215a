"""One two-phase run through the real queue, from a hub on loopback, and everything that can be asked about it."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import sacrebleu
import torch
import transformers
from matplotlib import font_manager, ft2font, image
from peft import PeftModel

from testbed import servers, toy
from testbed.mock_hub import COMMIT, hub_handler, serving
from testbed.sharding import SHARDS, shard
from tests.commands import Cli


@pytest.fixture(scope="module")
def finished(tmp_path_factory, toy_model):
    folder = tmp_path_factory.mktemp("end-to-end")
    model = shard(toy_model, folder / "model")
    repositories = {"team/model": model, "team/synthetic": folder / "synthetic", "team/human": folder / "human"}
    (folder / "synthetic").mkdir()
    (folder / "human").mkdir()
    rows = [{"twi": twi, "english": english} for twi, english in toy.pairs(900, seed=2000)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "synthetic" / "train.parquet")
    toy.write_csv(folder / "human" / "train.csv", [*toy.pairs(299, seed=3000), ("NA", "007")], ("text", "label"))
    overrides = [
        "model.base=team/model",
        "corpora.synthetic={from: 'hub:team/synthetic', limit: 800, holdout: {dev: 20, test: 20}}",
        "corpora.human.from=hub:team/human",
        "corpora.human.holdout={dev: 20, test: 30}",
        "phases.synthetic.steps=120",
        "phases.synthetic.learning_rate=5e-3",
        "phases.synthetic.checkpoint_every=40",
        "phases.human.epochs=2",
        "phases.human.learning_rate=2e-3",
    ]
    cli = Cli.with_own_home(folder, inline_steps=False)
    cli.environment["LRMT_HOME"] = str(folder / "my home")
    cli.hub = hub_handler(repositories)
    with serving(cli.hub) as url:
        online = Cli(folder, cli.environment | {"HF_ENDPOINT": url, "HF_HOME": str(folder / "hf")}).real
        cli.submitted = online.run("submit", "twi-curriculum", "--wait", *(f"--set={each}" for each in overrides))
        online.environment["PYTHONPROFILEIMPORTTIME"] = "1"
        cli.hub_read = online.run("data", "read", "hub:team/synthetic")
    cli.shown, cli.results = cli.json("show", "twi-curriculum"), cli.json("results")
    return cli


def lines(path):
    return Path(path).read_text(encoding="utf-8").splitlines()


def test_submit_shows_progress_and_ends_with_a_verdict_and_scores(finished):
    assert "train_phase human: succeeded" in finished.submitted.stderr
    for expected in ("chrF++", "baseline", f"{finished.results[0]['value']:.2f}", "Verdict on"):
        assert expected in finished.submitted.stdout


def test_a_hub_dataset_streams_without_torch(finished):
    assert len(finished.hub_read.stdout.splitlines()) == 900
    assert "torch" not in {line.split("|")[-1].strip() for line in finished.hub_read.stderr.splitlines()}


def test_the_weights_are_downloaded_once_for_all_steps(finished):
    assert sorted(name for name, _ in finished.hub.downloads if name in SHARDS) == SHARDS


def test_every_step_ran_once_and_the_worker_left(finished):
    steps = [(step["kind"], step["state"], step["attempts"], step["progress"]) for step in finished.shown["steps"]]
    assert steps == [
        (kind, "succeeded", 1, 1) for kind in ("prepare", "train_phase", "train_phase", "evaluate", "plot")
    ]
    assert [(run["run"], run["state"]) for run in finished.json("runs")] == [(finished.shown["run"], "succeeded")]
    servers.eventually(lambda: not any(finished.json("status").values()))


def test_every_model_is_scored_on_every_set_in_both_directions_and_training_helped(finished):
    scores = {
        (each["model"], each["test_set"], each["direction"], each["metric"]): each["value"] for each in finished.results
    }
    assert len(scores) == len(finished.results) == 3 * 2 * 2 * 4
    for model, direction in (
        ("synthetic", "eng_Latn-twi_Latn"),
        ("synthetic", "twi_Latn-eng_Latn"),
        ("human", "twi_Latn-eng_Latn"),
    ):
        assert scores[model, "human", direction, "chrf++"] > scores["baseline", "human", direction, "chrf++"] + 10


def test_scores_can_be_recomputed_from_the_stored_hypotheses(finished):
    scorers = {
        "bleu": sacrebleu.BLEU(),
        "chrf": sacrebleu.CHRF(),
        "chrf++": sacrebleu.CHRF(word_order=2),
        "ter": sacrebleu.TER(),
    }
    for result in finished.results:
        scorer, references = scorers[result["metric"]], lines(Path(result["hypotheses"]).with_name("test.reference"))
        assert len(references) == result["sentences"]
        assert scorer.corpus_score(lines(result["hypotheses"]), [references]).score == pytest.approx(result["value"])
        assert str(scorer.get_signature()) == result["signature"]


def test_plain_peft_loads_the_best_checkpoint_and_writes_what_was_scored(finished, toy_model):
    best = next(each["path"] for each in finished.shown["checkpoints"] if each["best"] and each["phase"] == "human")
    config = json.loads((Path(best) / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("team/model", COMMIT)
    model = PeftModel.from_pretrained(transformers.AutoModelForSeq2SeqLM.from_pretrained(toy_model), best)
    tokenizer = transformers.AutoTokenizer.from_pretrained(toy_model, src_lang="twi_Latn")
    wanted = {"model": "human", "test_set": "human", "direction": "twi_Latn-eng_Latn"}
    scored = next(each for each in finished.results if wanted.items() <= each.items())
    batch = tokenizer(lines(Path(scored["hypotheses"]).with_name("test.source")), padding=True, return_tensors="pt")
    output = model.generate(**batch, num_beams=4, forced_bos_token_id=tokenizer.convert_tokens_to_ids("eng_Latn"))
    written = tokenizer.batch_decode(output, skip_special_tokens=True)
    assert scored["details"]["checkpoint"] == best
    # Scoring may have run in half precision.
    assert sum(ours != theirs for ours, theirs in zip(lines(scored["hypotheses"]), written, strict=True)) <= 2


def test_the_run_records_what_really_ran(finished):
    prepared, synthetic, _, evaluated, _ = (step["facts"] for step in finished.shown["steps"])
    assert prepared["model"] == {"base": "team/model", "revision": COMMIT, "licence": "cc-by-nc-4.0"}
    assert finished.shown["recipe"]["corpora"]["human"]["revision"] == COMMIT
    assert prepared["libraries"]["torch"] == torch.__version__
    for name, rows in (("synthetic", 800), ("human", 300)):
        corpus = prepared["corpora"][name]
        assert sum(corpus[part]["pairs"] for part in ("train", "dev", "test")) + sum(corpus["dropped"].values()) == rows
    assert (synthetic["quantization"], evaluated["quantization"]) == ("nf4", "none")
    assert synthetic["softmax_rows"] < 1100
    assert {"device", "precision"} <= synthetic.keys() and {"device", "precision", "engine"} <= evaluated.keys()
    curves = finished.shown["metrics"]["synthetic"]
    for name in ("loss", "learning_rate", "gradient_norm", "tokens_per_second", "peak_memory_bytes"):
        assert [step for step, _ in curves[name]] == sorted([*range(3, 121, 3), 40, 80])  # and at dev checks
    assert [step for step, _ in curves["dev_chrf++"]] == [0, 40, 80, 120]


def test_the_plots_are_pictures_in_a_font_with_twi_letters(finished):
    from lrmt.jobs.plots import style

    kinds = Counter(Path(path).name.partition(".")[0] for path in finished.shown["artifacts"])
    assert kinds == {"loss": 1, "dev-scores": 1, "attention": 1, "phases": 1, "sentences": 4, "lengths": 4}
    assert all(image.imread(path).std() > 0.05 for path in finished.shown["artifacts"])
    font = ft2font.FT2Font(font_manager.findfont(style.matplotlib.rcParams["font.family"][0]))
    assert all(font.get_char_index(ord(letter)) for letter in "ɛɔƐƆ")
    assert "Glyph" not in finished.run("logs", finished.shown["run"]).stdout


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("show twi-curriculum --verbose", "attention.png"),
        ("show twi-curriculum --verbose", "trainable parameters: 24,576"),
        ("results twi-curriculum --verbose", "nrefs:1|case:mixed"),
        ("logs twi-curriculum --follow", "Finished plot"),
        ("wait twi-curriculum", "Verdict on twi-curriculum"),
        ("runs", "succeeded"),
        ("status", "The queue is empty"),
        ("recipes", "twi-direct"),
    ],
)
def test_commands_answer_people_without_importing_torch_or_celery(finished, command, expected):
    command_line = [sys.executable, "-X", "importtime", finished.program, *command.split()]
    done = subprocess.run(command_line, capture_output=True, check=True, **finished._options())
    assert expected in done.stdout
    assert not {"torch", "celery"} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
