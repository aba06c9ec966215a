import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

from lrmt.db.connection import Database
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.bitsandbytes_import import import_bitsandbytes
from lrmt.jobs.steps.contract import StepSpec, run_step
from testbed import faults, servers, toy, toy_speech
from tests import families

# The tests compare bit for bit, and leave the card to real runs. `lrmt-jobs doctor` checks a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import_bitsandbytes()  # Tests that use PEFT directly would otherwise make it try a download.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's own runs, or waits for their device."""
    monkeypatch.setenv("LRMT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LRMT_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.delenv("LRMT_DATABASE_URL", raising=False)
    monkeypatch.delenv("LRMT_BROKER_URL", raising=False)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    return toy.pretrain(tmp_path_factory.mktemp("toy-model"))


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    return toy.write_csv(tmp_path_factory.mktemp("toy-corpus") / "words.csv", toy.pairs(600, seed=1000))


@pytest.fixture
def prepared(tmp_path):
    def prepare(recipe, name="run"):
        spec = StepSpec(Recipe.model_validate(recipe), tmp_path / name, tmp_path / "cache", recipe["phases"][0]["name"])
        run_step("prepare", spec, Reporter())
        return spec

    return prepare


@pytest.fixture(scope="session")
def postgres():
    server = servers.Postgres()
    yield server
    server.remove()


@pytest.fixture
def redis_server(monkeypatch):
    server = servers.Redis()
    monkeypatch.setenv("LRMT_BROKER_URL", server.url)
    yield server
    server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path / 'runs.sqlite'}"
    else:
        url = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("LRMT_DATABASE_URL", url)
    return url


@pytest.fixture(params=["embedded", "servers"])
def stack(request, monkeypatch):
    """SQLite with the embedded broker, or PostgreSQL with Redis."""
    if request.param == "servers":
        request.getfixturevalue("redis_server")
        monkeypatch.setenv("LRMT_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return request.param


@pytest.fixture
def database(database_url, home):
    return Database(database_url, home)


class Cli:
    """The installed command, run as a user runs it."""

    program = str(Path(sys.executable).with_name("lrmt-jobs"))

    def __init__(self, folder, environment=None):
        self.folder = folder
        self.environment = environment or {}
        self.started = []

    def run(self, *arguments, status=0):
        done = subprocess.run([self.program, *map(str, arguments)], capture_output=True, timeout=300, **self._options())
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def start(self, *arguments, **options):
        self.started.append(subprocess.Popen([self.program, *map(str, arguments)], **self._options() | options))
        return self.started[-1]

    def save(self, recipe):
        path = self.folder / "toy.yaml"
        path.write_text(yaml.safe_dump(recipe, sort_keys=False))
        return path

    def _options(self):
        return {"cwd": self.folder, "text": True, "env": os.environ | self.environment}


@pytest.fixture
def cli(tmp_path, home):
    cli = Cli(tmp_path)
    yield cli
    workers = [process.pid for process in cli.started if process.poll() is None]
    if (home / "worker.log").exists():
        workers += [worker["pid"] for worker in cli.json("status")["workers"]]
    for pid in workers:
        faults.kill_tree(pid)
    for process in cli.started:
        process.wait()


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """From a name in `families.NAMES` to that model's folder."""
    return cache(lambda name: families.save(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def speech_model(tmp_path_factory):
    """From xls-r, base or whisper to that miniature's folder."""
    return cache(lambda name: toy_speech.save_model(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def toy_clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy-clips")
    return toy_speech.write_manifest(folder / "clips.tsv", toy_speech.record(folder, 60))


@pytest.fixture(scope="session")
def studied(tmp_path_factory, toy_model):
    """A home with three finished runs. `long` and `short` share a test set, in which sentences look like markup."""
    folder = tmp_path_factory.mktemp("studied")
    places = {"LRMT_HOME": str(folder / "home"), "LRMT_LOCK_DIR": str(folder / "locks")}
    cli = Cli(folder, places | {"LRMT_DATABASE_URL": "", "LRMT_BROKER_URL": ""})
    words = [(source.replace("nsuo", "ŋuo"), target) for source, target in toy.pairs(600, seed=1000)]
    odd = [("<script>alert(1)</script> $x^$ नेपाली", "<b>bold</b> \x1b[31m [red] नेपाली ɛɔ")]
    corpus = toy.write_csv(folder / "words.csv", words)
    test = toy.write_csv(folder / "test.csv", [*words[:40], *odd])
    recipe = toy.recipe(toy_model, corpus, steps=500, directions="both", learning_rate=5e-3, checkpoint_every=250)
    recipe["corpora"] = {
        "words": {"from": str(corpus), "holdout": {"dev": 20}},
        "a_b": {"from": str(test), "role": "test"},
    }
    recipe |= {"description": "<i>Twi</i> & English", "training": {"precision": "fp32"}}
    changes = {
        "long": [],
        "short": ["phases.main.steps=2"],
        "=other<b>": [
            "phases.main.steps=2",
            "phases.main.directions=forward",
            "corpora.a_b.limit=9",
            "scoring.tokenizer=char",
        ],
    }
    for name, overrides in changes.items():
        path = cli.save(recipe).rename(folder / f"{name}.yaml")
        run = cli.json("submit", path, *(f"--set={each}" for each in overrides))["run"]
    cli.run("wait", run)
    return cli
