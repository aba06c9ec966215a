"""No held-out sentence is trained on: not inside a longer row, and not by a run further down the line."""

import shutil
from pathlib import Path

import pytest

from lrmt import api
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data.lineage import LINEAGE_FILE, lineage_of_run
from lrmt.jobs.recipes.orthography import rules_for_recipe
from testbed import toy
from tests.homes import prepare, queue_only, spec_of, train
from tests.test_splitting import numbered, split

HELD = ("Yɛbaa ha obiara mmɛhwɛɛ yɛn.", "Nobody came to see us.")


@pytest.mark.parametrize(
    ("published", "trained", "leaks"),
    [
        (HELD, (f"Ɔkaa sɛ dabi. “{HELD[0].upper()}” Wɔkɔe.", "Something else entirely, in other words."), True),
        (HELD, ("Asɛm foforɔ koraa na ɛwɔ ha", f"She said no! {HELD[1]}"), True),
        ((f"Ɔkaa sɛ dabi. {HELD[0]}", f"She said no. {HELD[1]}"), HELD, True),
        ((f"Ɔkaa sɛ dabi. {HELD[0]}", "She said no."), (f"{HELD[0]} Wɔkɔe.", "They went away then."), True),
        (HELD, ("Asɛm foforɔ koraa na ɛwɔ ha", f'She told us: "{HELD[1]}"'), True),
        (("Asɛm baako", "我们现在都要回家了。"), ("Asɛm foforɔ", "天黑了。我们现在都要回家了。"), True),
        (("Dr. Asante baa ha.", "Dr. Asante came here."), ("Dr. Owusu kɔ fie.", "Dr. Owusu went home."), False),
    ],
)
def test_a_sentence_leaks_wherever_it_stands_in_a_cell(tmp_path, published, trained, leaks):
    others = numbered(range(3000))  # The row under test lies in a later batch than the first.
    parts = split(
        tmp_path,
        c=([*others, trained], {"clean": {"max_ratio": None, "wrong_script": False}}),
        t=([published], {"role": "test"}),
    )
    assert parts["c", "train"] == (others if leaks else [*others, trained])


def test_a_corpus_that_no_phase_uses_is_refused_unless_it_holds_out_rows(tmp_path, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus)
    recipe["corpora"]["spare"] = {"from": str(toy.write_csv(tmp_path / "spare.csv", numbered(range(50))))}
    with pytest.raises(api.InputError, match=r"corpora\.spare: no phase trains on it"):
        queue_only(recipe, tmp_path)
    recipe["corpora"]["spare"]["holdout"] = {"test": 10}
    queue_only(recipe, tmp_path)
    report = api.check_recipe_data(tmp_path / "toy.yaml")
    assert report["corpora"]["spare"]["kept"] == {"test": 10}
    assert "spare: no phase trains on it, so only its held-out rows are used." in report["warnings"]


def test_swapped_columns_are_refused_unless_the_recipe_insists(tmp_path, home):
    rows = [(f"This is what the child said {n}", f"Yei ne deɛ abɔfra no kaeɛ {n}") for n in range(100)]
    recipe = toy.scratch_recipe(toy.write_csv(tmp_path / "swapped.csv", rows))
    with pytest.raises(api.InputError, match=r"look swapped.*check_columns: false"):
        queue_only(recipe, tmp_path)
    assert (api.runs(), list(home.glob("runs/*"))) == ([], [])
    recipe["corpora"]["words"]["clean"] = {"check_columns": False}
    assert len(prepare(queue_only(recipe, tmp_path))["train"]) == 50


@pytest.mark.parametrize(
    ("headings", "is_swapped"),
    [(("Wixarika", "Spanish"), True), (("hch", "es"), True), (("Spanish", "Wixarika"), False), (("a", "b"), False)],
)
def test_columns_that_are_named_after_the_other_language_are_swapped(tmp_path, headings, is_swapped):
    rows, languages = [(f"uno {n}", f"xewi {n}") for n in range(20)], ["spa_Latn", "hch_Latn"]
    aligned = [tmp_path / f"train.{heading}" for heading in headings]
    for path, column in zip(aligned, zip(*rows, strict=True), strict=True):
        path.write_text("\n".join(column))
    for locations in ([toy.write_csv(tmp_path / "pairs.csv", rows, headings)], aligned):
        warnings = api.check_file_data(list(map(str, locations)), languages=languages)["warnings"]
        assert any("look swapped" in each for each in warnings) == is_swapped


