"""Continuing a run, correcting its model, and setting it beside other systems."""

import csv
import shutil
from pathlib import Path

import openpyxl
import pytest

from lrmt import api
from lrmt.jobs.scoring.history import TOLERANCE, is_below_baseline, is_start_best
from testbed import toy
from tests import homes
from tests.commands import Cli

WORDS = toy.pairs(600, seed=1000)


@pytest.fixture(scope="module")
def first(tmp_path_factory, toy_model):
    """A home with the run `first`, which has trained all weights both ways. Its corpus file is gone."""
    folder = tmp_path_factory.mktemp("going-on")
    cli = Cli.with_own_home(folder)
    corpus = toy.write_csv(folder / "words.csv", WORDS)
    recipe = toy.recipe(toy_model, corpus, steps=150, directions="both", learning_rate=2e-3)
    recipe["corpora"]["words"]["columns"] = ["twi", "english"]
    recipe["model"]["adapter"] = "none"
    cli.run("submit", homes.save_recipe(recipe | {"decoding": {"beams": 2}}, folder, "first"), "--wait")
    corpus.unlink()
    return cli


def rows_of(cli, run):
    with cli.in_its_home():
        return homes.rows_of(run)


def queued(cli, *arguments):
    """Queues a run without training it, and returns its id and its training rows."""
    with cli.in_its_home(), homes.no_worker():
        run = api.continue_run("first", name="queued", add=arguments)["run"]
        rows = homes.prepare(run)["train"]
        api.cancel(run)
    return rows


def test_a_continued_run_inherits_directions_test_sets_training_and_decoding(first):
    second = first.json("continue", "first", "--epochs", "0.2", "--name", "second", "--wait")
    third = first.json("continue", "second", "--epochs", "0.1", "--wait")
    assert first.json("show", "second")["run"] == third["run"]
    recipe = first.json("show", third["run"])["recipe"]
    assert (recipe["model"]["adapter"], recipe["decoding"]["beams"]) == (None, 2)
    assert rows_of(first, third["run"]) == rows_of(first, "first")

    def scores(results, model):
        own = [each for each in results if each["model"] == model and "evaluates" not in each]
        return {
            (each["test_set"], each["test_set_hash"], each["direction"], each["metric"]): each["value"] for each in own
        }

    assert scores(second["results"], "baseline") == pytest.approx(scores(first.json("results", "first"), "main"))
    compared = first.json("compare", "first", "second")
    assert (len(compared["tests"]), compared["not_comparable"]) == (2, [])


def test_a_recipe_that_builds_on_a_run_is_told_what_it_does_not_inherit(first, tmp_path):
    recipe = toy.recipe("run:first", toy.write_csv(tmp_path / "new.csv", WORDS))
    with first.in_its_home(), homes.no_worker():
        done = Cli(tmp_path).run("submit", homes.save_recipe(recipe, tmp_path, "child"))
        api.cancel("child")
    assert "does not train eng_Latn-twi_Latn, and trains only an adapter. `lrmt-jobs continue" in done.stderr


def test_corrections_replace_old_rows_are_learned_and_never_leak(first, tmp_path):
    old = rows_of(first, "first")
    (trained, old_translation), (held_out, _) = min(old["train"]), min(old["test"])
    lines = [trained, held_out, "=1+1 dua", "dua sika", trained]
    (tmp_path / "new.txt").write_text("\n".join(lines))
    assert first.json("review", "first", "--file", tmp_path / "new.txt", "--output", tmp_path / "a.xlsx")["rows"] == 4

    workbook = openpyxl.load_workbook(tmp_path / "a.xlsx")
    heading, *rows = workbook.active.rows
    by_source = {row[0].value: row for row in rows}
    assert [cell.value for cell in heading[:3]] == ["source", "translation", "correction"]
    assert [row[3].value for row in rows] == sorted(row[3].value for row in rows)
    assert [row[2].value for row in rows] == [None] * 4
    assert (by_source["=1+1 dua"][0].data_type, "held out" in by_source[held_out][4].value) == ("s", True)
    assert "holds no correction" in first.run("continue", "first", "--add", tmp_path / "a.xlsx", status=2).stderr

    corrections = {trained: "sun sun moon road", held_out: "road money sun", "dua sika": " OK "}
    for source, correction in corrections.items():
        by_source[source][2].value = correction
    workbook.save(tmp_path / "a.xlsx")
    assert "already exists" in first.run("review", "first", "--output", tmp_path / "a.xlsx", status=2).stderr
    # So tiny a model needs to see a row far more often than a real one, before it goes against its rule for every word.
    options = [
        "--name",
        "mended",
        "--epochs",
        2,
        "--set",
        "phases.main.temperature=8",
        "--set",
        "phases.main.tolerance=100",
    ]
    run = first.json("continue", "first", "--add", tmp_path / "a.xlsx", *options, "--wait")["run"]

    new = rows_of(first, run)
    assert new["train"] - old["train"] == {(trained, "sun sun moon road"), ("dua sika", by_source["dua sika"][1].value)}
    assert old["train"] - new["train"] == {(trained, old_translation)}
    assert (new["dev"], new["test"]) == (old["dev"], old["test"])
    assert "baseline, which is the model of first-" in first.run("compare", "mended:baseline", "mended").stdout
    assert first.run("translate", "mended", trained).stdout == "sun sun moon road\n"


