"""Producing a model's hypotheses for a test set, and keeping them in files."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lrmt.jobs.core import files
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.recipes.directions import Direction, Languages
from lrmt.jobs.scoring.outputs import SEEN_FILE
from lrmt.jobs.steps.checkpoint_choice import ScoredModel
from lrmt.jobs.steps.contract import StepInputs, StepSpec
from lrmt.jobs.tasks.predictor import Predictor
from lrmt.jobs.training.dev_sets import dev_corpora


class TestSet(NamedTuple):
    """A test set, with its rows divided by whether the model met them in training. Rows are counted from 0."""

    name: str
    part: Part
    languages: Languages
    needs_keyboard_repair: bool
    seen_rows: list[int]
    # Only these rows are scored.
    unseen_rows: list[int]

    def read(self, direction: Direction) -> tuple[list[str], list[str]]:
        """Returns the sources and the references of all its rows."""
        return self.languages.orient(list(self.part.read()), direction)


def pick_rows(lines: Sequence[str], rows: Sequence[int]) -> list[str]:
    return [lines[row] for row in rows]


class HypothesisWriter:
    """Runs the given models on test sets, and writes their hypotheses to the step's `hypotheses` folder."""

    def __init__(self, spec: StepSpec, inputs: StepInputs, predictor: Predictor, models: Sequence[ScoredModel]) -> None:
        self._spec = spec
        self._inputs = inputs
        self._predictor = predictor
        # The time tells a checkpoint from one of the same name that was written again after damage.
        checkpoints = [model.checkpoint for model in models if model.checkpoint]
        self._checkpoint_identity = {path: (path.name, path.stat().st_mtime_ns) for path in checkpoints}

    def write(
        self, model: ScoredModel, test: TestSet, direction: Direction, on_progress: Callable[[float], None]
    ) -> Hypotheses:
        """Saves a hypothesis for every row of the test set, and returns those of the rows that are to be scored.

        Rows that were trained on are decoded apart, so that their faults are not counted.
        """
        sources, references = test.read(direction)
        rules = load_rules(self._inputs.base.text_folder, direction.source)
        inputs = self._predictor.prepare_inputs(sources, rules, test.needs_keyboard_repair)
        unseen = self._predict(model, pick_rows(inputs, test.unseen_rows), direction, on_progress)
        seen = self._predict(model, pick_rows(inputs, test.seen_rows), direction, on_progress)
        by_row = dict(zip(test.unseen_rows + test.seen_rows, unseen.sentences + seen.sentences, strict=True))

        path = self._spec.hypotheses(test.name, direction.name, model.name)
        _write_lines(path, [by_row[row] for row in range(len(sources))])
        _write_lines(path.with_name("test.source"), self._predictor.display_sources(sources))
        _write_lines(path.with_name("test.reference"), references)
        if test.seen_rows:
            _write_lines(path.with_name(SEEN_FILE), [str(row + 1) for row in test.seen_rows])
        return unseen

    def tune_baseline(self, models: Sequence[ScoredModel], on_progress: Callable[[float], None]) -> None:
        """Gives the base model a length reward of its own, in each direction in which a trained model has one.

        Otherwise a gain from mere length would count as a gain from training. `models` has the baseline first.
        """
        baseline, *trained = models
        recipe, corpora = self._spec.recipe, self._inputs.corpora
        rewarded = [
            direction
            for direction in baseline.directions
            if any(self._predictor.search_options(model.checkpoint, direction) for model in trained)
            and not (baseline.copies_source or self._predictor.search_options(None, direction))
        ]
        dev_sets: dict[Direction, str] = {}
        for phase in recipe.phases:
            dev_sets |= dev_corpora(recipe, phase, corpora, rewarded)

        def decode(sources: list[str], direction: Direction) -> list[str]:
            return self._predict(baseline, sources, direction, on_progress).sentences

        for direction, name in dev_sets.items():
            sources, references = recipe.languages_of(name).orient(list(corpora[name].parts["dev"].read()), direction)
            self._predictor.tune_base(direction, partial(decode, sources, direction), references)

    def _predict(
        self, model: ScoredModel, inputs: list[str], direction: Direction, on_progress: Callable[[float], None]
    ) -> Hypotheses:
        """The result is saved at once, so a restart loses one set at most, and nothing is decoded twice."""
        if not inputs or model.copies_source:
            return Hypotheses(inputs, capped=0, cut_sources=0, overflowed=0)
        if model.checkpoint:
            weights = self._checkpoint_identity[model.checkpoint]
            folder = model.checkpoint.with_name("translations")
        else:
            # Every run on this base model can use the same hypotheses.
            weights = None
            folder = self._spec.cache / "baselines"
        new_languages = self._spec.recipe.model.new_languages
        method = self._predictor.method | self._predictor.search_options(model.checkpoint, direction)
        key = files.value_hash(self._inputs.revision, weights, method, inputs, direction, new_languages)
        saved = folder / f"{key[:32]}.json"
        if not saved.exists():
            on_progress(0)
            hypotheses = self._predictor.predict(model.checkpoint, inputs, direction, on_progress)
            files.write_json(saved, hypotheses._asdict())
        return Hypotheses(**files.read_json(saved))


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    files.write_text(path, "".join(f"{line}\n" for line in lines))
