"""The registry of model families, and what it takes to add one."""

import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from transformers.activations import ACT2FN

from lrmt import api
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models import families as registry
from lrmt.jobs.models import inference_cache
from lrmt.jobs.models.architecture import Architecture, Attention, FeedForward, Layer, Rows, Stack
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.bart_layers import BartStyleFamily
from lrmt.jobs.models.families.t5 import T5
from lrmt.jobs.models.families.text_base import Prompts
from lrmt.jobs.models.loading import load_for_scoring
from lrmt.jobs.models.packing import pack
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.models import Lora
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.tokenizers.text_tokenizer import PromptTemplate
from testbed import families, miniature, toy
from tests import homes, models
from tests.cards import from_card


class Bart(BartStyleFamily):
    """With `TargetCode`, this is all that a module in jobs/models/families would hold."""

    model_type = "bart"
    norm_first = False
    normalises_embeddings = True
    ctranslate2_loader = "BartLoader"

    @property
    def prompts(self):
        return TargetCode(self.files)


class TargetCode(Prompts):
    """The source begins with the first letters of the target language's code, as plain text."""

    def source_prefix(self, tokenizer, direction):
        return direction.target[:3] + ":"

    def template(self, tokenizer, direction):
        (prefix,) = tokenizer.encode([self.source_prefix(tokenizer, direction)])
        return PromptTemplate(prefix, [tokenizer.end], [self.decoder_start(tokenizer)])

    def check_directions(self, directions, new_languages):
        pass


@pytest.fixture
def register(monkeypatch):
    return lambda family: monkeypatch.setattr(registry, "FAMILIES", [*registry.FAMILIES, family])


@pytest.mark.slow
def test_a_family_that_is_defined_in_one_place_trains_translates_and_exports(register, random_model, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(random_model("t5"))
    ids = {"pad_token_id": 0, "decoder_start_token_id": 0, "eos_token_id": 1, "forced_eos_token_id": None}
    sizes = miniature.shape(64, 1, 4, 128) | {"vocab_size": len(tokenizer), "dropout": 0.0, "init_std": 0.1}
    torch.manual_seed(0)
    transformers.BartForConditionalGeneration(transformers.BartConfig(**ids, **sizes)).save_pretrained(
        tmp_path / "bart"
    )
    tokenizer.save_pretrained(tmp_path / "bart")
    corpus = toy.write_csv(tmp_path / "words.csv", toy.pairs(400, seed=1))
    recipe = toy.recipe(tmp_path / "bart", corpus, steps=150, checkpoint_every=150, learning_rate=5e-3)
    recipe["model"]["adapter"] = "none"
    recipe |= {"training": {"precision": "fp32"}, "decoding": {"beams": 1, "max_tokens": 20}}
    with pytest.raises(InputError, match="is of type 'bart'; use one of m2m_100, mbart, marian, t5, or set"):
        homes.queue_only(recipe, tmp_path)

    register(Bart)
    run = homes.train(recipe, tmp_path)
    chrf = {each["model"]: each["value"] for each in api.results([run]) if each["metric"] == "chrf++"}
    assert chrf["main"] > chrf["baseline"] + 30, chrf
    sources = [source for source, _ in toy.pairs(5, seed=2)]
    translations = api.translator(run)(sources)
    for kind in ("merged", "ctranslate2"):
        program = from_card(api.export(run, tmp_path / kind, kind)["path"])
        assert [program["translate"](source) for source in sources] == translations


def test_a_special_case_takes_only_the_models_that_it_recognises(register, random_model):
    class Special(T5):
        @classmethod
        def recognises(cls, files):
            return super().recognises(files) and files.config["feed_forward_proj"] == "gated-gelu"

    register(Special)
    assert type(models.base(random_model("t5-gated")).family) is Special
    assert type(models.base(random_model("t5")).family) is T5


def test_a_model_of_the_other_task_is_refused(tmp_path):
    files.write_json(tmp_path / "config.json", {"model_type": "whisper"})
    with pytest.raises(InputError, match="'whisper'; use one of m2m_100, mbart, marian, t5, or set `task: speech`"):
        BaseModel("model", tmp_path).open_tokenizer()
    files.write_json(tmp_path / "config.json", {"model_type": "t5"})
    with pytest.raises(InputError, match="'t5'; use wav2vec2 or whisper"):
        assert BaseModel("model", tmp_path).speech_family


def test_only_a_model_from_scratch_is_not_pretrained(tmp_path):
    assert not BaseModel.from_scratch(tmp_path).is_pretrained
    assert BaseModel.from_scratch(tmp_path).download_bytes == 0
    assert BaseModel("scratch", tmp_path, commit="on the hub").is_pretrained


@pytest.mark.slow
def test_the_families_are_imported_without_the_large_libraries():
    program = "import sys, lrmt.jobs.models.base_model; print(*{'torch', 'transformers', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", families.NAMES)
