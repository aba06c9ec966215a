"""Score the base model and trained checkpoints on every test set, in every trained direction."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import SUBMITTED_FOLDER
from lrmt.jobs.decoding.attention_map import attention_map
from lrmt.jobs.decoding.translator import Translations
from lrmt.jobs.languages.normalising import normalise
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.recipes.schema import BASELINE, Direction
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.scoring.metrics import Measurement, measure
from lrmt.jobs.scoring.names import BY_TASK, LOWER_IS_BETTER
from lrmt.jobs.scoring.output_checks import count_faults
from lrmt.jobs.scoring.outputs import SEEN_FILE, UNSCORED_FILE
from lrmt.jobs.scoring.significance import SIGNIFICANT_BELOW, paired_p_value
from lrmt.jobs.scoring.stored import chosen_models, includes_seen_rows
from lrmt.jobs.steps.checkpoint_choice import ScoredModel, choose_models
from lrmt.jobs.steps.contract import Score, StepResult, StepSpec
from lrmt.jobs.steps.evaluation_plan import choose_tests, find_seen, is_typed
from lrmt.jobs.tasks.speech.recogniser import SpeechScoringSetup
from lrmt.jobs.tasks.translation.scoring_setup import ScoringSetup
from lrmt.jobs.tokenizers.examples import oriented
from lrmt.jobs.training.checkpoints import step_of

_HEAT_MAP_WORDS = 9
_USE_FP32 = "Set training.precision to fp32 or bf16."


@sharing_cores()
def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    evaluation = _Evaluation(spec, reporter)
    while True:
        models, notes = choose_models(spec)
        try:
            return evaluation.run(models, notes)
        except Exception:
            if not spec.rescoring or all(each.checkpoint is None or each.checkpoint.exists() for each in models):
                raise
            reporter.log("Training on another device replaced the checkpoint before it was loaded; taking its newest")


class _Evaluation:
    def __init__(self, spec: StepSpec, reporter: Reporter) -> None:
        self._spec, self._reporter = spec, reporter
        self._progress = 0.0
        self._earlier = _earlier_scores(spec)
        self._tokenizer = (spec.rescoring and spec.rescoring.request.tokenizer) or spec.recipe.scoring.tokenizer
        base, self._revision, self._corpora = spec.inputs(reporter)
        fetcher = Fetcher(spec.cache, self._report_or_stop, copies=spec.folder / SUBMITTED_FOLDER)
        self._tests, self._test_notes = choose_tests(spec, self._corpora, fetcher)
        self._text_folder, self._is_speech = base.text_folder, spec.recipe.task == "speech"
        self._seen = find_seen(
            spec, self._tests, self._corpora, lambda: self._report_or_stop("looking for trained rows")
        )
        self._unseen = {
            name: sorted(set(range(test.pairs)) - set(self._seen[name])) for name, test in self._tests.items()
        }
        self._setup = SpeechScoringSetup(spec.recipe, base) if self._is_speech else ScoringSetup(spec.recipe, base)

    def run(self, models: list[ScoredModel], notes: list[str]) -> StepResult:
        spec, scores, unscored, wholly_seen = self._spec, [], [], []
        # The time tells a checkpoint from one that was written again after damage.
        checkpoints = [model.checkpoint for model in models if model.checkpoint]
        self._written_at = {path: (path.name, path.stat().st_mtime_ns) for path in checkpoints}
        notes = notes + self._notes_on_tests()
        # A checkpoint of a run in training may soon be gone, so it is loaded first.
        order = models[1:] + models[:1] if spec.rescoring else models
        jobs = [(model, name, direction) for model in order for name in self._tests for direction in model.directions]
        for done, (model, name, direction) in enumerate(jobs):
            label = f"{model.name} on {name}, {direction.name}"
            output = self._translate_set(model, name, direction, self._progress_callback(label, done, len(jobs)))
            scores += (found := self._score(model, name, direction, output))
            self._reporter.log(f"{label}: " + ", ".join(f"{each.metric} {each.value:.2f}" for each in found))
            if not found:
                unscored.append(str(spec.hypotheses(name, direction.name, model.name)))
            if not self._unseen[name]:
                wholly_seen.append(self._without_score(model, name, direction))
            if output.overflowed:
                notes.append(f"{label}: {output.overflowed} outputs overflowed and were scored as empty. {_USE_FP32}")
            if output.cut_sources and direction in model.chosen_for:
                cut = f"cut {output.cut_sources} sources to {MAX_SOURCE_TOKENS} tokens"
                notes.append(f"{name}, {direction.name}: {cut}.")
        if not spec.rescoring and isinstance(self._setup, ScoringSetup):
            self._save_attention_map(self._setup, models[-1].checkpoint)
        scores.sort(key=lambda score: score.model != BASELINE)
        spec.save_scores(scores)
        if wholly_seen:
            files.write_json(spec.folder / UNSCORED_FILE, wholly_seen)
        return StepResult(
            self._setup.method | {"peak_memory_bytes": self._setup.hardware.peak_memory()}, notes, scores, unscored
        )

    def _report_or_stop(self, activity: str) -> None:
        report_or_stop(self._reporter, self._progress, activity)

    def _progress_callback(self, label: str, done: int, jobs: int) -> Callable[[float], None]:
        def on_progress(fraction: float) -> None:
            self._progress = max(self._progress, (done + fraction) / jobs)
            self._report_or_stop(f"{'transcribing' if self._is_speech else 'translating'}: {label}")

        return on_progress

    def _notes_on_tests(self) -> list[str]:
        if not self._tests:
            return ["There is no test set, so nothing was scored. Add `holdout: {test: 200}`."]
        notes = []
        if self._spec.recipe.model.scratch:
            notes.append("There is no base model, so the baseline is the source, copied.")
        notes += self._test_notes
        shared = "sound or speaker" if self._is_speech else "sentence"
        for name, test in self._tests.items():
            seen = f"{name}: {len(self._seen[name])} of {test.pairs} rows have a {shared} that was trained on"
            if not self._unseen[name]:
                notes.append(
                    f"{seen}, so there is no score. Give rows that are new to the model with `evaluate --test`."
                )
            elif self._seen[name]:
                notes.append(f"{seen}, so the scores leave them out.")
        return notes

    def _translate_set(
        self, model: ScoredModel, name: str, direction: Direction, on_progress: Callable[[float], None]
    ) -> Translations:
        """Saves an output for every row of the test set, and returns those of the rows that are to be scored.

        Rows that were trained on are translated apart, so that their faults are not counted.
        """
        sources, references = oriented(list(self._tests[name].read()), direction)
        unseen, seen = self._unseen[name], self._seen[name]
        inputs = self._setup.inputs(
            sources, load_rules(self._text_folder, direction.source), is_typed(self._spec, name)
        )
        scored = self._translate(model.checkpoint, _pick(inputs, unseen), direction, on_progress)
        others = self._translate(model.checkpoint, _pick(inputs, seen), direction, on_progress)
        by_row = dict(zip(unseen + seen, scored.sentences + others.sentences, strict=True))
        hypotheses = self._spec.hypotheses(name, direction.name, model.name)
        texts = {
            hypotheses: [by_row[row] for row in range(len(sources))],
            hypotheses.with_name("test.source"): self._setup.shown(sources),
            hypotheses.with_name("test.reference"): references,
        }
        if seen:
            texts[hypotheses.with_name(SEEN_FILE)] = [str(row + 1) for row in seen]
        for path, lines in texts.items():
            files.write_text(path, "".join(f"{line}\n" for line in lines))
        return scored

    def _translate(
        self, checkpoint: Path | None, inputs: list[str], direction: Direction, on_progress: Callable[[float], None]
    ) -> Translations:
        """Saved as soon as it is made: a restart loses one set at most, and nothing unchanged is translated twice."""
        if not inputs:
            return Translations([], 0, 0, 0)
        weights = checkpoint and self._written_at[checkpoint]
        folder = checkpoint.with_name("translations") if checkpoint else self._spec.cache / "baselines"
        if self._spec.recipe.model.scratch and not checkpoint:
            return Translations(inputs, 0, 0, 0)
        languages = self._spec.recipe.model.new_languages
        identity = files.value_hash(self._revision, weights, self._setup.method, inputs, direction, languages)
        if not (saved := folder / f"{identity[:32]}.json").exists():
            on_progress(0)
            output = self._setup.outputs(checkpoint, inputs, direction, on_progress)
            files.write_json(saved, output._asdict())
        return Translations(**files.read_json(saved))

    def _score(self, model: ScoredModel, name: str, direction: Direction, output: Translations) -> list[Score]:
        """Scores the rows that were not trained on. There is no score without any, or without transcripts."""
        test, rows = self._tests[name], self._unseen[name]
        sources, references = (_pick(side, rows) for side in oriented(list(test.read()), direction))
        if not rows or (self._is_speech and not any(map(normalise, references))):
            return []
        details = self._setup.method | self._provenance(model, name, direction)
        details |= {
            "checkpoint": model.checkpoint and str(model.checkpoint),
            "capped_outputs": output.capped,
            **count_faults(self._setup.shown(sources), output.sentences, references),
        }
        if self._spec.recipe.model.scratch and not model.checkpoint:
            details["engine"] = "copy"
        # The hash names the rows that were scored, so that scores of other rows are never taken as comparable.
        rows_hash = files.value_hash(test.sha256, rows) if self._seen[name] else test.sha256
        hypotheses = str(self._spec.hypotheses(name, direction.name, model.name))
        scores = []
        for metric in BY_TASK[self._spec.recipe.task]:
            self._report_or_stop(f"scoring: {model.name} on {name}, {direction.name}")
            found = measure(metric, output.sentences, references, tokenizer=self._tokenizer)
            what = (model.name, name, direction.name, metric, found.value, found.signature, hypotheses)
            score = Score(*what, len(rows), rows_hash, details, *found.interval())
            change = self._change(score, found) if model.name != BASELINE else {}
            scores.append(score._replace(details=details | change))
        return scores

    def _without_score(self, model: ScoredModel, name: str, direction: Direction) -> dict[str, Any]:
        """Describes outputs whose rows were all trained on, so that `compare` can say why it has no score."""
        hypotheses = self._spec.hypotheses(name, direction.name, model.name)
        return {
            "model": model.name,
            "test_set": name,
            "direction": direction.name,
            "hypotheses": str(hypotheses.relative_to(self._spec.folder)),
            "test_set_hash": self._tests[name].sha256,
            "details": self._provenance(model, name, direction),
        }

    def _provenance(self, model: ScoredModel, name: str, direction: Direction) -> dict[str, Any]:
        """Returns the details that say which model was scored, and on which rows."""
        details: dict[str, Any] = {
            "step": step_of(model.checkpoint) if model.checkpoint else None,
            "chosen": direction in model.chosen_for,
            "tokenizer": self._tokenizer,
            "seen_rows": len(self._seen[name]),
        }
        if self._seen[name]:
            details |= {"seen_rows_left_out": True, "whole_set_hash": self._tests[name].sha256}
        return details

    def _change(self, score: Score, found: Measurement) -> dict[str, Any]:
        """Against the last score on the very same rows, unless rows that its model had trained on flatter that."""
        for earlier in self._earlier:
            if _comparable(earlier) != _comparable(score) or includes_seen_rows(earlier.details):
                continue
            if Path(earlier.hypotheses).exists():
                written = _pick(files.read_lines(Path(earlier.hypotheses)), self._unseen[score.test_set])
                before = found._replace(statistics=found.scorer.statistics(written))
                is_worse = (score.value - earlier.value) * (-1 if score.metric in LOWER_IS_BETTER else 1) < 0
                p_value = paired_p_value(before, found) if is_worse else None
                dropped = p_value is not None and p_value < SIGNIFICANT_BELOW
                return {"previous": earlier.value, "p_value": p_value, "significant_drop": dropped}
        return {}

    def _save_attention_map(self, setup: ScoringSetup, checkpoint: Path | None) -> None:
        """For `plot`, which loads no model. Shows a held-out sentence if the last phase's corpus has one."""
        phase = self._spec.recipe.phases[-1]
        direction, parts = self._spec.recipe.directions(phase)[0], self._corpora[phase.lead].parts
        part = parts.get("test") or parts.get("dev") or parts["train"]
        sources = (pair[direction.swapped] for pair in part.read())
        sentence = min(sources, key=lambda source: abs(len(source.split()) - _HEAT_MAP_WORDS))
        attention = attention_map(setup.translator(checkpoint), sentence, direction)
        files.write_json(self._spec.attention_file, attention._asdict() | {"model": phase.name})


def _earlier_scores(spec: StepSpec) -> list[Score]:
    """Returns what drops are judged against.

    The last of a run's own scores is its last phase's, so that is exchanged for the one of the model that it uses.
    """
    if not spec.rescoring:
        return []
    own = replace(spec, folder=spec.training_folder).saved_scores()
    chosen = chosen_models(own, spec.recipe)
    used = [Score(**each) for each in own if each["model"] == chosen[each["direction"]]]
    by_rows = {_comparable(score): score for score in used}
    return [
        by_rows.get(_comparable(score), score) if Path(score.hypotheses).is_relative_to(spec.training_folder) else score
        for score in spec.rescoring.earlier
    ]


def _pick(lines: Sequence[str], rows: Sequence[int]) -> list[str]:
    return [lines[row] for row in rows]


def _comparable(score: Score) -> tuple[str, ...]:
    return score.test_set_hash, score.direction, score.metric, score.signature
