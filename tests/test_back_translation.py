"""Text in one language, the `generate` step that translates it, and word lists."""

import textwrap

import openpyxl
import pytest

from lrmt import api
from lrmt.jobs.core.errors import LrmtError, Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data.generated import generated_file, open_generated, sentences_of
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.recipes.translation import TranslationRecipe
from lrmt.jobs.recipes.validation import validated
from lrmt.jobs.steps import generate
from lrmt.jobs.steps.contract import run_step
from lrmt.jobs.tasks.translation.phase_data import PhaseData
from lrmt.jobs.tasks.translation.predictor import TranslationPredictor
from testbed import toy
from tests import homes

STORIES = toy.pairs(60, seed=5, lexicon=toy.STANDARD)


def with_stories(recipe, folder, lines=None, **corpus):
    """Adds English text to a recipe from Twi to English, and makes its last phase train on that too."""
    path = folder / "stories.txt"
    path.write_text("\n".join(lines or [english for _, english in STORIES]), encoding="utf-8")
    recipe["corpora"]["stories"] = {"from": str(path), "language": "eng_Latn"} | corpus
    recipe["phases"][-1] |= {"corpus": ["words", "stories"], "batch_tokens": None, "batch_size": 16}
    return recipe


def generated(spec):
    return open_generated(generated_file(spec.phase_folder(spec.phase), "stories"))


def phase_data(spec, **generated_parts):
    inputs = spec.inputs(Reporter())
    tokenizer = inputs.base.open_tokenizer()
    phase = spec.recipe.phases[0]
    return PhaseData(spec.recipe, phase, inputs.corpora, tokenizer, inputs.base, generated=generated_parts), tokenizer


def test_text_in_one_language_is_read_from_any_kind_of_file(tmp_path):
    lines = ['The dog ran, and "the sun" rose. It was late.', "", "Water is life."]
    (tmp_path / "a.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    toy.write_csv(tmp_path / "one.csv", [[line] for line in lines], ["text"])
    toy.write_csv(tmp_path / "two.csv", list(enumerate(lines)), ["id", "text"])
    book = openpyxl.Workbook()
    for line in ["text", *lines]:
        book.active.append([line])
    book.save(tmp_path / "one.xlsx")

    def read(name, columns=None):
        return [text for text, _ in api.read_pairs([str(tmp_path / name)], columns, language="eng_Latn")]

    sentences = [lines[0], lines[2]]
    assert read("a.txt") == sentences
    for table in ("one.csv", "two.csv", "one.xlsx"):
        assert read(table, ["text"]) == sentences
        with pytest.raises(api.InputError, match="name a table's column"):
            read(table)


def test_held_out_text_is_found_in_paragraphs_and_in_wrapped_lines(prepared, toy_model, toy_corpus, tmp_path):
    held_out = ["Who came? Kofi did.", "The farmer carried his yams to the market before the sun rose."]
    kept = "A hunter walked along the road for many days and found nothing to eat there. " * 3 + "He went home."
    paragraphs = [held_out[0], f"{kept} {held_out[1]} Then it rained all day.", kept]
    recipe = toy.recipe(toy_model, toy_corpus)
    test = toy.write_csv(tmp_path / "test.csv", zip(["Hena bae?", "Okuafo no kɔe."], held_out, strict=True))
    recipe["corpora"]["test"] = {"from": str(test), "role": "test"}
    for name, lines in {
        "whole": paragraphs,
        "wrapped": [textwrap.fill(each, 45) + "\n" for each in paragraphs],
    }.items():
        spec = prepared(with_stories(recipe, tmp_path, lines), name)
        part = spec.corpora(Reporter())["stories"].parts["train"]
        assert list(part.read()) == [(kept, kept)]
        assert len(list(sentences_of(part, "eng_Latn"))) == 4


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ({}, "no earlier phase trains eng_Latn-twi_Latn"),
        ({"language": "en"}, "no other corpus is in 'en'"),
        ({"holdout": {"test": 5}}, "no translations to score"),
        ({"translated_by": "some-run"}, "run:ID"),
    ],
)
def test_text_that_cannot_be_translated_is_refused(tmp_path, corpus, message):
    with pytest.raises(api.InputError, match=message):
        validated(TranslationRecipe, with_stories(toy.scratch_recipe("pairs.csv"), tmp_path, **corpus))


def test_the_base_model_translates_the_text_and_its_pairs_are_tagged(prepared, toy_model, toy_corpus, tmp_path):
    spec = prepared(with_stories(toy.recipe(toy_model, toy_corpus), tmp_path))
    run_step("generate", spec, Reporter())
    pairs = list(generated(spec).read())
    assert len(pairs) > 50
    assert len(set(pairs) & set(STORIES)) > 0.9 * len(pairs)

    data, tokenizer = phase_data(spec, stories=generated(spec))
    real, synthetic = (tokenizer.pieces(examples.get(0, 0).source) for examples in data.train)
    tag = tokenizer.pieces(tokenizer.generated_tag)
    assert synthetic[: 1 + len(tag)] == ["twi_Latn", *tag]
    assert real[1 : 1 + len(tag)] != tag


