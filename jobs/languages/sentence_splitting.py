"""Cutting a paragraph into sentences, in any script.

The rules go by the characters of the text, so they hold whatever language a run was trained on. What the run has
learned from its corpus refines them. Where they are in doubt they cut, since a model may drop a sentence whose start
was missed, but it does translate both halves of one that was cut wrongly.
"""

from collections.abc import Iterator
from itertools import pairwise

import regex

from lrmt.jobs.languages.abbreviations import is_abbreviation, is_surely_whole
from lrmt.jobs.languages.codes import language_subtag
from lrmt.jobs.languages.long_text import cut_between_words
from lrmt.jobs.languages.sentence_marks import SMALL_NUMBER, Case, Mark, MarkKind, find_marks, first_case
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED, SentenceRules

_LONGEST_SENTENCE = 600  # Text of more characters is probably several sentences whose ends are not marked.
# Thai ends a sentence with a mere space, and so do some who write Lao or Dzongkha. Such text is cut into parts of
# about one sentence.
_LONGEST_UNMARKED_SENTENCE = 200
_THAI_LETTER = regex.compile(r"\p{Thai}")
_LETTER_OF_SPACED_PHRASES = regex.compile(r"[\p{LB=SA}\p{Tibetan}]")
_FINAL_MARK = regex.compile(r"(?r)[\p{Sentence_Terminal}།ཀག]\W*")

_LETTER = regex.compile(r"\p{L}")
_LAST_LETTER = regex.compile(r"(?r)\p{L}")
_MORE_PUNCTUATION = regex.compile(r"\s?(?:[,،、，፣]|\p{Terminal_Punctuation}++(?!\w))|\p{Sentence_Terminal}")
# Thai uses the period only in abbreviations, and Armenian uses it where English has a colon.
_SCRIPT_WITHOUT_PERIOD = regex.compile(r"[\p{Thai}\p{Armenian}]")
_SCRIPT_WITH_FULL_STOP = regex.compile(r"[\p{Ethiopic}\p{Khmer}\p{Myanmar}\p{Bengali}\p{Gurmukhi}\p{Oriya}]")
_SHORT_CASELESS_WORD = regex.compile(r"(?:\p{SB=OLetter}\p{M}*){1,3}")
_ONE_CASELESS_LETTER = regex.compile(r"\p{SB=OLetter}\p{M}*")
_AMBIGUOUS_FULL_STOPS = ("I", "-")  # These are typed for a full stop, but are also a Roman numeral and a dash.
# A space was left out between these two, as in "came.They". An address has more in it.
_PLAIN_WORD_BEFORE = regex.compile(r"(?<!\S)\p{L}\p{Ll}{2,}$")
_CAPITALISED_WORD_AFTER = regex.compile(r"\p{Lu}\p{Ll}+(?!\S)")

# Tibetan also writes its shad where English has a comma, which the particle before it shows. This is model-written.
# It leaves out པས and བས, which mean "because" but also end questions.
_TIBETAN_CONNECTIVE = regex.compile(
    "ན|ནས|ནི|ལ|ལས|དང|ཏེ|སྟེ|དེ|ཅིང|ཞིང|ཤིང|ཀྱང|ཡང|རུང|མོད|པར|བར|ཀྱི|གྱི|གི|ཀྱིས|གྱིས|གིས|སུ|ཏུ|དུ"  # particles
    "|རྗེས|སྐབས|ཚེ|དུས|ཕྱིར|ལྟར|དག|འོག|རྐྱེན|ཟད|བཟུང|དོན|རྒྱུར"  # words such as "after" and "because"
)
_DZONGKHA_CODES = ("dz", "dzo")
_DZONGKHA_FINAL_PARTICLES = ("ནི", "ན")  # In Dzongkha, these two connectives mark the future and a question.
# These particles close a quotation in Tibetan and in Japanese.
_QUOTATIVE = regex.compile(r"\s?[ཞཅ]ེས[་།]|(?<=[」』])(?:と|って)")
# Without capitals, only its shortness shows that what follows a quotation is "she said", and no sentence of its own.
_REST_OF_SENTENCE = regex.compile(r"\s?+(?!\p{QMark})([^:：៖]+?)(?:[\p{Sentence_Terminal}|།]|፡፡|::|$)")
_LONGEST_CLAUSE_AFTER_STATEMENT = 16
_LONGEST_CLAUSE_AFTER_QUESTION = 60  # A quoted question keeps its mark in mid-sentence, where a statement seldom does.
_UNSPACED_LETTER = regex.compile(r"[\p{LB=SA}\p{LB=ID}\p{LB=CJ}\p{Tibetan}]")
_WIDE_LETTER = regex.compile(r"\p{East_Asian_Width=Wide}")


