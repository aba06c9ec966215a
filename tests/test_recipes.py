import pytest

from lrmt import api
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.loading import built_in_recipes, find_recipe, load_recipe
from lrmt.jobs.recipes.validation import parse_recipe


def load(name, *overrides):
    return load_recipe(find_recipe(str(name)), overrides)


def test_the_twi_recipes_differ_only_in_their_curriculum():
    curriculum, direct = load("twi-curriculum"), load("twi-direct")
    assert (curriculum.model, curriculum.seed) == (direct.model, direct.seed)
    assert curriculum.corpora["human"] == direct.corpora["human"]
    summary = [
        (phase.directions, phase.steps, phase.epochs, phase.learning_rate, phase.batch_size, phase.checkpoint_every)
        for phase in curriculum.phases + direct.phases
    ]
    assert summary == [
        ("both", 12000, None, 2e-4, 16, 500),
        ("forward", None, 5, 5e-5, 16, 500),
        ("forward", None, 5, 2e-4, 16, 500),
    ]


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_printed_or_stored_recipe_is_the_same_recipe(name, tmp_path):
    (tmp_path / "copy.yaml").write_text(api.recipe_text(name))
    assert load(tmp_path / "copy.yaml") == load(name) == parse_recipe(load(name).as_json())


def test_overrides_address_phases_by_name_and_take_yaml():
    recipe = load(
        "twi-curriculum", "phases.human.learning_rate=1e-3", "corpora.human.columns=[a, 2]", "training.softmax=exact"
    )
    assert [phase.learning_rate for phase in recipe.phases] == [2e-4, 1e-3]
    assert (recipe.corpora["human"].columns, recipe.training.softmax) == (["a", "2"], "exact")


def test_overriding_the_length_replaces_the_other_way_of_giving_it():
    recipe = load("twi-curriculum", "phases.human.steps=7", "phases.synthetic.epochs=0.5")
    assert [(phase.steps, phase.epochs) for phase in recipe.phases] == [(None, 0.5), (7, None)]


def test_paths_follow_the_recipe_file_but_overrides_follow_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "recipes" / "base").mkdir(parents=True)
    (tmp_path / "recipes" / "r.yaml").write_text(
        "languages: {source: a, target: b}\nmodel: {base: base}\nphases: [{name: p, corpus: one}]\n"
        "corpora: {one: {from: one.csv}, two: {from: two.csv}, web: {from: 'https://example.org/x.csv'}}"
    )
    monkeypatch.chdir(tmp_path)
    recipe = load("recipes/r.yaml", "corpora.two.from=[a.txt, b.txt]")
    assert recipe.model.base == str(tmp_path / "recipes/base")
    assert [corpus.locations for corpus in recipe.corpora.values()] == [
        [str(tmp_path / "recipes/one.csv")],
        [str(tmp_path / "a.txt"), str(tmp_path / "b.txt")],
        ["https://example.org/x.csv"],
    ]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("phases.human.epocs=3", "phases.human: unknown key 'epocs'. Did you mean 'epochs'"),
        ("modle.base=x", "Did you mean 'model'"),
        ("phases.humans.epochs=3", "no phase 'humans'. Did you mean 'human'"),
        ("phases.human.corpus=humans", "no corpus 'humans'"),
        ("phases.human.batch_size=0", "phases.human.batch_size: give a number above 0"),
        ("phases.human.epochs=yes", "give a number"),
        ("phases.human.learning_rate=.inf", "finite"),
        ("phases.human.name=baseline", "is taken"),
        ("phases.human.name=../up", "only letters"),
        ("corpora.human.role=test", "remove its holdout"),
        ("corpora.human.columns.first=x", "as a whole"),
        ("model.adapter=none", "4-bit weights cannot be trained"),
        ("languages.target=twi_Latn", "must differ"),
        ("seed", "KEY=VALUE"),
        ("seed=[1", "not valid YAML"),
        ("decoding=4", "keys and values"),
    ],
)
def test_a_wrong_override_says_what_to_change(override, message):
    with pytest.raises(InputError, match=message):
        load("twi-curriculum", override)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2", "'seed' appears twice"),
        (b"", "not a recipe"),
        (b"a: \xf1", "UTF-8"),
        (b"seed: 1", "required"),
    ],
)
def test_a_wrong_file_says_what_to_change(content, message, tmp_path):
    (tmp_path / "r.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "r.yaml")
