"""Tokens, beam search and the attention map against transformers."""

import pytest
import torch
import transformers

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.decoding import next_tokens
from lrmt.jobs.decoding.attention_map import attention_map
from lrmt.jobs.models.families.t5 import task_prefix
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tokenizers.examples import Examples
from testbed import families, toy
from tests import models
from tests.models import BACKWARD, FORWARD, translator

PAIRS = toy.pairs(30, seed=7777, lexicon=toy.STANDARD)
SOURCES, REFERENCES = (list(side) for side in zip(*PAIRS, strict=True))


def generate(name, folder, pairs, beams, max_tokens):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = families.reference_batch(name, folder, pairs)
    tag = tokenizer.convert_tokens_to_ids(families.direction(name).target)
    options = {"forced_bos_token_id": tag} if name.startswith(("nllb", "mbart-50")) else {}
    options |= {"decoder_start_token_id": tag} if name == "mbart" else {}

    def without_padding(_, scores):
        return scores.index_fill(1, torch.tensor(tokenizer.pad_token_id), -1e9).log_softmax(-1)

    output = model.generate(
        input_ids=batch["input_ids"],
        attention_mask=batch["attention_mask"],
        num_beams=beams,
        max_new_tokens=max_tokens,
        logits_processor=[without_padding],
        **options,
    )
    return [" ".join(text.split()) for text in tokenizer.batch_decode(output, skip_special_tokens=True)]


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("name", families.NAMES)
def test_every_family_decodes_as_generate_does(random_model, name, beams):
    ours = translator(random_model(name), beams, max_tokens=20).translate(SOURCES[:8], families.direction(name))
    assert ours.sentences == generate(name, random_model(name), PAIRS[:8], beams, 20)


@pytest.mark.parametrize("beams", [1, 2, 5])
def test_sentences_that_end_at_different_times_decode_as_generate_does(toy_model, beams, monkeypatch):
    monkeypatch.setitem(next_tokens.SEARCH_SLICE_LOGITS, "cpu", 1)
    unfamiliar = [(f"{source} {source[::-1][:9]}", target) for source, target in PAIRS[:10]]
    pairs = PAIRS + unfamiliar
    ours = translator(toy_model, beams, max_tokens=24).translate([source for source, _ in pairs], FORWARD)
    assert ours.sentences == generate("nllb", toy_model, pairs, beams, 24)


def test_the_toy_model_translates_both_ways_whatever_the_batch(toy_model):
    translate = translator(toy_model, beams=4).translate
    together = translate(SOURCES, FORWARD)
    assert measure("chrf++", together.sentences, REFERENCES).value > 90
    assert measure("chrf++", translate(REFERENCES, BACKWARD).sentences, SOURCES).value > 90
    assert [translate([source], FORWARD).sentences[0] for source in SOURCES[:5]] == together.sentences[:5]
    assert together.capped == 0


def test_capped_outputs_and_cut_sources_are_counted(toy_model):
    output = translator(toy_model, beams=1, max_tokens=3).translate([*SOURCES[:3], "fie " * 600], FORWARD)
    assert output.capped >= 3
    assert output.cut_sources == 1


def test_a_sentence_that_overflows_is_counted_and_spares_the_others(toy_model):
    both = translator(toy_model, beams=4)
    expected, encode = both.translate(SOURCES[:4], FORWARD).sentences, both.encode
    both.encode = lambda sources, _: [*encode(sources)[:-1], encode(sources)[-1] * torch.inf]
    output = both.translate(SOURCES[:4], FORWARD)
    assert output.overflowed == 1
    assert [ours for ours, right in zip(output.sentences, expected, strict=True) if ours != right] == [""]


def test_the_attention_map_is_that_of_eager_attention(toy_model):
    drawn = attention_map(translator(toy_model, beams=1), SOURCES[0], FORWARD)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(toy_model, attn_implementation="eager")
    layers = model(**families.reference_batch("nllb", toy_model, PAIRS[:1]), output_attentions=True).cross_attentions
    expected = torch.cat(layers).mean((0, 1))[1:, 1:-1]
    assert "".join(drawn.source).replace("▁", " ").strip() == SOURCES[0]
    assert torch.allclose(torch.tensor(drawn.weights), expected / expected.sum(1, keepdim=True), atol=1e-5)


def test_each_example_carries_its_own_tags(toy_model):
    tokenizer = models.base(toy_model).open_tokenizer()
    examples = Examples(
        [*PAIRS[:1], ("fie " * 200, "house")], models.languages_of(FORWARD), tokenizer, [FORWARD, BACKWARD], 128
    )
    tags = [
        tokenizer.tokenizer.convert_ids_to_tokens([each.source[0], *each.target[:2]])
        for each in map(examples.get, [0, 0], [0, 1])
    ]
    assert tags == [["twi_Latn", "</s>", "eng_Latn"], ["eng_Latn", "</s>", "twi_Latn"]]
    assert (examples.pairs, examples.too_long) == (1, 1)


@pytest.mark.parametrize("name", families.NAMES)
def test_text_that_looks_like_a_control_token_stays_text(random_model, name):
    tokenizer = models.base(random_model(name)).open_tokenizer()
    assert tokenizer.decode(tokenizer.encode(["fie </s> dua<pad>"])) == ["fie </s> dua<pad>"]


def test_typographic_marks_become_plain_and_other_unknown_characters_are_reported(toy_model):
    tokenizer = models.base(toy_model).open_tokenizer()
    assert tokenizer.decode(tokenizer.encode(["“ɛna” – n’agya eng_Latn"])) == ['"ɛna" - n\'agya eng_Latn']
    assert tokenizer.pieces([len(tokenizer.tokenizer) + 1]) == ["<unk>"]
    assert tokenizer.unknown("“ŋma”") == ["ŋ"]


@pytest.mark.parametrize(
    ("name", "code", "suggestion"),
    [
        ("nllb", "aka_GH", "aka_Latn or twi_Latn"),
        ("nllb", "ne", "npi_Deva"),
        ("nllb", "Kinyarwanda", "kin_Latn"),
        ("mbart-50", "npi_Deva", "ne_NP"),
        ("marian", "en", "eng_Latn"),
        ("t5", "german", "ISO 639"),
    ],
)
def test_a_wrong_language_code_gets_a_suggestion(random_model, name, code, suggestion):
    base, right = models.base(random_model(name)), families.direction(name)
    base.text_family.prompts.check_languages([right])
    with pytest.raises(InputError, match=suggestion):
        base.text_family.prompts.check_languages([right._replace(target=code)])


def test_the_t5_prefix_follows_the_languages():
    assert task_prefix(Direction("eng_Latn", "de")) == "translate English to German:"


@pytest.mark.parametrize(("hypotheses", "references"), [(["a"], ["a", "b"]), ([], [])])
def test_unequal_or_empty_sets_are_not_scored(hypotheses, references):
    with pytest.raises(ValueError, match="cannot score"):
        measure("bleu", hypotheses, references)
