"""Score the base model and each phase's best checkpoint on every test set, in every trained direction."""

from functools import partial
from itertools import product
from pathlib import Path

from lrmt.jobs import files
from lrmt.jobs.corpus.store import Part
from lrmt.jobs.recipes.schema import BASELINE, Direction
from lrmt.jobs.reporting import Reporter, stop_if_asked
from lrmt.jobs.scoring.metrics import METRICS, measure
from lrmt.jobs.steps.contract import Score, StepResult, StepSpec
from lrmt.jobs.translation.attention_map import attention_map
from lrmt.jobs.translation.examples import oriented
from lrmt.jobs.translation.scoring_setup import ScoringSetup
from lrmt.jobs.translation.translator import MAX_SOURCE_TOKENS, Translations

_HEAT_MAP_WORDS = 9
_USE_FP32 = "Set training.precision to fp32 or bf16."


def evaluate(spec: StepSpec, reporter: Reporter) -> StepResult:
    return _Evaluation(spec, reporter).run()


class _Evaluation:
    def __init__(self, spec: StepSpec, reporter: Reporter) -> None:
        self._spec, self._reporter, recipe = spec, reporter, spec.recipe
        base, self._revision, self._corpora = spec.inputs()
        self._setup = ScoringSetup(recipe, base)
        self._checkpoints: dict[str, Path | None] = {BASELINE: None}
        self._checkpoints |= {phase.name: spec.best_checkpoint(phase.name) for phase in recipe.phases}

    def run(self) -> StepResult:
        recipe = self._spec.recipe
        tests = {name: corpus.parts["test"] for name, corpus in self._corpora.items() if "test" in corpus.parts}
        jobs = list(product(self._checkpoints, tests, recipe.directions(*recipe.phases)))
        scores, notes = (
            [],
            [] if tests else ["There is no test set, so nothing was scored. Add `holdout: {test: 200}`."],
        )
        for done, (model, name, direction) in enumerate(jobs):
            label = f"{model} on {name}, {direction.name}"
            output = self._translate(model, tests[name], direction, label, done, len(jobs))
            scores += self._score(model, name, tests[name], direction, output)
            self._reporter.log(f"{label}: " + ", ".join(f"{s.metric} {s.value:.2f}" for s in scores[-len(METRICS) :]))
            if output.overflowed:
                notes.append(f"{label}: {output.overflowed} outputs overflowed and were scored as empty. {_USE_FP32}")
            if output.cut_sources and model == BASELINE:
                notes.append(
                    f"{name}, {direction.name}: cut {output.cut_sources} sources to {MAX_SOURCE_TOKENS} tokens."
                )
        self._save_attention_map()
        return StepResult(self._setup.method | {"peak_memory_bytes": self._setup.hardware.peak_memory()}, notes, scores)

    def _translate(
        self, model: str, test: Part, direction: Direction, label: str, done: int, jobs: int
    ) -> Translations:
        """Saved as soon as it is made: a restart loses one set at most, and other runs reuse a baseline."""

        def carry_on(fraction: float) -> None:
            self._reporter.progress((done + fraction) / jobs, f"translating: {label}")
            stop_if_asked(self._reporter)

        folder = (
            self._spec.cache / "baselines" if model == BASELINE else self._spec.phase_folder(model) / "translations"
        )
        saved = folder / f"{files.value_hash(self._revision, self._setup.method, test.sha256, direction)[:32]}.json"
        if not saved.exists():
            carry_on(0)
            sources, _ = oriented(list(test.read()), direction)
            files.write_json(
                saved,
                self._setup.translator(self._checkpoints[model]).translate(sources, direction, carry_on)._asdict(),
            )
        return Translations(**files.read_json(saved))

    def _score(self, model: str, name: str, test: Part, direction: Direction, output: Translations) -> list[Score]:
        sources, references = oriented(list(test.read()), direction)
        folder = self._spec.folder / "hypotheses" / name / direction.name
        hypotheses = folder / f"{model}.txt"
        texts = {hypotheses: output.sentences, folder / "test.source": sources, folder / "test.reference": references}
        for path, lines in texts.items():
            files.write_text(path, "".join(f"{line}\n" for line in lines))
        checkpoint = self._checkpoints[model]
        details = self._setup.method | {"checkpoint": checkpoint and str(checkpoint), "capped_outputs": output.capped}
        score = partial(
            Score, hypotheses=str(hypotheses), sentences=test.pairs, test_set_hash=test.sha256, details=details
        )
        return [
            score(model, name, direction.name, each, *measure(each, output.sentences, references)) for each in METRICS
        ]

    def _save_attention_map(self) -> None:
        """For `plot`, which loads no model. Shows a held-out sentence if the last phase's corpus has one."""
        phase = self._spec.recipe.phases[-1]
        direction, parts = self._spec.recipe.directions(phase)[0], self._corpora[phase.corpus].parts
        part = parts.get("test") or parts.get("dev") or parts["train"]
        sources = (pair[direction.swapped] for pair in part.read())
        sentence = min(sources, key=lambda source: abs(len(source.split()) - _HEAT_MAP_WORDS))
        attention = attention_map(self._setup.translator(self._checkpoints[phase.name]), sentence, direction)
        files.write_json(self._spec.attention_file, attention._asdict() | {"model": phase.name})