def test_a_sheet_is_read_back_as_it_was_saved(first, tmp_path):
    first.run("review", "first", "--backward", "--rows", 5, "--output", tmp_path / "a.xlsx")
    heading, *rows = map(list, openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)
    old = rows_of(first, "first")["train"]
    assert len(rows) == 5
    assert {row[0] for row in rows} <= {english for _, english in old}
    rows[0][2] = "kwan kwan sika"
    expected = {pair for pair in old if pair[1] != rows[0][0]} | {(rows[0][0], "kwan kwan sika")}

    capitalised = [each.title() for each in heading]
    for name, table in {
        "moved.csv": [row[::-1] for row in [capitalised, *rows[::-1]]],
        "trimmed.csv": [["Checked by Ama"], *(row[:3] for row in [heading, *rows])],
    }.items():
        with (tmp_path / name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows(table)
        assert queued(first, tmp_path / name) == expected


@pytest.mark.parametrize("header", [("twi", "english"), ("English", "Twi"), ("text", "label")])
def test_added_pairs_get_their_languages_whatever_their_columns_are_called(first, tmp_path, header):
    new = [("dua dua owia", "tree tree sun"), ("sika sika kwan", "money money road")]
    rows = new if header[0] == "twi" else [pair[::-1] for pair in new]
    added = queued(first, toy.write_csv(tmp_path / "more.csv", rows, header)) - rows_of(first, "first")["train"]
    with first.in_its_home():
        languages = api.show("queued")["recipe"]["corpora"]["more"]["languages"]
        (phase,) = api.show("queued")["recipe"]["phases"]
    assert (phase["epochs"], phase["tolerance"]) == (3, 5.6)  # There are 20 dev rows.
    assert added == set(new if languages["source"] == "twi_Latn" else rows)


@pytest.mark.parametrize("header", [("source", "correction"), ("source", "translation", "confidence", "direction")])
def test_a_sheet_that_has_lost_a_column_is_not_taken_for_plain_pairs(first, tmp_path, header):
    sheet = toy.write_csv(tmp_path / "a.csv", [("dua sika", "ok", 0.5, "twi_Latn-eng_Latn")[: len(header)]], header)
    assert "lacks one of the columns" in first.run("continue", "first", "--add", sheet, status=2).stderr


def test_a_wide_table_can_be_added_again_and_again_with_its_settings_kept(tmp_path, monkeypatch):
    def table(name, pairs):
        rows = [(english, twi.replace("ɛ", "3"), english[::-1]) for twi, english in pairs]
        return str(toy.write_csv(tmp_path / name, rows, ("English", "Twi", "Ewe")))

    def go_on(add):
        with homes.no_worker():
            return homes.finish(api.continue_run("toy", add=add, epochs=0.01)["run"])

    recipe = toy.scratch_recipe(None, steps=1, batch_tokens=2100, directions="both")
    columns = {"eng_Latn": "English", "twi_Latn": "Twi", "ewe_Latn": "Ewe"}
    recipe["corpora"] = {
        "wide": {"from": table("wide.csv", WORDS[:60]), "columns": columns, "clean": {"keyboard": True}},
        "made": {"from": table("made.csv", WORDS[60:70]), "columns": ["Twi", "English"]},
    }
    recipe["phases"][0]["corpus"] = {"wide": 2, "made": {"directions": "forward"}}
    monkeypatch.setattr("lrmt.jobs.steps.plot._figures", lambda _: [])  # Plots would take most of the time.
    homes.train(recipe, tmp_path)
    go_on([table("more.csv", WORDS[70:74])])
    run = go_on([table("more.csv", WORDS[70:78])])

    trained = {frozenset(pair) for pair in homes.rows_of(run)["train"]}
    for twi, english in WORDS[70:78]:
        assert {frozenset((english, twi)), frozenset((english, english[::-1]))} <= trained
    (phase,) = api.show(run)["recipe"]["phases"]
    assert (phase["corpus"]["made"]["directions"], phase["batch_tokens"]) == (["twi_Latn-eng_Latn"], 2100)
    assert len(phase["corpus"]) == 5


def test_a_model_from_scratch_is_continued_with_all_its_weights(toy_corpus, tmp_path):
    run = homes.train(toy.scratch_recipe(toy_corpus, steps=30, checkpoint_every=30), tmp_path)
    with homes.no_worker():
        shown = api.show(homes.finish(api.continue_run(run)["run"]))
    assert (shown["recipe"]["model"]["adapter"], shown["recipe"]["phases"][0]["optimizer"]) == (None, "muon")
    (_, before), *_, (_, after) = shown["metrics"]["main"]["dev_loss"]
    assert after < before
    with pytest.raises(api.InputError, match="its baseline is no model"):
        api.translator(f"{run}:baseline")


@pytest.mark.parametrize(("trained", "keeps_start"), [(39.5, False), (38.5, True)])
def test_a_loss_within_the_tolerance_keeps_the_trained_model(trained, keeps_start):
    curves = {"dev_chrf++": {0: 40.0, 9: trained}, "baseline_dev_chrf++": {0: 40.0}, TOLERANCE: {0: 1.0}}
    assert is_start_best(curves) == keeps_start
    assert not is_below_baseline(curves)


def test_the_baseline_translates_as_it_was_scored(first):
    for options, direction in (((), "twi_Latn-eng_Latn"), (("--backward",), "eng_Latn-twi_Latn")):
        sources = first.run("sources", "first", *options).stdout
        scores = [each for each in first.json("results", "first") if each["direction"] == direction]
        written = {each["model"]: Path(each["hypotheses"]).read_text() for each in scores}
        assert written["baseline"] != written["main"]
        for model, outputs in written.items():
            assert first.run("translate", f"first:{model}", *options, input=sources).stdout == outputs


def test_a_recipe_without_phases_scores_its_base_model(cli, toy_model, toy_corpus, inline_steps, tmp_path):
    recipe = cli.save(toy.recipe(toy_model, toy_corpus) | {"phases": []})
    assert [step["kind"] for step in cli.json("submit", recipe, "--dry-run")["forecast"]["steps"]] == ["evaluate"]
    done = cli.json("submit", recipe, "--wait")
    assert {each["model"] for each in done["results"]} == {"baseline"}
    assert "nothing was trained" in done["verdict"][0]
    assert cli.run("translate", "toy", "dua owia sika").stdout == "tree sun money\n"
    later = toy.write_csv(tmp_path / "later.csv", toy.pairs(9, seed=7))
    assert cli.json("evaluate", "toy", "--test", later, "--wait")["results"][0]["sentences"] == 9
    assert cli.run("report", "toy").stdout.endswith("report.html\n")
    for command in ("continue", "export"):
        assert "no model" in cli.run(command, "toy", status=2).stderr
    scratch = cli.save(toy.scratch_recipe(toy_corpus) | {"phases": []})
    assert "give a phase" in cli.run("submit", scratch, status=2).stderr


def test_another_systems_outputs_get_the_same_paired_test(first, tmp_path):
    by_runs = first.json("compare", "first:baseline", "first")["tests"]
    for test in by_runs:
        (score, *_) = (each for each in first.json("results", "first") if each["direction"] == test["direction"])
        lines = Path(score["hypotheses"]).read_text().replace("\n", "\r\n") + "\r\n"
        (tmp_path / "theirs.txt").write_text(lines, encoding="utf-16", newline="")
        (by_file,) = first.json("compare", tmp_path / "theirs.txt", "first", "--test-set", "words")["tests"]
        assert (by_file["direction"], by_file["metrics"]) == (test["direction"], test["metrics"])
    shutil.copy(tmp_path / "theirs.txt", first.folder)
    assert "B: the file theirs.txt" in first.run("compare", "first", "theirs.txt").stdout
    (tmp_path / "short.txt").write_text("one line\n")
    assert "`lrmt-jobs sources" in first.run("compare", "first", tmp_path / "short.txt", status=2).stderr
    assert "neither a file nor a run" in first.run("compare", "first", "absent.txt", status=2).stderr


def test_compare_says_beside_the_scores_that_decoding_differs(first):
    first.run("continue", "first", "--epochs", "0.01", "--name", "greedy", "--set", "decoding.beams=1", "--wait")
    printed = first.prose("compare", "first", "greedy")
    assert printed.index("beams 2 for A and 1 for B") < printed.index("decoding.beams: 2 → 1")
