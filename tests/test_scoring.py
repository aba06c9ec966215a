"""BLEU's tokenizer."""

import pytest
import sentencepiece

from tests import toy


@pytest.fixture
def spbleu_recipe(cli, toy_corpus, tmp_path):
    cli.environment["SACREBLEU"] = str(tmp_path / "sacrebleu")
    return cli.save(toy.scratch_recipe(toy_corpus, steps=4) | {"scoring": {"tokenizer": "flores200"}})


def test_a_tokenizer_that_cannot_be_fetched_is_refused_at_submit(cli, spbleu_recipe, tmp_path):
    (tmp_path / "sacrebleu").write_text("a file, so that nothing can be downloaded into it")
    assert "cannot get its flores200 model" in cli.run("submit", spbleu_recipe, status=2).stderr
    assert cli.json("runs") == []


def test_the_signature_names_the_tokenizer(cli, spbleu_recipe, toy_corpus, tmp_path):
    (models := tmp_path / "sacrebleu/models").mkdir(parents=True)
    with (models / "flores200sacrebleuspm").open("wb") as stand_in:
        sentencepiece.SentencePieceTrainer.train(input=toy_corpus, model_writer=stand_in, vocab_size=40, minloglevel=2)
    scores = cli.json("submit", spbleu_recipe, "--wait")["results"]
    assert {"tok:flores200" in each["signature"] for each in scores if each["metric"] == "bleu"} == {True}
