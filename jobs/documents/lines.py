"""Translating what users type or pipe in: lines of any length, with one output line for each."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.decoding.attention_map import attention_map
from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.documents.glossary_file import read_glossary
from lrmt.jobs.documents.progress import Progress
from lrmt.jobs.documents.protection import translate_protected
from lrmt.jobs.documents.seen_words import SeenWords
from lrmt.jobs.documents.sentences import SentenceTranslator
from lrmt.jobs.documents.translated import LINES_AT_A_TIME, TranslatedLine, TranslatedSentence, Translating
from lrmt.jobs.languages.long_text import cut_anywhere
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.languages.sentence_rules import load_sentence_rules
from lrmt.jobs.languages.sentence_splitting import split_sentences
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.schema import Recipe

logger = logging.getLogger(__name__)


class LineTranslator:
    """Translates lines in one direction, by the rules for spelling and sentence ends that the `model` carries.

    Attributes:
        progress: If it is set, it is told of the lines as they are translated.
        helper: If it is set, it is offered each batch of lines first, and returns None to decline.
    """

    def __init__(self, translator: Translator, model: TrainedModel, settings: Translating, cache: Path) -> None:
        self.direction = direction = model.directions[0]
        self.progress: Progress | None = None
        self.helper: Callable[[Sequence[str]], list[TranslatedLine] | None] | None = None
        self._translator = translator
        self._input_rules = load_rules(model.checkpoint, direction.source)
        self._sentence_rules = load_sentence_rules(model.checkpoint, direction.source)
        self._most_tokens = _most_source_tokens(model.recipe)
        self._keyboard = settings.keyboard
        glossary = None
        if settings.glossary:
            rules = [load_rules(model.checkpoint, language) for language in direction]
            glossary = read_glossary(Path(settings.glossary), direction, model.recipe.language_codes, rules)
        seen_words = SeenWords(model, translator.tokenizer, cache)
        self._translate_sentences = SentenceTranslator(translator, direction, seen_words, glossary)

    def __call__(self, lines: Sequence[str]) -> list[str]:
        """Returns a translation of each line."""
        return [line["translation"] for line in self.with_sentences(lines)]

    def with_sentences(self, lines: Sequence[str]) -> list[TranslatedLine]:
        """Returns each line with its translation, confidence and flags, and the sentences into which it was cut.

        Placeholders, addresses and code are kept from the model, and come back as they were.
        """
        return translate_protected(lines, self.unprotected)

    def unprotected(self, lines: Sequence[str]) -> list[TranslatedLine]:
        """Does the same for lines that the model is to read whole."""
        if self.progress:
            self.progress.begin(len(lines))
        distinct = list(dict.fromkeys(lines))
        translated: dict[str, TranslatedLine] = {}
        for start in range(0, len(distinct), LINES_AT_A_TIME):
            batch = distinct[start : start + LINES_AT_A_TIME]
            advance = _reporting_shares(self.progress, len(batch) * len(lines) / len(distinct))
            results = self.helper(batch) if self.helper else None
            translated.update(zip(batch, results or self._translate_batch(batch, advance), strict=True))
            advance(1.0)
        return [translated[line] for line in lines]

    def _translate_batch(self, lines: Sequence[str], on_progress: Callable[[float], None]) -> list[TranslatedLine]:
        """A model that was trained on single sentences drops the rest of a paragraph, so it is given one at a time."""
        paragraphs, distinct = self._parts_of(lines)
        judged = dict(zip(distinct, self._translate_sentences(distinct, on_progress), strict=True))
        return [
            TranslatedLine(
                source=line,
                translation=" ".join(filter(None, (judged[each].translation for each in paragraph))),
                confidence=min((judged[each].confidence for each in paragraph), default=1.0),
                flags=list(dict.fromkeys(flag for each in paragraph for flag in judged[each].flags)),
                sentences=[TranslatedSentence(source=each, translation=judged[each].translation) for each in paragraph],
            )
            for line, paragraph in zip(lines, paragraphs, strict=True)
        ]

    def draw_attention(self, sentence: str, path: str | Path) -> None:
        """Translates one sentence, and saves a heat map of the model's attention as a PNG file."""
        # These import matplotlib, which is slow and which translating does not need.
        from lrmt.jobs.plots.attention import draw_attention
        from lrmt.jobs.plots.style import font_notes, letters_without_a_font, save_png

        (sentences,) = self._split_into_sentences([sentence])
        if len(sentences) != 1:
            raise InputError(f"an attention map is of one sentence, and this has {len(sentences)}")
        figure = draw_attention(None, *attention_map(self._translator, sentences[0], self.direction))
        try:
            save_png(figure, Path(path).absolute())
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        for note in font_notes(letters_without_a_font(figure)):
            logger.warning(note)

    def _parts_of(self, lines: Sequence[str]) -> tuple[list[list[str]], list[str]]:
        """Returns the parts into which each line is cut for the model, and all the distinct parts."""
        paragraphs = [
            [part for sentence in sentences for part in self._split_to_fit(sentence)]
            for sentences in self._split_into_sentences(lines)
        ]
        return paragraphs, list(dict.fromkeys(part for paragraph in paragraphs for part in paragraph))

    def _split_into_sentences(self, lines: Sequence[str]) -> list[list[str]]:
        repaired = self._input_rules.apply(lines, self._keyboard)
        return [split_sentences(line, self.direction.source, self._sentence_rules) for line in repaired]

    def _split_to_fit(self, sentence: str) -> list[str]:
        """Cuts a very long sentence, between words if it has any, until the model can translate all of each part."""
        # A sentence has no more tokens than bytes, so most need not be tokenized here.
        if len(sentence.encode()) < self._most_tokens or len(sentence) == 1:
            return [sentence]
        tokens = len(self._translator.tokenizer.encode([sentence])[0])
        if tokens <= self._most_tokens:
            return [sentence]
        parts = cut_anywhere(sentence, max(1, len(sentence) * self._most_tokens // tokens))
        return [piece for part in parts for piece in self._split_to_fit(part)]


def _reporting_shares(progress: Progress | None, lines: float) -> Callable[[float], None]:
    """Returns a function that takes the share of so many lines that is done, and tells `progress` of the change."""
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if progress:
            progress.advance((share - reported) * lines)
        reported = share

    return report


def _most_source_tokens(recipe: Recipe) -> int:
    """A source may be as long as the rows that the run trained on, or leave room for an output of twice its length."""
    return min(MAX_SOURCE_TOKENS // 2, max(recipe.model.max_tokens, recipe.decoding.max_tokens // 2))
