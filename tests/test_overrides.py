"""`--set` changes only what it names, and YAML that would never finish is refused."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.recipes.orthography import rules_for_recipe

TRANSLATION = """
languages: {source: twi_Latn, target: eng_Latn}
corpora:
  human: &corpus {from: a.csv, holdout: &holdout {dev: 10, test: 20}, clean: {max_ratio: 4}}
  copy: *corpus
  merged: {<<: *corpus, from: b.csv}
  2024: {from: c.csv, holdout: *holdout}
phases:
  - &first {name: first, corpus: &mix {human: 4, copy: {weight: 2, directions: both}, merged: 1, 2024: 3}, steps: 9}
  - {<<: *first, name: second}
  - {name: third, corpus: *mix}
  - {name: last, corpus: human}
"""
SPEECH = """
task: speech
languages: twi_Latn
corpora: {human: {from: a.tsv}}
phases: [{name: last, corpus: human}]
"""
RECIPES = {
    "lora": TRANSLATION + "model: {base: team/model, adapter: lora}\nprobes: [Me ho yɛ., Aane.]",
    "full": TRANSLATION + "model: {base: team/model, adapter: none}\nprobes: Aane.\northography: {eng_Latn: twi}",
    "scratch": TRANSLATION + "model: {scratch: true}\northography: {twi_Latn: none}",
    "speech": SPEECH + "model: {base: team/model}",
    "speech-lora": SPEECH + "model: {base: team/model, adapter: lora}",
}
# Other values that each kind of setting can take, by the last part of its key.
VALUES = {
    **dict.fromkeys(("weight", "rank", "alpha", "reduction", "dev", "test", "limit", "seed"), st.integers(5, 30)),
    **dict.fromkeys(("beams", "encoder_layers", "patience", "max_ratio"), st.integers(5, 30)),
    **dict.fromkeys(("dropout", "learning_rate", "warmup"), st.sampled_from([0.15, 0.25])),
    "duplicates": st.booleans(),
    "directions": st.sampled_from(["forward", "both"]),
    "keyboard_exceptions": st.just(["mp3"]),
    "q": st.just("ɛ"),
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "recipe.yaml"

    def load(text, *overrides):
        path.write_text(text, encoding="utf-8")
        return load_recipe(path, overrides)

    return load


def flattened(value, path=()):
    if not isinstance(value, dict):
        return {".".join(path): value}
    return {key: leaf for name, item in value.items() for key, leaf in flattened(item, (*path, name)).items()}


def in_force(recipe):
    """Every setting by its dotted key, with no shorthand left."""
    document = recipe.as_json()
    document["phases"] = {phase["name"]: phase for phase in document["phases"]}
    for phase in document["phases"].values():
        if isinstance(phase["corpus"], str):
            phase["corpus"] = {phase["corpus"]: {"weight": 1, "directions": None}}
    document["orthography"] = {rules.language: rules.as_json() for rules in rules_for_recipe(recipe)}
    return flattened(document)


@pytest.mark.parametrize("name", RECIPES)
@settings(max_examples=25)
@given(data=st.data())
def test_overrides_change_only_the_settings_that_they_name(load, name, data):
    expected = in_force(load(RECIPES[name]))
    keys = [key for key in [*expected, "orthography.twi_Latn.keyboard.q"] if key.split(".")[-1] in VALUES]
    keys.remove("memory.limit")
    if name.startswith("speech"):
        keys = [key for key in keys if not key.endswith("directions")]
    chosen = data.draw(st.lists(st.sampled_from(keys), min_size=3, max_size=12))
    changes = {key: data.draw(VALUES[key.split(".")[-1]]) for key in chosen}
    overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
    assert in_force(load(RECIPES[name], *overrides)) == expected | changes


@pytest.mark.parametrize(
    ("name", "override", "changes"),
    [
        ("lora", "phases.first.corpus.human.directions=both", {"phases.first.corpus.human.directions": "both"}),
        ("lora", "phases.first.corpus.copy=7", {"phases.first.corpus.copy.weight": 7}),
        (
            "lora",
            "phases.last.corpus.copy=0.5",
            {"phases.last.corpus.copy.weight": 0.5, "phases.last.corpus.copy.directions": None},
        ),
        ("lora", "phases.second.epochs=2", {"phases.second.epochs": 2, "phases.second.steps": None}),
        ("lora", "corpora.human.holdout.test=5", {"corpora.human.holdout.test": 5}),
        ("lora", "corpora.2024.limit=5", {"corpora.2024.limit": 5}),
        ("lora", "probes.eng_Latn=[Yes.]", {"probes.eng_Latn": ["Yes."]}),
        ("full", "probes.eng_Latn=[Yes.]", {"probes.eng_Latn": ["Yes."]}),
        ("full", "orthography.eng_Latn.keyboard.q=ɛ", {"orthography.eng_Latn.keyboard.q": "ɛ"}),
        ("lora", "orthography.twi_Latn.keyboard.3=e", {"orthography.twi_Latn.keyboard.3": "e"}),
        ("scratch", "model.scratch.width=64", {"model.scratch.width": 64}),
        ("speech-lora", "model.adapter.dropout=0.2", {"model.adapter.dropout": 0.2}),
    ],
)
def test_a_shorthand_keeps_its_meaning(load, name, override, changes):
    assert in_force(load(RECIPES[name], override)) == in_force(load(RECIPES[name])) | changes


@pytest.mark.parametrize("override", ["model.adapter=lora", "model.adapter.kind=lora"])
def test_another_kind_of_adapter_keeps_the_settings_that_it_shares(load, override):
    adapter = load_recipe(find_recipe("kinyarwanda-asr"), [override]).model.adapter
    assert (adapter.kind, adapter.rank, adapter.dropout) == ("lora", 16, 0.1)
    assert load(RECIPES["lora"], "model.adapter.rank=4", override).model.adapter.rank == 4
    assert load(RECIPES["full"], override, "model.adapter.rank=4").model.adapter.rank == 4


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("full", "model.adapter.rank=8", "has `adapter: none`"),
        ("speech", "languages.target=kin_Latn", "give one language"),
        ("lora", "corpora.human.from.x=1", "corpora.human.from is the single value"),
    ],
)
def test_an_override_that_would_change_more_is_refused(load, name, override, message):
    with pytest.raises(InputError, match=message):
        load(RECIPES[name], override)


def test_a_section_that_replaces_a_merged_key_can_be_merged_in_turn(load):
    text = RECIPES["speech"].replace("a.tsv}", "a.tsv, holdout: &held {<<: {seed: 1}, seed: 2}}") + "\n<<: *held"
    recipe = load(text)
    assert (recipe.seed, recipe.corpora["human"].holdout.seed) == (2, 2)


def multiplying(first, each):
    levels = (f"a{level}: &a{level} " + each.format(", ".join([f"*a{level - 1}"] * 9)) for level in range(1, 12))
    return "{" + ", ".join([f"a0: &a0 {first}", *levels]) + "}"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        pytest.param(multiplying("[x]", "[{}]"), "repeat more than 100,000 characters", id="lists"),
        pytest.param(multiplying("{x: 1}", "{{<<: [{}]}}"), "repeat more than 100,000 characters", id="merges"),
        pytest.param(f"[&a {'x' * 2000}, {'*a, ' * 60}]", "repeat more than 100,000 characters", id="text"),
        ("&a [*a]", "&a is used inside itself"),
        ("&a {<<: *a}", "&a is used inside itself"),
        pytest.param("[" * 400 + "]" * 400, "more than 50 levels", id="brackets"),
        pytest.param(
            "[&a0 x, " + ", ".join(f"&a{level + 1} [*a{level}]" for level in range(99)) + "]",
            "more than 50 levels",
            id="chain",
        ),
        ("!!bool perhaps", "does not fit its !! tag"),
        ("!!timestamp never", "does not fit its !! tag"),
    ],
)
def test_unreasonable_yaml_is_refused_in_a_file_and_in_an_override(load, value, message):
    with pytest.raises(InputError, match=f"recipe.yaml.*{message}"):
        load(f"{RECIPES['lora']}\ndescription: {value}")
    with pytest.raises(InputError, match=f"--set description.*{message}"):
        load(RECIPES["lora"], f"description={value}")


def test_a_very_deep_key_is_refused(load):
    with pytest.raises(InputError, match="more than 50 levels"):
        load(RECIPES["lora"], "a." * 5000 + "a=1")
