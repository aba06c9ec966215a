"""What it costs to carry placeholders and tags through the demo's model, on FLORES-200 dev and Multi30k's dev set."""

import gzip
import re
from collections.abc import Sequence

from sacrebleu import corpus_chrf

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import run_recipe
from lrmt import api
from lrmt.jobs.documents.protection import translate_protected
from lrmt.jobs.documents.translated import TranslateLines

_SENTENCES = 100
_LONGEST = 130
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}(?: [A-Z][a-z]+)*\b")
_PLACEHOLDERS = ("{first}", "%(second)s")
# These model-written pairs tell which word of a translation a tag belongs around.
_WORDS = {"street": "Straße", "water": "Wasser", "dog": "Hund", "shirt": "Hemd", "building": "Gebäude"}
_WORDS |= {"beach": "Strand", "table": "Tisch", "snow": "Schnee", "girl": "Mädchen", "woman": "Frau"}


def measure(bench: Bench) -> None:
    translate = api.translator(run_recipe("demo")["run"]).with_sentences
    measure_placeholders(bench, translate)
    measure_tags(bench, translate)


def measure_placeholders(bench: Bench, translate: TranslateLines) -> None:
    """Turns names that the reference copies into placeholders, and fills them in again before scoring."""
    sides = [(bench.data / f"flores200/dev/{code}.dev").read_text().splitlines() for code in ("eng_Latn", "deu_Latn")]
    rows = []
    for source, reference in zip(*sides, strict=True):
        names = [name for name in _NAME.findall(source) if source.count(name) == reference.count(name) == 1][:2]
        if names and len(source) < _LONGEST:
            rows.append((source, reference, names))
    sources, references, all_names = zip(*rows[: bench.scaled(_SENTENCES)], strict=True)
    marked = [_replaced(source, names, _PLACEHOLDERS) for source, names in zip(sources, all_names, strict=True)]
    outputs = {
        "plain sentences, with the names": _texts(translate, sources),
        "placeholders carried": [line["translation"] for line in translate_protected(marked, translate)],
        "cut at each placeholder": _in_pieces(translate, marked, "|".join(map(re.escape, _PLACEHOLDERS))),
    }
    print_heading(f"Placeholders in {len(sources)} sentences", ["how", "chrF++"])
    for how, lines in outputs.items():
        filled = [_replaced(line, _PLACEHOLDERS, names) for line, names in zip(lines, all_names, strict=True)]
        print_row(how, _score(filled, references))


def measure_tags(bench: Bench, translate: TranslateLines) -> None:
    """Makes one noun of each sentence bold, and looks at where the tags go if the output has the expected noun."""
    sides = [gzip.decompress((bench.data / f"multi30k/val.{code}.gz").read_bytes()).decode() for code in ("en", "de")]
    rows = []
    for source, reference in zip(*(side.splitlines() for side in sides), strict=True):
        if word := next((each for each in _WORDS if source.split().count(each) == source.count(each) == 1), None):
            rows.append((source, reference, word))
    sources, references, words = zip(*rows[: bench.scaled(_SENTENCES)], strict=True)
    marked = [source.replace(word, f"<b>{word}</b>") for source, word in zip(sources, words, strict=True)]
    outputs = {
        "plain sentences": _texts(translate, sources),
        "tags carried": [line["translation"] for line in translate_protected(marked, translate)],
        "cut at each tag": _in_pieces(translate, marked, "</?b>"),
    }
    print_heading(f"Tags in {len(sources)} sentences", ["how", "chrF++", "tags around exactly the noun"])
    for how, lines in outputs.items():
        judged = [(line, _WORDS[word]) for line, word in zip(lines, words, strict=True)]
        judged = [(line, noun) for line, noun in judged if re.search(rf"\b{noun}\b", line)]
        right = sum(bool(re.search(rf"<b> ?{noun} ?</b>", line)) for line, noun in judged)
        print_row(how, _score([re.sub("</?b>", "", line) for line in lines], references), f"{right} of {len(judged)}")


def _texts(translate: TranslateLines, lines: Sequence[str]) -> list[str]:
    return [line["translation"] for line in translate(lines)]


def _in_pieces(translate: TranslateLines, lines: Sequence[str], marks: str) -> list[str]:
    """Translates the text between the marks piece by piece, which is the simplest way to keep them."""
    pieces = [[piece.strip() for piece in re.split(f"({marks})", line)] for line in lines]
    texts = list({piece: None for line in pieces for piece in line[::2] if re.search(r"\w", piece)})
    translations = dict(zip(texts, _texts(translate, texts), strict=True))
    return [re.sub(r" (?=[.,])", "", " ".join(translations.get(each, each) for each in line)) for line in pieces]


def _replaced(text: str, olds: Sequence[str], news: Sequence[str]) -> str:
    for old, new in zip(olds, news, strict=False):
        text = text.replace(old, new)
    return text


def _score(outputs: Sequence[str], references: Sequence[str]) -> str:
    return f"{corpus_chrf(list(outputs), [list(references)], word_order=2).score:.1f}"
