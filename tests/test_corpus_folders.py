"""A folder of train, dev and test files as one corpus."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from lrmt import api
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.loading import load_recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.training.dev_sets import dev_name
from tests.corpus_files import write

SETS = {
    "train": [("El perro duerme.", "Mbwa amelala."), ("Llueve mucho.", "Mvua ni nyingi."), ("Ven aquí.", "Njoo hapa.")],
    "dev": [("Tengo hambre.", "Nina njaa.")],
    "test": [("Ven aquí.", "Njoo huku."), ("Es de noche.", "Ni usiku.")],
}


def aligned(name):
    return {
        name.format(set=role, code=code): "\n".join(pair[side] for pair in pairs)
        for role, pairs in SETS.items()
        for side, code in enumerate(["es", "swh"])
    }


def records():
    return {
        f"{role}.json": "\n".join(json.dumps({"translation": {"es": one, "swh": other}}) for one, other in pairs)
        for role, pairs in SETS.items()
    }


def recipe(tmp_path, files, target="swh_Latn", others=None, **settings):
    write(tmp_path / "task", files | {"README.md": "Notes", "winner.txt": "Outputs", "._train.es": "\0"})
    document = {
        "languages": {"source": "spa_Latn", "target": target},
        "model": {"scratch": True},
        "corpora": {"task": {"from": "task"} | settings} | (others or {}),
        "phases": [{"name": "main", "corpus": "task"}],
    }
    (path,) = write(tmp_path, {"recipe.yaml": yaml.safe_dump(document)})
    return load_recipe(Path(path))


def file_names(loaded):
    return {name: [Path(each).name for each in corpus.locations] for name, corpus in loaded.corpora.items()}


@pytest.mark.parametrize("files", [aligned("{set}.{code}"), aligned("news_{set}.es-swh.{code}.txt"), records()])
def test_a_folders_dev_and_test_files_are_those_sets(tmp_path, files):
    write(tmp_path / "task", files)
    folder = [str(tmp_path / "task")]
    report = api.check_file_data(folder, languages=["spa_Latn", "swh_Latn"])["corpora"]
    kept = {name: corpus["kept"] for name, corpus in report.items()}
    assert kept == {"task": {"train": 2}, "task-dev": {"dev": 1}, "task-test": {"test": 2}}
    assert report["task"]["dropped"] == {"leaked": 1}
    assert list(api.read_pairs(folder, ["swh", "es"], split="dev")) == [("Nina njaa.", "Tengo hambre.")]


def test_a_recipe_is_stored_with_the_files_and_its_holdout_replaces_a_set(tmp_path):
    files = {name.replace("swh", "oto"): text for name, text in aligned("{set}.{code}").items()}
    loaded = recipe(tmp_path, files, target="ote_Latn", holdout={"dev": 1}, limit=2)
    assert file_names(loaded) == {"task": ["train.es", "train.oto"], "task-test": ["test.es", "test.oto"]}
    assert [corpus.limit for corpus in loaded.corpora.values()] == [2, None]
    assert parse_recipe(loaded.as_json()) == loaded


@pytest.mark.parametrize("word", ["tst2013", "testing", "testset", "devtest"])
def test_a_test_set_has_other_usual_names(tmp_path, word):
    loaded = recipe(tmp_path, {"train.tsv": "", f"{word}.es": "", f"{word}.swh": ""})
    assert file_names(loaded) == {"task": ["train.tsv"], "task-test": [f"{word}.es", f"{word}.swh"]}


def test_a_further_held_out_file_is_named_in_a_warning(tmp_path, caplog):
    loaded = recipe(tmp_path, records() | {"devtest.json": ""})
    assert file_names(loaded)["task-test"] == ["test.json"]
    assert "devtest.json will not be read" in caplog.text


def test_a_phase_is_measured_on_its_own_folders_dev_set(tmp_path):
    write(tmp_path / "another", records())
    loaded = recipe(tmp_path, records(), others={"another": {"from": "another"}})
    prepared = {name: SimpleNamespace(parts=[corpus.role]) for name, corpus in loaded.corpora.items()}
    assert next(name for name in prepared if name.endswith("-dev")) == "another-dev"
    assert dev_name(loaded, loaded.phases[0], prepared) == "task-dev"


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"all.csv": ""}, {}, "no train file.*all.csv"),
        (records() | {"train.tsv": ""}, {}, "train set among: train.json, train.tsv"),
        ({"train.es": "", "train.swh": "", "test.es": ""}, {}, "test set among: test.es"),
        *[
            ({"train.es": "", f"train.{ending}": ""}, {}, f"train set among: train.es, train.{ending}")
            for ending in ["fr", "fra_Latn", "french", "ids", "xml", "scores", "meta"]
        ],
        ({"train.tsv": "", "dev.tsv": "", "eval.tsv": ""}, {}, "no test file.*held-out rows: eval.tsv"),
        ({"train.tsv": "", "dev/a.tsv": "", "test/a.tsv": ""}, {}, "no dev or test file.*held-out rows: dev, test"),
        (records(), {"others": {"task-dev": {"from": "a.csv", "role": "dev"}}}, "'task-dev', and that name is taken"),
    ],
)
def test_a_folder_that_leaves_doubt_is_refused(tmp_path, files, settings, message):
    with pytest.raises(InputError, match=f"corpora.task: .*{message}"):
        recipe(tmp_path, files, **settings)
