"""Training a small model on a run's translations."""

import shutil

import pytest

from lrmt import api
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data.generated import generated_file, open_generated
from lrmt.jobs.recipes.licences import licence_of
from lrmt.jobs.recipes.translation import TranslationRecipe
from lrmt.jobs.recipes.validation import validated
from lrmt.jobs.steps import plot
from lrmt.jobs.steps.contract import run_step
from lrmt.jobs.tasks.translation.predictor import TranslationPredictor
from testbed import toy
from tests import homes
from tests.commands import Cli

# The base model speaks the standard language, so these are the translations that it gives.
STORIES = toy.pairs(500, seed=5, lexicon=toy.STANDARD)
HELD_OUT = {"dev": STORIES[:20], "test": STORIES[20:50]}
SMALL = [
    "model.scratch={width: 64, feed_forward: 128, encoder_layers: 1, pieces: 400}",
    "model.max_tokens=60",
    "phases.main.batch_tokens=400",
    "phases.main.average=1",
    "phases.main.augment=false",
    "decoding.length_reward=0",
]
IN_FP32 = {"training": {"precision": "fp32"}}
BRIEFLY = [*SMALL, "phases.main.steps=2"]


def write_lines(path, lines):
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def scores_of(results, model):
    own = [each for each in results if each["model"] == model]
    return {(each["test_set"], each["test_set_hash"], each["direction"], each["metric"]): each["value"] for each in own}


def generated_pairs(run):
    spec = homes.spec_of(run)
    names = spec.recipe.to_generate(spec.recipe.phases[0])
    return {name: set(open_generated(generated_file(spec.phase_folder("main"), name)).read()) for name in names}


