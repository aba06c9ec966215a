"""Trimmed and quantised exports, and the scores of what `export` wrote."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForSeq2SeqLM

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.exporting import export_scores, formats, whole_model
from lrmt.jobs.exporting.options import ExportOptions
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.merging import open_merged
from lrmt.jobs.models.run_vocabulary import kept_tokens
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import Parent
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer
from lrmt.jobs.tokenizers.trimming import save_trimmed
from testbed import miniature, toy
from tests.cards import from_card
from tests.exports import with_random_adapter

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")

# The base model knows all these words, and the run trains on none of them.
HELD_OUT_WORD = "zyzzyva"
IN_THE_RUNS_LETTERS = "kwame"
RUSSIAN = "дерево"


@pytest.fixture(scope="module")
def many_scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many-scripts")
    text = [side for pair in toy.pairs(50, 0) for side in pair]
    text += [f"{HELD_OUT_WORD} {IN_THE_RUNS_LETTERS} {RUSSIAN} नेपाली é ŋ Q 7 ? ।"] * 20
    miniature.save_random_model(folder, miniature.train_tokenizer(text, 400), **miniature.shape(16, 1, 2, 16))
    return folder


@pytest.fixture
def prepared_run(prepared, many_scripts, tmp_path):
    def prepare(name, rows):
        recipe = toy.recipe(many_scripts, toy.write_csv(tmp_path / f"{name}.csv", rows))
        recipe["corpora"]["words"]["holdout"] = {"dev": 0, "test": 0}
        for role in ("dev", "test"):
            held_out = [(f"{HELD_OUT_WORD} dua {role}", f"{HELD_OUT_WORD} tree {role}")]
            recipe["corpora"][role] = {"from": str(toy.write_csv(tmp_path / f"{role}.csv", held_out)), "role": role}
        spec = prepared(recipe, name)
        return TrainedModel(name, spec.recipe, spec.base(), spec.phase_folder("main") / "step-000001")

    return prepare


def kept_pieces(model, **size):
    tokenizer = TextTokenizer.restored(model.base.open_tokenizer().state(model.directions))
    return set(tokenizer.pieces(kept_tokens(model, tokenizer, **size)))


def test_the_kept_tokens_come_from_training_rows_and_the_runs_script(prepared_run):
    model = prepared_run("run", toy.pairs(60, 1))
    needed = kept_pieces(model, size=0)
    assert needed >= {"▁ɔkraman", "▁mother", "twi_Latn", "eng_Latn", "</s>", "<unk>", "é", "ŋ", "Q", "7", "?", "।"}
    assert needed.isdisjoint({f"▁{HELD_OUT_WORD}", f"▁{IN_THE_RUNS_LETTERS}", "д", "न", "npi_Deva"})
    filled = kept_pieces(model)
    assert filled >= needed | {f"▁{IN_THE_RUNS_LETTERS}"}
    assert filled.isdisjoint({f"▁{HELD_OUT_WORD}", f"▁{RUSSIAN}", "д"})
    assert len(kept_pieces(model, size=len(needed) + 5)) == len(needed) + 5


def test_an_ancestors_training_rows_count_while_they_last(prepared_run, tmp_path):
    earlier = prepared_run("earlier", [*toy.pairs(60, 1), (f"{IN_THE_RUNS_LETTERS} dua fie", "his tree house")])
    model = prepared_run("later", toy.pairs(60, 2))
    parent = Parent(run="earlier", model=earlier.recipe.model, checkpoint=str(earlier.checkpoint))
    child = model.recipe.model.model_copy(update={"parent": parent})
    model = replace(model, recipe=model.recipe.model_copy(update={"model": child}))
    assert f"▁{IN_THE_RUNS_LETTERS}" in kept_pieces(model, size=0)
    shutil.rmtree(tmp_path / "earlier")
    assert f"▁{IN_THE_RUNS_LETTERS}" not in kept_pieces(model, size=0)

    # Without any rows, only the language's code can say which script to keep.
    shutil.rmtree(tmp_path / "later/data")
    assert "▁ɔkraman" in kept_pieces(model) and "д" not in kept_pieces(model)
    with pytest.raises(InputError, match="no training rows in 'twi'"):
        recipe = model.recipe.model_copy(
            update={"languages": model.recipe.languages.model_copy(update={"source": "twi"})}
        )
        kept_tokens(replace(model, recipe=recipe), model.base.open_tokenizer())


def few_tokens(tokenizer):
    """Returns the tokens of two words, the single characters and Marian's tag."""
    pieces = tokenizer.text_pieces(as_target=True)
    spelling = {index for index, piece in pieces.items() if len(piece) == 1 or piece.startswith(">>")}
    return sorted(spelling.union(*tokenizer.encode(["ɔkraman", "mother", "translate Twi to English:"])))


