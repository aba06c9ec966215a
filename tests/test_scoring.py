"""Metrics, their tokenizers and their intervals."""

import pytest
import sentencepiece

from lrmt.jobs.errors import InputError
from lrmt.jobs.scoring.error_rates import confusions
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.scoring.normalising import normalise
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


@pytest.mark.parametrize(
    ("text", "normalised"),
    [
        ("N’abana, 'Ɛyɛ'\tdɛ!\u00a0Mmaa.", "n'abana ɛyɛ dɛ mmaa"),
        ("नेपाली भाषा। छैन", "नेपाली भाषा छैन"),
        ("E\u0301-ko\u0323\u0301 50%", "é kọ́ 50"),
    ],
)
def test_the_normaliser_keeps_marks_and_inner_apostrophes(text, normalised):
    assert normalise(text) == normalised


def test_error_rates_pool_their_counts():
    references, outputs = ["Mmaa no ba.", "", "aane"], ["ma no", "eh", "aane"]
    assert [measure(name, outputs, references).value for name in ("wer", "cer")] == [75, 50]
    assert confusions("wer", outputs, references) == {("mmaa", "ma"): 1, ("ba", ""): 1, ("", "eh"): 1}
    with pytest.raises(InputError, match="no words"):
        measure("wer", outputs, ["", "…", " "])


def test_an_interval_is_as_wide_as_the_binomial_one():
    found = measure("wer", ["a"] * 280 + ["b"] * 120, ["a"] * 400)
    spread = 196 * (0.3 * 0.7 / 400) ** 0.5
    assert found.interval() == pytest.approx((30 - spread, 30 + spread), abs=0.6)
