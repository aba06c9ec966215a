"""Score the base model and trained checkpoints on every test set, in every trained direction."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from lrmt.jobs import files
from lrmt.jobs.corpus.overlap import count_seen_rows
from lrmt.jobs.corpus.prepared import Part
from lrmt.jobs.corpus.streams import Fetcher
from lrmt.jobs.orthography.rules import load_rules, rules_for_recipe
from lrmt.jobs.recipes.schema import BASELINE, Direction
from lrmt.jobs.reporting import Reporter, carry_on
from lrmt.jobs.scoring.metrics import LOWER_IS_BETTER, METRICS, measure
from lrmt.jobs.scoring.significance import SIGNIFICANT_BELOW, paired_p_value
from lrmt.jobs.steps.contract import Chosen, Score, StepResult, StepSpec
from lrmt.jobs.steps.evaluation_plan import choose_checkpoints, choose_tests, training_files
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
        models = {BASELINE: Chosen(None, [])} | choose_checkpoints(spec)
        try:
            return evaluation.run(models)
        except Exception:
            if not spec.rescoring or all(each.path is None or each.path.exists() for each in models.values()):
                raise
            reporter.log("Training on another device replaced the checkpoint before it was loaded; taking its newest")


class _Evaluation:
    def __init__(self, spec: StepSpec, reporter: Reporter) -> None:
        self._spec, self._reporter = spec, reporter
        self._progress, self._tokenizer = 0.0, spec.recipe.scoring.tokenizer
        base, self._revision, self._corpora = spec.inputs(reporter)
        self._tests, self._test_notes = choose_tests(spec, self._corpora, Fetcher(spec.cache, self._carry_on))
        self._text_folder, rules = base.text_folder, rules_for_recipe(spec.recipe)
        trained_on = training_files(spec, self._corpora)
        self._seen = count_seen_rows(
            self._tests, trained_on, rules, lambda: self._carry_on("looking for trained sentences")
        )
        self._setup = ScoringSetup(spec.recipe, base)

    def run(self, models: dict[str, Chosen]) -> StepResult:
        recipe, scores = self._spec.recipe, []
        # The time tells a checkpoint from one that was written again after damage.
        self._written_at = {path: (path.name, path.stat().st_mtime_ns) for path, _ in models.values() if path}
        notes = [note for chosen in models.values() for note in chosen.notes] + self._notes_on_tests()
        # A checkpoint of a run in training may soon be gone, so it is loaded first.
        order = list(reversed(models)) if self._spec.rescoring else list(models)
        jobs = list(product(order, self._tests, recipe.directions(*recipe.phases)))
        for done, (model, name, direction) in enumerate(jobs):
            label, checkpoint = f"{model} on {name}, {direction.name}", models[model].path
            output = self._translate(checkpoint, self._tests[name], direction, label, done, len(jobs))
            scores += self._score(model, checkpoint, name, direction, output)
            self._reporter.log(f"{label}: " + ", ".join(f"{s.metric} {s.value:.2f}" for s in scores[-len(METRICS) :]))
            if output.overflowed:
                notes.append(f"{label}: {output.overflowed} outputs overflowed and were scored as empty. {_USE_FP32}")
            if output.cut_sources and model == list(models)[-1]:
                cut = f"cut {output.cut_sources} sources to {MAX_SOURCE_TOKENS} tokens"
                notes.append(f"{name}, {direction.name}: {cut}.")
        if not self._spec.rescoring:
            self._save_attention_map(models[recipe.phases[-1].name].path)
        scores.sort(key=lambda score: score.model != BASELINE)
        return StepResult(self._setup.method | {"peak_memory_bytes": self._setup.hardware.peak_memory()}, notes, scores)

    def _carry_on(self, activity: str) -> None:
        carry_on(self._reporter, self._progress, activity)

    def _notes_on_tests(self) -> list[str]:
        if not self._tests:
            return ["There is no test set, so nothing was scored. Add `holdout: {test: 200}`."]
        copied = ["There is no base model, so the baseline is the source, copied."] * bool(
            self._spec.recipe.model.scratch
        )
        return (
            copied
            + self._test_notes
            + [
                f"{name}: {rows} of {self._tests[name].pairs} rows have a sentence that was trained on, which flatters "
                "the scores."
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
            self._carry_on(f"translating: {label}")

        weights = checkpoint and self._written_at[checkpoint]
        folder = checkpoint.with_name("translations") if checkpoint else self._spec.cache / "baselines"
        sources = load_rules(self._text_folder, direction.source).apply(oriented(list(test.read()), direction)[0])
        if self._spec.recipe.model.scratch and not checkpoint:
            return Translations(sources, 0, 0, 0)
        languages = self._spec.recipe.model.new_languages
        identity = files.value_hash(self._revision, weights, self._setup.method, sources, direction, languages)
        if not (saved := folder / f"{identity[:32]}.json").exists():
            on_progress(0)
            output = self._setup.translator(checkpoint).translate(sources, direction, on_progress)
            files.write_json(saved, output._asdict())
        return Translations(**files.read_json(saved))

    def _score(
        self, model: str, checkpoint: Path | None, name: str, direction: Direction, output: Translations
    ) -> list[Score]:
        test = self._tests[name]
        sources, references = oriented(list(test.read()), direction)
        folder = self._spec.folder / "hypotheses" / name / direction.name
        hypotheses = folder / f"{model}.txt"
        texts = {hypotheses: output.sentences, folder / "test.source": sources, folder / "test.reference": references}
        for path, lines in texts.items():
            files.write_text(path, "".join(f"{line}\n" for line in lines))
        is_copy = self._spec.recipe.model.scratch and not checkpoint
        details = (
            self._setup.method
            | ({"engine": "copy"} if is_copy else {})
            | {
                "checkpoint": checkpoint and str(checkpoint),
                "step": checkpoint and step_of(checkpoint),
                "capped_outputs": output.capped,
                "seen_rows": self._seen[name],
            }
        )
        scores = []
        for metric in METRICS:
            self._carry_on(f"scoring: {model} on {name}, {direction.name}")
            value, signature = measure(metric, output.sentences, references, self._tokenizer)
            what = (model, name, direction.name, metric, value, signature, str(hypotheses), test.pairs, test.sha256)
            change = self._change(Score(*what, details), output.sentences, references) if checkpoint else {}
            scores.append(Score(*what, details | change))
        return scores

    def _change(self, score: Score, outputs: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
        """Against the last score on the very same rows."""
        for earlier in self._spec.rescoring.earlier if self._spec.rescoring else ():
            if _comparable(earlier) == _comparable(score) and Path(earlier.hypotheses).exists():
                before = Path(earlier.hypotheses).read_text(encoding="utf-8").split("\n")[:-1]
                is_worse = (score.value - earlier.value) * (-1 if score.metric in LOWER_IS_BETTER else 1) < 0
                p_value = (
                    paired_p_value(score.metric, before, outputs, references, self._tokenizer) if is_worse else None
                )
                dropped = p_value is not None and p_value < SIGNIFICANT_BELOW
                return {"previous": earlier.value, "p_value": p_value, "significant_drop": dropped}
        return {}

    def _save_attention_map(self, checkpoint: Path | None) -> None:
        """For `plot`, which loads no model. Shows a held-out sentence if the last phase's corpus has one."""
        phase = self._spec.recipe.phases[-1]
        direction, parts = self._spec.recipe.directions(phase)[0], self._corpora[phase.lead].parts
        part = parts.get("test") or parts.get("dev") or parts["train"]
        sources = (pair[direction.swapped] for pair in part.read())
        sentence = min(sources, key=lambda source: abs(len(source.split()) - _HEAT_MAP_WORDS))
        attention = attention_map(self._setup.translator(checkpoint), sentence, direction)
        files.write_json(self._spec.attention_file, attention._asdict() | {"model": phase.name})


def _comparable(score: Score) -> tuple[str, ...]:
    return score.test_set_hash, score.direction, score.metric, score.signature
