"""Translation as a service: several runs' models, loaded once and shared by many requests."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lrmt.api.models import special_keys, trained_directions, trained_model, translator
from lrmt.api.serving_batches import BATCH_CHARACTERS, JobCancelled, RequestBatcher
from lrmt.api.serving_glossary import directions_for_glossary
from lrmt.api.serving_languages import ServedLanguages
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.translated import TranslatedLine, TranslateLines
from lrmt.jobs.languages.names import direction_in_words
from lrmt.jobs.languages.orthography import InputRules, load_rules
from lrmt.jobs.languages.sentence_rules import SentenceRules, load_sentence_rules
from lrmt.jobs.languages.sentence_splitting import split_sentences
from lrmt.jobs.recipes.directions import Direction

MOST_DOCUMENT_CHARACTERS = 500_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServedModel:
    """The model for one direction, with what is known of its source language."""

    translate: TranslateLines
    input_rules: InputRules
    sentence_rules: SentenceRules
    special_keys: list[str]


class TranslationService:
    """The loaded models. Nothing here reads the database or a run's folder again."""

    def __init__(self, models: dict[Direction, ServedModel]) -> None:
        self.models = models
        self.languages = ServedLanguages(list(models))
        self.batcher = RequestBatcher()


class TranslationJob:
    """One request's use of a model. It stands in for a translator, in any thread.

    Attributes:
        target_code: The code by which clients know the language that it writes.
        progress: The share of its lines that is translated, from 0 to 1.
    """

    def __init__(self, service: TranslationService, direction: Direction) -> None:
        self.direction = direction
        self.target_code = service.languages.public_codes[direction.target]
        self.progress = 0.0
        self._model = service.models[direction]
        self._batcher = service.batcher
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        """Makes `with_sentences` raise JobCancelled once its present batch is done."""
        self._cancelled.set()

    def as_typed(self, lines: Sequence[str]) -> list[str]:
        """Returns the lines with real letters for the stand-ins that people type, such as `3` for `ɛ` in Twi."""
        return self._model.input_rules.apply(lines, keyboard=True)

    def with_sentences(self, lines: Sequence[str]) -> list[TranslatedLine]:
        """Returns each line's translation, as `api.translator`'s method of this name does."""
        characters = sum(map(len, set(lines)))
        check_length(characters)
        pieces = {line: self._pieces_of(line) for line in dict.fromkeys(lines)}
        # Sentences of like length waste the least padding in a batch.
        distinct = sorted(dict.fromkeys(piece for each in pieces.values() for piece in each), key=len)
        translated: list[TranslatedLine] = []
        done = 0
        for part in self._batcher.in_parts(self._model.translate, distinct):
            if self._cancelled.is_set():
                raise JobCancelled
            translated += part
            done += sum(len(each["source"]) for each in part)
            # A document asks again for the few lines that lost a placeholder, which must not set the share back.
            self.progress = max(self.progress, done / max(1, characters))
        by_piece = dict(zip(distinct, translated, strict=True))
        return [_joined(line, [by_piece[piece] for piece in pieces[line]]) for line in lines]

    def _pieces_of(self, line: str) -> list[str]:
        """Cuts a line that is longer than a batch into its sentences, so that it cannot keep the model to itself."""
        if len(line) <= BATCH_CHARACTERS:
            return [line]
        return split_sentences(line, self.direction.source, self._model.sentence_rules) or [""]


@contextmanager
def translation_service(runs: Sequence[str], glossary: Path | None = None) -> Iterator[TranslationService]:
    """Loads every direction of these runs, and translates jobs until the block ends.

    A direction that several runs have is served by the first of them.
    """
    # The models are loaded in the thread that runs them, because each thread that uses torch gets a pool of its own.
    with ThreadPoolExecutor(1, "models") as model_thread:
        service = TranslationService(model_thread.submit(_load_models, runs, glossary).result())
        model_thread.submit(service.batcher.run)
        try:
            yield service
        finally:
            service.batcher.close()


def check_length(characters: int) -> None:
    if characters > MOST_DOCUMENT_CHARACTERS:
        raise InputError(f"a document may hold {MOST_DOCUMENT_CHARACTERS:,} characters of text at most. Divide it.")


def _load_models(runs: Sequence[str], glossary: Path | None) -> dict[Direction, ServedModel]:
    chosen = _runs_by_direction(runs)
    trained = {direction: trained_model(run, None, *direction) for direction, run in chosen.items()}
    with_terms = directions_for_glossary(glossary, trained) if glossary else []
    models = {}
    for direction, run in chosen.items():
        source, target = direction
        has_terms = direction in with_terms
        logger.info("%s: %s%s", direction_in_words(direction.name), run, ", with the glossary" if has_terms else "")
        line_translator = translator(run, source=source, target=target, glossary=glossary if has_terms else None)
        line_translator.helper = None  # Short requests would have to wait while the card loaded the model.
        model = trained[direction]
        models[direction] = ServedModel(
            translate=line_translator.with_sentences,
            input_rules=load_rules(model.checkpoint, source),
            sentence_rules=load_sentence_rules(model.checkpoint, source),
            special_keys=special_keys(model.run).get(source, []),
        )
    return models


def _runs_by_direction(runs: Sequence[str]) -> dict[Direction, str]:
    chosen: dict[Direction, str] = {}
    for run in runs:
        # A run may have no trained direction and still a baseline. If it has nothing, `translator` says why.
        for direction in trained_directions(run.partition(":")[0]) or [translator(run).direction]:
            if chosen.setdefault(direction, run) != run:
                words = direction_in_words(direction.name)
                logger.warning("%s is not used for %s, which an earlier --model has.", run, words)
    return chosen


def _joined(line: str, pieces: list[TranslatedLine]) -> TranslatedLine:
    return TranslatedLine(
        source=line,
        translation=" ".join(each["translation"] for each in pieces if each["translation"]),
        confidence=min(each["confidence"] for each in pieces),
        flags=list(dict.fromkeys(flag for each in pieces for flag in each["flags"])),
        sentences=[sentence for each in pieces for sentence in each["sentences"]],
    )
