"""What has been measured while a phase trains, and what those curves say about its checkpoints."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

BASELINE_PREFIX = "baseline_"
STARTING_STEP = 0  # This step stands for the model that the phase started from.

# A phase with no dev set measures these on a sample of its training rows, before and after training.
SAMPLE_LOSS = "sample_loss"
SAMPLE_CHRF = "sample_chrf++"
SAMPLE_CER = "sample_cer"

# This is the best checkpoint's dev chrF++ with the run's final decoding. It is kept only where the baseline is the
# copied source, since any other baseline would need the same decoding for a fair comparison.
TUNED_CHRF = "tuned_chrf++"
# A phase's `tolerance` is recorded as a curve of one point, so that its curves alone say which checkpoint is best.
TOLERANCE = "tolerance"

_CHANCE_CHRF = 16  # Text that has nothing to do with its source can earn this chrF++.
_EMPTY_OUTPUT_ERROR_RATE = 100  # Writing nothing earns this WER and this CER.

Rank = tuple[float, ...]  # Ranks are compared as tuples, and the higher one is better.
Curves = Mapping[str, Mapping[Any, float]]  # Values by metric and then by step. In JSON, the steps are strings.


class _DevCheck(NamedTuple):
    """How a checkpoint did on the dev set."""

    scores: Rank
    tie_breakers: Rank
    is_at_chance: bool


def _judge_by_chrf(values: Mapping[str, float]) -> _DevCheck:
    chrf = values["dev_chrf++"]
    return _DevCheck(scores=(chrf,), tie_breakers=(), is_at_chance=chrf <= _CHANCE_CHRF)


def _judge_by_wer(values: Mapping[str, float]) -> _DevCheck:
    # Early on, writing nothing has a WER of 100 and trying has more. Those tie, and CER and then loss decide.
    wer = min(values["dev_wer"], _EMPTY_OUTPUT_ERROR_RATE)
    cer = values["dev_cer"]
    loss = values.get("dev_loss", math.inf)
    return _DevCheck(scores=(-wer, -cer), tie_breakers=(-loss,), is_at_chance=cer >= _EMPTY_OUTPUT_ERROR_RATE)


# For each metric that can lead the choice of checkpoints, how to judge all the values measured at one step.
_LEAD_METRICS: dict[str, Callable[[Mapping[str, float]], _DevCheck]] = {
    "dev_wer": _judge_by_wer,
    "dev_chrf++": _judge_by_chrf,
}


def lead_curve(curves: Curves) -> Mapping[Any, float]:
    """Returns, by step, the dev score by which checkpoints are chosen. It is empty if the phase has no dev set."""
    metric = _lead_metric(curves)
    return curves[metric] if metric else {}


def baseline_curves(curves: Curves) -> Curves:
    """Returns the baseline's dev scores, under the names that a trained model's have."""
    return {name.removeprefix(BASELINE_PREFIX): curves[name] for name in curves if name.startswith(BASELINE_PREFIX)}


def direction_metric(direction: str) -> str:
    """Returns the name of the curve of dev chrF++ in one direction. Only runs with several directions have it."""
    return f"dev_chrf++/{direction}"


def dev_ranks(curves: Curves) -> dict[int, Rank]:
    """Returns the rank of each step at which the dev set was scored, the starting step included.

    With no dev set, only the starting step can have a rank, and it has one if training did harm.
    """
    checks = _dev_checks(curves)
    if not checks:
        return {STARTING_STEP: (0.0,)} if harm_without_dev(curves) else {}
    ranks = {step: check.scores + check.tie_breakers for step, check in checks.items()}
    if STARTING_STEP not in checks:
        return ranks
    ranks[STARTING_STEP] = _less_tolerance(ranks[STARTING_STEP], curves)
    losses = dict.fromkeys(checks, math.inf) | _by_step(curves.get("dev_loss", {}))
    # Ties go to the later step, but a trained model that only equals the starting one must not have more loss.
    last_equal = max(step for step in ranks if ranks[step] == ranks[STARTING_STEP])
    if losses[STARTING_STEP] < losses[last_equal]:
        ranks[STARTING_STEP] += (1.0,)
    # A wrecked model's noise can outscore a weak starting model by luck, so its loss puts it last.
    for step, check in checks.items():
        if check.is_at_chance and _has_blown_up(losses[STARTING_STEP], losses[step]):
            ranks[step] = (-math.inf, *ranks[step])
    return ranks


def harm_without_dev(curves: Curves) -> str | None:
    """Describes the evidence, if there is any, that a phase with no dev set made its model worse.

    Training flatters the sample's figures, so only a clear change for the worse counts.
    """

    def first_and_last(name: str) -> tuple[float, float]:
        values = list(curves.get(name, {}).values()) or [0.0]
        return values[0], values[-1]

    before, after = first_and_last(SAMPLE_CHRF)
    if after < 0.75 * before - 1:
        return f"chrF++ on a sample of the training rows fell from {before:.2f} to {after:.2f}"
    before, after = first_and_last(SAMPLE_CER)
    if after > 1.25 * before + 10:
        return f"CER on a sample of the training clips rose from {before:.2f} to {after:.2f}"
    if SAMPLE_LOSS in curves:
        before, after = first_and_last(SAMPLE_LOSS)
        has_risen = after > before + 0.1
    else:  # Version 0.3.0 measured no sample, and the losses that it logged are of different batches.
        before, after = first_and_last("loss")
        has_risen = _has_blown_up(before, after)
    return f"the loss rose from {before:.2f} to {after:.2f}" if has_risen else None


def is_start_best(curves: Curves) -> bool:
    """Tells whether a finished phase made no model as good as the one that it started from."""
    ranks = dev_ranks(curves)
    start = ranks.pop(STARTING_STEP, None)
    return start is not None and all(rank < start for rank in ranks.values())


def is_below_baseline(curves: Curves) -> bool:
    """Tells whether the phase's best model scores worse than the baseline on the same dev rows."""
    baseline = _dev_checks(baseline_curves(curves))
    if not baseline:
        return False
    # The tie-breakers are left out, because loss is not measured for every kind of baseline.
    baseline_scores = _less_tolerance(baseline[STARTING_STEP].scores, curves)
    best_rank = tuple(curves.get(TUNED_CHRF, {}).values()) or max(dev_ranks(curves).values())
    return best_rank[: len(baseline_scores)] < baseline_scores


