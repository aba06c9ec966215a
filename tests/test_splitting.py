import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data import snapshots, store
from lrmt.jobs.data.keys import cell_keys, inner_sentence_keys, sentence_key
from lrmt.jobs.data.lineage import Lineage
from lrmt.jobs.data.prepared import open_prepared
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.text_splitter import write_text_split
from lrmt.jobs.data.validation import require_training_rows
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.recipes.validation import parse_recipe
from testbed import toy

HOLDOUT = {"holdout": {"dev": 10, "test": 20}}


def prepared_folder(folder, seed=42, **corpora):
    """Each corpus is (pairs, settings). Those without a role are trained on, in order."""
    recipe = {
        "languages": {"source": "twi_Latn", "target": "eng_Latn"},
        "seed": seed,
        "model": {"base": "unused"},
        "corpora": {
            name: {"from": str(toy.write_csv(folder / f"{name}.csv", pairs, ("twi", "english", "speaker")))} | settings
            for name, (pairs, settings) in corpora.items()
        },
        "phases": [{"name": name, "corpus": name} for name, (_, settings) in corpora.items() if "role" not in settings],
    }
    run = folder / "runs" / str(len(list(folder.glob("runs/*"))))
    prepared = store.keep_local_corpora(parse_recipe(recipe), Fetcher(folder / "cache"), run, write_text_split)
    require_training_rows(parse_recipe(recipe), open_prepared(prepared))
    return prepared


def split(folder, **options):
    corpora = open_prepared(prepared_folder(folder, **options))
    return {(name, kind): list(part.read()) for name, corpus in corpora.items() for kind, part in corpus.parts.items()}


def numbered(numbers):
    return [(f"twi {number}", f"english {number}") for number in numbers]


def test_sentences_match_whatever_their_case_spacing_and_punctuation():
    assert sentence_key("Ɛte sɛn?") == sentence_key(" ɛte  SƐN ") != sentence_key("ete sen")
    assert sentence_key("कि") != sentence_key("की")  # vowel signs are part of the wording
    assert sentence_key("?") != sentence_key("!")


spellings = st.builds(str.format, st.sampled_from(["word {}", "Word {}.", "WORD  {}!"]), st.integers(0, 400))
corpora = st.lists(st.tuples(spellings, spellings), min_size=25, max_size=60)


@pytest.mark.slow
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
    first = split(tmp_path, c=(numbered(range(100)), HOLDOUT))
    assert split(tmp_path, c=(numbered(range(1, 101)), HOLDOUT)) != first
    monkeypatch.setattr(snapshots, "PairReader", None)
    assert split(tmp_path, c=(numbered(range(100)), HOLDOUT)) == first


@pytest.mark.parametrize(("rows", "message"), [(30, "left to train on"), (12, "cannot hold out")])
def test_a_holdout_that_is_too_large_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        split(tmp_path, c=(numbered(range(rows)), HOLDOUT))


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\n"), min_size=1), min_size=1))
def test_keys_made_in_bulk_are_those_made_one_by_one(texts):
    texts += [f"{text}{end} A second sentence follows." for text, end in zip(texts, ".?।…。", strict=False)]
    texts += [f"{text}{mark}Reported as speech." for text, mark in zip(texts, (', "', ":“", ": ", ","), strict=False)]
    texts += ["天黑了。我们回家。好。", "a,", ":"]
    texts = [
        unicodedata.normalize("NFC", text)
        for text in [*texts, "Straße…", "น้ำเย็น ໜ້ຳ… she said, “a: «long enough sentence", "ΟΔΟΣ", "?!", "क़ि"]
    ]
    keys = cell_keys(JoinedSentences(texts))
    assert keys.whole.tolist() == list(map(sentence_key, texts))
    inner = [(row, key) for row, text in enumerate(texts) for key in inner_sentence_keys(text)]
    assert sorted(zip(keys.sentence_rows.tolist(), keys.sentences.tolist(), strict=True)) == sorted(inner)


def sides(parts):
    return {pair: kind for (_, kind), pairs in parts.items() for pair in pairs}


@pytest.mark.slow
@given(st.integers(150, 300), st.integers(1, 40), st.sampled_from([20, 0.1]), st.randoms())
def test_rows_keep_their_side_when_a_corpus_grows_and_is_shuffled(rows, added, size, random):
    holdout, grown = {"dev": size, "test": size}, numbered(random.sample(range(rows + added), rows + added))
    with tempfile.TemporaryDirectory() as folder:
        before = sides(split(Path(folder), first=(numbered(range(rows)), {"holdout": holdout})))
        after = sides(split(Path(folder), renamed=(grown, {"holdout": holdout})))
    assert before.items() <= after.items()