def split_sentences(paragraph: str, language: str, rules: SentenceRules = NOTHING_LEARNED) -> list[str]:
    """Returns the sentences of a paragraph. Together they hold all of it but the white space around them."""
    cuts = [0, *_sentence_ends(paragraph, language, rules), len(paragraph)]
    sentences = [paragraph[start:end].strip() for start, end in pairwise(cuts)]
    return [part for each in sentences if each for part in cut_between_words(each, _longest_allowed(each, rules))]


def _longest_allowed(sentence: str, rules: SentenceRules) -> int:
    if len(sentence) <= _LONGEST_UNMARKED_SENTENCE or not _is_mostly(_LETTER_OF_SPACED_PHRASES, sentence):
        return _LONGEST_SENTENCE
    # The period at the end of a Thai text belongs to an abbreviation.
    is_thai = _is_mostly(_THAI_LETTER, sentence) and "." not in rules.full_stops
    return _LONGEST_UNMARKED_SENTENCE if is_thai or not _FINAL_MARK.match(sentence[-8:]) else _LONGEST_SENTENCE


def _is_mostly(letter: regex.Pattern[str], text: str) -> bool:
    return 2 * len(letter.findall(text)) > len(text)


def _sentence_ends(paragraph: str, language: str, rules: SentenceRules) -> Iterator[int]:
    """Yields the position after each sentence but the last. A list's number or an emoji is no sentence by itself."""
    judge = EndJudge(paragraph, language, rules)
    last_letter = _LAST_LETTER.search(paragraph)
    first_letter = _LETTER.search(paragraph)
    for mark in find_marks(paragraph, rules):
        if not first_letter or not last_letter or mark.end > last_letter.start():
            return
        if first_letter.start() < mark.end and judge.ends_sentence(mark):
            yield mark.end
            first_letter = _LETTER.search(paragraph, mark.end)


