"""Querying, comparing, scoring and reporting."""

import csv
import re
import shlex
from datetime import date, timedelta
from html.parser import HTMLParser
from pathlib import Path

import pytest
import sacrebleu
from matplotlib.figure import Figure

from lrmt import api
from lrmt.api.differences import differences, settings_of
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.plots import style
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.scoring.output_checks import count_faults
from lrmt.ui.cli import main
from testbed import toy


def test_filters_combine(studied):
    found = studied.json("results", "--recipe", "long", "--recipe", "short", "--metric", "BLEU", "--test-set", "a_b")
    own = [each for each in found if "evaluates" not in each]
    assert [(each["recipe"], each["metric"]) for each in own] == [("long", "bleu")] * 4 + [("short", "bleu")] * 4
    assert {each["sentences"] for each in own} == {41}
    assert all(each["low"] <= each["value"] <= each["high"] for each in own if each["model"] == "baseline")
    day = timedelta(2)
    assert studied.json("results", "long", "--since", date.today() - day, "--until", date.today() + day)
    for filters in (("--since", date.today() + day), ("--until", date.today() - day), ("--test-set", "absent")):
        assert studied.json("results", *filters) == []


def test_each_format_holds_the_scores_and_keeps_names_as_text(studied):
    score = studied.json("results", "other")[0]
    first = next(csv.DictReader(studied.run("results", "other", "--format", "csv").stdout.splitlines()))
    assert (first["recipe"], float(first["value"]), first["signature"]) == (
        "'=other<b>",
        score["value"],
        score["signature"],
    )
    for kind, name in (("table", "a_b"), ("markdown", r"| a\_b |"), ("latex", r"& a\_b &")):
        text = studied.run("results", "other", "--format", kind, "--verbose").stdout
        assert all(part in text for part in (name, f"{score['value']:.2f}", score["test_set_hash"][:8], "tok:char"))
    assert not re.search(r"(?<!\\)[_%#]|±", text)


def test_compare_tells_a_gain_from_chance(studied):
    found = studied.json("compare", "short", "long")
    assert (found["recipe"], found["not_comparable"]) == ([{"key": "phases.main.steps", "first": 2, "second": 500}], [])
    for test in found["tests"]:
        assert {each["better"] for each in test["metrics"]} == {"second"}
        assert test["changed"][0]["second"] == test["changed"][0]["reference"] != test["changed"][0]["first"]
    same = studied.json("compare", "short:baseline", "long:baseline")["tests"]
    assert {(each["p_value"], each["better"]) for test in same for each in test["metrics"]} == {(1, None)}
    assert "B is better (p < 0.001)" in studied.run("compare", "short", "long").stdout
    assert "Did you mean 'main'" in studied.run("compare", "short:mein", "long", status=2).stderr


def test_compare_refuses_other_rows_directions_and_signatures_and_its_command_mends_that(studied):
    refused = studied.json("compare", "long", "other")
    assert refused["tests"] == []
    forward, backward, _ = refused["not_comparable"]
    assert ("not trained in this direction" in backward["reason"], backward["command"]) == (True, None)
    assert forward["command"] in studied.run("compare", "long", "other").stdout
    studied.run(*shlex.split(forward["command"].replace(" --tokenizer 13a", ""))[1:])
    partly = studied.json("compare", "long", "other")
    assert [each["metric"] for each in partly["tests"][0]["metrics"]] == ["chrf++", "chrf", "ter"]
    assert "tok:char" in partly["not_comparable"][0]["reason"]
    studied.run(*shlex.split(partly["not_comparable"][0]["command"])[1:])
    assert len(studied.json("compare", "long", "other")["tests"][0]["metrics"]) == 4
    assert 'alt="Plot: nights"' in Path(studied.json("report", "other")["html"]).read_text()


