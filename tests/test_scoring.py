"""Metrics, their tokenizers and their intervals."""

import io
import random
import tracemalloc
from http.server import BaseHTTPRequestHandler

import pytest
import sentencepiece
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.tokenizers import tokenizer_spm
from sentencepiece import sentencepiece_model_pb2

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.normalising import FixedNormaliser, LanguageNormaliser
from lrmt.jobs.scoring.error_rates import confusions
from lrmt.jobs.scoring.metrics import measure
from testbed import toy
from testbed.mock_hub import serving


@pytest.fixture
def spbleu_recipe(cli, toy_corpus):
    return cli.save(toy.scratch_recipe(toy_corpus, steps=4) | {"scoring": {"tokenizer": "flores200"}})


@pytest.mark.slow
def test_a_tokenizer_that_cannot_be_fetched_is_refused_at_submit(cli, spbleu_recipe, tmp_path):
    cli.environment["SACREBLEU"] = str(tmp_path / "sacrebleu")
    (tmp_path / "sacrebleu").write_text("a file, so that nothing can be downloaded into it")
    assert "cannot get its flores200 model" in cli.run("submit", spbleu_recipe, status=2).stderr
    assert cli.json("runs") == []


@pytest.mark.slow
def test_the_signature_names_the_tokenizer(cli, inline_steps, spbleu_recipe, flores, pieces):
    path, _ = flores
    path.write_bytes(pieces)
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
    assert LanguageNormaliser().label(text) == FixedNormaliser().label(text) == normalised


def test_error_rates_pool_their_counts():
    references, outputs = ["Mmaa no ba.", "", "aane"], ["ma no", "eh", "aane"]
    assert [measure(name, outputs, references).value for name in ("wer", "cer")] == [75, 50]
    normalised = ["mmaa no ba", "", "aane"]
    assert confusions("wer", outputs, normalised) == {("mmaa", "ma"): 1, ("ba", ""): 1, ("", "eh"): 1}
    with pytest.raises(InputError, match="no words"):
        measure("wer", outputs, ["", "…", " "])


def test_an_interval_is_as_wide_as_the_binomial_one():
    found = measure("wer", ["a"] * 280 + ["b"] * 120, ["a"] * 400)
    spread = 196 * (0.3 * 0.7 / 400) ** 0.5
    assert found.interval() == pytest.approx((30 - spread, 30 + spread), abs=0.6)


def sentences(count, words, seed):
    generator = random.Random(seed)
    return [" ".join(generator.choices(toy.TWI, k=words)) for _ in range(count)]


@pytest.mark.parametrize(
    ("metric", "theirs"), [("chrf++", CHRF(word_order=2)), ("chrf", CHRF()), ("bleu", BLEU()), ("ter", TER())]
)
@pytest.mark.parametrize("gaps", [0, 5])
def test_values_and_signatures_are_sacrebleus(metric, theirs, gaps):
    outputs, first, second = (sentences(40, words, seed=words) for words in (7, 8, 9))
    expected = theirs.corpus_score(outputs, [first, [None] * gaps + second[gaps:]])
    found = measure(metric, outputs, first, [""] * gaps + second[gaps:])
    assert (found.value, found.signature) == (expected.score, str(theirs.get_signature()))


@pytest.mark.parametrize("metric", ["chrf++", "cer"])
def test_scoring_keeps_only_counts_for_each_line(metric):
    outputs, references = sentences(1000, 12, seed=1), sentences(1000, 12, seed=2)
    measure(metric, outputs[:1], references[:1])  # This imports its library.
    tracemalloc.start()
    try:
        measure(metric, outputs, references)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4_000_000


@pytest.mark.parametrize(("words", "edits", "is_marked"), [(256, 1, False), (257, 2, True)])
def test_ter_tries_no_shifts_on_a_long_line_and_its_signature_says_so(words, edits, is_marked):
    reference = [f"w{number}" for number in range(words)]
    moved = [*reference[1:5], reference[0], *reference[5:]]
    found = measure("ter", [" ".join(moved), "b a"], [" ".join(reference), "b a"])
    assert found.value == pytest.approx(100 * edits / (words + 2))
    assert found.signature.endswith("|maxshiftwords:256") == is_marked
    assert found.of_rows([1]).signature == measure("ter", ["a"], ["a"]).signature


def test_ter_bounds_a_long_output_too():
    found = measure("ter", ["a " * 5000, ""], ["a b", "a " * 5000])
    assert (found.statistics[:, 0].tolist(), "maxshiftwords" in found.signature) == ([4999, 5000], True)


def test_score_explains_the_bound_on_ter_and_a_missing_interval(cli, tmp_path):
    for seed, name in enumerate(("output", "reference")):
        (tmp_path / name).write_text(sentences(1, 1761, seed)[0])
    done = cli.run("score", "output", "reference", "--metric", "ter")
    assert "no shifts on lines of more than 256 words" in done.stderr
    assert "no interval if it has fewer than 8 rows" in done.stdout


def test_a_handful_of_rows_gives_no_interval():
    found = measure("chrf++", sentences(8, 9, seed=1), sentences(8, 9, seed=2))
    low, high = found.interval()
    assert low < found.value < high
    assert {found.of_rows(range(rows)).interval() for rows in range(1, 8)} == {(None, None)}


@pytest.fixture(scope="module")
def pieces():
    model, text = io.BytesIO(), iter(sentences(200, 8, seed=0))
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=text, model_writer=model, vocab_size=30, minloglevel=2)
    return model.getvalue()


@pytest.fixture
def flores(tmp_path, monkeypatch):
    """Yields the path of sacreBLEU's copy, and the list of answers that a local server gives in turn."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answers.pop(0))

    (tmp_path / "models").mkdir()
    monkeypatch.setattr(tokenizer_spm, "SACREBLEU_DIR", str(tmp_path))
    with serving(Handler) as url:
        monkeypatch.setitem(tokenizer_spm.SPM_MODELS["flores200"], "url", f"{url}/flores200sacrebleuspm")
        yield tmp_path / "models/flores200sacrebleuspm", answers


def spbleu():
    return measure("bleu", sentences(3, 8, seed=1), sentences(3, 8, seed=1), tokenizer="flores200").value


@pytest.mark.parametrize("damage", ["empty", "login page", "cut", "cut between pieces"])
def test_a_bad_copy_of_the_flores_tokenizer_is_replaced(flores, pieces, damage):
    path, answers = flores
    first_pieces = sentencepiece_model_pb2.ModelProto.FromString(pieces).pieces[:20]
    bad_copies = {
        "empty": b"",
        "login page": b"<html>Log in</html>",
        "cut": pieces[: len(pieces) // 2],
        "cut between pieces": sentencepiece_model_pb2.ModelProto(pieces=first_pieces).SerializeToString(),
    }
    path.write_bytes(bad_copies[damage])
    answers.append(pieces)
    assert [spbleu(), spbleu()] == pytest.approx([100, 100])
    assert path.read_bytes() == pieces


def test_a_bad_download_of_the_flores_tokenizer_is_not_kept(flores, pieces):
    path, answers = flores
    answers += [b"<html>Log in</html>", pieces]
    with pytest.raises(InputError, match="login page"):
        spbleu()
    assert list(path.parent.iterdir()) == []
    assert spbleu() == pytest.approx(100)
