"""Learning a language's full stops and abbreviations from the rows of a corpus.

A row ends where a sentence does, so a word or a mark that is common inside rows and rare at their ends ends none.
The result is stored with the model. It therefore holds only short words that several rows share, and only those that
the general rules get wrong.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import regex

from lrmt.jobs.languages.abbreviations import is_abbreviation
from lrmt.jobs.languages.sentence_marks import Case, Mark, MarkKind, find_marks, first_case, last_word
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED, SentenceRules
from lrmt.jobs.languages.sentence_splitting import EndJudge, is_connective

_FEWEST_ROWS = 3
_LONGEST_WORD = 8
_LONGEST_LOWER_CASE_ABBREVIATION = 6

_LAST_MARKS = regex.compile(
    r"(?rV1)([[\p{P}\p{S}]--[\p{Quotation_Mark}\p{Ps}\p{Pe}ʼ`´་]]{1,2})[\s\p{QMark}\p{Pe}\p{Cf}]*"
)
_SHARE_OF_ROWS_FOR_FULL_STOP = 0.2
_MOST_USES_PER_ROW_ENDED = 4  # A row may hold several sentences, but a letter or a comma is commoner than that.
_SHARE_INSIDE_WORDS_FOR_LETTER = 0.1
_FEWEST_USES_AS_LETTER = 10
_SHARE_OF_LOWER_CASE_STARTS = 0.01

_SHARE_INSIDE_ROWS_FOR_ABBREVIATION = 0.95
_LEAST_ODDS = 200
_WORD_WITHOUT_PERIOD = regex.compile(r"\w++(?!\.)")


def learn_sentence_rules(
    rows: Iterable[str], language: str, inherited: SentenceRules = NOTHING_LEARNED
) -> SentenceRules:
    """Returns the rules that the rows show, added to those `inherited` from the run that this one builds on."""
    distinct = list(dict.fromkeys(rows))
    endings = [found[1] if (found := _LAST_MARKS.match(row)) else "" for row in distinct]
    text = "\n".join(distinct)
    rules = replace(
        inherited,
        full_stops=_union(inherited.full_stops, _full_stops(endings, text)),
        letters=_union(inherited.letters, [mark for mark in "?!" if _is_word_final_letter(mark, text)]),
    )
    whole_sentences = [row for row, ending in zip(distinct, endings, strict=True) if ending in rules.full_stops]
    rules = replace(rules, lower_case_starts=inherited.lower_case_starts or _often_start_in_lower_case(whole_sentences))

    counts = _WordCounts(language, rules)
    for row in distinct:
        counts.add(row)
    final_abbreviations = counts.final_abbreviations() if "." in rules.full_stops else []
    return replace(
        rules,
        abbreviations=_union(inherited.abbreviations, counts.abbreviations(text)),
        final_words=_union(inherited.final_words, final_abbreviations + counts.final_connectives()),
    )


def _union(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*first, *second}))


def _full_stops(endings: Sequence[str], text: str) -> list[str]:
    """Returns the marks that end many rows, and are neither common elsewhere nor used as letters."""
    stops = []
    for mark, rows in Counter(filter(None, endings)).items():
        if rows < max(_FEWEST_ROWS, _SHARE_OF_ROWS_FOR_FULL_STOP * len(endings)) or mark[-1] in "?!,":
            continue
        if mark == "." or regex.fullmatch(r"\p{Sentence_Terminal}", mark):
            stops.append(mark)
            continue
        inside_words = len(regex.findall(rf"{regex.escape(mark)}(?<=\w.{{{len(mark)}}})(?=\p{{L}})", text))
        # A hyphen joins words even where it is also typed for a full stop.
        is_letter = mark != "-" and inside_words > _SHARE_INSIDE_WORDS_FOR_LETTER * rows
        if not is_letter and text.count(mark) - inside_words <= _MOST_USES_PER_ROW_ENDED * rows:
            stops.append(mark)
    return stops


def _is_word_final_letter(mark: str, text: str) -> bool:
    """Tells whether words end in this mark in the middle of sentences, as they do where `?` is a glottal stop.

    A click begins its syllable, so in a language with typed clicks, a `!` that ends a word is still an exclamation.
    """
    escaped = regex.escape(mark)
    inside_words = len(regex.findall(rf"{escaped}(?<=\w.)(?=\p{{Ll}})", text))
    before_lower_case = len(regex.findall(rf"{escaped}(?<=\w.)(?= \p{{Ll}}|[,.])", text))
    at_row_ends = text.count(mark + "\n")
    return min(inside_words, before_lower_case) >= _FEWEST_USES_AS_LETTER and before_lower_case > at_row_ends


def _often_start_in_lower_case(sentences: Sequence[str]) -> bool:
    count = sum(first_case(sentence) is Case.LOWER for sentence in sentences)
    return count >= max(_FEWEST_ROWS, _SHARE_OF_LOWER_CASE_STARTS * len(sentences))


class _WordCounts:
    """Counts the rows that each word ends, and those in whose middle it stands before a period or a full stop."""

    def __init__(self, language: str, rules: SentenceRules) -> None:
        self._language = language
        self._rules = rules
        self._at_end = Counter[str]()
        # These two are keyed by the word and its mark. The second counts where the general rules would cut.
        self._inside = Counter[tuple[str, str]]()
        self._cut_at = Counter[tuple[str, str]]()

    def add(self, row: str) -> None:
        marks = list(find_marks(row, self._rules))
        if marks and marks[-1].ends_paragraph:
            self._at_end[marks.pop().stored_word] += 1
        else:
            self._at_end[last_word(row)] += 1
        inside = [mark for mark in marks if _may_follow_abbreviation(mark)]
        if inside:
            judge = EndJudge(row, self._language, self._rules)
            self._inside.update({(mark.stored_word, mark.text) for mark in inside})
            self._cut_at.update({(mark.stored_word, mark.text) for mark in inside if judge.ends_sentence(mark)})

    def abbreviations(self, text: str) -> list[str]:
        """Returns the words, with their marks, that are inside the rows of `text` too often for chance."""
        if not self._cut_at:
            return []
        # Some rows hold several sentences, so any word that ends a sentence is inside a row this often.
        chance = self._cut_at.total() / (self._cut_at.total() + self._at_end.total())
        without_period = Counter(_WORD_WITHOUT_PERIOD.findall(text))
        found = []
        for word, mark in self._cut_at:
            rows = self._inside[word, mark]
            if not _may_be_stored(word, rows) or not _is_beyond_chance(rows, self._at_end[word], chance):
                continue
            # "Yes." often begins a row and seldom ends one, but unlike an abbreviation it is common without a period.
            if mark == "." and (without_period[word] > rows or is_abbreviation(word, self._language)):
                continue
            found.append(word + mark)
        return found

    def final_abbreviations(self) -> list[str]:
        """Returns the words that the general rules take for abbreviations, although they mostly end rows."""
        return [
            word
            for word, rows in self._at_end.items()
            if _may_be_stored(word, rows)
            and rows > 2 * self._inside[word, "."]
            and is_abbreviation(word, self._language)
        ]

    def final_connectives(self) -> list[str]:
        """Returns the words that the general rules take for connectives, although half of their uses end rows."""
        inside = Counter[str]()
        for (word, _), rows in self._inside.items():
            inside[word] += rows
        return [
            word
            for word, rows in self._at_end.items()
            if _may_be_stored(word, rows) and rows >= inside[word] and is_connective(word)
        ]


def _may_follow_abbreviation(mark: Mark) -> bool:
    if mark.kind not in (MarkKind.PERIOD, MarkKind.FULL_STOP) or mark.closers or not mark.has_space_after:
        return False
    # A long lower-case word is a whole one that some similar rows share, and a number that begins a row is a label.
    is_long = mark.word.islower() and len(mark.word) > _LONGEST_LOWER_CASE_ABBREVIATION
    return not is_long and any(map(str.isalpha, mark.before))


def _may_be_stored(word: str, rows: int) -> bool:
    return rows >= _FEWEST_ROWS and 0 < len(word) <= _LONGEST_WORD and not any(map(str.isdigit, word))


def _is_beyond_chance(inside: int, at_end: int, chance: float) -> bool:
    """Tells whether the counts are far likelier for an abbreviation than for a word that is inside rows by `chance`."""
    share = _SHARE_INSIDE_ROWS_FOR_ABBREVIATION
    if chance >= share:
        return False
    log_odds = inside * math.log(share / chance) + at_end * math.log((1 - share) / (1 - chance))
    return log_odds > math.log(_LEAST_ODDS)
