"""What `translate`, `export`, `evaluate`, `compare` and `report` make of a run's models and of its test rows."""

import csv
import shutil
from pathlib import Path

import pytest
from sqlalchemy import delete, select, update

from lrmt import api
from lrmt.api import comparing, exporting, models, reports
from lrmt.api.context import transaction
from lrmt.api.lineage import with_parent
from lrmt.api.views.score_formats import as_csv, as_markdown
from lrmt.db.models import Checkpoint, Score, Step
from lrmt.jobs.core import files
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.plots.progress import draw_phases
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.steps import plot
from lrmt.jobs.steps.contract import StepResult
from lrmt.jobs.tasks.translation.task import TranslationTask
from testbed import toy
from tests import homes
from tests.cards import from_card

FORWARD, BACKWARD = "twi_Latn-eng_Latn", "eng_Latn-twi_Latn"
QUICK = {"decoding": {"beams": 1, "max_tokens": 16}, "training": {"precision": "fp32"}}
# No other sentence of the toy language repeats a word.
FRESH = [(f"{twi} fie fie", f"{english} water water") for twi, english in toy.pairs(12, seed=5)]


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("chosen")


@pytest.fixture(scope="module")
def trained_curriculum(shared_home, toy_model, toy_corpus):
    """A run shaped like twi-curriculum: its second phase trains one direction, and the other decays."""
    recipe = toy.recipe(toy_model, toy_corpus, steps=50, directions="both", learning_rate=5e-3) | QUICK
    recipe["phases"].append({"name": "human", "corpus": "words", "steps": 70, "learning_rate": 1e-2})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LRMT_HOME", str(shared_home / "home"))
        for name in ("LRMT_DATABASE_URL", "LRMT_BROKER_URL"):
            patch.delenv(name, raising=False)
        return homes.train(recipe, shared_home)


@pytest.fixture
def curriculum(trained_curriculum, shared_home, home, monkeypatch):
    monkeypatch.setenv("LRMT_HOME", str(shared_home / "home"))
    yield trained_curriculum
    for run in api.runs():
        if run["evaluates"]:
            api.delete(run["run"])


@pytest.fixture
def without_plots(monkeypatch):
    monkeypatch.setattr(plot, "run", lambda *_: StepResult())


def lead_scores(run):
    scores = api.results([run], metrics=["chrf++"])
    return {(each["model"], each["direction"]): each for each in scores if each["run"] == run}


def lines(score, name=None):
    path = Path(score["hypotheses"])
    return files.read_lines(path.with_name(name or path.name))


def test_each_direction_is_translated_by_the_phase_that_dev_prefers_even_after_pruning(curriculum):
    scores = lead_scores(curriculum)
    assert scores["main", BACKWARD]["value"] > scores["human", BACKWARD]["value"] + 5
    api.prune()
    for backward, score in ((None, scores["human", FORWARD]), (True, scores["main", BACKWARD])):
        assert api.translator(curriculum, backward)(lines(score, "test.source")) == lines(score)
    assert f"human: for {BACKWARD}, the model of the phase main is used" in "\n".join(api.show(curriculum)["notes"])
    used = [line for line in as_markdown(list(scores.values())).splitlines() if "used for this direction" in line]
    assert [("| main |" in line, "| human |" in line) for line in used] == [(True, False), (False, True)]


def test_evaluate_compare_and_report_follow_the_choice(curriculum):
    own, evaluation = lead_scores(curriculum), homes.evaluate(curriculum)
    again = {key: each["value"] for key, each in lead_scores(evaluation).items() if key[0] != "baseline"}
    assert again == {key: own[key]["value"] for key in (("main", BACKWARD), ("human", FORWARD))}
    assert lead_scores(evaluation)["main", BACKWARD]["details"]["previous"] == again["main", BACKWARD]
    for run in (curriculum, evaluation):
        found = api.compare(f"{run}:baseline", run)
        assert [test["metrics"][0]["second"]["value"] for test in found["tests"]] == pytest.approx(
            [again["human", FORWARD], again["main", BACKWARD]]
        )
        assert found["second"]["other_directions"][BACKWARD] == {"model": "main", "step": 50, "is_best": True}
    page = reports.run_page_values(api.show(evaluation))
    assert {(each["model"], each["direction"]) for each in page["examples"]} == again.keys()
    assert [gain["not_comparable"] for gain in page["gains"]] == [[], []]


def test_an_export_promises_only_the_direction_that_its_checkpoint_is_used_for(curriculum, tmp_path):
    scores = lead_scores(curriculum)
    for backward, score, other in (
        (None, scores["human", FORWARD], BACKWARD),
        (True, scores["main", BACKWARD], FORWARD),
    ):
        folder = Path(api.export(curriculum, tmp_path / str(backward), backward=backward)["path"])
        card, program = (folder / "README.md").read_text(), from_card(folder)
        figures = f"{score['value']:.2f} ({score['mismatched']:.2f} mismatched)"
        assert f"| {score['direction']} | {score['model']} | chrF++ | {figures} |" in card
        assert other not in card
        assert "translate_backward" not in program
        assert list(map(program["translate"], lines(score, "test.source")[:8])) == lines(score)[:8]


