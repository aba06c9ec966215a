"""Argos packages, installed and run by the real `argostranslate`."""

import socket
import unicodedata
import zipfile
from pathlib import Path

import ctranslate2
import pytest

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.exporting.argos_package import PackageTranslator, language_codes
from lrmt.jobs.exporting.argos_sentences import SentenceSplitter
from lrmt.jobs.exporting.ctranslate2_model import target_prefix
from lrmt.jobs.exporting.formats import export_model
from lrmt.jobs.exporting.options import ExportOptions
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED, SentenceRules
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
from lrmt.jobs.steps.contract import run_step
from testbed import toy
from tests.exports import with_random_adapter

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Recommended")]


@pytest.fixture(scope="module")
def argos(tmp_path_factory):
    """The library, which makes its folders as it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("argos")))
        patch.setenv("ARGOS_INTRA_THREADS", "1")
        patch.setenv("KMP_DUPLICATE_LIB_OK", "True")  # The import sets this, and so it is removed again afterwards.
        import argostranslate.translate

        yield argostranslate


@pytest.fixture
def install(argos, monkeypatch):
    """Installs a package over any earlier one, and returns a function that translates with it."""

    def refuse(*_):
        raise AssertionError("Argos tried to use the network")

    def install(path, source, target):
        monkeypatch.setattr(socket, "getaddrinfo", refuse)
        argos.translate.installed_translates.clear()  # The library keeps a loaded model until its process ends.
        argos.package.install_from_path(path)
        return lambda text: argos.translate.translate(text, source, target)

    return install


def test_a_run_on_nllb_scores_in_argos_what_export_reported(studied, install, tmp_path):
    done = studied.run("export", "long", "--format", "argos", "--output", tmp_path / "twi", "--score-rows", "0")
    assert "holds one direction, and this one leaves out eng_Latn-twi_Latn" in done.stderr
    translate = install(tmp_path / "twi.argosmodel", "tw", "en")
    assert translate("dua owia sika\n\nɔkraman kwan dua") == "tree sun money\n\ndog road tree"
    assert translate("dua owia εna") == translate("dua owia ɛna")  # The first has a Greek epsilon.

    options = ["--backward", "--trim-vocabulary", "--output", tmp_path / "back.argosmodel"]
    written = studied.json("export", "long", "--format", "argos", *options)
    score = written["scores"][0]
    recorded = next(each for each in studied.json("results", "long") if each["direction"] == score["direction"])
    sources, references = (
        Path(recorded["hypotheses"]).with_name(name).read_text().splitlines()
        for name in ("test.source", "test.reference")
    )
    translate = install(written["path"], "en", "tw")
    assert measure("chrf++", list(map(translate, sources)), references).value == pytest.approx(score["exported"])
    # Argos's search ends a translation early where the model is unsure, so it scores less than the checkpoint.
    assert score["exported"] > 65
    assert sorted(path.name for path in tmp_path.glob("*.argosmodel")) == ["back.argosmodel", "twi.argosmodel"]


def test_a_model_from_scratch_translates_paragraphs_offline(prepared, install, tmp_path):
    def as_sentence(words):
        return f"{words.replace('fie', 'fié')}."

    pairs = [(as_sentence(source), as_sentence(target)) for source, target in toy.pairs(600, 5)]
    corpus = toy.write_csv(tmp_path / "words.csv", pairs[20:])
    shape = {"norm": "pre", "vocabulary": "separate"}
    recipe = toy.scratch_recipe(corpus, shape, steps=140, checkpoint_every=140, learning_rate=6e-3)
    spec = prepared(recipe | {"training": {"precision": "fp32"}, "decoding": {"beams": 1, "length_reward": 0}})
    run_step("train_phase", spec, Reporter())
    model = TrainedModel("run", spec.recipe, spec.base(), best_checkpoint(spec, "main").path)
    export_model(model, "argos", [], tmp_path / "model.argosmodel")

    translate = install(tmp_path / "model.argosmodel", "tw", "en")
    sources, references = zip(*pairs[:20], strict=True)
    outputs = list(map(translate, sources))
    assert measure("chrf++", outputs, references).value > 75
    paragraph = " ".join(sources)
    assert translate(paragraph) == " ".join(outputs)
    assert translate(unicodedata.normalize("NFD", paragraph)) == " ".join(outputs)
    with zipfile.ZipFile(tmp_path / "model.argosmodel") as archive:
        archive.extractall(tmp_path)
    assert PackageTranslator(model, tmp_path / "lrmt-jobs-tw_en")([paragraph], model.directions[0]) == [
        " ".join(outputs)
    ]


@pytest.mark.parametrize("name", ["marian", "m2m-100", "mbart-50"])
def test_argos_gives_each_family_its_prompt(random_model, install, tmp_path, name):
    model = with_random_adapter(random_model, name, tmp_path)
    export_model(model, "argos", [], tmp_path / "model.argosmodel")
    export_model(model, "ctranslate2", [], tmp_path / "converted", options=ExportOptions(int8=True))
    direction, tokenizer = model.directions[0], model.base.open_tokenizer()
    template = tokenizer.prompt_template(direction)
    source = template.before_source + tokenizer.encode(["ɔkraman dua fie"])[0] + template.after_source
    (result,) = ctranslate2.Translator(str(tmp_path / "converted"), intra_threads=1).translate_batch(
        [tokenizer.pieces(source)], [target_prefix(tokenizer, direction)], beam_size=4, length_penalty=0.2
    )
    text_pieces = set(tokenizer.text_pieces(as_target=True).values())
    expected = "".join(piece for piece in result.hypotheses[0] if piece in text_pieces).replace("▁", " ")
    translate = install(tmp_path / "model.argosmodel", *language_codes(direction))
    assert translate("ɔkraman dua fie").split() == expected.split() != []


@pytest.mark.parametrize(("name", "reason"), [("t5", "an instruction before"), ("mbart", "a language tag after")])
def test_a_model_whose_prompt_argos_cannot_add_is_refused(random_model, tmp_path, name, reason):
    model = with_random_adapter(random_model, name, tmp_path)
    with pytest.raises(InputError, match=reason):
        export_model(model, "argos", [], tmp_path / "out/model.argosmodel")
    assert not list((tmp_path / "out").iterdir())


def test_languages_get_the_codes_that_argos_knows_and_never_the_same_one():
    assert language_codes(Direction("npi_Deva", "hch_Latn")) == ("ne", "hch")
    assert language_codes(Direction("min_Latn", "zho_Hant")) == ("min", "zt")
    assert language_codes(Direction("srp_Cyrl", "srp_Latn")) == ("srp_cyrl", "srp_latn")


PARAGRAPHS = [
    ["Mehuu abofra no.", "Ɛyɛ pa!", "Dr. K. Mensah no bae."],
    ["1. It costs 3.50 in the U.S. now.", '"Why?" she asked.', '"Go home."', "See www.example.org."],
    ["उनी आए।", "उनी गए।"],
    ["他来了。", "「好吗？」", "好。"],
    ["ሰላም ነው።", "ደህና ነኝ።"],
    ["The sun rose over the road."] * 60,  # MiniSBD reads a long paragraph in parts.
]
HABITS = SentenceRules(full_stops=("/",), letters=("!",), abbreviations=("Opan.", "#."), lower_case_starts=True)


@pytest.mark.parametrize(
    ("rules", "paragraphs"),
    [(NOTHING_LEARNED, PARAGRAPHS), (HABITS, [["Opan. Kofi ba! Fie 12. Mai.", "dua no/", "owia"]])],
)
def test_argos_finds_the_sentences_that_the_score_was_made_with(tmp_path, rules, paragraphs):
    from minisbd import SBDetect

    splitter = SentenceSplitter(rules)
    splitter.save(tmp_path / "sentences.onnx")
    detector = SBDetect(str(tmp_path / "sentences.onnx"), use_gpu=False, max_threads=1)
    for sentences in [*paragraphs, []]:
        paragraph = ("" if "好。" in sentences else " ").join(sentences)
        assert detector.sentences(paragraph) == splitter.split(paragraph) == sentences
