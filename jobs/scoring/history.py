"""What has been measured in a phase so far. Saved in each checkpoint, so a resumed run repeats no row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

BASELINE_PREFIX = "baseline_"
STARTING_STEP = 0  # the model as the phase found it
# A phase with no dev set measures a sample of its training rows, before and after training.
SAMPLE_LOSS, SAMPLE_CHRF, SAMPLE_CER = "sample_loss", "sample_chrf++", "sample_cer"
# Text that has nothing to do with its source can earn this chrF++, and writing nothing earns this CER.
_CHANCE_CHRF, _CHANCE_CER = 16, 100

Rank = tuple[float, ...]
Curves = Mapping[str, Mapping[Any, float]]  # by metric and step; in JSON, the steps are strings


def dev_ranks(curves: Curves) -> dict[int, Rank]:
    """Ranks the steps that were measured, the starting one included. Higher is better."""
    scores, losses = _by_step(lead_curve(curves)), _by_step(curves.get("dev_loss", {}))
    if not scores:
        return {STARTING_STEP: (0.0,)} if harm_without_dev(curves) else {}
    losses = {step: losses.get(step, math.inf) for step in scores}
    ranks: dict[int, Rank]
    if "dev_wer" in curves:
        # Early on, writing nothing has a WER of 100 and trying has more. Those tie, and CER and then loss decide.
        cer = _by_step(curves["dev_cer"])
        ranks = {step: (-min(wer, 100), -cer[step], -losses[step]) for step, wer in scores.items()}
        at_chance = [step for step in scores if cer[step] >= _CHANCE_CER]
    else:
        ranks = {step: (score,) for step, score in scores.items()}
        at_chance = [step for step in scores if scores[step] <= _CHANCE_CHRF]
    if STARTING_STEP not in scores:
        return ranks
    # Ties go to the later step, but a trained model that only equals the starting one must not have more loss.
    last_equal = max(step for step in ranks if ranks[step] == ranks[STARTING_STEP])
    if losses[STARTING_STEP] < losses[last_equal]:
        ranks[STARTING_STEP] += (1.0,)
    # A wrecked model's noise can outscore a weak starting model by luck, so its loss puts it last.
    for step in at_chance:
        if _has_blown_up(losses[STARTING_STEP], losses[step]):
            ranks[step] = (-math.inf, *ranks[step])
    return ranks


def harm_without_dev(curves: Curves) -> str | None:
    """Describes the evidence, if there is any, that a phase with no dev set made its model worse.

    Training flatters the sample's figures, so only a clear change for the worse counts.
    """

    def ends(name: str) -> tuple[float, float]:
        values = list(curves.get(name, {}).values()) or [0.0]
        return values[0], values[-1]

    before, after = ends(SAMPLE_CHRF)
    if after < 0.75 * before - 1:
        return f"chrF++ on a sample of the training rows fell from {before:.2f} to {after:.2f}"
    before, after = ends(SAMPLE_CER)
    if after > 1.25 * before + 10:
        return f"CER on a sample of the training clips rose from {before:.2f} to {after:.2f}"
    if SAMPLE_LOSS in curves:
        before, after = ends(SAMPLE_LOSS)
        has_risen = after > before + 0.1
    else:  # Version 0.3.0 measured no sample, and the losses that it logged are of different batches.
        before, after = ends("loss")
        has_risen = _has_blown_up(before, after)
    return f"the loss rose from {before:.2f} to {after:.2f}" if has_risen else None


def is_start_best(curves: Curves) -> bool:
    """Tells whether a finished phase made no model as good as the one that it started from."""
    ranks = dev_ranks(curves)
    start = ranks.pop(STARTING_STEP, None)
    return start is not None and all(rank < start for rank in ranks.values())


def is_below_baseline(curves: Curves) -> bool:
    """Tells whether the phase's best model scores worse than the baseline on the same dev rows."""
    baseline = dev_ranks(baseline_curves(curves))
    # Loss is left out, because it is not measured for every kind of baseline.
    scores = 2 if "dev_wer" in curves else 1
    return bool(baseline) and max(dev_ranks(curves).values())[:scores] < baseline[STARTING_STEP][:scores]


def baseline_curves(curves: Curves) -> Curves:
    return {name.removeprefix(BASELINE_PREFIX): curves[name] for name in curves if name.startswith(BASELINE_PREFIX)}


def direction_metric(direction: str) -> str:
    """The name of the curve of dev chrF++ in one direction. Only runs that train both directions have it."""
    return f"dev_chrf++/{direction}"


def lead_curve(curves: Curves) -> Mapping[Any, float]:
    return curves.get("dev_wer") or curves.get("dev_chrf++", {})


def _has_blown_up(loss_before: float, loss_after: float) -> bool:
    return loss_after > 2 * loss_before + 1


def _by_step(curve: Mapping[Any, float]) -> dict[int, float]:
    return {int(step): value for step, value in curve.items()}


@dataclass
class Window:
    """Totals since the last logged row."""

    loss: float = 0.0
    labels: int = 0
    tokens: float = 0  # or seconds of sound
    seconds: float = 0.0
    gradient_norms: list[float] = field(default_factory=list)

    def add(self, loss: float, labels: int, tokens: float, seconds: float, gradient_norm: float) -> None:
        self.tokens += tokens
        self.seconds += seconds
        if math.isfinite(gradient_norm):
            self.loss += loss
            self.labels += labels
            self.gradient_norms.append(gradient_norm)

    def averages(self, speed_name: str) -> dict[str, float]:
        speed = {speed_name: self.tokens / self.seconds}
        if not self.labels:
            return speed
        norm = sum(self.gradient_norms) / len(self.gradient_norms)
        return speed | {"loss": self.loss / self.labels, "gradient_norm": norm}


@dataclass
class History:
    step: int = 0  # updates done, and one more for an average
    skipped: int = 0  # of those, how many had no finite gradient
    skipped_in_a_row: int = 0
    tokens: float = 0
    seconds: float = 0.0  # in updates, without dev checks or checkpoints
    curves: dict[str, dict[int, float]] = field(default_factory=dict)  # metric -> step -> value
    window: Window = field(default_factory=Window)
    probes: dict[int, list[dict[str, str]]] = field(default_factory=dict)  # by step
    averaged: list[int] = field(default_factory=list)  # the steps whose mean is the last checkpoint, once there is one

    @property
    def updates(self) -> int:
        return self.step - bool(self.averaged)
