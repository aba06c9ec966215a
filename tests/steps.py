"""Watching and steering a step that is called directly."""

from lrmt.jobs.core import files
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.tasks.translation.learner import TranslationLearner


class Recorder(Reporter):
    def __init__(self, stop_at=None):
        self.stop_at, self.step, self.kept = stop_at, 0, []

    def progress(self, fraction, activity, **detail):
        self.step = (activity, detail.get("step"))

    def checkpoints(self, kept):
        self.kept = kept

    def stop_requested(self):
        return self.step == self.stop_at


def curves(spec):
    return files.read_json(spec.phase_summary(spec.phase))["curves"]


def script_dev_scores(patch, scores):
    measure_dev, scripted = TranslationLearner.measure_dev, iter(scores)

    def measure(*given):
        check = measure_dev(*given)
        return check._replace(scores=check.scores | {"dev_chrf++": next(scripted)})

    patch.setattr(TranslationLearner, "measure_dev", measure)
