"""`translate --json`, and the sentence rules that a run learns and carries. The sentences are model-written."""

import json

import pytest

from lrmt import api
from lrmt.api.models import trained_model
from lrmt.jobs.languages.sentence_rules import SENTENCE_RULES_FILE
from testbed import toy


def sources(line):
    return [each["source"] for each in line["sentences"]]


def test_json_gives_each_line_with_its_sentences(studied):
    lines = ["dua  owia sika። kwan dua owia", "", "fie " * 700, "ɔ" * 900]
    printed = json.loads(studied.run("translate", "long", "--json", input="\r\n".join(lines) + "\r\n").stdout)
    two, blank, long, unbroken = printed
    assert [line["source"] for line in printed] == lines
    assert sources(two) == ["dua owia sika።", "kwan dua owia"]
    assert two["sentences"][1] == {"source": "kwan dua owia", "translation": "road tree sun"}
    assert two["translation"] == " ".join(each["translation"] for each in two["sentences"])
    assert blank == {"source": "", "translation": "", "confidence": 1.0, "flags": [], "sentences": []}
    assert " ".join(sources(long)) == lines[2].strip()
    assert max(len(each.split()) for each in sources(long)) <= 128
    assert ("".join(sources(unbroken)), len(sources(unbroken)) > 1) == (lines[3], True)

    with studied.in_its_home():
        again = api.translator("long").with_sentences(lines[:2])
    assert again == [two | {"confidence": pytest.approx(two["confidence"], abs=0.001)}, blank]
    assert studied.json("translate", "long") == []


def test_a_run_learns_from_its_training_rows_alone_and_its_checkpoint_carries_that(cli, inline_steps, tmp_path):
    def corpus(name, title, seed):
        pairs = [(f"{source}.", f"{target}.") for source, target in toy.pairs(80, seed)]
        titled = [(f"{title}. Kofi {source}", f"Elder Kofi {target}") for source, target in pairs[:8]]
        return toy.write_csv(tmp_path / name, titled + pairs[8:])

    recipe = toy.scratch_recipe(None, steps=1) | {"decoding": {"beams": 1, "max_tokens": 8}}
    recipe["corpora"] = {
        "words": {"from": str(corpus("train.csv", "Opan", 1))},
        "held": {"from": str(corpus("test.csv", "Owur", 2)), "role": "test"},
    }
    run = cli.json("submit", cli.save(recipe), "--wait")["run"]
    text = "Opan. Kofi fie. Owur. Kofi dua."
    assert sources(*cli.json("translate", run, text)) == ["Opan. Kofi fie.", "Owur.", "Kofi dua."]
    stored = trained_model(run).checkpoint / SENTENCE_RULES_FILE
    assert json.loads(stored.read_text())["twi_Latn"]["abbreviations"] == ["Opan."]
