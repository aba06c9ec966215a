"""Score the base model and trained checkpoints on every test set, in every trained direction."""

from itertools import product
from pathlib import Path
from typing import Any

from lrmt.jobs import files
from lrmt.jobs.corpus.prepared import Part
from lrmt.jobs.corpus.streams import Fetcher
from lrmt.jobs.orthography.rules import load_rules
from lrmt.jobs.recipes.schema import BASELINE, Direction
from lrmt.jobs.reporting import Reporter, carry_on
from lrmt.jobs.scoring.metrics import Measurement, measure
from lrmt.jobs.scoring.names import BY_TASK, LOWER_IS_BETTER
from lrmt.jobs.scoring.normalising import normalise
from lrmt.jobs.scoring.output_checks import count_faults
from lrmt.jobs.scoring.outputs import SEEN_FILE
from lrmt.jobs.scoring.significance import SIGNIFICANT_BELOW, paired_p_value
from lrmt.jobs.speech.recogniser import SpeechScoringSetup
from lrmt.jobs.steps.checkpoint_choice import choose_checkpoints
from lrmt.jobs.steps.contract import SCORES_FILE, Chosen, Score, StepResult, StepSpec
from lrmt.jobs.steps.evaluation_plan import choose_tests, find_seen
from lrmt.jobs.training.checkpoints import step_of
from lrmt.jobs.translation.attention_map import attention_map
from lrmt.jobs.translation.examples import oriented
from lrmt.jobs.translation.families import MAX_SOURCE_TOKENS
from lrmt.jobs.translation.scoring_setup import ScoringSetup
from lrmt.jobs.translation.translator import Translations

_HEAT_MAP_WORDS = 9
_USE_FP32 = "Set training.precision to fp32 or bf16."


def evaluate(spec: StepSpec, reporter: Reporter) -> StepResult:
    evaluation = _Evaluation(spec, reporter)
    while True:
        models = choose_checkpoints(spec)
        try:
            return evaluation.run(models)
        except Exception:
            if not spec.rescoring or all(each.path is None or each.path.exists() for each in models.values()):
                raise
            reporter.log("Training on another device replaced the checkpoint before it was loaded; taking its newest")


