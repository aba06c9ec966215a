"""Translate a phase's text in one language, so that the phase can train on it.

This is back-translation if the phase learns to write the text, and distillation if it learns to write the translations.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.cache import TRANSLATIONS_FOLDER
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.data.generated import generated_file, open_generated, save_generated, sentences_of
from lrmt.jobs.data.lineage import lineage_of_run
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.languages.sentence_rules import load_sentence_rules
from lrmt.jobs.models.scratch import describe_new_model
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.orthography import rules_for_language
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.scoring.output_checks import fault_of
from lrmt.jobs.steps.checkpoint_choice import checkpoint_to_translate_with
from lrmt.jobs.steps.contract import StepResult, StepSpec
from lrmt.jobs.steps.other_translators import open_translator
from lrmt.jobs.tasks.predictor import Predictor

# The translations are saved this many at a time. A fixed number gives a resumed step the same batches, and so the very
# same outputs.
CHUNK_ROWS = 1024


@sharing_cores()
def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    """Writes the pairs of each of the phase's corpora that are in one language. It goes on from its last chunk."""
    phase = next(each for each in spec.recipe.phases if each.name == spec.phase)
    to_generate = spec.recipe.to_generate(phase)
    facts: dict[str, Any] = {}
    notes = []
    for position, (name, direction) in enumerate(to_generate.items()):
        # Each generator's model is freed before the next is loaded, since the card may have room for one only.
        outcome = _Generator(spec, phase.name, name, direction, reporter).write_pairs(position, len(to_generate))
        facts[name] = outcome
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in outcome["dropped"].items())
        if not outcome["pairs"]:
            raise LrmtError(
                f"none of the translations of '{name}' is fit to train on ({dropped}). "
                f"The model that made them is too weak in {direction.name}; train it for longer first."
            )
        left_out = f"; left out {dropped}" if dropped else ""
        notes.append(f"{phase.name}: made {outcome['pairs']:,} pairs from {name}{left_out}.")
    if spec.recipe.model.teacher and phase == spec.recipe.phases[0]:
        _learn_tokenizer_again(spec, phase.name, to_generate, reporter)
    return StepResult({"generated": facts}, notes)


def _learn_tokenizer_again(spec: StepSpec, phase: str, names: Iterable[str], reporter: Reporter) -> None:
    """The tokenizer that `prepare` made for a student may have met no word of the language that it is to write."""
    generated = {name: open_generated(generated_file(spec.phase_folder(phase), name)) for name in names}
    with files.scratch_folder(spec.folder) as draft:
        describe_new_model(
            spec.recipe, spec.corpora(reporter), draft, partial(report_or_stop, reporter, 1.0), generated
        )
        # Each file is replaced, and not written over, because the runs of a sweep share theirs as hard links.
        for path in draft.iterdir():
            with files.atomically(spec.text_folder / path.name) as replacement:
                shutil.copyfile(path, replacement)


