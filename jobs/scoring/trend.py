"""Whether a phase was still improving on dev when it ended, had levelled off, or had overfitted."""

from collections.abc import Mapping
from enum import Enum, auto

from lrmt.jobs.scoring.history import STARTING_STEP, Curves, lead_curve

_FEWEST_CHECKS = 3
_LAST_STRETCH = 1 / 3
# A learning rate that decays to zero always brings a small last gain, which more training would not repeat.
_LEAST_GAIN = 0.5
_LEAST_GAIN_SHARE = 0.02
_RISE_OF_LOSS = 1.05


class Trend(Enum):
    IMPROVING = auto()
    LEVEL = auto()
    OVERFITTED = auto()


def trend_of(curves: Curves, updates: int, lower_is_better: bool) -> Trend | None:
    """Compares the last third of a phase with what came before. Returns None if there were too few dev checks."""

    def of_training(curve: Mapping[int, float]) -> dict[int, float]:
        # An average of checkpoints is recorded after the last update, and is no part of the trend.
        return {step: value for step, value in sorted(curve.items()) if STARTING_STEP < step <= updates}

    sign = -1 if lower_is_better else 1
    scores = {step: sign * score for step, score in of_training(lead_curve(curves)).items()}
    earlier = [score for step, score in scores.items() if step <= (1 - _LAST_STRETCH) * updates]
    if len(scores) < _FEWEST_CHECKS or not earlier:
        return None
    gain = scores[max(scores)] - max(earlier)
    if gain >= max(_LEAST_GAIN, _LEAST_GAIN_SHARE * abs(max(earlier))):
        return Trend.IMPROVING
    dev_losses = list(of_training(curves.get("dev_loss", {})).values())
    training_losses = list(of_training(curves.get("loss", {})).values())
    has_dev_loss_risen = bool(dev_losses) and dev_losses[-1] > _RISE_OF_LOSS * min(dev_losses)
    has_training_loss_fallen = bool(training_losses) and training_losses[-1] < training_losses[0]
    if gain < 0 and has_dev_loss_risen and has_training_loss_fallen:
        return Trend.OVERFITTED
    return Trend.LEVEL
