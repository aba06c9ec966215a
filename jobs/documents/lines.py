"""Translating what users type or pipe in: lines of any length, with one output line for each."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.decoding.attention_map import attention_map
from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.documents.translated import TranslatedLine, TranslatedSentence
from lrmt.jobs.languages.long_text import cut_anywhere
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.languages.sentence_rules import load_sentence_rules
from lrmt.jobs.languages.sentence_splitting import split_sentences
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.scoring.output_checks import fault_of

logger = logging.getLogger(__name__)


class JudgedLine(NamedTuple):
    translation: str
    confidence: float  # It goes from 0 to 1.
    fault: str  # It is `empty`, `copied`, `looping`, or nothing.


class LineTranslator:
    """Translates lines in one direction, by the rules for spelling and sentence ends that the `model` carries.

    `keyboard` says that the lines were typed with stand-ins for letters that the keyboard lacks.
    """

    def __init__(self, translator: Translator, model: TrainedModel, direction: Direction, keyboard: bool) -> None:
        self.direction = direction
        self._translator = translator
        self._input_rules = load_rules(model.checkpoint, direction.source)
        self._sentence_rules = load_sentence_rules(model.checkpoint, direction.source)
        self._most_tokens = _most_source_tokens(model.recipe)
        self._keyboard = keyboard

    def __call__(self, lines: Sequence[str]) -> list[str]:
        """Returns a translation of each line."""
        return [line["translation"] for line in self.with_sentences(lines)]

    def with_sentences(self, lines: Sequence[str]) -> list[TranslatedLine]:
        """Returns each line with its translation, and with the sentences into which it was cut.

        A line is translated sentence by sentence, because a model that was trained on single sentences drops the
        rest of a paragraph. A sentence that occurs several times is translated once.
        """
        paragraphs, distinct = self._parts_of(lines)
        outputs = self._translator.translate(distinct, self.direction).sentences if distinct else []
        translations = dict(zip(distinct, outputs, strict=True))
        return [
            TranslatedLine(
                source=line,
                translation=" ".join(translations[each] for each in paragraph if translations[each]),
                confidence=1.0,
                flags=[],
                sentences=[TranslatedSentence(source=each, translation=translations[each]) for each in paragraph],
            )
            for line, paragraph in zip(lines, paragraphs, strict=True)
        ]

    def with_confidence(self, lines: Sequence[str]) -> list[JudgedLine]:
        """Returns each line's translation, with the confidence of its most doubtful sentence."""
        paragraphs, distinct = self._parts_of(lines)
        outputs = dict(zip(distinct, self._translator.translate_with_confidence(distinct, self.direction), strict=True))
        judged = []
        for line, paragraph in zip(lines, paragraphs, strict=True):
            translation = " ".join(filter(None, (outputs[each][0] for each in paragraph)))
            confidence = min((outputs[each][1] for each in paragraph), default=0.0)
            fault = fault_of(translation, line)
            # A model is surest of itself when it loops or copies.
            judged.append(JudgedLine(translation, 0.0 if fault else confidence, fault or ""))
        return judged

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


def _most_source_tokens(recipe: Recipe) -> int:
    """A source may be as long as the rows that the run trained on, or leave room for an output of twice its length."""
    return min(MAX_SOURCE_TOKENS // 2, max(recipe.model.max_tokens, recipe.decoding.max_tokens // 2))
