"""Score the baseline and the trained checkpoints on every test set, in every trained direction."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.names import BASELINE, TEACHER
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import SUBMITTED_FOLDER, read_inputs
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.languages.normalising import load_normaliser
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import Parent
from lrmt.jobs.recipes.schema import Baseline
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.scoring.bleu_tokenizer import resolve_tokenizer
from lrmt.jobs.scoring.metrics import Measurement, in_nfc, measure, mismatched
from lrmt.jobs.scoring.names import CHRF_METRICS
from lrmt.jobs.scoring.output_checks import count_faults, language_fit
from lrmt.jobs.scoring.outputs import UNSCORED_FILE
from lrmt.jobs.scoring.significance import paired_p_value
from lrmt.jobs.steps.checkpoint_choice import ScoredModel, choose_models
from lrmt.jobs.steps.contract import Score, StepInputs, StepResult, StepSpec
from lrmt.jobs.steps.hypotheses import HypothesisWriter, TestSet, pick_rows
from lrmt.jobs.steps.other_translators import open_translator
from lrmt.jobs.steps.score_changes import change_since, earlier_scores
from lrmt.jobs.tasks.predictor import Predictor
from lrmt.jobs.tasks.protocol import TestSets
from lrmt.jobs.training.checkpoints import step_of

_ROWS_FOR_ATTENTION = 10_000  # The sentence for the attention map is chosen among so many.


@sharing_cores()
def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    """Writes the hypotheses of each model that is to be scored, and returns their scores."""
    evaluation = _Evaluation(spec, reporter)
    while True:
        models, notes = choose_models(spec)
        try:
            return evaluation.score_models(models, notes)
        except Exception:
            has_lost_a_checkpoint = any(model.checkpoint and not model.checkpoint.exists() for model in models)
            if not (spec.rescoring and has_lost_a_checkpoint):
                raise
            reporter.log("Training on another device replaced the checkpoint before it was loaded; taking its newest")


class _Evaluation:
    """Holds what does not depend on the choice of checkpoints: the test sets, the predictor and earlier scores."""

    def __init__(self, spec: StepSpec, reporter: Reporter) -> None:
        self._spec = spec
        self._reporter = reporter
        self._progress = 0.0
        self._leading: dict[tuple[str, str, str], Measurement] = {}  # The keys are model, test set and direction.
        self._earlier_scores = earlier_scores(spec)
        self._bleu_tokenizer = spec.recipe.scoring.tokenizer
        if spec.rescoring and spec.rescoring.request.tokenizer:
            self._bleu_tokenizer = spec.rescoring.request.tokenizer
        self._inputs = spec.inputs(reporter)
        self._normaliser = load_normaliser(spec.text_folder)
        test_sets = self._choose_test_sets()
        self._reading_notes = test_sets.notes
        self._tests = self._divide_rows(test_sets)
        self._predictor = spec.task.create_predictor(spec.recipe, self._inputs.base)

    def score_models(self, models: list[ScoredModel], notes: list[str]) -> StepResult:
        """`models` has the baseline first. `notes` are those on how the models were chosen."""
        spec = self._spec
        writer = HypothesisWriter(spec, self._inputs, self._predictor, models)
        writer.tune_baseline(models, lambda _: self._report_or_stop("tuning the baseline's decoding on dev"))
        notes = notes + self._notes_on_tests()
        scores: list[Score] = []
        unscored_files = []
        wholly_seen = []
        # A checkpoint of a run that is still training may soon be gone, so it is loaded before the baseline.
        order = [*models[1:], models[0]] if spec.rescoring else models
        jobs = [
            (model, test, direction)
            for model in order
            for test in self._tests
            for direction in test.languages.among(model.directions)
        ]
        for done, (model, test, direction) in enumerate(jobs):
            label = f"{model.name} on {test.name}, {direction.name}"
            hypotheses = writer.write(model, test, direction, self._progress_callback(label, done, len(jobs)))
            new_scores = self._score(self._predictor, model, test, direction, hypotheses)
            self._reporter.log(f"{label}: " + ", ".join(f"{each.metric} {each.value:.2f}" for each in new_scores))
            scores += new_scores
            if not new_scores:
                unscored_files.append(str(spec.hypotheses(test.name, direction.name, model.name)))
            if not test.unseen_rows:
                wholly_seen.append(self._describe_unscored(model, test, direction))
            if hypotheses.overflowed:
                notes.append(
                    f"{label}: {hypotheses.overflowed} outputs overflowed and were scored as empty. "
                    "Set training.precision to fp32 or bf16."
                )
            if hypotheses.cut_sources and direction in model.chosen_for:
                cut = f"cut {hypotheses.cut_sources} sources to {MAX_SOURCE_TOKENS} tokens"
                notes.append(f"{test.name}, {direction.name}: {cut}.")

        if spec.recipe.phases and not spec.rescoring:
            self._save_attention_map(models[-1].checkpoint)
            for direction, teacher in spec.recipe.teachers.items():
                scores = self._score_teacher(teacher, direction) + scores
        self._test_against_others(scores)
        scores.sort(key=lambda score: score.model != BASELINE)
        spec.save_scores(scores)
        if wholly_seen:
            files.write_json(spec.folder / UNSCORED_FILE, wholly_seen)
        facts = self._predictor.method | {"peak_memory_bytes": self._predictor.hardware.peak_memory()}
        return StepResult(facts, notes, scores, unscored_files)

    def _score_teacher(self, teacher: Parent, direction: Direction) -> list[Score]:
        """The teacher decodes as it does in its own run, whose hypotheses are used if the rows are the same."""
        other, checkpoint = open_translator(self._spec, teacher)
        inputs = StepInputs(other.base(self._reporter), read_inputs(other.folder)["revision"], self._inputs.corpora)
        predictor = other.task.create_predictor(other.recipe, inputs.base)
        model = ScoredModel(TEACHER, checkpoint, [direction], chosen_for=[])
        writer = HypothesisWriter(replace(self._spec, recipe=other.recipe), inputs, predictor, [model])
        scores = []
        for test in self._tests:
            if test.languages.among([direction]):
                on_progress = self._progress_callback(f"{TEACHER} on {test.name}, {direction.name}", 0, 1)
                scores += self._score(
                    predictor, model, test, direction, writer.write(model, test, direction, on_progress)
                )
        return scores

    def _choose_test_sets(self) -> TestSets:
        """Returns the test sets that the request gives or, without any, the run's own."""
        spec = self._spec
        if spec.rescoring and spec.rescoring.request.tests:
            fetcher = Fetcher(spec.cache, self._report_or_stop, copies=spec.folder / SUBMITTED_FOLDER)
            return spec.task.data.read_test_sets(spec.recipe, spec.rescoring.request.tests, fetcher)
        parts = {name: corpus.parts["test"] for name, corpus in self._inputs.corpora.items() if "test" in corpus.parts}
        return TestSets(parts, spec.recipe.corpora, are_own=True, notes=[])

    def _divide_rows(self, test_sets: TestSets) -> list[TestSet]:
        """Finds the rows of each test set that this run or an ancestor has trained on."""
        spec = self._spec

        def on_batch() -> None:
            self._report_or_stop("looking for trained rows")

        seen = spec.task.data.find_seen_rows(
            spec.recipe, spec.training_folder, self._inputs.corpora, test_sets, on_batch
        )
        tests = []
        for name, part in test_sets.parts.items():
            unseen = sorted(set(range(part.pairs)) - set(seen[name]))
            corpus = test_sets.settings[name]
            languages = corpus.languages or spec.recipe.languages
            tests.append(TestSet(name, part, languages, corpus.is_stored_as_typed, seen[name], unseen))
        return tests

    def _report_or_stop(self, activity: str) -> None:
        report_or_stop(self._reporter, self._progress, activity)

    def _progress_callback(self, label: str, jobs_done: int, jobs: int) -> Callable[[float], None]:
        def on_progress(fraction: float) -> None:
            self._progress = max(self._progress, (jobs_done + fraction) / jobs)
            self._report_or_stop(f"{self._spec.task.activity}: {label}")

        return on_progress

    def _notes_on_tests(self) -> list[str]:
        if not self._tests:
            return ["There is no test set, so nothing was scored. Add `holdout: {test: 200}`."]
        notes = []
        if self._spec.recipe.baseline is Baseline.COPIED_SOURCE:
            notes.append("There is no base model, so the baseline is the source, copied.")
        notes += self._reading_notes
        for test in self._tests:
            seen = (
                f"{test.name}: {len(test.seen_rows)} of {test.part.pairs} rows have a "
                f"{self._spec.task.leaked_unit} that was trained on"
            )
            if not test.unseen_rows:
                notes.append(
                    f"{seen}, so there is no score. Give rows that are new to the model with `evaluate --test`."
                )
            elif test.seen_rows:
                notes.append(f"{seen}, so the scores leave them out.")
        return notes

    def _score(
        self, predictor: Predictor, model: ScoredModel, test: TestSet, direction: Direction, hypotheses: Hypotheses
    ) -> list[Score]:
        """Returns a score for each of the task's metrics, or none if the unseen rows give nothing to score against."""
        all_sources, all_references = test.read(direction)
        sources = pick_rows(all_sources, test.unseen_rows)
        references = pick_rows(all_references, test.unseen_rows)
        if not self._spec.task.can_score(references):
            return []
        details = {
            **predictor.method,
            **({} if model.copies_source else predictor.search_options(model.checkpoint, direction)),
            **self._provenance(model, test, direction),
            "checkpoint": str(model.checkpoint) if model.checkpoint else None,
            "capped_outputs": hypotheses.capped,
            **count_faults(predictor.display_sources(sources), hypotheses.sentences, references),
        }
        if model.copies_source:
            details["engine"] = "copy"
        # The hash names the rows that were scored, so that scores of other rows are never taken as comparable.
        rows_hash = files.value_hash(test.part.sha256, test.unseen_rows) if test.seen_rows else test.part.sha256

        scores = []
        for metric in self._spec.task.metrics:
            self._report_or_stop(f"scoring: {model.name} on {test.name}, {direction.name}")
            measurement = measure(
                metric,
                hypotheses.sentences,
                references,
                tokenizer=details["tokenizer"],
                normaliser=self._normaliser,
                compose="composed" in details,
            )
            low, high = measurement.interval()
            score = Score(
                model=model.name,
                test_set=test.name,
                direction=direction.name,
                metric=metric,
                value=measurement.value,
                signature=measurement.signature,
                hypotheses=str(self._spec.hypotheses(test.name, direction.name, model.name)),
                sentences=len(references),
                test_set_hash=rows_hash,
                details=dict(details),
                low=low,
                high=high,
            )
            if metric in CHRF_METRICS:
                compose = "composed" in details
                score.details["mismatched"] = mismatched(metric, hypotheses.sentences, references, compose=compose)
            if metric == self._spec.task.metrics[0]:
                self._leading[model.name, test.name, direction.name] = measurement
                if direction in model.chosen_for:
                    score.details.update(self._evidence(measurement, sources, hypotheses.sentences, references))
            if model.name != BASELINE:
                score.details.update(change_since(self._earlier_scores, score, measurement, test.unseen_rows))
            scores.append(score)
        return scores

    def _evidence(
        self, measurement: Measurement, sources: list[str], outputs: list[str], references: list[str]
    ) -> dict[str, float]:
        """Returns the details by which a verdict tells a useless model that still beats its baseline."""
        evidence = {}
        if (fit := language_fit(outputs, references)) is not None:
            evidence["language_fit"] = fit
        if self._spec.task.inputs_are_text and self._spec.recipe.baseline is not Baseline.COPIED_SOURCE:
            evidence["copying"] = measurement._replace(statistics=measurement.scorer.statistics(sources)).value
        return evidence

    def _test_against_others(self, scores: list[Score]) -> None:
        """Adds the paired tests' p-values to the leading score of each trained model that the run uses."""
        for score in scores:
            if score.metric == self._spec.task.metrics[0] and score.model != BASELINE and score.details["chosen"]:
                place = (score.test_set, score.direction)
                own = self._leading[score.model, *place]
                score.details["p_against_baseline"] = paired_p_value(self._leading[BASELINE, *place], own)
                if self._spec.recipe.model.teacher and (teacher := self._leading.get((TEACHER, *place))):
                    score.details.update(teacher=teacher.value, p_against_teacher=paired_p_value(teacher, own))

    def _describe_unscored(self, model: ScoredModel, test: TestSet, direction: Direction) -> dict[str, Any]:
        """Describes hypotheses whose rows were all trained on, so that `compare` can say why it has no score."""
        path = self._spec.hypotheses(test.name, direction.name, model.name)
        return {
            "model": model.name,
            "test_set": test.name,
            "direction": direction.name,
            "hypotheses": str(path.relative_to(self._spec.folder)),
            "test_set_hash": test.part.sha256,
            "details": self._provenance(model, test, direction),
        }

    def _provenance(self, model: ScoredModel, test: TestSet, direction: Direction) -> dict[str, Any]:
        """Returns the details that say which model was scored, on which rows, and how they are to be scored again."""
        _, references = test.read(direction)
        details: dict[str, Any] = {
            "step": step_of(model.checkpoint) if model.checkpoint else None,
            "chosen": direction in model.chosen_for,
            "tokenizer": resolve_tokenizer(self._bleu_tokenizer, references),
            "seen_rows": len(test.seen_rows),
        }
        if in_nfc(references) != references:  # A published test set is stored as it was written.
            details["composed"] = True
        if normaliser := self._normaliser.as_json():
            details["normaliser"] = normaliser
        if test.seen_rows:
            details |= {"seen_rows_left_out": True, "whole_set_hash": test.part.sha256}
        return details

    def _save_attention_map(self, checkpoint: Path | None) -> None:
        """Saves the map for `plot`, which loads no model. It shows a held-out sentence where there is one."""
        recipe = self._spec.recipe
        phase = recipe.phases[-1]
        direction = recipe.directions(phase)[0]
        relevant = [name for name in (*phase.mix, *recipe.corpora) if recipe.languages_of(name).among([direction])]
        name = next((name for name in relevant if recipe.corpora[name].is_parallel_text), None)
        if name is None or not (parts := self._inputs.corpora[name].parts):
            return
        part = parts.get("test") or parts.get("dev") or parts["train"]
        sources, _ = recipe.languages_of(name).orient(list(islice(part.read(), _ROWS_FOR_ATTENTION)), direction)
        attention = self._predictor.attention_map(checkpoint, sources, direction)
        if attention:
            files.write_json(self._spec.attention_file, attention._asdict() | {"model": phase.name})