def test_without_dev_scores_by_direction_the_last_phase_that_trained_it_is_used(curriculum):
    path = Path(api.show(curriculum)["folder"]) / "phases/human/summary.json"
    summary = files.read_json(path)
    try:
        files.write_json(path, {key: value for key, value in summary.items() if key != "dev_by_direction"})
        assert models.trained_model(curriculum, backward=True).checkpoint.parent.name == "main"
        files.write_json(path, summary | {"dev_by_direction": {BACKWARD: {"main": 15.8, "human": 17.0}}})
        both = models.trained_model(curriculum)
        assert (both.checkpoint.parent.name, len(both.directions)) == ("human", 2)
    finally:
        files.write_json(path, summary)


def test_a_wrecked_run_of_version_0_3_gives_out_its_starting_model(toy_model, toy_corpus, tmp_path, without_plots):
    run = homes.train(toy.recipe(toy_model, toy_corpus, steps=6, learning_rate=0.9) | QUICK, tmp_path)
    phase = Path(api.show(run)["folder"]) / "phases/main"
    shutil.rmtree(phase / "step-000000")
    files.write_json(phase / "summary.json", files.read_json(phase / "summary.json") | {"best_step": 6})
    with transaction() as session:
        session.execute(delete(Checkpoint).where(Checkpoint.training_step == 0))
        session.execute(update(Checkpoint).values(best=True))

    baseline = lead_scores(run)["baseline", FORWARD]
    assert api.translator(run)(lines(baseline, "test.source")) == lines(baseline)
    card = Path(api.export(run, tmp_path / "out", "adapter")["path"], "README.md").read_text()
    assert "Training did not help" in card
    evaluation = homes.evaluate(run)
    assert api.compare(run, evaluation)["second"] == {"run": evaluation, "model": "main", "step": 0, "is_best": True}
    assert f"| {run} | 0 |" in as_markdown(api.results([evaluation]))


def trained_rows(run, count):
    return list(Part(**api.show(run)["steps"][0]["facts"]["corpora"]["words"]["train"]).read())[:count]


def test_scores_faults_examples_and_cards_leave_out_rows_that_were_trained_on(curriculum, tmp_path):
    # The model will not write these references, which are in another script.
    seen = [(source, "पानी घर") for source, _ in trained_rows(curriculum, 5)]
    mixed = toy.write_csv(tmp_path / "mixed.csv", seen + FRESH)
    first, second = (homes.evaluate(curriculum, tests=[str(mixed)]) for _ in range(2))
    score = lead_scores(first)["human", FORWARD]
    assert (score["sentences"], score["details"]["seen_rows"], score["details"]["wrong_script_outputs"]) == (12, 5, 0)
    assert score["value"] == measure("chrf++", lines(score)[5:], [english for _, english in FRESH]).value
    assert "5 rows seen in training left out" in as_markdown([score])
    change = lead_scores(second)["human", FORWARD]["details"]
    assert (change["previous"], change["significant_drop"]) == (score["value"], False)

    examples = reports.run_page_values(api.show(first))["examples"]
    assert min(row["line"] for each in examples for rows in each["rows"].values() for row in rows) > 5
    card = Path(api.export(curriculum, tmp_path / "out", "adapter")["path"], "README.md").read_text()
    assert "| mixed | 12 (5 rows seen in training left out) |" in card


def test_a_score_that_includes_seen_rows_says_so_and_is_no_ground_for_a_drop(curriculum, tmp_path):
    mixed = toy.write_csv(tmp_path / "mixed.csv", trained_rows(curriculum, 5) + FRESH)
    old = homes.evaluate(curriculum, tests=[str(mixed)])
    with transaction() as session:  # This is how version 0.3.0 stored them.
        for score in session.scalars(select(Score).join(Step).where(Step.run_id == old)):
            details = dict(score.details)
            score.sentences, score.test_set_hash = 17, details.pop("whole_set_hash")
            score.details = {
                key: value for key, value in details.items() if key not in ("seen_rows_left_out", "chosen")
            }
    new = homes.evaluate(curriculum, tests=[str(mixed)])
    assert "5 rows seen in training included" in as_markdown(api.results([old]))
    assert not [each for each in api.results([new]) if "previous" in each["details"]]
    tests = api.compare(old, new)["tests"]
    assert [(test["sentences"], test["seen_rows"], test["metrics"][0]["difference"]) for test in tests] == [
        (12, 5, 0)
    ] * 2