def test_faulty_and_held_out_translations_are_dropped(prepared, toy_model, toy_corpus, tmp_path, monkeypatch):
    held_out = sorted(
        prepared(toy.recipe(toy_model, toy_corpus), "plain").corpora(Reporter())["words"].parts["test"].read()
    )
    outputs = {
        "A good one.": "fie dua",
        "An empty one.": "",
        "A copied one.": "a copied one",
        "A looping one.": "fie dua fie dua fie dua fie dua",
        "A leaked one.": held_out[0][0].capitalize() + ".",
    }
    spec = prepared(with_stories(toy.recipe(toy_model, toy_corpus), tmp_path, [*outputs, held_out[1][1]]))

    def predict(_self, _checkpoint, sources, *_):
        return Hypotheses([outputs[each] for each in sources], 0, 0, 0)

    monkeypatch.setattr(TranslationPredictor, "predict", predict)
    facts = run_step("generate", spec, Reporter()).facts["generated"]["stories"]
    assert list(generated(spec).read()) == [("fie dua", "A good one.")]
    assert facts["dropped"] == {"empty": 1, "copied": 1, "looping": 1, "leaked": 1}

    spec = prepared(with_stories(toy.recipe(toy_model, toy_corpus), tmp_path, ["An empty one."]), "useless")
    with pytest.raises(LrmtError, match="none of the translations of 'stories' is fit"):
        run_step("generate", spec, Reporter())


def test_a_stopped_step_goes_on_from_its_last_chunk(prepared, toy_model, toy_corpus, tmp_path, monkeypatch):
    class Stopper(Reporter):
        saved = 0

        def work_saved(self):
            self.saved += 1

        def stop_requested(self):
            return self.saved == 3

    monkeypatch.setattr(generate, "CHUNK_ROWS", 16)
    recipe = with_stories(toy.recipe(toy_model, toy_corpus), tmp_path)
    unbroken, stopped = prepared(recipe, "unbroken"), prepared(recipe, "stopped")
    result = run_step("generate", unbroken, Reporter())
    with pytest.raises(Stopped):
        run_step("generate", stopped, Stopper())
    assert run_step("generate", stopped, resumed := Stopper()) == result
    assert resumed.saved == 1
    assert generated(stopped).sha256 == generated(unbroken).sha256


@pytest.mark.slow
def test_each_phase_translates_with_the_one_before_and_a_later_run_can_name_it(cli, inline_steps, toy_corpus, tmp_path):
    recipe = toy.scratch_recipe(toy_corpus, steps=200, directions="backward", checkpoint_every=200, augment=False)
    recipe["phases"].append(
        recipe["phases"][0] | {"name": "more", "directions": "forward", "steps": 4, "learning_rate": 1e-4}
    )
    recipe = with_stories(recipe, tmp_path)
    forecast = cli.json("submit", cli.save(recipe), "--dry-run")["forecast"]
    assert [step["kind"] for step in forecast["steps"]] == ["train_phase", "generate", "train_phase", "evaluate"]
    teacher = cli.json("submit", cli.save(recipe), "--wait")["run"]
    (step,) = [step for step in api.show(teacher)["steps"] if step["kind"] == "generate"]
    assert (step["phase"], step["facts"]["generated"]["stories"]["translated_by"]) == ("more", "main, step-000200")
    in_dialect = {english: twi for twi, english in toy.DIALECT.items()}
    pairs = list(generated(homes.spec_of(teacher)).read())
    assert sum(twi.split() == [in_dialect[word] for word in english.split()] for twi, english in pairs) > 30

    student = with_stories(toy.scratch_recipe(toy_corpus, steps=2), tmp_path, translated_by=f"run:{teacher}")
    student["corpora"]["words"]["holdout"] = {"dev": 20, "test": 30, "seed": 9}
    student["seed"] = 9
    run = cli.json("submit", cli.save(student), "--wait")["run"]
    assert len(set(generated(homes.spec_of(run)).read()) & set(pairs)) > 30
    # The student asked for other test rows, but those would be ones that its teacher has trained on.
    assert not homes.rows_of(run)["test"] & homes.rows_of(teacher)["train"]
    assert "builds on" in cli.run("delete", teacher, status=2).stderr


def test_a_word_list_joins_every_phase_of_its_languages(prepared, toy_corpus, tmp_path):
    recipe = toy.scratch_recipe(toy_corpus, directions="both", batch_tokens=None, batch_size=20, steps=None, epochs=1)
    held_out = next(prepared(recipe, "plain").corpora(Reporter())["words"].parts["test"].read())
    entries = [("akokɔ", "chicken"), ("piano", "piano"), held_out]
    recipe["corpora"]["list"] = {"from": str(toy.write_csv(tmp_path / "list.csv", entries)), "role": "lexicon"}
    data, tokenizer = phase_data(prepared(recipe))
    examples = [example for step in range(data.sampler.steps) for example in data.update(step)]
    seen = {tuple(tokenizer.decode([example.source.tolist(), example.target.tolist()])) for example in examples}
    assert {("akokɔ", "chicken"), ("chicken", "akokɔ"), ("piano", "piano")} <= seen
    assert held_out not in seen
    assert len(seen) == 2 * 550 + 3
