import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lrmt.jobs.corpus import store
from lrmt.jobs.corpus.splitting import sentence_key
from lrmt.jobs.errors import InputError
from lrmt.jobs.recipes.schema import Recipe
from tests import toy

HOLDOUT = {"holdout": {"dev": 10, "test": 20}}


def prepared_folder(folder, seed=42, **corpora):
    """Each corpus is (pairs, settings). Those without a role are trained on, in order."""
    recipe = {
        "languages": {"source": "a", "target": "b"},
        "seed": seed,
        "model": {"base": "unused"},
        "corpora": {
            name: {"from": str(toy.write_csv(folder / f"{name}.csv", pairs))} | settings
            for name, (pairs, settings) in corpora.items()
        },
        "phases": [{"name": name, "corpus": name} for name, (_, settings) in corpora.items() if "role" not in settings],
    }
    return store.prepare_corpora(Recipe.model_validate(recipe), folder / "cache", lambda *_: None)


def split(folder, **options):
    corpora = store.open_prepared(prepared_folder(folder, **options))
    return {(name, kind): list(part.read()) for name, corpus in corpora.items() for kind, part in corpus.parts.items()}


def numbered(numbers):
    return [(f"twi {number}", f"english {number}") for number in numbers]


def test_sentences_match_whatever_their_case_spacing_and_punctuation():
    assert sentence_key("Ɛte sɛn?") == sentence_key(" ɛte  SƐN ") != sentence_key("ete sen")
    assert sentence_key("कि") != sentence_key("की")  # vowel signs are part of the wording
    assert sentence_key("?") != sentence_key("!")


spellings = st.builds(str.format, st.sampled_from(["word {}", "Word {}.", "WORD  {}!"]), st.integers(0, 400))
corpora = st.lists(st.tuples(spellings, spellings), min_size=25, max_size=60)


@given(corpora, corpora, corpora, corpora)
def test_no_held_out_sentence_is_trained_on_and_no_test_sentence_is_in_dev(first, second, dev, test):
    small = {"holdout": {"dev": 2, "test": 2}}
    with tempfile.TemporaryDirectory() as folder:
        try:
            parts = split(
                Path(folder),
                first=(first, small),
                second=(second, small),
                dev=(dev[:8], {"role": "dev"}),
                test=(test[:8], {"role": "test"}),
            )
        except InputError:
            assume(False)
    numbers = {"train": set(), "dev": set(), "test": set()}
    for (_, kind), pairs in parts.items():
        numbers[kind] |= {side.split()[1].strip(".!") for pair in pairs for side in pair}
    assert not numbers["train"] & (numbers["dev"] | numbers["test"])
    assert not numbers["dev"] & numbers["test"]
    assert len(parts["test", "test"]) == 8


def test_an_earlier_phase_does_not_change_the_last_phases_rows(tmp_path):
    human = (numbered(range(100)), HOLDOUT)
    alone = split(tmp_path, human=human)
    together = split(tmp_path, synthetic=(numbered(range(300)), HOLDOUT), human=human)
    assert [len(alone["human", kind]) for kind in ("train", "dev", "test")] == [70, 10, 20]
    for kind in ("dev", "test"):
        assert together["human", kind] == alone["human", kind]
        assert not set(together["synthetic", "train"]) & set(alone["human", kind])


def test_the_split_follows_the_seed_and_not_the_order_of_rows(tmp_path):
    def test_rows(numbers, recipe_seed, **holdout):
        return set(
            split(tmp_path, seed=recipe_seed, c=(numbered(numbers), {"holdout": {"test": 20} | holdout}))["c", "test"]
        )

    assert test_rows(range(200), 1) == test_rows(reversed(range(200)), 1, dev=30) != test_rows(range(200), 2)
    assert test_rows(range(200), 1) == test_rows(range(200), 2, seed=1)


def test_duplicates_go_from_training_data_but_a_published_test_set_stays_whole(tmp_path):
    published = [("e\u0301", "x"), ("e\u0301", "x"), ("two\nlines", "y")]
    parts = split(tmp_path, train=(numbered([1, 1, 2, 3]), {"limit": 3}), test=(published, {"role": "test"}))
    assert parts["train", "train"] == numbered([1, 2])
    assert parts["test", "test"] == [*published[:2], ("two lines", "y")]


def test_unchanged_content_is_not_read_again_and_changed_content_is(tmp_path, monkeypatch):
    first = prepared_folder(tmp_path, c=(numbered(range(100)), HOLDOUT))
    assert prepared_folder(tmp_path, c=(numbered(range(1, 101)), HOLDOUT)) != first
    monkeypatch.setattr(store, "PairReader", None)
    assert prepared_folder(tmp_path, c=(numbered(range(100)), HOLDOUT)) == first


@pytest.mark.parametrize(("rows", "message"), [(30, "left to train on"), (12, "cannot hold out")])
def test_a_holdout_that_is_too_large_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        split(tmp_path, c=(numbered(range(rows)), HOLDOUT))
