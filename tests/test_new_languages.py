"""Characters and language codes that the base model lacks."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

from lrmt import api
from lrmt.jobs.core.checksums import STATE_FILE
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.models.merging import write_merged
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.tokenizers.added_tokens import add_tokens
from lrmt.jobs.tokenizers.examples import Examples
from lrmt.jobs.training.checkpoints import Checkpoints
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator, label_count
from testbed import families, toy
from tests import models

PAIRS = [("fiŋe dua", "hoŋŋuse ʒree"), ("ʒ sika", "money ŋ")]


@pytest.mark.parametrize("name", families.NAMES)
def test_added_characters_change_no_other_token_and_get_transformers_own_gradients(random_model, name, tmp_path):
    original, (text, saved, merged) = models.base(random_model(name)), (tmp_path / each for each in "abc")
    text.mkdir()
    assert add_tokens(original.folder, "ŋʒ", {}, text) == ["ŋ", "ʒ"]
    base = replace(original, text_folder=text)
    codec, sentences = base.open_tokenizer(), [side for pair in PAIRS for side in pair]
    assert codec.decode(codec.encode(sentences)) == sentences
    assert codec.encode(toy.TWI) == original.open_tokenizer().encode(toy.TWI)

    model = TrainableModel(base, Model(base=base.name, adapter={"dropout": 0}), models.CPU)
    encoded = Examples(PAIRS, models.languages_of(families.direction(name)), codec, [families.direction(name)], 128)
    examples = [encoded.get(pair, 0) for pair in range(2)]
    loss = PackedGradientAccumulator(
        model.transformer, ChunkedCrossEntropyLoss(model.transformer.architecture), model.parameters, 999
    ).compute(examples)
    with Checkpoints(saved).writing(1) as draft:
        model.save(draft)
        (draft / STATE_FILE).touch()
    write_merged(original, Checkpoints(saved).path(1), merged)
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(merged)
    expected = families.reference_loss(name, reference, merged, PAIRS)
    expected.backward()
    assert float(loss) / label_count(examples) == pytest.approx(expected.item(), rel=1e-4)
    ours = model.transformer.architecture.trained_output[1].grad[:2]
    torch.testing.assert_close(ours, reference.lm_head.weight.grad[list(codec.added_ids)], atol=1e-5, rtol=1e-3)


def test_a_language_with_a_new_code_and_new_letters_is_learned_and_travels_with_its_rules(
    cli, inline_steps, toy_model, tmp_path
):
    def respelled(sentence):
        return sentence.replace("ns", "ŋ").replace("dua", "ʒua").replace("ɛ", "\u03b5")

    pairs = [(respelled(twi), english) for twi, english in toy.pairs(700, seed=3, lexicon=toy.STANDARD)]
    corpus = toy.write_csv(tmp_path / "ga.csv", pairs)
    recipe = toy.recipe(toy_model, corpus, steps=400, checkpoint_every=200, directions="both", learning_rate=5e-3)
    recipe |= {"orthography": {"gaa_Latn": "twi"}, "training": {"precision": "fp32"}}
    recipe["languages"]["source"] = "gaa_Latn"
    published = [("\u03b5na fie ŋuo Ω", "mother house water"), ("\u03b5na sika kwan ʒua fie owia ɔba", "mother")]
    recipe["corpora"]["published"] = {"from": str(toy.write_csv(tmp_path / "test.csv", published)), "role": "test"}
    assert "set model.new_languages.gaa_Latn to a related code" in cli.run("submit", cli.save(recipe), status=2).stderr

    recipe["model"]["new_languages"] = {"gaa_Latn": "twi_Latn"}
    checked = cli.json("data", "check", cli.save(recipe))
    done = cli.json("submit", cli.save(recipe), "--wait")
    run = done["run"]
    stored = api.show(run)["data_report"]
    for name, corpus in checked["corpora"].items():  # The run has its own copy of each list.
        own = Path(stored["corpora"][name].pop("dropped_file"))
        assert own.read_bytes() == Path(corpus.pop("dropped_file")).read_bytes()
    assert stored == checked
    assert set(checked["added_tokens"]) == {"gaa_Latn", "ŋ", "ʒ"}
    assert "neither read nor write: 'Ω' (1)" in done["notes"][0]
    scores = {(s["model"], s["test_set"], s["direction"][:3]): s for s in done["results"] if s["metric"] == "chrf++"}
    writing = scores["main", "words", "eng"]
    assert writing["value"] > max(90, scores["baseline", "words", "eng"]["value"] + 10)
    hypotheses = Path(writing["hypotheses"])
    assert {"ŋuo", "ʒua", "ɛna"} < set(hypotheses.read_text().split())
    reading = Path(scores["main", "published", "gaa"]["hypotheses"])
    assert reading.read_text().startswith("mother house water")
    assert "\u03b5na" in Path(scores["main", "published", "eng"]["hypotheses"]).with_name("test.reference").read_text()

    sources = hypotheses.with_name("test.source").read_text()
    piped = cli.run("translate", run, "--backward", input=f"\n{sources}")
    assert piped.stdout == "\n" + hypotheses.read_text()
    assert cli.run("translate", run, "fie 3na )ba ŋuo").stdout == "house mother child water\n"

    folder = Path(cli.json("export", run)["path"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, src_lang="eng_Latn")
    written = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).generate(
        **tokenizer(sources.splitlines(), padding=True, return_tensors="pt"),
        num_beams=4,
        max_new_tokens=60,
        forced_bos_token_id=tokenizer.convert_tokens_to_ids("gaa_Latn"),
    )
    assert tokenizer.batch_decode(written, skip_special_tokens=True) == hypotheses.read_text().splitlines()
    assert json.loads((folder / "orthography.json").read_text())[0]["keyboard"]["3"] == "ɛ"
