"""What has been measured in a phase so far. Saved in each checkpoint, so a resumed run repeats no row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

BASELINE_PREFIX = "baseline_"

Rank = tuple[float, ...]


def dev_ranks(curves: Mapping[str, Mapping[Any, float]]) -> dict[int, Rank]:
    """By step; higher is better.

    Early on, writing nothing has a WER of 100 and trying has more. Those tie, and CER and then loss decide.
    """
    if "dev_wer" not in curves:
        return {int(step): (value,) for step, value in lead_curve(curves).items()}
    return {
        int(step): (-min(value, 100), -curves["dev_cer"][step], -curves.get("dev_loss", {}).get(step, math.inf))
        for step, value in lead_curve(curves).items()
    }


def lead_curve(curves: Mapping[str, Mapping[Any, float]]) -> Mapping[Any, float]:
    return curves.get("dev_wer") or curves.get("dev_chrf++", {})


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
