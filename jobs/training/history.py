"""What has been measured in a phase so far. Saved in each checkpoint, so a resumed run repeats no row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

BASELINE_PREFIX = "baseline_"
STARTING_STEP = 0  # the model as the phase found it
# A phase with no dev set measures the loss of the same few batches before and after training.
SAMPLE_LOSS = "sample_loss"
_SAMPLE_LOSS_TOLERANCE = 0.1

Rank = tuple[float, ...]
Curves = Mapping[str, Mapping[Any, float]]  # by metric and step; in JSON, the steps are strings


def dev_ranks(curves: Curves) -> dict[int, Rank]:
    """Ranks the steps that were measured, the starting one included. Higher is better.

    Early on, writing nothing has a WER of 100 and trying has more. Those tie, and CER and then loss decide.
    """
    scores, losses = _by_step(lead_curve(curves)), _by_step(curves.get("dev_loss", {}))
    if not scores:
        return {STARTING_STEP: (0.0,)} if _has_loss_risen(curves) else {}
    if "dev_wer" in curves:
        cer = _by_step(curves["dev_cer"])
        return {step: (-min(wer, 100), -cer[step], -losses.get(step, math.inf)) for step, wer in scores.items()}
    ranks: dict[int, Rank] = {step: (score,) for step, score in scores.items()}
    if STARTING_STEP in scores:
        # Ties go to the later step, but a trained model that only equals the starting one must not have more loss.
        last_equal = max(step for step, score in scores.items() if score == scores[STARTING_STEP])
        if losses.get(STARTING_STEP, math.inf) < losses.get(last_equal, math.inf):
            ranks[STARTING_STEP] += (1.0,)
    return ranks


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


def lead_curve(curves: Curves) -> Mapping[Any, float]:
    return curves.get("dev_wer") or curves.get("dev_chrf++", {})


def _has_loss_risen(curves: Curves) -> bool:
    if sample := list(curves.get(SAMPLE_LOSS, {}).values()):
        return sample[-1] > sample[0] + _SAMPLE_LOSS_TOLERANCE
    # Version 0.3.0 measured no sample. Its logged losses are of different batches, so only a large rise counts.
    logged = list(curves.get("loss", {}).values())
    return bool(logged) and logged[-1] > 2 * logged[0] + 1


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