class EndJudge:
    """Decides which marks end a sentence, knowing the habits of the corpus and those that the paragraph shows."""

    def __init__(self, paragraph: str, language: str, rules: SentenceRules) -> None:
        self._language = language
        self._rules = rules
        self._starts_in_lower_case = rules.lower_case_starts or first_case(paragraph) is Case.LOWER
        self._full_stops = set(rules.full_stops)
        self._final_words = set(rules.final_words)
        if language_subtag(language) in _DZONGKHA_CODES:
            self._final_words.update(_DZONGKHA_FINAL_PARTICLES)

        marks = list(find_marks(paragraph, rules))
        full_stops = [mark for mark in marks if mark.kind is MarkKind.FULL_STOP]
        self._words_before_full_stops = {mark.word for mark in full_stops}
        self._has_unambiguous_full_stop = any(mark.text not in _AMBIGUOUS_FULL_STOPS for mark in full_stops)
        if marks and marks[-1].ends_paragraph:
            self._note_final_mark(marks[-1])

    def _note_final_mark(self, mark: Mark) -> None:
        """The end of the paragraph is the end of a sentence, so it shows how this writer ends the others."""
        if mark.kind is MarkKind.FULL_STOP:
            self._full_stops.add(mark.text)
            if is_connective(mark.word):
                self._final_words.add(mark.word)
        elif mark.kind is MarkKind.PERIOD and not self._words_before_full_stops:
            # A final period may also belong to an abbreviation, and in Thai it nearly always does.
            may_be_abbreviation = "." in mark.word or _THAI_LETTER.search(mark.before)
            if not may_be_abbreviation:
                self._full_stops.add(".")

    def ends_sentence(self, mark: Mark) -> bool:
        """Tells whether a new sentence begins after the mark."""
        if _MORE_PUNCTUATION.match(mark.after) or mark.before.endswith(("(", "[")):
            return False
        if mark.stored_word + mark.text in self._rules.abbreviations or _is_followed_by_reporting_clause(mark):
            return False
        if mark.kind is MarkKind.FULL_STOP:
            return self._full_stop_ends_sentence(mark)
        if mark.kind is MarkKind.QUESTION:
            return self._question_ends_sentence(mark)
        if mark.kind is MarkKind.ELLIPSIS:
            return mark.has_space_after and (first_case(mark.after) is Case.UPPER or mark.closes_quotation)
        return self._period_ends_sentence(mark)

    def _full_stop_ends_sentence(self, mark: Mark) -> bool:
        if mark.before[-1:].isdigit() and mark.after[:1].isdigit():
            return False
        if mark.text in _AMBIGUOUS_FULL_STOPS:
            return mark.text in self._full_stops or not self._has_unambiguous_full_stop
        return mark.word in self._final_words or not is_connective(mark.word)

    def _question_ends_sentence(self, mark: Mark) -> bool:
        if not mark.has_space_after:
            # Among Latin letters, this is a typed click or glottal stop, or part of an address.
            return not mark.text.isascii() or bool(_UNSPACED_LETTER.match(mark.after))
        if first_case(mark.after) is Case.LOWER:
            return self._starts_in_lower_case and not mark.closers
        return True

    def _period_ends_sentence(self, mark: Mark) -> bool:
        if not mark.has_space_after:
            return bool(_PLAIN_WORD_BEFORE.search(mark.before) and _CAPITALISED_WORD_AFTER.match(mark.after))
        if mark.closes_quotation:
            return True
        word = mark.word
        if self._prefers_another_full_stop(word):
            return False
        case = first_case(mark.after)
        if case is Case.DIGIT:
            return not word or is_surely_whole(word, self._language)
        # Many languages write ordinal numbers with a period.
        if case is Case.LOWER and (mark.stored_word == SMALL_NUMBER or not self._starts_in_lower_case):
            return is_surely_whole(word, self._language)
        return word in self._final_words or not is_abbreviation(word, self._language, mark.after)

    def _prefers_another_full_stop(self, word: str) -> bool:
        """Tells whether the word's language ends its sentences in another way, and keeps the period for other uses."""
        if "." in self._full_stops:
            return False
        if _SCRIPT_WITHOUT_PERIOD.search(word):
            return True
        if not (self._words_before_full_stops or self._full_stops):
            # Nothing shows which mark this writer uses, so only the shortest words are taken for abbreviations.
            return bool(_SCRIPT_WITH_FULL_STOP.search(word) and _ONE_CASELESS_LETTER.fullmatch(word))
        # Writers do mix the two marks, so a long word, or one that is seen to end a sentence, is not an abbreviation.
        return bool(_SHORT_CASELESS_WORD.fullmatch(word)) and word not in self._words_before_full_stops


def is_connective(word: str) -> bool:
    """Tells whether the general rules take a full stop after this word for a comma."""
    return bool(_TIBETAN_CONNECTIVE.fullmatch(word))


def _is_followed_by_reporting_clause(mark: Mark) -> bool:
    """Tells whether the mark ends speech that the sentence quotes, as in `"Why?" she asked`."""
    if _QUOTATIVE.match(mark.closers + mark.after, len(mark.closers)):
        return True
    if not mark.closes_quotation:
        return False
    case = first_case(mark.after)
    if case is not Case.CASELESS:
        return case is Case.LOWER
    rest = _REST_OF_SENTENCE.match(mark.after)
    if not rest:
        return False
    # A Chinese or Korean character says as much as three letters.
    length = len(rest[1]) + 2 * len(_WIDE_LETTER.findall(rest[1]))
    if mark.kind in (MarkKind.PERIOD, MarkKind.FULL_STOP):
        return length <= _LONGEST_CLAUSE_AFTER_STATEMENT
    return length <= _LONGEST_CLAUSE_AFTER_QUESTION