def test_a_kept_split_can_be_made_elsewhere_and_is_given_up_once_far_too_large(tmp_path):
    def prepare(rows, folder=tmp_path, **holdout):
        settings = {"holdout": {"test": 20} | holdout}
        return open_prepared(prepared_folder(folder, c=(numbered(range(rows)), settings)))["c"]

    small, grown, huge = prepare(200), prepare(300), prepare(3000)
    cutoffs = [int(each) for each in grown.report["warnings"][0].split("[")[1].rstrip("].").split(",")]
    (tmp_path / "elsewhere").mkdir()
    assert prepare(300, tmp_path / "elsewhere", cutoffs=cutoffs).parts["test"].sha256 == grown.parts["test"].sha256
    assert (grown.parts["test"].pairs > 20, huge.parts["test"].pairs) == (True, 20)
    assert "more than doubled" in huge.report["warnings"][0]
    assert not set(huge.parts["test"].read()) & set(small.parts["train"].read())


def test_a_speaker_stays_on_one_side_and_a_sentence_that_speakers_share_does_not_leak(tmp_path):
    rows = [(*pair, f"Speaker {number % 10}") for number, pair in enumerate(numbered(range(200)))]
    rows += [("Medaase.", f"Thanks {number}", f"speaker {number} ") for number in range(10)]
    parts = split(tmp_path, c=(rows, {"holdout": {"dev": 10, "test": 30, "group": "speaker"}}))
    speakers = [{english[-1] for _, english in parts["c", kind]} for kind in ("train", "dev", "test")]
    assert sorted(map(len, speakers)) == [1, 2, 7]
    assert {kind for (twi, _), kind in sides(parts).items() if twi == "Medaase."} == {"test"}


def test_a_sentence_spelled_with_look_alikes_in_a_published_test_set_is_not_trained_on(tmp_path):
    published = [("Me ho y\u03b5.", "I am fine.")]
    parts = split(tmp_path, c=([("me ho yɛ", "I'm well"), *numbered([1])], {}), test=(published, {"role": "test"}))
    assert (parts["c", "train"], parts["test", "test"]) == (numbered([1]), published)


def test_held_out_rows_are_not_dropped_for_length(tmp_path):
    parts = split(tmp_path, c=(numbered(range(200)), HOLDOUT | {"clean": {"max_characters": 10}}))
    assert max(len(english) for _, english in parts["c", "train"]) == 10
    assert max(len(english) for _, english in parts["c", "test"]) == 11


def test_a_share_keeps_every_side_without_an_earlier_run(tmp_path_factory):
    small, large = (
        sides(split(tmp_path_factory.mktemp("home"), c=(numbered(range(rows)), {"holdout": {"dev": 0.1, "test": 0.1}})))
        for rows in (100, 1000)
    )
    assert small.items() <= large.items()
    assert list(large.values()).count("test") == pytest.approx(100, abs=30)


def test_documents_with_the_same_ids_in_another_corpus_or_with_one_leaked_row_are_split_afresh(tmp_path):
    def test_rows(numbers):
        rows = [(*pair, index // 10) for index, pair in enumerate(numbered(numbers))]
        rows += [("Aane", f"Yes {document}", document) for document in range(len(numbers) // 10)]
        settings = {"holdout": {"test": 20, "group": "speaker"}}
        return split(tmp_path, c=(rows, settings), published=([("Aane", "Yes")], {"role": "test"}))["c", "test"]

    assert len(test_rows(range(100))) == len(test_rows(range(1000, 3000))) == 20


def test_a_lineage_that_the_caller_has_already_loaded_is_the_one_that_counts(tmp_path):
    recipe = parse_recipe(toy.scratch_recipe(toy.write_csv(tmp_path / "words.csv", numbered(range(200)))))
    inherited = Lineage(test=np.array([sentence_key("twi 7")], np.uint64))
    fetcher = Fetcher(tmp_path / "cache")
    for folder in (
        store.prepare_corpora(recipe, fetcher, write_text_split, inherited),
        store.keep_local_corpora(recipe, fetcher, tmp_path / "run", write_text_split, inherited),
    ):
        assert open_prepared(folder)["words"].report["examples"]["leaked"][0]["source"] == "twi 7"
