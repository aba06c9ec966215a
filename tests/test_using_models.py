"""`translate` and `export`."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import HfApi, constants
from matplotlib import image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lrmt.jobs.exporting.formats import export_model
from lrmt.jobs.languages.sentence_splitting import split_sentences
from lrmt.jobs.models import inference_cache
from lrmt.jobs.runtime.hardware import open_cpu
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tasks.translation.predictor import TranslationPredictor
from testbed import families, toy
from testbed.mock_hub import serving, upload_handler
from tests.cards import card_program, from_card
from tests.exports import with_random_adapter


def recorded(studied):
    scores = studied.json("results", "long", "--metric", "chrf++")
    return [each for each in scores if each["model"] == "main" and "evaluates" not in each]


def lines(score, name):
    return Path(score["hypotheses"]).with_name(name).read_text().splitlines()


def test_translate_writes_what_evaluate_scored_and_then_does_without_transformers(studied, tmp_path):
    def sources_file(score):
        (tmp_path / "in.txt").write_text("\r\n".join(lines(score, "test.source")[:40]), encoding="utf-16", newline="")
        return tmp_path / "in.txt"

    forward, backward = recorded(studied)
    done = studied.run("translate", "long", "--file", sources_file(forward))
    assert done.stdout.splitlines() == lines(forward, "main.txt")[:40]

    command = [sys.executable, "-X", "importtime", studied.program, "translate", "long", "--backward"]
    command += ["--file", sources_file(backward)]
    done = subprocess.run(command, capture_output=True, check=True, **studied._options())
    assert done.stdout.splitlines() == lines(backward, "main.txt")[:40]
    assert "transformers" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_paragraphs_are_split_and_every_line_gets_one(studied, tmp_path):
    sentences = ["Ɛna agya fie.", "Dua owia sika।", "kwan ɔba fie"]
    text = "\n".join([*sentences, "", " ".join(sentences), "dua\u2028owia\rsika", "fie " * 700])
    done = studied.run("translate", "long", input=text)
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
    studied.run("translate", "long", "dua")  # This makes the inference cache, so the programs below start quickly.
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


# It is given the cards' programs and the sources in both directions, and may not import our package.
_RUN_CARDS = """
import json, sys
sys.modules["lrmt"] = None
programs, (forward, backward) = json.load(sys.stdin)
outputs = {}
for kind, program in programs.items():
    exec(program, card := {})
    outputs[kind] = [list(map(card["translate"], forward)), list(map(card["translate_backward"], backward))]
print(json.dumps(outputs))
"""


def test_each_format_scores_as_recorded_by_its_cards_program_alone(studied, toy_model, tmp_path):
    scores, programs = recorded(studied), {}
    for kind in ("merged", "ctranslate2", "adapter"):  # The adapter is last, so that the others run without PEFT.
        exported = studied.json("export", "long", "--format", kind, "--output", tmp_path / kind)
        for own in exported["scores"]:
            if own["metric"] == "chrf++":
                assert own["exported"] == pytest.approx(own["checkpoint"], abs=0.3), kind
        assert len(exported["scores"]) == 4
        folder = Path(exported["path"])
        card = (folder / "README.md").read_text()
        for part in ("license: cc-by-nc-4.0", f"{scores[0]['value']:.2f}", scores[0]["test_set_hash"][:8]):
            assert part in card
        assert not [path.name for path in folder.iterdir() if str(toy_model.parent).encode() in path.read_bytes()]
        programs[kind] = card_program(folder, toy_model)

    given = json.dumps([programs, [lines(score, "test.source") for score in scores]])
    done = subprocess.run(
        [sys.executable, "-c", _RUN_CARDS], input=given, stdout=subprocess.PIPE, text=True, check=True
    )
    outputs = json.loads(done.stdout)
    for kind in programs:
        for score, written in zip(scores, outputs[kind], strict=True):
            chrf = measure("chrf++", written, lines(score, "test.reference")).value
            assert chrf == pytest.approx(score["value"], abs=0.3), kind


def untrained_run(random_model, name, folder):
    """Returns a model of a family whose checkpoint has a random adapter, and a predictor for it."""
    trained = with_random_adapter(random_model, name, folder)
    return trained, TranslationPredictor(trained.recipe, trained.base, open_cpu())


@pytest.mark.slow
@pytest.mark.parametrize("name", families.NAMES)
def test_every_family_translates_alike_when_cached_or_converted(random_model, tmp_path, name):
    trained, predictor = untrained_run(random_model, name, tmp_path)
    sources, way = [source for source, _ in toy.pairs(6, 1)], families.direction(name)
    expected = predictor.translator(trained.checkpoint).translate(sources, way).sentences
    cached = predictor.cached_translator(trained, tmp_path)
    assert cached.translate(sources, way).sentences == expected
    for kind in ("merged", "ctranslate2"):
        export_model(trained, kind, [], tmp_path / kind)
        assert [" ".join(each.split()) for each in map(from_card(tmp_path / kind)["translate"], sources)] == expected


@pytest.mark.slow
def test_an_inference_cache_of_an_earlier_version_is_never_read(random_model, tmp_path, monkeypatch):
    trained, predictor = untrained_run(random_model, "t5", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(inference_cache, "VERSION", inference_cache.VERSION - 1)
        predictor.cached_translator(trained, tmp_path)
    (earlier,) = tmp_path.glob("models/*/model.pt")
    earlier.write_text("in another format")
    predictor.cached_translator(trained, tmp_path)
    assert len(list(tmp_path.glob("models/*/model.pt"))) == 2


def test_curves_open_in_tensorboard(studied, tmp_path):
    studied.run("export", "long", "--format", "tensorboard", "--output", tmp_path / "curves")
    events, curve = (
        EventAccumulator(str(tmp_path / "curves")).Reload(),
        studied.json("show", "long")["metrics"]["main"]["loss"],
    )
    assert {each.step: each.value for each in events.Scalars("main/loss")} == pytest.approx(dict(curve))


def test_an_upload_is_private_unless_asked_and_never_lands_in_a_public_repository_unasked(
    studied, hub_home, tmp_path, monkeypatch
):
    repositories = {"me/open": {"private": False, "files": {}}}
    with serving(upload_handler(repositories)) as address:
        # The hub's client has read its environment already, so its settings are changed instead.
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", "hf_mock")
        assert HfApi().endpoint == address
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
