"""What the code from before the present cleaning stored is still recognised, rebuilt and followed.

That code, taken from this repository's history, really makes the run. The sentences are model-written.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data import store
from lrmt.jobs.data.lineage import lineage_of_run
from lrmt.jobs.data.prepared import open_prepared
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.text_splitter import write_text_split
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.recipes.orthography import rules_for_recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import StepSpec
from testbed import toy

pytestmark = pytest.mark.slow

EARLIER_CODE = "d460257"
# This does to the data what `submit` and `prepare` do, without the seconds that a tokenizer takes.
PREPARE = """
import json, sys
from pathlib import Path
from lrmt.jobs.data import earlier_splits, lineage, run_data, store, text_splitter
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.languages.orthography import save_rules
from lrmt.jobs.recipes.orthography import rules_for_recipe
from lrmt.jobs.recipes.validation import parse_recipe

recipe, run = parse_recipe(json.loads(sys.argv[1])), Path("runs/old").absolute()
corpora = store.complete_run_data(recipe, Fetcher(Path("cache").absolute()), run, text_splitter.write_text_split)
(run / "text").mkdir()
save_rules(rules_for_recipe(recipe), run / "text")
lineage.Lineage().with_corpora(corpora, rules_for_recipe(recipe), lambda: None).save(run / "text")
inputs = {"data": run_data.part_hashes(corpora), "cutoffs": earlier_splits.recorded_cutoffs(run / "data")}
(run / "prepared.json").write_text(json.dumps(inputs))
print(json.dumps(recipe.as_json()))
"""


def pairs(numbers):
    """Both sides of each row are spelt in a way that the earlier code did not see through."""
    return [(f"Eʼ bε kↄ {number}", f"ផ\u17b6\u17d2\u179fរ\u200bធំ {number}") for number in numbers]


def document(corpus, **holdout):
    return {
        "languages": {"source": "ewe_Latn", "target": "khm_Khmr"},
        "model": {"base": "unused"},
        "corpora": {"mine": {"from": str(corpus), "holdout": {"dev": 10, "test": 20} | holdout}},
        "phases": [{"name": "main", "corpus": "mine"}],
    }


def sides(corpora):
    """Returns the part that holds each row, by the number that ends the row's source."""
    return {source.split()[-1]: kind for kind, part in corpora["mine"].parts.items() for source, _ in part.read()}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    code = subprocess.run(["git", "archive", EARLIER_CODE], cwd=Path(__file__).parents[1], capture_output=True)
    if code.returncode:
        pytest.skip("the repository's history is not here")
    (folder / "code").mkdir()
    subprocess.run(["tar", "x"], input=code.stdout, cwd=folder / "code", check=True)
    (folder / "home/runs/old").mkdir(parents=True)
    cleaned_differently = [("...", "ទឹក"), ("Ame ɖeka", "ទៅ"), ("Ame\u200f ɖeka", "ទៅ"), ("Ame 天黑了", "ទេ")]
    corpus = toy.write_csv(folder / "pairs.csv", [*pairs(range(200)), *cleaned_differently[:1]], ("source", "target"))
    other = toy.write_csv(folder / "other.csv", cleaned_differently, ("source", "target"))
    recipe = document(corpus)
    recipe["corpora"]["other"] = {"from": str(other)}
    recipe["phases"].insert(0, {"name": "first", "corpus": "other"})
    made = subprocess.run(
        [sys.executable, "-c", PREPARE, json.dumps(recipe)],
        cwd=folder / "home",
        env=os.environ | {"PYTHONPATH": str(folder / "code/.typing")},
        stdout=subprocess.PIPE,
        check=True,
    )
    return folder / "home", parse_recipe(json.loads(made.stdout))


@pytest.fixture
def old(stored, tmp_path):
    home, recipe = stored
    shutil.copytree(home, tmp_path / "copy")
    return StepSpec(recipe, tmp_path / "copy/runs/old", tmp_path / "copy/cache")


def split_anew(old, rows, inherited=None, **holdout):
    corpus = toy.write_csv(old.cache.parent / "new.csv", rows, ("source", "target"))
    recipe = parse_recipe(document(corpus, **holdout))
    return open_prepared(store.prepare_corpora(recipe, Fetcher(old.cache), write_text_split, inherited))


def test_a_lost_split_is_rebuilt_to_its_recorded_hashes(old):
    before = {path.name: path.read_bytes() for path in old.folder.glob("data/*.tsv")}
    shutil.rmtree(old.folder / "data")
    old.corpora(Reporter())
    assert {path.name: path.read_bytes() for path in old.folder.glob("data/*.tsv")} == before
    assert "bε" in before["mine.test.tsv"].decode()


def test_a_stored_run_keeps_its_rules(old):
    for source, target in (
        rules_for_recipe(old.recipe),
        [load_rules(old.text_folder, code) for code in ("ewe_Latn", "khm_Khmr")],
    ):
        assert (source.apply(["bε"]), target.apply(["ក\u200bខ"])) == (["bε"], ["កខ"])


@pytest.mark.parametrize("rows", [200, 260])
def test_rows_keep_their_side_though_they_are_now_repaired(old, rows):
    before = sides(old.corpora(Reporter()))
    before.pop("...")
    corpora = split_anew(old, pairs(range(rows)))
    assert before.items() <= sides(corpora).items()
    assert next(corpora["mine"].parts["test"].read())[0].startswith("Eʼ bɛ kɔ")


def test_an_earlier_row_in_another_spelling_takes_no_held_out_rows_place(old):
    held_out = {number: side for number, side in sides(old.corpora(Reporter())).items() if side != "train"}
    held_out.pop("...", None)
    respelled = [(f"E' bɛ kɔ {number}", f"ផ្សារធំ {number}") for number in held_out]
    after = sides(split_anew(old, [*respelled, *pairs(range(200))]))
    assert "train" not in {after.get(number) for number in held_out}


def test_what_a_stored_model_trained_on_or_held_out_is_recognised(old):
    corpora, lineage = old.corpora(Reporter()), lineage_of_run(old.folder)
    before, after = sides(corpora), sides(split_anew(old, pairs(range(400)), lineage, seed=1))
    kept = before.keys() & after.keys()
    assert len(kept) >= 170
    assert all(before[number] == after[number] for number in kept)

    train, test = corpora["mine"].parts["train"], corpora["mine"].parts["test"]
    todays_rules = rules_for_recipe(parse_recipe(document("any.csv")))
    assert (lineage.trained_rows(train, todays_rules), lineage.trained_rows(test, todays_rules)) == (
        list(range(train.pairs)),
        [],
    )
