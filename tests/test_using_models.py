"""`translate` and `export`."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from matplotlib import image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lrmt.jobs.exporting.formats import export_model
from lrmt.jobs.languages.sentence_splitting import split_sentences
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import open_cpu
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tasks.translation.scoring_setup import ScoringSetup
from lrmt.jobs.training.checkpoints import STATE_FILE, Checkpoints
from testbed import toy
from testbed.mock_hub import serving, upload_handler
from tests import families, models
from tests.cards import card_program, from_card


def recorded(studied):
    scores = studied.json("results", "long", "--metric", "chrf++")
    return [each for each in scores if each["model"] == "main" and "evaluates" not in each]


def lines(score, name):
    return Path(score["hypotheses"]).with_name(name).read_text().splitlines()


def test_translate_writes_what_evaluate_scored_and_then_does_without_transformers(studied, tmp_path):
    for score, options in zip(recorded(studied), ([], ["--backward"]), strict=True):
        (tmp_path / "in.txt").write_text("\r\n".join(lines(score, "test.source")[:40]), encoding="utf-16", newline="")
        command = [
            sys.executable,
            "-X",
            "importtime",
            studied.program,
            "translate",
            "long",
            "--file",
            tmp_path / "in.txt",
        ]
        done = subprocess.run([*command, *options], capture_output=True, check=True, **studied._options())
        assert done.stdout.splitlines() == lines(score, "main.txt")[:40]
    assert "transformers" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_paragraphs_are_split_and_every_line_gets_one(studied, tmp_path):
    sentences = ["Ɛna agya fie.", "Dua owia sika।", "kwan ɔba fie"]
    text = "\n".join([*sentences, "", " ".join(sentences), "dua\u2028owia\rsika", "fie " * 700])
    done = subprocess.run([studied.program, "translate", "long"], input=text, capture_output=True, **studied._options())
    *alone, blank, together, odd, long = done.stdout.splitlines()
    assert (blank, together, odd, bool(long)) == ("", " ".join(alone), "tree sun money", True)
    assert (
        studied.run("translate", "long", "dua 3na )sram", "--attention", tmp_path / "map.png").stdout
        == "tree father moon\n"
    )
    assert image.imread(tmp_path / "map.png").std() > 0.05
    assert "twi_Latn-eng_Latn only" in studied.run("translate", "other", "dog", "--backward", status=2).stderr


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("twi_Latn", ["Mehuu abofra no.", "Ɛyɛ pa.", "Dr. K. Mensah no bae."]),
        ("eng_Latn", ['"We did nothing.', 'They left."', '"Why?" asked no. 9 of Ghana vs. Togo.']),
        ("spa_Latn", ["Fue en 400 a. C. o antes.", "¿Quién sabe?"]),
        ("npi_Deva", ['"उनी आए।', 'उनी गए।"']),
    ],
)
def test_sentences_end_where_their_own_language_ends_them(language, sentences):
    assert split_sentences(" ".join(sentences), language) == sentences


def test_a_model_is_not_used_over_a_base_folder_that_has_changed(studied, toy_model):
    (stray := toy_model / "generation_settings.json").write_text("{}")
    try:
        assert "have changed since" in studied.run("translate", "long", "dua", status=1).stderr
    finally:
        stray.unlink()
    assert studied.run("translate", "long", "dua owia sika").stdout == "tree sun money\n"


def test_the_prompt_remembers_earlier_lines_and_ends_at_ctrl_d(studied):
    for typed in (b"dua owia sika\r", b"\x1b[A\r"):  # the second is the up arrow
        ours, theirs = pty.openpty()
        process, seen = studied.start("translate", "long", stdin=theirs, stdout=theirs, stderr=theirs), b""
        os.close(theirs)
        for prompts, keys in enumerate((typed, b"\x04"), 1):
            while seen.count(b"> ") < prompts:
                seen += os.read(ours, 1000)
            os.write(ours, keys)
        assert (process.wait(30), b"tree sun money" in seen) == (0, True)
        os.close(ours)


@pytest.mark.parametrize("kind", ["adapter", "merged", "ctranslate2"])
def test_each_format_scores_as_recorded_by_its_cards_program_alone(studied, toy_model, tmp_path, kind):
    folder = Path(studied.json("export", "long", "--format", kind, "--output", tmp_path / "out")["path"])
    scores, card = recorded(studied), (folder / "README.md").read_text()
    assert all(
        part in card for part in ("license: cc-by-nc-4.0", f"{scores[0]['value']:.2f}", scores[0]["test_set_hash"][:8])
    )
    assert not [path.name for path in folder.iterdir() if str(toy_model.parent).encode() in path.read_bytes()]
    use = (
        "\nprint(json.dumps([list(map(*each)) for each in zip((translate, translate_backward), json.load(sys.stdin))]))"
    )
    program = "import json, sys; sys.modules['lrmt'] = None\n" + card_program(folder, toy_model) + use
    sources = json.dumps([lines(score, "test.source") for score in scores])
    done = subprocess.run([sys.executable, "-c", program], input=sources, stdout=subprocess.PIPE, text=True, check=True)
    for score, outputs in zip(scores, json.loads(done.stdout), strict=True):
        assert measure("chrf++", outputs, lines(score, "test.reference")).value == pytest.approx(
            score["value"], abs=0.3
        )


@pytest.mark.parametrize("name", families.NAMES)
def test_every_family_translates_alike_when_kept_or_converted(random_model, tmp_path, name):
    way, folder = families.direction(name), random_model(name)
    settings = {"languages": {"source": way.source, "target": way.target}, "training": {"precision": "fp32"}}
    recipe = Recipe.model_validate(
        toy.recipe(folder, "words.csv") | settings | {"decoding": {"beams": 1, "max_tokens": 8}}
    )
    with Checkpoints(tmp_path).writing(1) as checkpoint:
        models.trainable(folder).save(checkpoint)
        torch.save({}, checkpoint / STATE_FILE)
    trained = TrainedModel("run", recipe, models.base(folder), Checkpoints(tmp_path).path(1))
    sources = [source for source, _ in toy.pairs(6, 1)]
    expected = (
        ScoringSetup(recipe, trained.base, open_cpu()).translator(trained.checkpoint).translate(sources, way).sentences
    )
    assert trained.translator(None, False, tmp_path)(sources) == expected
    for kind in ("merged", "ctranslate2"):
        export_model(trained, kind, [], tmp_path / kind)
        assert [" ".join(each.split()) for each in map(from_card(tmp_path / kind)["translate"], sources)] == expected


def test_curves_open_in_tensorboard(studied, tmp_path):
    studied.run("export", "long", "--format", "tensorboard", "--output", tmp_path / "curves")
    events, curve = (
        EventAccumulator(str(tmp_path / "curves")).Reload(),
        studied.json("show", "long")["metrics"]["main"]["loss"],
    )
    assert {each.step: each.value for each in events.Scalars("main/loss")} == pytest.approx(dict(curve))


def test_an_upload_is_private_unless_asked_and_never_lands_in_a_public_repository_unasked(
    studied, tmp_path, monkeypatch
):
    repositories = {"me/open": {"private": False, "files": {}}}
    with serving(upload_handler(repositories)) as address:
        hub = {"HF_ENDPOINT": address, "HF_TOKEN": "hf_mock", "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_XET": "1"}
        monkeypatch.setattr(studied, "environment", studied.environment | hub)
        push = ["export", "long", "--format", "adapter", "--push-to-hub"]
        folder = Path(studied.json(*push, "me/new", "--output", tmp_path / "a")["path"])
        assert "is public" in studied.run(*push, "me/open", "--output", tmp_path / "b", status=2).stderr
        assert repositories["me/open"]["files"] == {}
        merged = ["export", "long", "--push-to-hub", "me/new", "--output", tmp_path / "b"]
        assert "another model's adapter_model" in studied.run(*merged, status=2).stderr
    assert repositories["me/new"] == {
        "private": True,
        "files": {path.name: path.read_bytes() for path in folder.iterdir()},
    }