def test_with_no_unseen_row_there_is_no_score(curriculum, tmp_path):
    seen = toy.write_csv(tmp_path / "seen.csv", trained_rows(curriculum, 4))
    run = homes.evaluate(curriculum, tests=[str(seen)])
    assert api.results([run]) == []
    assert "4 of 4 rows have a sentence that was trained on, so there is no score" in api.show(run)["notes"][-1]
    found = api.compare(f"{run}:baseline", run)
    assert (found["tests"], "new to both" in found["not_comparable"][0]["reason"]) == ([], True)
    assert "No scores yet" in Path(api.report(run)["html"]).read_text()


@pytest.mark.parametrize(
    ("change", "shown"), [({}, True), ({"sentences": 7}, False), ({"low": 1.0, "high": 1.0}, False)]
)
def test_an_interval_is_shown_only_if_it_means_something(curriculum, change, shown):
    score = lead_scores(curriculum)["baseline", FORWARD] | change
    assert (f"{score['value']:.2f} ±" in as_markdown([score])) == shown
    assert bool(next(csv.DictReader(as_csv([score]).splitlines()))["low"]) == shown
    (bars,) = draw_phases([score]).axes[0].collections
    assert any(len(segment) for segment in bars.get_segments()) == shown


def test_a_run_that_is_deleted_while_in_use_is_explained(toy_model, toy_corpus, tmp_path, home, without_plots):
    run = homes.train(toy.recipe(toy_model, toy_corpus, steps=12) | QUICK, tmp_path)
    folder, aside = Path(api.show(run)["folder"]), tmp_path / "aside"
    (recording := tmp_path / "said.wav").touch()

    def interrupt(use, owner, name, remove):
        """Removes the run just before `use` calls this function."""
        function = getattr(owner, name)

        def interrupted(*arguments):
            if folder.exists():
                remove()
            return function(*arguments)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(api.LrmtError, match=f"{run} was deleted while"):
            patch.setattr(owner, name, interrupted)
            use()

    for case in (
        (lambda: api.transcribe(run, [recording]), models, "trained_model"),
        (lambda: api.export(run, tmp_path / "out"), exporting, "results"),
        (lambda: api.compare(f"{run}:baseline", run), comparing, "results"),
        (lambda: api.report(run), reports, "results"),
    ):
        interrupt(*case, remove=lambda: folder.rename(aside))  # This is the first thing that `delete` does.
        assert not folder.exists()
        aside.rename(folder)
    assert not (tmp_path / "out").exists()

    loaded = api.translator(run)
    before = loaded(["dua owia sika"])
    interrupt(lambda: api.translator(run), TranslationTask, "open_translator", remove=lambda: api.delete(run))
    assert loaded(["dua owia sika"]) == before


def test_a_run_builds_on_the_checkpoint_that_its_parent_uses_for_its_direction(curriculum, toy_corpus):
    def parent_phase(directions, **changes):
        recipe = toy.recipe(f"run:{curriculum}", toy_corpus, directions=directions) | changes
        return Path(with_parent(parse_recipe(recipe)).model.parent.checkpoint).parent.name

    reversed_columns = {"source": "eng_Latn", "target": "twi_Latn"}
    assert parent_phase("backward") == parent_phase("forward", languages=reversed_columns) == "main"
    assert parent_phase("forward") == "human"


def test_the_newest_checkpoint_is_not_called_chosen_where_another_is_used(curriculum):
    evaluation = homes.evaluate(curriculum, checkpoint="newest")
    assert not lead_scores(evaluation)["human", BACKWARD]["details"]["chosen"]
    assert f"not the one that the run uses for {BACKWARD}" in api.show(evaluation)["notes"][0]


def test_a_direction_that_training_only_harmed_is_left_to_the_base_model(toy_model, toy_corpus, tmp_path):
    mix = {"words": 1000, "few": {"weight": 1, "directions": "backward"}}
    recipe = toy.recipe(toy_model, toy_corpus, steps=120, learning_rate=1e-2) | QUICK
    recipe["phases"][0]["corpus"] = mix
    recipe["corpora"]["few"] = {"from": str(toy.write_csv(tmp_path / "few.csv", FRESH))}
    run = homes.train(recipe, tmp_path)
    scores = lead_scores(run)
    assert scores["main", BACKWARD]["value"] < (base := scores["baseline", BACKWARD])["value"] - 10
    assert {key for key, each in scores.items() if each["details"]["chosen"]} == {
        ("main", FORWARD),
        ("baseline", BACKWARD),
    }
    assert api.translator(run, backward=True)(lines(base, "test.source")) == lines(base)
    assert any(f"for {BACKWARD}, the base model is used" in note for note in api.show(run)["notes"])
    assert api.compare(f"{run}:baseline", run)["second"]["other_directions"][BACKWARD]["model"] == "baseline"
    assert ("baseline", BACKWARD) in lead_scores(homes.evaluate(run))
    assert (
        "Training did not help"
        in Path(api.export(run, tmp_path / "out", backward=True)["path"], "README.md").read_text()
    )
    assert Path(api.report(run)["html"]).exists()