def test_a_familys_shape_counts_the_weights_of_its_layers_and_of_lora(random_model, name):
    base = models.base(random_model(name))
    whole = models.trainable(base.folder, adapter=None)
    assert base.shape.layer_weights == sum(each.numel() for each in whole.layer_matrices if min(each.shape) > 4)
    lora = Lora(targets=["all-linear"], rank=1)
    adapted = models.trainable(base.folder, adapter=lora)
    planned = sum(count * (inputs + outputs) for count, inputs, outputs in base.family.lora_shapes(lora))
    assert planned == sum(each.numel() for each in adapted.parameters)


def test_a_decoder_only_model_runs_on_packed_rows_as_transformers_runs_it(random_model):
    examples = models.examples(random_model("t5"), toy.pairs(12, seed=5))
    sizes = {"hidden_size": 32, "ffn_dim": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    torch.manual_seed(0)
    model = transformers.OPTForCausalLM(transformers.OPTConfig(vocab_size=80, init_std=0.2, **sizes)).eval()

    def layer(module):
        own = module.self_attn
        attention = Attention(module.self_attn_layer_norm, own.q_proj, own.k_proj, own.v_proj, own.out_proj)
        return Layer(attention, None, FeedForward(module.final_layer_norm, module.fc1, torch.relu, "relu", module.fc2))

    modules = model.model.decoder
    decoder = Stack(
        layers=[layer(module) for module in modules.layers],
        layer_parameters=list(modules.layers.parameters()),
        heads=4,
        tokens=Rows(modules.embed_tokens),
        positions=Rows(modules.embed_positions, offset=2),
        final_norm=modules.final_layer_norm,
    )
    architecture = Architecture(None, decoder, True, 8**-0.5, model.lm_head, Rows(model.lm_head))
    batch = pack(examples)
    hidden = Transformer(architecture, torch.float32).forward(batch)
    for number, example in enumerate(examples, 1):
        expected = model.model(torch.tensor(example.target[None, :-1])).last_hidden_state[0]
        torch.testing.assert_close(hidden[batch.target[2].flatten() == number], expected, atol=1e-4, rtol=0)
    shape = ModelShape(width=32, attention_width=32, heads=4, feed_forward=48, decoder_layers=2)
    assert shape.weights == sum(each.numel() for each in architecture.layer_parameters if each.ndim == 2)


@pytest.mark.parametrize("name", inference_cache.ACTIVATIONS)
def test_the_inference_cache_has_transformers_activations(name):
    inputs = torch.linspace(-12, 12, 97)
    torch.testing.assert_close(inference_cache.ACTIVATIONS[name](inputs), ACT2FN[name](inputs))


def test_the_inference_cache_refuses_an_activation_that_it_lacks(random_model, tmp_path):
    config = shutil.copytree(random_model("t5"), tmp_path / "model") / "config.json"
    files.write_json(config, files.read_json(config) | {"feed_forward_proj": "mish", "dense_act_fn": "mish"})
    transformer = load_for_scoring(models.base(config.parent), None, models.CPU)
    with pytest.raises(InputError, match=r"MishActivation.* is not supported here; use `export`"):
        inference_cache.serialize(transformer, {}, tmp_path / "cache")
    assert not (tmp_path / "cache").exists()
