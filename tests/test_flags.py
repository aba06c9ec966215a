"""Confidence, flags, and the second try at a loop. The sentences are model-written."""

import json
import logging
import statistics

import pytest

from lrmt import api
from lrmt.jobs.documents import progress
from lrmt.jobs.documents.flags import text_flags
from lrmt.jobs.models.search_options import SearchOptions
from lrmt.jobs.scoring.output_checks import fault_of, without_loops
from testbed import toy


@pytest.mark.parametrize(
    ("source", "translation", "flags"),
    [
        ("Take 25 mg.", "Nimm 52 mg.", ["number_changed"]),
        ("Take 25 mg.", "Nimm mg.", ["number_changed"]),
        ("Take 2.5 mg.", "Nimm 25 mg.", ["number_changed"]),
        ("Take 2.5 mg at 08:30.", "Um 8.30 nimm 2,5 mg.", []),
        ("It has 1,200,000 people.", "१२,००,००० मानिस छन्।", []),
        ("It cost 12000.", "Es kostete 12 000.", []),
        ("The red house.", "the red house", ["copied"]),
        ("The red house.", "", ["empty"]),
        ("The red house.", "Das Haus Haus Haus Haus Haus.", ["looping"]),
        ("No, no, no, no, no!", "Nein, nein, nein, nein, nein!", []),
        ("12:30", "12:30", []),
        ("* * *", "* * *", []),
        ("2024", "", ["empty"]),
        ("Take 0.05 mg.", "Nimm 0,5 mg.", ["number_changed"]),
        ("Take 1.5 mg.", "Nimm 5,1 mg.", ["number_changed"]),
        ("Call 0800000000.", "Rufen Sie 0800000000 an.", []),
        ("Sign here ________", "Hier ________ unterschreiben", []),
    ],
)
def test_what_the_two_texts_show(source, translation, flags):
    assert text_flags(source, translation) == flags


def test_a_loop_is_cut_to_one_turn():
    assert without_loops("Das rote Haus rote Haus rote Haus rote Haus rote Haus steht.") == "Das rote Haus steht."
    assert without_loops("Es kostet 100000000 Euro.") == "Es kostet 100000000 Euro."


def test_unfamiliar_lines_are_flagged_and_less_confident(studied):
    familiar = [source for source, _ in toy.pairs(20, seed=3) if "nsuo" not in source]
    unfamiliar = [" ".join(word[::-1] for word in source.split()) for source in familiar]
    with studied.in_its_home():
        model = api.translator("long")
    known, unknown = model.with_sentences(familiar), model.with_sentences(unfamiliar)
    assert [line["flags"] for line in known] == [[]] * len(known)
    assert all("unseen_words" in line["flags"] for line in unknown)
    medians = [statistics.median(line["confidence"] for line in lines) for lines in (known, unknown)]
    assert 1 >= medians[0] > medians[1] + 0.05


def test_a_loop_gets_a_second_try(studied):
    sources = [source for source, _ in toy.pairs(10, seed=3)]
    with studied.in_its_home():
        model = api.translator("long")
    # A model that is kept from ending has to loop.
    model._translator.options[model.direction] = SearchOptions(length_reward=30)
    first = model._translator.translations(sources, model.direction)
    assert all(each.capped for each in first)
    for line, looped in zip(model.with_sentences(sources), first, strict=True):
        assert "retried" in line["flags"]
        assert fault_of(line["translation"], line["source"]) is None
        assert len(line["translation"]) < len(looped.text) / 2


def test_the_command_names_doubtful_lines_and_never_replaces_a_file(studied, tmp_path):
    (tmp_path / "in.txt").write_text("dua owia kwan\ndua 4711 kwan\n")
    done = studied.run("translate", "long", "--file", tmp_path / "in.txt", "--output", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().splitlines()[0] == "tree sun road"
    assert (done.stdout, "Check line 2: a number differs" in done.stderr, "line 1" in done.stderr) == ("", True, False)
    again = studied.run("translate", "long", "dua", "--output", tmp_path / "out.txt", status=2)
    assert "already exists" in again.stderr


def test_the_command_keeps_a_documents_format_and_a_lines_placeholders(studied, tmp_path):
    (tmp_path / "in.srt").write_text("1\n00:00:01,000 --> 00:00:02,500\ndua owia kwan\n")
    assert "--output" in studied.run("translate", "long", "--file", tmp_path / "in.srt", status=2).stderr
    done = studied.run("translate", "long", "--file", tmp_path / "in.srt", "--output", tmp_path / "out.srt", "--json")
    assert json.loads(done.stdout)["segments"] == 1
    assert (tmp_path / "out.srt").read_text() == "1\n00:00:01,000 --> 00:00:02,500\ntree sun road\n"
    line = studied.run("translate", "long", "--trim-vocabulary", input="dua owia {count} kwan https://x.test/a").stdout
    assert {"tree", "{count}", "https://x.test/a"} <= set(line.split())


def test_progress_counts_every_line_once(studied, monkeypatch, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_MESSAGES", 0)
    with studied.in_its_home():
        model = api.translator("long")
    model.progress = progress.Progress(expected=8)
    with caplog.at_level(logging.INFO, "lrmt"):
        model(["dua owia kwan", "fie dua sika. kwan fie dua", "dua owia kwan", ""])
    assert caplog.messages[-1].startswith("Translated 4 of 8 lines")