@pytest.fixture(scope="module")
def without_pictures():
    """Drawing takes longer than all the other steps of these runs together."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plot, "save_png", lambda *_: None)
        patch.setattr(plot, "_test_set_figures", lambda *_: ())
        yield


@pytest.fixture(scope="module")
def school(tmp_path_factory, toy_model, without_pictures):
    """A home with three runs: `base` only scores its base model, `base-small` is its student, and `tuned` is trained.

    The student was given every Twi sentence of the stories, those that are held out too.
    """
    folder = tmp_path_factory.mktemp("distilling")
    cli = Cli.with_own_home(folder)
    cli.model = shutil.copytree(toy_model, folder / "model")
    recipe = toy.recipe(cli.model, None) | {"phases": [], "decoding": {"beams": 2, "max_tokens": 16}} | IN_FP32
    recipe["corpora"] = {
        role: {"from": str(toy.write_csv(folder / f"{role}.csv", rows)), "role": role}
        for role, rows in HELD_OUT.items()
    }
    cli.run("submit", homes.save_recipe(recipe, folder, "base"), "--wait")
    cli.stories = write_lines(folder / "stories.txt", [twi for twi, _ in STORIES])
    settings = [*SMALL, "phases.main.steps=150", "phases.main.checkpoint_every=150", "phases.main.learning_rate=0.01"]
    cli.student = cli.json("distil", "base", "--text", cli.stories, "--wait", *(f"--set={each}" for each in settings))

    corpus = toy.write_csv(folder / "words.csv", toy.pairs(110, seed=7, lexicon=toy.STANDARD))
    recipe = toy.recipe(cli.model, corpus, steps=1, directions="both", learning_rate=1e-5, tolerance=100)
    cli.run(
        "submit",
        homes.save_recipe(recipe | {"decoding": {"beams": 1, "max_tokens": 16}} | IN_FP32, folder, "tuned"),
        "--wait",
    )
    corpus.unlink()
    return cli


@pytest.fixture
def in_school(school, home):
    """`lrmt.api` works on a copy of that home, in which queued work waits."""
    homes.copy_home(school.folder / "home", home)
    with homes.no_worker():
        yield school


def test_a_student_learns_from_a_base_model_and_text_in_one_language(in_school):
    student = in_school.student["run"]
    (pairs,) = generated_pairs(student).values()
    assert len(pairs & set(STORIES)) > 400
    held_out = {side for rows in HELD_OUT.values() for row in rows for side in row}
    assert not held_out & {side for pair in pairs for side in pair}

    sources, references = zip(*HELD_OUT["test"], strict=True)
    outputs = api.translator(student)(list(sources))
    assert sum(output == reference for output, reference in zip(outputs, references, strict=True)) > 20
    # The student was given no English, so it has these words from its teacher's translations.
    tokenizer = homes.spec_of(student).base().open_tokenizer()
    assert [len(ids) for ids in tokenizer.encode(toy.ENGLISH, as_target=True)] == [1] * len(toy.ENGLISH)


def test_a_students_results_have_its_teachers_own_scores(in_school):
    results = in_school.student["results"]
    assert list(dict.fromkeys(each["model"] for each in results)) == ["baseline", "teacher", "main"]
    assert scores_of(results, "teacher") == scores_of(api.results(["base"]), "baseline")
    assert scores_of(results, "main").keys() == scores_of(results, "teacher").keys()
    assert {(each["model"], each["details"]["beams"]) for each in results[4:]} == {("teacher", 2), ("main", 1)}

    teacher = next(each["value"] for each in results if each["model"] == "teacher")
    assert f"Its teacher, {api.show('base')['run']}, scores {teacher:.1f}" in api.show("base-small")["verdict"][1]
    for first in ("base", "base-small:teacher"):
        (test,) = api.compare(first, "base-small")["tests"]
        assert test["metrics"][0]["first"]["value"] == pytest.approx(teacher)


def test_a_student_and_its_continuation_inherit_the_licence_and_the_translations(in_school, monkeypatch):
    continued = api.continue_run("base-small", epochs=0.1)["run"]
    monkeypatch.delattr(TranslationPredictor, "predict")
    homes.prepare(continued)
    run_step("generate", homes.spec_of(continued), Reporter())
    assert generated_pairs(continued) == generated_pairs(in_school.student["run"])
    assert licence_of(homes.spec_of(continued).recipe.model) == "cc-by-nc-4.0"
    assert api.show(in_school.student["run"])["steps"][0]["facts"]["model"]["licence"] == "cc-by-nc-4.0"


def test_a_correction_replaces_the_sentence_that_the_teacher_translated(in_school, tmp_path):
    twi = STORIES[-1][0]
    corrections = toy.write_csv(tmp_path / "corrections.csv", [(twi, "the father of the house")])
    rows = homes.prepare(api.continue_run("base-small", add=[corrections])["run"])["train"]
    assert [row for row in rows if row[0] == twi] == [(twi, "the father of the house")]


def test_what_an_ancestor_of_the_teacher_held_out_is_not_trained_on(in_school, tmp_path):
    rows = homes.rows_of("tuned")
    held_out = {twi for twi, _ in rows["dev"] | rows["test"]}
    recipe = toy.recipe("run:tuned", None) | {"phases": [], "decoding": {"beams": 1}} | IN_FP32
    recipe["corpora"] = {"test": {"from": str(in_school.folder / "test.csv"), "role": "test"}}
    teacher = homes.train(recipe, tmp_path, "heir")
    new = {twi for twi, _ in STORIES[50:70]} - held_out
    student = api.distil(teacher, [write_lines(tmp_path / "text.txt", sorted(held_out | new))], overrides=BRIEFLY)[
        "run"
    ]
    homes.prepare(student)
    run_step("generate", homes.spec_of(student), Reporter())
    assert {twi for twi, _ in generated_pairs(student)["text"]} == new


def test_a_trained_teacher_teaches_each_direction_from_its_own_rows(in_school, tmp_path):
    rows = homes.rows_of("tuned")
    new = [pair for pair in STORIES[:30] if pair not in rows["dev"] | rows["test"]]
    english = write_lines(tmp_path / "more.txt", [english for _, english in [*new, *rows["test"], *rows["dev"]]])
    student = homes.finish(api.distil("tuned", [english], overrides=BRIEFLY)["run"])

    recipe = homes.spec_of(student).recipe
    learned = {name: [each.name for each in directions] for name, directions, _ in recipe.streams(recipe.phases[0])}
    forward, backward = ["twi_Latn-eng_Latn"], ["eng_Latn-twi_Latn"]
    assert learned == {"words-train": forward, "words-train-2": backward, "more": backward}
    pairs = generated_pairs(student)
    assert {twi for twi, _ in pairs["words-train"]} <= {twi for twi, _ in rows["train"]}
    assert {english for _, english in pairs["more"]} <= {english for _, english in new}
    assert min(map(len, pairs.values())) > 20
    assert [homes.rows_of(student)[kind] for kind in ("dev", "test")] == [rows["dev"], rows["test"]]

    results = api.results([student])
    of_teacher = [each for each in api.results(["tuned"]) if each["details"]["chosen"]]
    assert scores_of(results, "teacher") == scores_of(of_teacher, "main")
    verdict = " ".join(api.show(student)["verdict"])
    assert verdict.count("below its teacher, by more than chance") == 2

    one_way = api.distil("tuned", target="twi", overrides=BRIEFLY)["run"]
    assert [each.name for each in homes.spec_of(one_way).recipe.trained_directions] == backward


def test_a_recipe_can_name_a_teacher_and_its_forecast_counts_the_teachers_work(in_school, tmp_path, inline_steps):
    recipe = toy.scratch_recipe(None, {"vocabulary": "separate"}, steps=2)
    recipe["corpora"]["words"] = {"from": str(in_school.stories), "language": "twi_Latn"}
    seconds = {}
    for teacher in ("base", "base-small"):
        recipe["model"]["teacher"] = f"run:{teacher}"
        planned = api.dry_run(homes.save_recipe(recipe, tmp_path))
        assert planned["recipe"]["corpora"]["words"]["translated_by"] == f"run:{api.show(teacher)['run']}"
        seconds[teacher] = planned["forecast"]["steps"][0]["seconds"]
    assert seconds["base"] > seconds["base-small"]


def test_a_teacher_is_kept_and_packed_for_its_student(in_school, home, tmp_path, monkeypatch):
    student, teacher = in_school.student["run"], api.show("base")["run"]
    with pytest.raises(api.InputError, match=f"{student} builds on {teacher}"):
        api.delete(teacher)
    api.prune()
    assert api.pack(student, tmp_path / "student.lrmt")["runs"] == [teacher, student]
    few = write_lines(tmp_path / "few.txt", [twi for twi, _ in STORIES[50:55]])
    waiting = api.distil("base", [few], "waiting", overrides=BRIEFLY)["run"]
    api.pause(waiting)
    assert api.pack(waiting, tmp_path / "waiting.lrmt")["runs"] == [teacher, waiting]
    api.cancel(waiting)
    for run in (waiting, student, teacher):
        api.delete(run)
    assert not list(home.glob("cache/translations/*"))

    monkeypatch.setenv("LRMT_HOME", str(tmp_path / "elsewhere"))
    away = in_school.model.rename(tmp_path / "away")
    try:
        api.unpack(tmp_path / "waiting.lrmt")
        assert api.unpack(tmp_path / "student.lrmt")["runs"] == [student]
        homes.prepare(waiting)
        run_step("generate", homes.spec_of(waiting), Reporter())
    finally:
        away.rename(in_school.model)
    assert generated_pairs(waiting)["few"] == set(STORIES[50:55])


def test_what_cannot_be_distilled_is_refused_and_nothing_is_queued(in_school, tmp_path):
    english = write_lines(tmp_path / "english.txt", [english for _, english in STORIES])
    held_out = write_lines(tmp_path / "held-out.txt", [twi.upper() + "." for twi, _ in HELD_OUT["test"]])
    before = api.runs()
    for arguments, message in [
        ({}, "no training sentences in twi_Latn.*--text"),
        ({"text": [english]}, "looks like English.*from Twi"),
        ({"text": [held_out]}, "none of its rows is left to train on .30 leaked"),
        ({"text": [tmp_path / "missing.txt"]}, "missing.txt"),
        ({"text": [in_school.folder / "dev.csv"]}, "is not plain text"),
        ({"text": english}, "give a list"),
        ({"source": "eng"}, "twi_Latn-eng_Latn only"),
    ]:
        with pytest.raises(api.InputError, match=message):
            api.distil("base", **arguments)
    assert api.runs() == before


@pytest.mark.parametrize(
    ("model", "phase", "message"),
    [
        ({"base": "t5-small", "teacher": "run:big"}, "main", "for a model from scratch"),
        ({"scratch": True, "teacher": "big"}, "main", "run:ID"),
        ({"scratch": True, "teacher": "run:big"}, "main", "it has nothing to translate"),
        ({"scratch": True, "teacher": "run:big"}, "teacher", "the name 'teacher' is taken"),
    ],
)
def test_a_teacher_that_a_recipe_cannot_use_is_refused(model, phase, message):
    with pytest.raises(api.InputError, match=message):
        validated(TranslationRecipe, toy.recipe(None, "pairs.csv", name=phase) | {"model": model})
