"""Base models from a mock of the hub: whole, fetched once, and in the cache that other programs use."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants

from lrmt.jobs.core.errors import InputError, Stopped
from lrmt.jobs.models.base_model import find_base_model
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.recipes.models import Model
from testbed import sharding
from testbed.mock_hub import BREAKS_OFF, COMMIT, DAMAGED, STALLS, hub_handler, serving
from testbed.sharding import INDEX, SHARDS
from tests import models

NAME = "team/model"


@pytest.fixture(scope="module")
def repository(random_model, tmp_path_factory):
    return sharding.shard(random_model("m2m-100"), tmp_path_factory.mktemp("hub") / "model")


@pytest.fixture
def serve(hub_home, monkeypatch):
    """Points the hub's client, which reads its settings once, at a handler and at an empty cache."""
    monkeypatch.setattr("lrmt.jobs.core.waiting.sleep", lambda _, on_wait: on_wait())
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")

    def start(handler):
        handler.url = url = servers.enter_context(serving(handler))
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        return handler

    with ExitStack() as servers:
        yield start


def fetch(with_weights=True, **options):
    return find_base_model(Model(base=NAME, revision=COMMIT), with_weights, **options)


def starts(hub, file):
    return [first for name, first in hub.downloads if name == file]


def assert_whole(base, repository):
    assert [path.name for path in base.weight_files] == SHARDS
    for path in repository.iterdir():
        assert (base.folder / path.name).read_bytes() == path.read_bytes()


def test_a_single_bin_file_is_fetched_once_when_it_is_needed_and_loads_from_the_cache(serve, toy_model):
    """This is the layout of facebook/nllb-200-distilled-600M."""
    hub, weights = serve(hub_handler({NAME: toy_model})), "pytorch_model.bin"
    assert (fetch(with_weights=False).weight_files, starts(hub, weights)) == ([], [])
    base = fetch()
    assert (fetch(), starts(hub, weights)) == (base, [0])
    assert base.weight_files == [base.folder / weights]
    assert (base.folder / weights).read_bytes() == (toy_model / weights).read_bytes()
    whole = Model(base=NAME, adapter=None)
    fetched, local = (TrainableModel(each, whole, models.CPU) for each in (base, models.base(toy_model)))
    assert torch.equal(models.flat(fetched.parameters), models.flat(local.parameters))


@pytest.mark.parametrize("fault", [500, 429, DAMAGED])
def test_a_passing_failure_of_one_shard_is_tried_again(serve, repository, fault):
    hub = serve(hub_handler({NAME: repository}, {SHARDS[1]: [fault]}))
    assert_whole(fetch(), repository)
    assert [starts(hub, shard) for shard in SHARDS] == [[0], [0, 0], [0]]


@pytest.mark.parametrize(("faults", "cause"), [([403], "403"), ([DAMAGED] * 2, "damaged"), ([503] * 5, "503")])
def test_the_other_shards_are_not_taken_for_the_model(serve, repository, faults, cause):
    hub = serve(hub_handler({NAME: repository}, {SHARDS[1]: faults}))
    with pytest.raises(InputError, match=f"{SHARDS[1]}.*{cause}"):
        fetch()
    assert fetch(with_weights=False).weight_files == []
    assert_whole(fetch(), repository)
    assert starts(hub, SHARDS[0]) == [0]


def test_a_download_that_breaks_off_continues(serve, repository):
    hub = serve(hub_handler({NAME: repository}, {SHARDS[0]: [BREAKS_OFF]}))
    assert_whole(fetch(), repository)
    assert starts(hub, SHARDS[0]) == [0, (repository / SHARDS[0]).stat().st_size // 2]


@pytest.mark.slow
def test_a_stalled_download_can_be_stopped_and_another_process_continues_it(serve, repository, hub_home):
    hub = serve(hub_handler({NAME: repository}, {SHARDS[1]: [STALLS]}))
    half = (repository / SHARDS[1]).stat().st_size // 2
    earlier = sum(path.stat().st_size for path in repository.iterdir() if path.name not in SHARDS[1:])
    reports = []

    def stop_when_nothing_more_arrives(done):
        reports.append(done)
        if reports.count(earlier + half) == 3:
            raise Stopped

    with pytest.raises(Stopped):
        fetch(on_bytes=stop_when_nothing_more_arrives)
    program = (
        "from lrmt.jobs.recipes.models import Model; from lrmt.jobs.models.base_model import find_base_model;"
        f"find_base_model(Model(base='{NAME}'), with_weights=True)"
    )
    settings = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0"}
    settings |= {"HF_HOME": str(hub_home), "HF_HUB_CACHE": str(hub_home / "hub")}
    subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True)
    assert starts(hub, SHARDS[1]) == [0, half]
    assert_whole(fetch(), repository)


