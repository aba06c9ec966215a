"""The fixtures that test modules share. docs/testing.md says which to use for what.

Modules that import transformers are imported by the fixtures that need them, which keeps a narrow run quick.
"""

import gc
import os
from functools import cache, partial

import pytest
from hypothesis import settings

from lrmt.api import context
from lrmt.db.connection import Database
from lrmt.jobs.core.private_api import import_bitsandbytes
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import StepSpec, run_step
from testbed import faults, servers, toy
from tests import homes, model_cache
from tests.commands import Cli

import_bitsandbytes()  # Tests that use PEFT directly would otherwise make it try a download.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

# A test that uses one of these, even through another fixture, is marked slow.
_COSTLY_FIXTURES = {"toy_model", "speech_model", "postgres", "redis_server"}
# These values of the `database_url` and `stack` fixtures start a server.
_SERVER_PARAMETERS = {"database_url": "postgresql", "stack": "servers"}


def pytest_xdist_auto_num_workers():
    """Counts only the cores that this process may use. Without an answer, pytest-xdist counts all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` and pytest-xdist read them.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _is_costly(item):
            item.add_marker("slow")
        if group := _group_of(item):
            item.add_marker(pytest.mark.xdist_group(group))
    if hasattr(config, "workerinput"):
        items.sort(key=_longest_first)


def _is_costly(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    needs_a_server = any(parameters.get(name) == value for name, value in _SERVER_PARAMETERS.items())
    return needs_a_server or not _COSTLY_FIXTURES.isdisjoint(item.fixturenames)


def _group_of(item):
    """Tests that share a fixture run in one process, so that it is built only once. Others have no group."""
    if "studied" in item.fixturenames:
        return "studied"
    if any(definitions[-1].scope == "module" for definitions in item._fixtureinfo.name2fixturedefs.values()):
        return item.path.stem
    return None


def _longest_first(item):
    """Groups are handed out first and quick tests last, so that the processes end together."""
    if group := item.get_closest_marker("xdist_group"):
        return 0, group.args[0] != "studied"
    if item.get_closest_marker("slow"):
        return 1, False
    return 2, False


def pytest_runtest_setup():
    """Frees what the last test left, and hides the rest from the garbage collector.

    Steps collect garbage to free memory, and each time they would walk through all of torch's objects again.
    """
    context.database.cache_clear()
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's own runs, or waits for their device."""
    monkeypatch.setenv("LRMT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LRMT_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.delenv("LRMT_DATABASE_URL", raising=False)
    monkeypatch.delenv("LRMT_BROKER_URL", raising=False)
    return tmp_path / "home"


@pytest.fixture
def cli(tmp_path, home):
    """Runs commands on the test's home. Any worker or command that is still running afterwards is killed."""
    cli = Cli(tmp_path)
    yield cli
    workers = [process.pid for process in cli.started if process.poll() is None]
    if (home / "worker.log").exists():
        workers += [worker["pid"] for worker in cli.json("status")["workers"]]
    for pid in workers:
        faults.kill_tree(pid)
    for process in cli.started:
        process.wait(30)


@pytest.fixture
def inline_steps():
    """Work that `lrmt.api` or `cli.run` queues is done in the test's process, before the call returns."""
    with homes.steps_in_this_process():
        yield


@pytest.fixture
def hub_home(tmp_path, monkeypatch):
    """Gives the hub's client in this process an empty HF_HOME, so that it leaves the user's cache and token alone.

    The client has read its environment already, so its settings are changed instead.
    """
    from huggingface_hub import constants

    folder = tmp_path / "hf"
    places = {
        "HF_HOME": "",
        "HF_HUB_CACHE": "hub",
        "HF_ASSETS_CACHE": "assets",
        "HF_XET_CACHE": "xet",
        "HF_TOKEN_PATH": "token",
        "HF_STORED_TOKENS_PATH": "stored_tokens",
        "AGENT_HARNESSES_PATH": ".agent_harnesses.json",
    }
    for name, place in places.items():
        monkeypatch.setattr(constants, name, str(folder / place))
    return folder


@pytest.fixture
def prepared(tmp_path):
    def prepare(recipe, name="run"):
        spec = StepSpec(parse_recipe(recipe), tmp_path / name, tmp_path / "cache", recipe["phases"][0]["name"])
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


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """The folder of a miniature NLLB that translates the toy language."""
    return model_cache.copy_of("nllb", toy.pretrain, tmp_path_factory.mktemp("toy-model"))


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    return toy.write_csv(tmp_path_factory.mktemp("toy-corpus") / "words.csv", toy.pairs(600, seed=1000))


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """From a name in `families.NAMES` to that model's folder."""
    from testbed import families

    return cache(lambda name: families.save(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def speech_model(tmp_path_factory):
    """From xls-r, base or whisper to that miniature's folder."""
    from testbed import toy_speech

    @cache
    def folder_of(name):
        return model_cache.copy_of(name, partial(toy_speech.save_model, name), tmp_path_factory.mktemp(name))

    return folder_of


@pytest.fixture(scope="session")
def toy_clips(tmp_path_factory):
    from testbed import toy_speech

    folder = tmp_path_factory.mktemp("toy-clips")
    return toy_speech.write_manifest(folder / "clips.tsv", toy_speech.record(folder, 60))


@pytest.fixture(scope="session")
def studied(tmp_path_factory, toy_model):
    """A home with three finished runs. `long` and `short` share a test set, in which sentences look like markup."""
    folder = tmp_path_factory.mktemp("studied")
    cli = Cli.with_own_home(folder)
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
        path = homes.save_recipe(recipe, folder, name)
        cli.run("submit", path, "--wait", *(f"--set={each}" for each in overrides))
    return cli
