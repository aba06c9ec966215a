"""Translating single sentences with care: a second try for a loop or a missing term, and flags for what is left."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lrmt.jobs.decoding.term_search import Terms
from lrmt.jobs.decoding.translator import Translation, Translator
from lrmt.jobs.documents import flags
from lrmt.jobs.documents.glossary import Glossary, Term
from lrmt.jobs.documents.seen_words import SeenWords
from lrmt.jobs.models.search_options import PLAIN_SEARCH, SearchOptions
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.scoring.output_checks import fault_of, without_loops

# Forbidding repeats of three tokens ends most loops. The rest are made of runs that differ slightly.
_RETRIES = (SearchOptions(no_repeat=3), SearchOptions(no_repeat=2))
_MOST_TERMS_ENFORCED = 6  # With more, the search has too few beams for each bank.
_LEAST_LENGTH_RATIO = 0.4  # This compares tokens, which vary less between scripts than characters do.
_SHORTEST_JUDGED_SOURCE = 8


class JudgedSentence(NamedTuple):
    translation: str
    confidence: float  # It goes from 0 to 1.
    flags: list[str]


class SentenceTranslator:
    """Translates in one direction. A sentence with no loop and no missing term is translated as a test set is."""

    def __init__(
        self, translator: Translator, direction: Direction, seen_words: SeenWords, glossary: Glossary | None
    ) -> None:
        self._translator = translator
        self._direction = direction
        self._seen_words = seen_words
        self._glossary = glossary

    def __call__(self, sentences: Sequence[str], on_progress: Callable[[float], None]) -> list[JudgedSentence]:
        """`on_progress` is given the share of the first tries that is done."""
        outputs = self._translator.translations(sentences, self._direction, on_progress)
        retried = self._retry_loops(sentences, outputs)
        terms = [self._glossary.terms_in(sentence) if self._glossary else [] for sentence in sentences]
        self._enforce_terms(sentences, terms, outputs)
        return [self._judge(sentences[i], outputs[i], terms[i], i in retried) for i in range(len(sentences))]

    def _retry_loops(self, sentences: Sequence[str], outputs: list[Translation]) -> set[int]:
        """Replaces the outputs that loop, where another try does not, and returns their indexes."""
        looping = [index for index, output in enumerate(outputs) if _loops(output, sentences[index])]
        retried: set[int] = set()
        usual = self._translator.options.get(self._direction, PLAIN_SEARCH)
        # A length reward may itself be what keeps the model from ending, so the last tries go without it.
        for options in dict.fromkeys([usual._replace(no_repeat=_RETRIES[0].no_repeat), *_RETRIES]):
            if options == usual:
                continue
            again = self._translator.translations([sentences[i] for i in looping], self._direction, options=options)
            for index, output in zip(looping, again, strict=True):
                if not _loops(output, sentences[index]):
                    outputs[index] = output
                    retried.add(index)
            looping = [index for index in looping if index not in retried]
        return retried

    def _enforce_terms(self, sentences: Sequence[str], terms: Sequence[list[Term]], outputs: list[Translation]) -> None:
        """Replaces the outputs that lack a term, where the search finds one with more of them."""
        lacking = [index for index, output in enumerate(outputs) if _missing(terms[index], output)]
        wanted = [self._wanted(terms[index], outputs[index]) for index in lacking]
        again = self._translator.translations([sentences[index] for index in lacking], self._direction, terms=wanted)
        for index, output in zip(lacking, again, strict=True):
            is_fuller = _missing(terms[index], output) < _missing(terms[index], outputs[index])
            if is_fuller and not _loops(output, sentences[index]):
                # A term is listed in lower case, even if it may begin a sentence.
                is_capitalised = outputs[index].text[:1].isupper() and output.text.partition(" ")[0].islower()
                text = output.text[0].title() + output.text[1:] if is_capitalised else output.text
                outputs[index] = output._replace(text=text)

    def _wanted(self, terms: list[Term], first_try: Translation) -> Terms:
        """The missing terms come first. Those that the first try had are asked for too, or they could be lost."""
        tokenizer = self._translator.tokenizer
        texts = [term.translations[0] for term in sorted(terms, key=lambda term: term.is_in(first_try.text))]
        # A term with a letter that the vocabulary lacks would be written with a hole in it.
        writable = [ids for ids in tokenizer.encode(texts, as_target=True) if ids and tokenizer.unknown_id not in ids]
        return Terms(writable[:_MOST_TERMS_ENFORCED], first_try.tokens)

    def _judge(self, sentence: str, output: Translation, terms: list[Term], was_retried: bool) -> JudgedSentence:
        found = flags.text_flags(sentence, output.text)
        text = without_loops(output.text) if flags.LOOPING in found else output.text
        is_short = output.tokens < _LEAST_LENGTH_RATIO * output.source_tokens
        conditions = {
            flags.RETRIED: was_retried,
            flags.CUT_SHORT: output.capped or (is_short and output.source_tokens >= _SHORTEST_JUDGED_SOURCE),
            flags.TERM_MISSING: _missing(terms, output),
            flags.UNSEEN_WORDS: self._seen_words.has_unseen_word(sentence),
        }
        found += [flag for flag, applies in conditions.items() if applies]
        has_failed = output.capped or not flags.FAILURES.isdisjoint(found)
        return JudgedSentence(text, 0.0 if has_failed else round(output.confidence, 4), found)


def _loops(output: Translation, source: str) -> bool:
    """An output that reaches its length limit is nearly always a long loop."""
    return output.capped or fault_of(output.text, source) == flags.LOOPING


def _missing(terms: Sequence[Term], output: Translation) -> int:
    return sum(not term.is_in(output.text) for term in terms)