def assert_spells_everything(whole, trimmed):
    @settings(max_examples=30, deadline=None, derandomize=True)
    @given(st.lists(st.sampled_from(toy.TWI + toy.ENGLISH) | st.text("aɛɔkmnrst", min_size=1), min_size=1, max_size=6))
    def check(words):
        for as_target in (False, True):
            (ids,) = trimmed.encode([" ".join(words)], as_target)
            assert trimmed.unknown_id not in ids
        assert trimmed.decode([ids]) == [" ".join(words)]

    check()
    assert len(trimmed.text_pieces(as_target=True)) < len(whole.text_pieces(as_target=True))
    assert trimmed.pieces(trimmed.encode(["mother ɔkraman"])[0]) == whole.pieces(whole.encode(["mother ɔkraman"])[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nllb-untied", "m2m-100", "mbart", "mbart-50", "marian", "t5"])
def test_a_trimmed_model_spells_everything_and_keeps_its_logits(random_model, tmp_path, monkeypatch, name):
    model = with_random_adapter(random_model, name, tmp_path)
    monkeypatch.setattr(whole_model, "kept_tokens", lambda _, tokenizer: few_tokens(tokenizer))
    for kind in ("merged", "ctranslate2"):
        formats.export_model(model, kind, [], tmp_path / kind, options=ExportOptions(trim_vocabulary=True))
    whole, trimmed = model.base.open_tokenizer(), BaseModel("trimmed", tmp_path / "merged").open_tokenizer()
    assert_spells_everything(whole, trimmed)

    def logits_by_piece(network, tokenizer):
        template = tokenizer.prompt_template(model.directions[0])
        source, target = tokenizer.encode(["ɔkraman mother", "mother"])
        inputs = [template.before_source + source + template.after_source], [template.decoder_prompt + target]
        logits = network(input_ids=torch.tensor(inputs[0]), decoder_input_ids=torch.tensor(inputs[1])).logits[0, -1]
        return dict(zip(tokenizer.pieces(range(len(logits))), logits.tolist(), strict=True))

    before = logits_by_piece(open_merged(model.base, model.checkpoint), whole)
    after = logits_by_piece(AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "merged"), trimmed)
    del after["<unk>"]  # The whole model's spare rows have this name too.
    assert after == pytest.approx({piece: before[piece] for piece in after}, abs=1e-4)
    merged, converted = (from_card(tmp_path / kind)["translate"]("dua fie") for kind in ("merged", "ctranslate2"))
    assert merged.split() == converted.split()


@pytest.mark.parametrize("vocabulary", ["joint", "separate"])
def test_a_trimmed_tokenizer_from_scratch_spells_everything(prepared, toy_corpus, tmp_path, vocabulary):
    base = prepared(toy.scratch_recipe(toy_corpus, {"vocabulary": vocabulary})).base()
    whole = base.open_tokenizer()
    model = TrainedModel("run", prepared(toy.scratch_recipe(toy_corpus), "other").recipe, base, tmp_path / "none")
    save_trimmed(whole, {*few_tokens(whole), *kept_tokens(model, whole, size=0)}, tmp_path / "trimmed")
    shutil.copy(base.folder / "config.json", tmp_path / "trimmed")
    trimmed = BaseModel("trimmed", tmp_path / "trimmed").open_tokenizer()
    assert_spells_everything(whole, trimmed)
    assert trimmed.decode(trimmed.encode([RUSSIAN], as_target=True)) == [RUSSIAN]  # It is spelt in bytes.


def chrf_scores(written):
    return [score for score in written["scores"] if score["metric"] == "chrf++"]


def test_a_small_export_reports_its_own_score_beside_the_checkpoints(studied, toy_model, tmp_path):
    written = studied.json("export", "long", "--int8", "--trim-vocabulary", "--output", tmp_path / "small")
    assert written["format"] == "ctranslate2"
    assert (tmp_path / "small/model.bin").stat().st_size < (toy_model / "pytorch_model.bin").stat().st_size / 2
    card = (tmp_path / "small/README.md").read_text().partition("## Scores of the run's checkpoint")[0]
    program = from_card(tmp_path / "small")
    assert program["model"].compute_type.startswith("int8")
    assert not [path for path in (tmp_path / "small").iterdir() if str(toy_model.parent).encode() in path.read_bytes()]
    recorded = [each for each in studied.json("results", "long", "--metric", "chrf++") if each["model"] == "main"]
    for function, score, own in zip(("translate", "translate_backward"), chrf_scores(written), recorded, strict=False):
        sources, references = (
            Path(own["hypotheses"]).with_name(name).read_text().splitlines()
            for name in ("test.source", "test.reference")
        )
        assert (score["rows"], score["checkpoint"]) == (len(sources), pytest.approx(own["value"]))
        by_program = measure("chrf++", list(map(program[function], sources)), references).value
        assert score["exported"] == pytest.approx(by_program, abs=0.3)
        assert score["exported"] == pytest.approx(score["checkpoint"], abs=3)
        assert f"| {score['exported']:.2f} | {score['checkpoint']:.2f} |" in card
    assert len(chrf_scores(written)) == 2


def test_a_fault_in_the_written_files_shows_in_the_exports_score(studied, tmp_path, monkeypatch):
    save = formats.save_whole_model

    def save_wrongly(network, folder):
        network.model.encoder.layer_norm.weight.data.zero_()
        save(network, folder)

    monkeypatch.setattr(formats, "save_whole_model", save_wrongly)
    written = studied.json("export", "long", "--to", "eng", "--score-rows", "10", "--output", tmp_path / "model")
    (score,) = chrf_scores(written)
    assert score["rows"] == 10
    assert score["exported"] < score["checkpoint"] - 30


def test_scoring_stops_when_its_time_is_up_and_says_so(studied, tmp_path, monkeypatch):
    monkeypatch.setattr(export_scores, "MOST_SECONDS", 0)
    printed = studied.run("export", "long", "--int8", "--output", tmp_path / "model").stdout
    assert printed.splitlines()[0] == str(tmp_path / "model")
    assert "16 of 41" in printed and "a random sample" in printed
    assert "| 16 of 41 |" in (tmp_path / "model/README.md").read_text()

    printed = studied.run("export", "long", "--score-rows", "0", "--output", tmp_path / "unscored").stdout
    assert "was not scored" in printed
    assert "These files have not been scored." in (tmp_path / "unscored/README.md").read_text()


def test_rows_that_were_trained_on_are_not_in_an_exports_score(tmp_path):
    texts = {"test.source": "a\nb\n", "test.reference": "one\ntwo\n", "main.txt": "one\nsix\n", "test.seen": "1\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    way = Direction("twi", "eng")
    recorded = {"model": "main", "test_set": "words", "test_set_hash": "0", "direction": way.name}
    recorded |= {"hypotheses": str(tmp_path / "main.txt"), "details": {"seen_rows": 1}}
    score, _ = export_scores.score_export(lambda: lambda sources, _: ["two"] * len(sources), [way], [recorded], None)
    assert (score.rows, score.exported, score.checkpoint) == (1, 100, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format merged --int8", "--int8 goes with --format ctranslate2 or argos"),
        ("--format tensorboard --int8", "--int8 goes with"),
        ("--format adapter --trim-vocabulary", "--trim-vocabulary goes with"),
        ("--format argos --push-to-hub me/model", "is one file"),
    ],
)
def test_an_option_that_a_format_cannot_take_is_refused(studied, tmp_path, options, message):
    refusal = studied.run("export", "long", *options.split(), "--output", tmp_path / "out/model", status=2)
    assert message in refusal.stderr
    assert not (tmp_path / "out").exists()
