"""Model folders as they really come: sharded, incomplete, damaged, or with files that say little."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.exporting.formats import export_model
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.merging import open_trained
from lrmt.jobs.models.pretrained import open_pretrained
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
from lrmt.jobs.steps.contract import StepSpec, run_step
from testbed import families, sharding, toy
from testbed.sharding import INDEX, SHARDS
from tests import models


@pytest.fixture
def sharded(random_model, tmp_path):
    return sharding.shard(random_model("m2m-100"), tmp_path / "sharded")


def weights(folder):
    return open_trained(models.base(folder), None)[0].state_dict()


def copy_without(folder, copy, unwanted):
    shutil.copytree(folder, copy, dirs_exist_ok=True)
    saved = load_file(folder / "model.safetensors")
    save_file({name: tensor for name, tensor in saved.items() if name != unwanted}, copy / "model.safetensors")
    return copy


def test_shards_load_as_the_whole_file_does(sharded, random_model):
    torch.testing.assert_close(weights(sharded), weights(random_model("m2m-100")), rtol=0, atol=0)


@pytest.mark.parametrize("file", [SHARDS[1], INDEX])
def test_a_folder_that_lacks_a_shard_or_its_index_is_refused(sharded, file):
    (sharded / file).unlink()
    assert BaseModel("model", sharded).weight_files == []
    with pytest.raises(InputError, match=f"lacks {file};"):
        models.base(sharded)


@pytest.mark.parametrize("file", [SHARDS[1], INDEX, "model.safetensors"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_that_was_copied_in_part_is_refused(sharded, random_model, file, share):
    content = ((sharded if file in (*SHARDS, INDEX) else random_model("nllb")) / file).read_bytes()
    (sharded / file).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=r"(?i)copy .* again"):
        weights(sharded)


def test_a_folders_revision_is_what_stored_runs_have(tmp_path):
    names = ["config.json", "tokenizer.json", "model.safetensors", "model.fp32-1.safetensors", "pytorch_model.bin"]
    for name in names:
        files.write_json(tmp_path / name, {"name": name})
    in_version_0_3_0 = "sha256:51c12a6eaf82b26c1c349cfa70dd40aa54cdcd6d74cb3c3629daebac1f016e0f"
    assert models.base(tmp_path).revision() == in_version_0_3_0


@pytest.mark.parametrize("name", families.NAMES)
def test_a_translator_that_lacks_a_weight_is_refused(random_model, name, tmp_path):
    saved = sorted(load_file(random_model(name) / "model.safetensors"))
    tables = [each for each in saved if each.endswith(("shared.weight", "lm_head.weight"))]
    for unwanted in [*tables, next(each for each in saved if "encoder" in each and "norm" in each)]:
        with pytest.raises(InputError, match=f"no weights for .*{unwanted}"):
            weights(copy_without(random_model(name), tmp_path / unwanted, unwanted))


def test_a_t5_with_an_output_layer_of_its_own_does_not_borrow_its_embedding(random_model, tmp_path):
    """Flan-T5's config.json says that its tables are not tied."""
    folder = copy_without(random_model("t5-gated"), tmp_path / "flan", "lm_head.weight")
    files.write_json(folder / "config.json", files.read_json(folder / "config.json") | {"tie_word_embeddings": False})
    with pytest.raises(InputError, match=r"no weights for lm_head.weight"):
        weights(folder)


def test_weights_of_another_size_are_refused(random_model, tmp_path):
    config = shutil.copytree(random_model("nllb"), tmp_path / "model") / "config.json"
    files.write_json(config, files.read_json(config) | {"encoder_ffn_dim": 96})
    with pytest.raises(InputError, match=r"sizes in its config.json: model.encoder.layers.0.fc1.bias"):
        weights(config.parent)