class _Generator:
    """Translates one corpus for one phase."""

    def __init__(self, spec: StepSpec, phase: str, name: str, direction: Direction, reporter: Reporter) -> None:
        self._name = name
        self._spec = spec
        self._phase = phase
        self._direction = direction
        self._reporter = reporter
        self._path = generated_file(spec.phase_folder(phase), name)
        self._chunks = self._path.with_suffix(".chunks")
        self._dropped: Counter[str] = Counter()

    def write_pairs(self, position: int, corpora: int) -> dict[str, Any]:
        """Returns the facts to record. The step has `corpora` corpora, and `position` of them are done."""
        outcome_file = self._path.with_suffix(".outcome.json")
        if not outcome_file.exists():
            pairs = save_generated(self._fit_pairs(position, corpora), self._path)
            outcome = {"direction": self._direction.name, "pairs": pairs, "dropped": dict(self._dropped)}
            files.write_json(outcome_file, outcome | {"translated_by": self._translator_name()})
        if self._chunks.exists():
            files.discard(self._chunks)
        return dict(files.read_json(outcome_file))

    def _fit_pairs(self, position: int, corpora: int) -> Iterator[Pair]:
        """Yields the pairs that are fit to train on, with their sides in the order of the corpus's languages."""
        recipe = self._spec.recipe
        part = self._spec.corpora(self._reporter)[self._name].parts["train"]
        lineage = lineage_of_run(self._spec.folder)
        rules = [rules_for_language(recipe, language) for language in self._direction]
        is_text_first = recipe.languages_of(self._name).source == self._direction.source
        sentence_rules = load_sentence_rules(self._spec.text_folder, self._direction.source)
        sentences = partial(sentences_of, part, self._direction.source, sentence_rules)
        chunks = 0
        for _ in islice(sentences(), 0, None, CHUNK_ROWS):
            chunks += 1
            report_or_stop(self._reporter, position / corpora, f"counting the sentences of {self._name}")
        texts = sentences()

        def on_progress(chunk: int, fraction: float) -> None:
            done = (position + (chunk + fraction) / chunks) / corpora
            report_or_stop(self._reporter, done, f"translating {self._name}, {self._direction.name}")

        for chunk in range(chunks):
            sources = list(islice(texts, CHUNK_ROWS))
            on_progress(chunk, 0.0)
            saved = self._chunks / f"{chunk}.json"
            if not saved.exists():
                files.write_json(saved, self._translate(sources, partial(on_progress, chunk)))
                self._reporter.work_saved()
            pairs = self._without_faults(sources, rules[1].apply(files.read_json(saved)))
            # The paragraphs have passed the leak check, but a short sentence in one, or a translation, may still leak.
            leaked = set(lineage.held_out_rows(pairs, rules))
            for row, pair in enumerate(pairs):
                if row in leaked:
                    self._dropped["leaked"] += 1
                else:
                    yield pair if is_text_first else (pair[1], pair[0])

    def _translate(self, sources: list[str], on_progress: Callable[[float], None]) -> list[str]:
        """Another run's translations are cached, so that a second student or a continued one need not wait for them."""
        cached = None
        if translator := self._spec.recipe.corpora[self._name].translator:
            checkpoint_name = Path(translator.checkpoint).parts[-2:]
            decoding = self._spec.recipe.with_model_of(translator).decoding.model_dump()
            key = files.value_hash(translator.checksum, checkpoint_name, decoding, self._direction, sources)
            cached = self._spec.cache / TRANSLATIONS_FOLDER / translator.folder.name / f"{key[:32]}.json"
            with suppress(FileNotFoundError, ValueError):
                return list(files.read_json(cached))
        predictor, checkpoint = self._model
        translations = predictor.predict(checkpoint, sources, self._direction, on_progress).sentences
        if cached:
            files.write_json(cached, translations)
        return translations

    def _without_faults(self, texts: list[str], translations: list[str]) -> list[Pair]:
        pairs = []
        for text, translation in zip(texts, translations, strict=True):
            if fault := fault_of(translation, text):
                self._dropped[fault] += 1
            else:
                pairs.append((text, translation))
        return pairs

    @cached_property
    def _model(self) -> tuple[Predictor, Path | None]:
        """The predictor that translates, and its checkpoint, which is None for its base model."""
        spec, corpus = self._spec, self._spec.recipe.corpora[self._name]
        if not corpus.translator:
            return spec.task.create_predictor(spec.recipe, spec.base(self._reporter)), self._own_checkpoint
        other, checkpoint = open_translator(spec, corpus.translator)
        return other.task.create_predictor(other.recipe, other.base(self._reporter)), checkpoint

    @cached_property
    def _own_checkpoint(self) -> Path | None:
        return checkpoint_to_translate_with(self._spec, self._phase, self._direction)

    def _translator_name(self) -> str:
        if translated_by := self._spec.recipe.corpora[self._name].translated_by:
            return translated_by
        checkpoint = self._own_checkpoint
        return f"{checkpoint.parent.name}, {checkpoint.name}" if checkpoint else "the base model"
