"""Translating what users type or pipe in: lines of any length, with one output line for each."""

import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.decoding.attention_map import attention_map
from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.languages.sentence_splitting import split_sentences
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.recipes.schema import Direction

logger = logging.getLogger(__name__)

_MOST_TOKENS_PER_PART = MAX_SOURCE_TOKENS // 2


class LineTranslator:
    """Translates lines in one direction, after applying the source language's spelling `rules`.

    `keyboard` says that the lines were typed with stand-ins for letters that the keyboard lacks.
    """

    def __init__(self, translator: Translator, rules: InputRules, direction: Direction, keyboard: bool) -> None:
        self.direction = direction
        self._translator = translator
        self._rules = rules
        self._keyboard = keyboard

    def __call__(self, lines: Sequence[str]) -> list[str]:
        """Returns a translation of each line.

        A line is translated sentence by sentence, because a model that was trained on single sentences drops the
        rest of a paragraph. A sentence that occurs several times is translated once.
        """
        paragraphs = self._split_into_sentences(lines)
        distinct = list(dict.fromkeys(sentence for paragraph in paragraphs for sentence in paragraph))
        translations = dict(zip(distinct, self._translate_sentences(distinct), strict=True))
        return [" ".join(translations[each] for each in paragraph if translations[each]) for paragraph in paragraphs]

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

    def _split_into_sentences(self, lines: Sequence[str]) -> list[list[str]]:
        return [split_sentences(line, self.direction.source) for line in self._rules.apply(lines, self._keyboard)]

    def _translate_sentences(self, sentences: Sequence[str]) -> list[str]:
        if not sentences:
            return []
        parts_by_sentence = [self._split_to_fit(sentence) for sentence in sentences]
        all_parts = [part for parts in parts_by_sentence for part in parts]
        outputs = iter(self._translator.translate(all_parts, self.direction).sentences)
        return [" ".join(islice(outputs, len(parts))) for parts in parts_by_sentence]

    def _split_to_fit(self, sentence: str) -> list[str]:
        """Halves a very long sentence, at a space if one is near, until the model can read all of each part."""
        # A sentence has no more tokens than bytes, so most need not be tokenized here.
        if len(sentence.encode()) < _MOST_TOKENS_PER_PART:
            return [sentence]
        if len(self._translator.tokenizer.encode([sentence])[0]) <= _MOST_TOKENS_PER_PART:
            return [sentence]
        middle = len(sentence) // 2
        space = sentence.find(" ", middle, len(sentence) * 3 // 4)
        cut = space + 1 if space >= 0 else middle
        return self._split_to_fit(sentence[:cut].strip()) + self._split_to_fit(sentence[cut:])