class _Evaluation:
    def __init__(self, spec: StepSpec, reporter: Reporter) -> None:
        self._spec, self._reporter = spec, reporter
        self._progress = 0.0
        self._tokenizer = (spec.rescoring and spec.rescoring.request.tokenizer) or spec.recipe.scoring.tokenizer
        base, self._revision, self._corpora = spec.inputs(reporter)
        self._tests, self._test_notes = choose_tests(spec, self._corpora, Fetcher(spec.cache, self._carry_on))
        self._text_folder, self._is_speech = base.text_folder, spec.recipe.task == "speech"
        self._seen = find_seen(spec, self._tests, self._corpora, lambda: self._carry_on("looking for trained rows"))
        self._setup = SpeechScoringSetup(spec.recipe, base) if self._is_speech else ScoringSetup(spec.recipe, base)

    def run(self, models: dict[str, Chosen]) -> StepResult:
        recipe, scores, unscored = self._spec.recipe, [], []
        # The time tells a checkpoint from one that was written again after damage.
        self._written_at = {path: (path.name, path.stat().st_mtime_ns) for path, _ in models.values() if path}
        notes = [note for chosen in models.values() for note in chosen.notes] + self._notes_on_tests()
        # A checkpoint of a run in training may soon be gone, so it is loaded first.
        order = list(reversed(models)) if self._spec.rescoring else list(models)
        jobs = list(product(order, self._tests, recipe.directions(*recipe.phases)))
        for done, (model, name, direction) in enumerate(jobs):
            label, checkpoint = f"{model} on {name}, {direction.name}", models[model].path
            output = self._translate(checkpoint, self._tests[name], direction, label, done, len(jobs))
            scores += (found := self._score(model, checkpoint, name, direction, output))
            self._reporter.log(f"{label}: " + ", ".join(f"{each.metric} {each.value:.2f}" for each in found))
            unscored += [] if found else [str(self._spec.hypotheses(name, direction.name, model))]
            if output.overflowed:
                notes.append(f"{label}: {output.overflowed} outputs overflowed and were scored as empty. {_USE_FP32}")
            if output.cut_sources and model == list(models)[-1]:
                cut = f"cut {output.cut_sources} sources to {MAX_SOURCE_TOKENS} tokens"
                notes.append(f"{name}, {direction.name}: {cut}.")
        if not self._spec.rescoring and isinstance(self._setup, ScoringSetup):
            self._save_attention_map(self._setup, models[recipe.phases[-1].name].path)
        scores.sort(key=lambda score: score.model != BASELINE)
        files.write_json(self._spec.folder / SCORES_FILE, [score._asdict() for score in scores])
        return StepResult(
            self._setup.method | {"peak_memory_bytes": self._setup.hardware.peak_memory()}, notes, scores, unscored
        )

    def _carry_on(self, activity: str) -> None:
        carry_on(self._reporter, self._progress, activity)

    def _notes_on_tests(self) -> list[str]:
        if not self._tests:
            return ["There is no test set, so nothing was scored. Add `holdout: {test: 200}`."]
        shared = "sound or speaker" if self._is_speech else "sentence"
        copied = ["There is no base model, so the baseline is the source, copied."] * bool(
            self._spec.recipe.model.scratch
        )
        return (
            copied
            + self._test_notes
            + [
                f"{name}: {len(rows)} of {self._tests[name].pairs} rows have a {shared} that "
                "was trained on, which flatters the scores."
                for name, rows in self._seen.items()
                if rows
            ]
        )

    def _translate(
        self, checkpoint: Path | None, test: Part, direction: Direction, label: str, done: int, jobs: int
    ) -> Translations:
        """Saved as soon as it is made: a restart loses one set at most, and nothing unchanged is translated twice."""

        def on_progress(fraction: float) -> None:
            self._progress = (done + fraction) / jobs
            self._carry_on(f"{'transcribing' if self._is_speech else 'translating'}: {label}")

        weights = checkpoint and self._written_at[checkpoint]
        folder = checkpoint.with_name("translations") if checkpoint else self._spec.cache / "baselines"
        rules = load_rules(self._text_folder, direction.source)
        sources = self._setup.inputs(oriented(list(test.read()), direction)[0], rules)
        if self._spec.recipe.model.scratch and not checkpoint:
            return Translations(sources, 0, 0, 0)
        languages = self._spec.recipe.model.new_languages
        identity = files.value_hash(self._revision, weights, self._setup.method, sources, direction, languages)
        if not (saved := folder / f"{identity[:32]}.json").exists():
            on_progress(0)
            output = self._setup.outputs(checkpoint, sources, direction, on_progress)
            files.write_json(saved, output._asdict())
        return Translations(**files.read_json(saved))

    def _score(
        self, model: str, checkpoint: Path | None, name: str, direction: Direction, output: Translations
    ) -> list[Score]:
        test = self._tests[name]
        sources, references = oriented(list(test.read()), direction)
        hypotheses, sources = self._spec.hypotheses(name, direction.name, model), self._setup.shown(sources)
        folder = hypotheses.parent
        texts = {hypotheses: output.sentences, folder / "test.source": sources, folder / "test.reference": references}
        if self._seen[name]:
            texts[folder / SEEN_FILE] = [str(row + 1) for row in self._seen[name]]
        for path, lines in texts.items():
            files.write_text(path, "".join(f"{line}\n" for line in lines))
        is_copy = self._spec.recipe.model.scratch and not checkpoint
        details = (
            self._setup.method
            | ({"engine": "copy"} if is_copy else {})
            | {
                "checkpoint": checkpoint and str(checkpoint),
                "step": checkpoint and step_of(checkpoint),
                "tokenizer": self._tokenizer,
                "capped_outputs": output.capped,
                **count_faults(sources, output.sentences, references),
                "seen_rows": len(self._seen[name]),
            }
        )
        scores = []
        for metric in BY_TASK[self._spec.recipe.task] if any(map(normalise, references)) or not self._is_speech else ():
            self._carry_on(f"scoring: {model} on {name}, {direction.name}")
            found = measure(metric, output.sentences, references, tokenizer=self._tokenizer)
            what = (model, name, direction.name, metric, found.value, found.signature, str(hypotheses))
            score = Score(*what, test.pairs, test.sha256, details, *found.interval())
            change = self._change(score, found) if model != BASELINE else {}
            scores.append(score._replace(details=details | change))
        return scores

    def _change(self, score: Score, found: Measurement) -> dict[str, Any]:
        """Against the last score on the very same rows."""
        for earlier in self._spec.rescoring.earlier if self._spec.rescoring else ():
            if _comparable(earlier) == _comparable(score) and Path(earlier.hypotheses).exists():
                before = found._replace(statistics=found.scorer.statistics(files.read_lines(Path(earlier.hypotheses))))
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


def _comparable(score: Score) -> tuple[str, ...]:
    return score.test_set_hash, score.direction, score.metric, score.signature
