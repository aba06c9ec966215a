"""Translating what users type or pipe in: lines of any length, one output line for each."""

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


class LineTranslator:
    def __init__(self, translator: Translator, rules: InputRules, direction: Direction, keyboard: bool) -> None:
        self._translator, self._rules, self._keyboard = translator, rules, keyboard
        self.direction = direction

    def __call__(self, lines: Sequence[str]) -> list[str]:
        """Sentence by sentence, since a model trained on single sentences drops the rest of a paragraph."""
        paragraphs = self._paragraphs(lines)
        distinct = list(dict.fromkeys(sentence for sentences in paragraphs for sentence in sentences))
        parts = [self._within_limit(sentence) for sentence in distinct]
        flat = [part for each in parts for part in each]
        outputs = iter(self._translator.translate(flat, self.direction).sentences if flat else ())
        written = {
            sentence: " ".join(islice(outputs, len(each))) for sentence, each in zip(distinct, parts, strict=True)
        }
        return [" ".join(filter(None, map(written.get, sentences))) for sentences in paragraphs]

    def draw_attention(self, sentence: str, path: str | Path) -> None:
        from lrmt.jobs.plots.attention import draw_attention  # slow to import
        from lrmt.jobs.plots.style import font_notes, letters_without_a_font, save_png

        sentences = self._paragraphs([sentence])[0]
        if len(sentences) != 1:
            raise InputError(f"an attention map is of one sentence, and this has {len(sentences)}")
        figure = draw_attention(None, *attention_map(self._translator, sentences[0], self.direction))
        try:
            save_png(figure, Path(path).absolute())
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        for note in font_notes(letters_without_a_font(figure)):
            logger.warning(note)

    def _paragraphs(self, lines: Sequence[str]) -> list[list[str]]:
        return [split_sentences(line, self.direction.source) for line in self._rules.apply(lines, self._keyboard)]

    def _within_limit(self, sentence: str) -> list[str]:
        """Halved until the model can read all of it."""
        room = MAX_SOURCE_TOKENS // 2
        if len(sentence.encode()) < room or len(self._translator.tokenizer.encode([sentence])[0]) <= room:
            return [sentence]
        middle = sentence.find(" ", len(sentence) // 2, len(sentence) * 3 // 4) + 1 or len(sentence) // 2
        return self._within_limit(sentence[:middle].strip()) + self._within_limit(sentence[middle:])
