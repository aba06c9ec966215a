"""Translating what users type or pipe in: lines of any length, one output line for each."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import sentencex

from lrmt.jobs.errors import InputError
from lrmt.jobs.orthography.rules import InputRules
from lrmt.jobs.recipes.schema import Direction
from lrmt.jobs.translation.attention_map import attention_map
from lrmt.jobs.translation.families import MAX_SOURCE_TOKENS
from lrmt.jobs.translation.translator import Translator


class LineTranslator:
    def __init__(self, translator: Translator, rules: InputRules, direction: Direction, keyboard: bool) -> None:
        self._translator, self._rules, self._keyboard = translator, rules, keyboard
        self.direction = direction

    def __call__(self, lines: Sequence[str]) -> list[str]:
        """Sentence by sentence, since a model trained on single sentences drops the rest of a paragraph."""
        paragraphs = [self._sentences(line) for line in self._rules.apply(lines, self._keyboard)]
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
        from lrmt.jobs.plots.style import save_png

        sentences = self._sentences(self._rules.apply([sentence], self._keyboard)[0])
        if len(sentences) != 1:
            raise InputError(f"an attention map is of one sentence, and this has {len(sentences)}")
        found = attention_map(self._translator, sentences[0], self.direction)
        try:
            save_png(draw_attention(None, *found), Path(path).absolute())
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None

    def _sentences(self, line: str) -> list[str]:
        # English's rules know its abbreviations, and every script's full stops.
        return [stripped for each in sentencex.segment("en", line) if (stripped := each.strip())] if line else []

    def _within_limit(self, sentence: str) -> list[str]:
        """Halved until the model can read all of it."""
        room = MAX_SOURCE_TOKENS // 2
        if len(sentence.encode()) < room or len(self._translator.codec.encode([sentence])[0]) <= room:
            return [sentence]
        middle = sentence.find(" ", len(sentence) // 2, len(sentence) * 3 // 4) + 1 or len(sentence) // 2
        return self._within_limit(sentence[:middle].strip()) + self._within_limit(sentence[middle:])