def test_compare_leaves_out_rows_that_were_trained_on(studied, tmp_path):
    trained = list(Part(**studied.json("show", "long")["steps"][0]["facts"]["corpora"]["words"]["train"]).read())
    fresh = [("kwan " * count + "sika", "road " * count + "gold") for count in range(9, 12)]
    found = []
    for rows in (trained[:20] + fresh, trained[:20]):
        run = studied.json("evaluate", "long", "--test", toy.write_csv(tmp_path / "later.csv", rows), "--wait")["run"]
        found.append(studied.json("compare", f"{run}:baseline", run))
        studied.run("delete", run)
    test, refusal = found[0]["tests"][0], found[1]["not_comparable"][0]
    assert (test["sentences"], test["seen_rows"], {each["better"] for each in test["metrics"]}) == (3, 20, {None})
    assert all(each["line"] > 20 for each in test["changed"])
    assert (found[1]["tests"], "new to both" in refusal["reason"]) == ([], True)


def test_reordered_phases_and_changed_data_count_as_differences():
    document = toy.recipe("/model", "/words.csv")
    phases = [document["phases"][0] | {"name": name} for name in ("a", "b")]
    sides = [
        settings_of(
            parse_recipe(document | {"phases": order}),
            {"corpora": {"words": {"sha256": digest}}, "model": {"revision": "1"}},
        )
        for order, digest in ((phases, "11"), (phases[::-1], "22"))
    ]
    assert [each["key"] for each in differences(*sides)] == ["phases", "corpora.words.sha256"]


def test_tables_mark_scores_that_were_computed_in_different_ways(studied):
    text = studied.run("results", "--recipe", "long", "--recipe", "=other<b>", "--verbose").stdout
    assert re.findall(r"^BLEU (\(\d\)):\s.*tok:(\w+)", text, re.M) == [("(1)", "13a"), ("(2)", "char")]
    assert all(re.search(rf"\d \({number}\)", text) for number in (1, 2))


def test_a_report_replaces_no_file_that_was_not_named_as_one(studied, tmp_path):
    for name in ("pairs.csv", "paper.pdf"):
        (tmp_path / name).write_text("mine")
    assert "must end in" in studied.run("report", "long", "--output", tmp_path / "pairs.csv", status=2).stderr
    assert "exists" in studied.run("report", "long", "--output", tmp_path / "paper.html", "--pdf", status=2).stderr
    assert [(tmp_path / name).read_text() for name in ("pairs.csv", "paper.pdf")] == ["mine", "mine"]


def test_a_gap_in_one_reference_does_not_cancel_the_brevity_penalty():
    output, full = ["one two three four"], ["one two three four five six seven eight nine"]
    assert measure("bleu", output, full, [""]).value == measure("bleu", output, full).value < 50


def test_score_is_sacrebleus_with_several_references_however_the_files_were_saved(cli, tmp_path):
    outputs = ["The cat sat on the mat today.", "", "Ɔkɔɔ fie ntɛm paa nnora anadwo."]
    references = [
        ["The cat sat on a mat today.", "Yes.", "Ɔkɔɔ fie ntɛm paa nnɛ."],
        ["A cat sat on the mat.", "No.", "Ɔbae."],
    ]
    (tmp_path / "out").write_text("\r\n".join(outputs), encoding="utf-16", newline="")
    (tmp_path / "a").write_text("\n".join(references[0]) + "\n\n\n", encoding="utf-8-sig")
    (tmp_path / "b").write_text("\n".join(references[1]) + "\n")
    found = {each["metric"]: each for each in cli.json("score", "out", "a", "b")}
    for metric, theirs in {
        "bleu": sacrebleu.corpus_bleu,
        "chrf": sacrebleu.corpus_chrf,
        "ter": sacrebleu.corpus_ter,
    }.items():
        assert found[metric]["value"] == pytest.approx(theirs(outputs, references).score)
        assert found[metric]["signature"].startswith("nrefs:2")
    assert [each["value"] for each in api.score(tmp_path / "a", [tmp_path / "a"], ["wer"])] == [0]