@pytest.mark.slow
def test_the_keyboard_repair_reaches_the_sources_of_a_test_corpus(tmp_path, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus, steps=2) | {"decoding": {"max_tokens": 8}}
    typed = toy.write_csv(tmp_path / "typed.csv", [("me p3 s3 me k)", "I want 3 (three)")])
    recipe["corpora"]["typed"] = {"from": str(typed), "role": "test", "clean": {"keyboard": True}}
    # With no base model, the baseline writes what it was given.
    copied = Path(api.results([train(recipe, tmp_path)], test_sets=["typed"])[0]["hypotheses"])
    assert copied.read_text() == "me pɛ sɛ me kɔ\n"
    assert copied.with_name("test.reference").read_text() == "I want 3 (three)\n"


@pytest.fixture
def descend(tmp_path, toy_model):
    """Prepares a run on some rows, from the toy model or from the model folder of an earlier call."""
    made = []

    def prepared(rows, base=toy_model, **changes):
        recipe = toy.recipe(base, toy.write_csv(tmp_path / "rows.csv", rows))
        recipe["corpora"] |= changes.pop("more", {})
        recipe["corpora"]["words"] |= changes
        made.append(run := queue_only(recipe, tmp_path))
        sides = prepare(run)
        folder = shutil.copytree(toy_model, tmp_path / f"model-{len(made)}")
        shutil.copy(spec_of(run).text_folder / LINEAGE_FILE, folder)
        return run, sides, folder

    return prepared


@pytest.mark.parametrize("holdout", [{"dev": 20, "test": 30}, {"dev": 20, "test": 30, "seed": 7}, {"test": 0.1}, {}])
def test_rows_keep_their_roles_down_a_line_of_models(descend, holdout):
    _, first, model = descend(numbered(range(300)))
    _, second, model = descend(numbered(range(1000, 1200)), model)
    _, third, _ = descend(numbered([*range(300), *range(1000, 1300)]), model, holdout=holdout)
    for earlier in (first, second):
        assert not third["train"] & (earlier["dev"] | earlier["test"])
        assert not third["test"] & (earlier["train"] | earlier["dev"])
        assert not third["dev"] & (earlier["train"] | earlier["test"])
        assert earlier["train"] <= third["train"]
    assert len(third["test"]) >= (30 if holdout else 0)


def test_the_same_corpus_gives_a_descendant_the_same_split(descend):
    _, parent, model = descend(numbered(range(300)))
    assert descend(numbered(range(300)), model)[1] == parent


def test_a_test_set_cannot_be_drawn_from_rows_that_the_base_was_all_trained_on(descend):
    *_, model = descend(numbered(range(300)), holdout={})
    with pytest.raises(api.InputError, match="base model has already been trained on 300 of these 300"):
        descend(numbered(range(300)), model)


def test_the_rows_of_a_given_test_set_that_an_ancestor_trained_on_are_found(descend, tmp_path):
    *_, model = descend([*numbered(range(300)), ("Me pɛ sɛ me kɔ", "I want to go")], holdout={})
    rows = [*numbered([5, 5000, 6]), ("Me p3 s3 me k)", "Let me leave")]
    given = {"from": str(toy.write_csv(tmp_path / "given.csv", rows)), "role": "test", "clean": {"keyboard": True}}
    spec = spec_of(descend(numbered(range(1000, 1200)), model, more={"given": given})[0])
    test = spec.corpora(Reporter())["given"].parts["test"]
    assert lineage_of_run(spec.folder).trained_rows(test, rules_for_recipe(spec.recipe), keyboard=True) == [0, 2, 3]