def test_only_the_weights_that_are_loaded_are_fetched(serve, tmp_path):
    """These are the weight files of openai/whisper-large-v3."""
    (folder := tmp_path / "whisper").mkdir()
    wanted = ["config.json", "model.safetensors", "preprocessor_config.json", "tokenizer.json"]
    others = ["flax_model.msgpack", "pytorch_model.bin"]
    others += ["model.safetensors.index.fp32.json", "pytorch_model.bin.index.fp32.json"]
    for number in (1, 2):
        others += [f"model.fp32-0000{number}-of-00002.safetensors", f"pytorch_model.fp32-0000{number}-of-00002.bin"]
    for name in wanted + others:
        (folder / name).write_text(f'{{"name": "{name}"}}')
    hub = serve(hub_handler({NAME: folder}))
    assert [path.name for path in fetch().weight_files] == ["model.safetensors"]
    assert sorted(name for name, _ in hub.downloads) == wanted


def test_the_cache_is_shared_with_the_hubs_client_and_needs_no_network(serve, repository, hub_home):
    hub = serve(hub_handler({NAME: repository}))
    huggingface_hub.hf_hub_download(NAME, SHARDS[0])
    base = fetch()
    assert huggingface_hub.snapshot_download(NAME) == str(base.folder)
    assert sorted(name for name, _ in hub.downloads) == sorted(path.name for path in repository.iterdir())
    assert huggingface_hub.scan_cache_dir(hub_home / "hub").warnings == []
    hub.requests.clear()
    assert (fetch(), hub.requests) == (base, [])


@pytest.mark.parametrize("has_file_list", [True, False])
def test_offline_a_whole_model_is_used_and_a_missing_shard_is_named(serve, repository, monkeypatch, has_file_list):
    hub = serve(hub_handler({NAME: repository}))
    for path in repository.iterdir():  # one by one, as transformers fetches them
        folder = Path(huggingface_hub.hf_hub_download(NAME, path.name)).parent
    if has_file_list:
        fetch()
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_whole(fetch(), repository)
    (folder / SHARDS[2]).unlink()
    with pytest.raises(InputError, match=SHARDS[2]):
        fetch()
    assert hub.requests == []


def test_an_index_that_names_a_file_that_the_hub_lacks_is_refused(serve, repository, tmp_path):
    folder = shutil.copytree(repository, tmp_path / "model", ignore=shutil.ignore_patterns(SHARDS[2]))
    serve(hub_handler({NAME: folder}))
    with pytest.raises(InputError, match=f"{SHARDS[2]}, which the hub does not have"):
        fetch()


def test_the_token_follows_a_redirect_within_the_hub_but_not_to_another_server(serve, repository):
    tokens = {"hub": set(), "storage": set()}

    class Storage(hub_handler({NAME: repository}, {SHARDS[0]: [BREAKS_OFF]})):
        def do_GET(self):
            tokens["storage"].add(self.headers["Authorization"])
            super().do_GET()

    class Hub(hub_handler({NAME: repository})):
        def do_GET(self):
            tokens["hub"].add(self.headers["Authorization"])
            if self.path.endswith(".bin"):
                return self.answer(b"", 302, {"Location": Storage.url + self.path})
            if self.path.endswith(INDEX):
                return self.answer(b"", 307, {"Location": self.path + "?moved"})
            return super().do_GET()

    serve(Storage)
    serve(Hub)
    assert_whole(fetch(), repository)
    assert tokens == {"hub": {"Bearer hf_secret"}, "storage": {None}}
    assert starts(Storage, SHARDS[0])[1] > 0