def test_score_does_not_tell_the_two_forms_of_an_accent_apart_and_says_so(tmp_path):
    (tmp_path / "out").write_text("Na\u0301 m'ani nnye ho.\n")
    (tmp_path / "reference").write_text("N\u00e1 m'ani nnye ho.\n")
    (found,) = api.score(tmp_path / "out", [tmp_path / "reference"], ["chrf"])
    assert found["value"] == 100
    assert found["signature"].endswith("|unicode:NFC")


@pytest.mark.parametrize("texts", [("a\nb\n", "a\nb\nc\n"), ("a\nb\nc\n", "a\nb\n\n"), ("a\nb\n", "a\nb\n", "a\n")])
def test_score_refuses_files_of_unequal_length(tmp_path, texts):
    for name, text in enumerate(texts):
        (tmp_path / str(name)).write_text(text)
    with pytest.raises(api.InputError, match="They need the same number"):
        api.score(tmp_path / "0", [tmp_path / str(name) for name in range(1, len(texts))])


def test_faulty_outputs_are_counted_unless_the_reference_is_alike():
    rows = [
        ("Hello.", " ", "Agoo."),
        ("Go home now.", "go home now", "Kɔ fie."),
        ("Accra", "Accra", "Accra"),
        ("I came.", "Me baa na me na me na me na me", "Mebae."),
        ("No!", "dabi dabi dabi dabi", "Dabi dabi dabi dabi"),
        ("A billion...", "1,000,000,000,000 ........", "Ɔpepepem"),
        ("Water", "pani", "पानी"),
    ]
    assert set(count_faults(*zip(*rows, strict=True)).values()) == {1}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_report_is_one_file_that_keeps_text_as_text_and_can_be_run_again(studied, tmp_path):
    written = studied.json("report", "long", "--output", tmp_path / "long.html", "--pdf")
    page = Page(Path(written["html"]).read_text())
    assert all(address.startswith("data:") for address in page.addresses)
    assert (len(page.addresses), page.tags & {"script", "b", "i"}) == (9, set())
    for expected in (
        "<script>alert(1)</script>",
        "नेपाली ɛɔ",
        "main is better",
        "trainable parameters",
        "share a sentence",
    ):
        assert expected in page.text
    assert Path(written["pdf"]).read_bytes().count(b"/Subtype /Image") >= 8
    (tmp_path / "again.yaml").write_text(page.text[page.text.index("task: translation") :])
    assert (
        studied.json("submit", tmp_path / "again.yaml", "--dry-run")["recipe"] == studied.json("show", "long")["recipe"]
    )


def test_plots_have_a_font_for_twi_and_devanagari_and_say_what_they_lack():
    (figure := Figure()).suptitle("ɛɔƐƆ नेपाली $x^$ \U00013000")
    assert style.png_bytes(figure).startswith(b"\x89PNG")
    assert style.letters_without_a_font(figure) == {"\U00013000"}


def test_every_command_has_an_example():
    def commands(group):
        return [group, *(each for inner in getattr(group, "commands", {}).values() for each in commands(inner))]

    assert [each.name for each in commands(main) if not re.search("Example: .*lrmt-jobs", each.help)] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("comp", "compare"),
        ("compare long sh", "short-"),
        ("submit twi-c", "twi-curriculum"),
        ("export long --format ct", "ctranslate2"),
    ],
)
def test_the_shell_completes(studied, monkeypatch, typed, offered):
    words = {"COMP_WORDS": f"lrmt-jobs {typed}", "COMP_CWORD": str(len(typed.split()))}
    monkeypatch.setattr(studied, "environment", studied.environment | words | {"_LRMT_JOBS_COMPLETE": "bash_complete"})
    assert [line.startswith(f"plain,{offered}") for line in studied.run().stdout.splitlines()] == [True]
