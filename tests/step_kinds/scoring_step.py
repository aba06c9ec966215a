"""Stands in for `evaluate`, and imports no torch. Its one score is the step of the newest checkpoint."""

from lrmt.jobs.steps.contract import Score, StepResult


def run(spec, reporter):
    steps = [int(path.name.removeprefix("step-")) for path in spec.phase_folder("main").glob("step-*")]
    newest = max(steps, default=0)
    return StepResult(scores=[Score("main", "words", "twi_Latn-eng_Latn", "chrf++", newest, "", "", 1, "", {})])