def test_a_speech_model_may_lack_only_what_is_not_learned(speech_model, tmp_path):
    def opened(folder):
        return open_pretrained(BaseModel("model", folder).family, folder)

    assert not opened(speech_model("base")).wav2vec2.masked_spec_embed.any()
    assert opened(speech_model("xls-r")).masked_spec_embed.any()
    with pytest.raises(InputError, match=r"no weights for lm_head.bias"):
        opened(copy_without(speech_model("base"), tmp_path / "a", "lm_head.bias"))

    config = transformers.WhisperConfig(d_model=12, encoder_layers=1, decoder_layers=1)
    whisper = transformers.WhisperForConditionalGeneration(config)
    whisper.save_pretrained(folder := tmp_path / "whisper")
    computed = opened(copy_without(folder, tmp_path / "b", "model.encoder.embed_positions.weight"))
    torch.testing.assert_close(computed.state_dict(), whisper.state_dict())
    with pytest.raises(InputError, match=r"no weights for model.decoder.embed_positions.weight"):
        opened(copy_without(folder, tmp_path / "c", "model.decoder.embed_positions.weight"))


@pytest.mark.slow
def test_m2m_100_keeps_its_language_codes_when_a_corpus_has_a_new_character(random_model, tmp_path, monkeypatch):
    folder = random_model("m2m-100")
    pairs = [(source.replace("ns", "ŋ"), target) for source, target in toy.pairs(120, seed=3)]
    recipe = toy.recipe(folder, toy.write_csv(tmp_path / "words.csv", pairs), steps=2)
    recipe |= {"languages": {"source": "yo", "target": "en"}, "decoding": {"max_tokens": 8, "beams": 1}}
    spec = StepSpec(parse_recipe(recipe), tmp_path / "run", tmp_path / "cache")
    prepared = run_step("prepare", spec, Reporter())
    assert prepared.facts["data_report"]["added_tokens"] == []
    assert any("neither read nor write: 'ŋ'" in note for note in prepared.notes)
    run_step("train_phase", replace(spec, phase="main"), Reporter())

    trained = TrainedModel("run", spec.recipe, spec.base(), best_checkpoint(spec, "main").path)
    original = transformers.AutoTokenizer.from_pretrained(folder, src_lang="yo")
    translations = set()
    for kind in ("merged", "adapter", "ctranslate2"):
        export_model(trained, kind, [], exported := tmp_path / kind)
        tokenizer = transformers.AutoTokenizer.from_pretrained(exported, src_lang="yo")
        assert tokenizer(pairs[0][0]) == original(pairs[0][0])
        assert tokenizer.get_lang_id("en") == original.get_lang_id("en")
        program = (exported / "README.md").read_text().split("```python")[1].split("```")[0]
        monkeypatch.chdir(exported)
        exec(program.replace(f"base = {folder.name!r}", f"base = {str(folder)!r}"), namespace := {})
        translations.add(namespace["translate"](pairs[0][0]))
    assert len(translations) == 1
    settings = files.read_json(tmp_path / "merged/generation_config.json")
    assert settings["forced_bos_token_id"] == original.get_lang_id("en")


# bitsandbytes is made to believe that this CPU has AVX512-BF16, and `kernels` fetches nothing but says what was asked.
# Each use must be the first to import bitsandbytes, so each runs in a fork.
_WATCHING_FOR_KERNELS = """
import ctypes, os, sys, kernels, torch
from pathlib import Path
ctypes.CDLL.has_avx512bf16_cpu = lambda _: True
kernels.get_kernel = lambda name, **_: print("fetched", name, flush=True)
from lrmt.jobs.models.placement import Nf4Linear
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.training.optimizer import Optimizer
from tests import models
uses = {
    "nf4": lambda: Nf4Linear(torch.ones(64, 64), None),
    "adam": lambda: Optimizer([torch.nn.Parameter(torch.ones(2))], Phase(name="a", corpus="a"), models.CPU, bits=8),
    "lora": lambda: models.trainable(Path(sys.argv[1]), adapter={}),
}
assert "bitsandbytes" not in sys.modules
for name, use in uses.items():
    if child := os.fork():
        os.waitpid(child, 0)
        continue
    use()
    assert sys.modules["kernels"] is kernels
    assert sys.modules["bitsandbytes.backends.cpu.ops"].gemm_4bit_forward_kernel is None
    print(name, flush=True)
    os._exit(0)
"""


@pytest.mark.slow
def test_bitsandbytes_fetches_no_native_code_for_nf4_8_bit_adam_or_lora(random_model, request):
    command = [sys.executable, "-W", "ignore:This process:DeprecationWarning", "-c", _WATCHING_FOR_KERNELS]
    done = subprocess.run([*command, random_model("nllb")], capture_output=True, text=True, cwd=request.config.rootpath)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["nf4", "adam", "lora"], "")