def _less_tolerance(rank: Rank, curves: Curves) -> Rank:
    return rank[0] - sum(curves.get(TOLERANCE, {}).values()), *rank[1:]


def _lead_metric(curves: Curves) -> str | None:
    return next((metric for metric in _LEAD_METRICS if curves.get(metric)), None)


def _dev_checks(curves: Curves) -> dict[int, _DevCheck]:
    metric = _lead_metric(curves)
    if metric is None:
        return {}
    dev_curves = {name: _by_step(curve) for name, curve in curves.items() if name.startswith("dev_")}
    judge = _LEAD_METRICS[metric]
    checks = {}
    for step in dev_curves[metric]:
        checks[step] = judge({name: curve[step] for name, curve in dev_curves.items() if step in curve})
    return checks


def _has_blown_up(loss_before: float, loss_after: float) -> bool:
    return loss_after > 2 * loss_before + 1


def _by_step(curve: Mapping[Any, float]) -> dict[int, float]:
    return {int(step): value for step, value in curve.items()}


@dataclass
class Window:
    """Running totals of the updates since the training loss was last logged."""

    loss: float = 0.0  # This is a sum over labels, not a mean.
    labels: int = 0
    tokens: float = 0  # For speech, these are seconds of sound.
    seconds: float = 0.0
    gradient_norms: list[float] = field(default_factory=list)

    def add(self, loss: float, labels: int, tokens: float, seconds: float, gradient_norm: float) -> None:
        """Adds one update. If its gradient was not finite, it counts towards the speed only."""
        self.tokens += tokens
        self.seconds += seconds
        if math.isfinite(gradient_norm):
            self.loss += loss
            self.labels += labels
            self.gradient_norms.append(gradient_norm)

    def averages(self, speed_name: str) -> dict[str, float]:
        """Returns the speed under the given name and, unless every update was skipped, the mean loss and norm."""
        speed = {speed_name: self.tokens / self.seconds}
        if not self.labels:
            return speed
        norm = sum(self.gradient_norms) / len(self.gradient_norms)
        return speed | {"loss": self.loss / self.labels, "gradient_norm": norm}


@dataclass
class History:
    """A phase's progress. Each checkpoint stores it under these names, so a resumed run logs nothing twice.

    Attributes:
        step: The number of updates made, plus one once checkpoints have been averaged.
        skipped: How many of those updates had no finite gradient.
        skipped_in_a_row: How many of the latest updates had none.
        tokens: The tokens trained on, or for speech the seconds of sound.
        seconds: The time spent in updates, without dev checks or saving.
        curves: Every logged value, by metric and then by step.
        window: The totals since the training loss was last logged.
        probes: The outputs for the probe sentences, by step.
        averaged: The steps whose mean is the last checkpoint, once there is such a checkpoint.
    """

    step: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    tokens: float = 0
    seconds: float = 0.0
    curves: dict[str, dict[int, float]] = field(default_factory=dict)
    window: Window = field(default_factory=Window)
    probes: dict[int, list[dict[str, str]]] = field(default_factory=dict)
    averaged: list[int] = field(default_factory=list)

    @property
    def updates(self) -> int:
        """The number of updates made."""
        return self.step - 1 if self.averaged else self.step
