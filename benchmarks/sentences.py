"""How many sentence ends `translate` finds in joined sentences, and how many single sentences it cuts."""

import time
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import regex

from benchmarks.harness import Bench, print_heading, print_row
from lrmt.jobs.languages.sentence_learning import learn_sentence_rules
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED, SentenceRules
from lrmt.jobs.languages.sentence_splitting import split_sentences

_SENTENCES_PER_PARAGRAPH = 5
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")
# A headline has no mark, so its end cannot be found. This pattern is kept apart from the ones that are measured.
_MARKED_END = regex.compile(r"(?:[.?!।។།።]|፡፡|::|[ཀག])[\s\p{Quotation_Mark}\p{Pe}\p{Cf}]*$")
# Tibetan's shad is not among these, because it is also a comma.
_FULL_STOP_INSIDE = regex.compile(r"(?:[।។።]|፡፡|::).*\p{L}")


def measure(bench: Bench) -> None:
    """Prints, for each language, the figures with nothing learned and after learning from other lines.

    A line counts as a single sentence if its English is one, and it has no full stop of its own script inside. Where
    a translator made two sentences with a period, a right cut is still counted against us.
    """
    ends = ["marked ends", "found", "after learning"]
    cuts = ["single sentences", "cut", "after learning", "all lines", "cut"]
    print_heading("Sentence ends", ["language", *ends, *cuts, "characters a second"])
    for language, to_learn_from, to_score, english in _texts(bench.data):
        if not bench.selects(language):
            continue
        learned = learn_sentence_rules(to_learn_from, language)
        marked = [line for line in to_score if _MARKED_END.search(line)]
        single = [
            line
            for line, source in zip(to_score, english, strict=True)
            if (line == source or is_whole(source, "eng")) and not _FULL_STOP_INSIDE.search(line)
        ]
        print_row(
            language,
            len(marked),
            *(f"{share_found(marked, language, rules):.1%}" for rules in (NOTHING_LEARNED, learned)),
            len(single),
            *(f"{share_cut(single, language, rules):.1%}" for rules in (NOTHING_LEARNED, learned)),
            len(to_score),
            f"{share_cut(to_score, language, learned):.1%}",
            f"{_characters_a_second(' '.join(to_score), language, learned):,.0f}",
        )


def _characters_a_second(text: str, language: str, rules: SentenceRules) -> float:
    started = time.process_time()
    split_sentences(text, language, rules)
    return len(text) / (time.process_time() - started)


def _texts(data: Path) -> Iterator[tuple[str, list[str], list[str], list[str]]]:
    """Yields a language, lines to learn from, lines to score, and those lines in English.

    The rules were developed on the first half of each file, so the second half is scored.
    """
    english = _lines(data / "ntrex/first-600.eng")
    for path in sorted(data.glob("ntrex/first-600.*")):
        lines = _lines(path)
        yield path.suffix[1:], lines[:300], lines[300:], english[300:]


def _lines(path: Path) -> list[str]:
    return [" ".join(line.split()) for line in path.read_text(encoding="utf-8-sig").rstrip("\n").split("\n")]


def is_whole(line: str, language: str, rules: SentenceRules = NOTHING_LEARNED) -> bool:
    return len(split_sentences(line, language, rules)) == 1


def share_cut(lines: Sequence[str], language: str, rules: SentenceRules) -> float:
    """Returns the share of lines that are cut. Some of them do hold two sentences, so not every cut is wrong."""
    return sum(not is_whole(line, language, rules) for line in lines) / len(lines)


def share_found(lines: Sequence[str], language: str, rules: SentenceRules) -> float:
    """Joins the lines into paragraphs, and returns the share of the joins at which they are cut."""
    joins = found = 0
    for start in range(0, len(lines), _SENTENCES_PER_PARAGRAPH - 1):
        paragraph = lines[start : start + _SENTENCES_PER_PARAGRAPH]
        wanted = _boundaries(paragraph)
        joins += len(wanted)
        found += len(wanted & _boundaries(split_sentences(" ".join(paragraph), language, rules)))
    return found / max(1, joins)


def _boundaries(sentences: Sequence[str]) -> set[int]:
    """Returns the number of letters and digits before each cut, which does not depend on where a stray quote went."""
    return set(accumulate(len(_LETTER_OR_DIGIT.findall(sentence)) for sentence in sentences[:-1]))
