"""The training loop. It knows nothing of what kind of model it trains."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from lrmt.jobs.core.errors import LrmtError, Stopped
from lrmt.jobs.core.reporting import KeptCheckpoint, Reporter
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.scoring.history import (
    BASELINE_PREFIX,
    SAMPLE_LOSS,
    STARTING_STEP,
    History,
    Rank,
    Window,
    dev_ranks,
    is_start_best,
    lead_curve,
)
from lrmt.jobs.training.checkpoints import STATE_FILE, Checkpoints, best_first
from lrmt.jobs.training.optimizer import Optimizer, learning_rate
from lrmt.jobs.training.sampler import BatchSampler

# Checkpoints come as often as these allow, while taking at most this share of the time.
SECONDS_BETWEEN_CHECKPOINTS = (60, 300)
_SHARE_FOR_CHECKPOINTS = 0.02
DEV_ROWS_AS_PROBES = 3
_MOST_STEPS_PER_ROW = 10
_MOST_SKIPPED_IN_A_ROW = 20
SAMPLE_ROWS = 64
_SAMPLE_BATCHES = 4
_OVERFLOWED_LOSS = 1e9  # recorded in place of a loss that is not finite


class UpdateLoss(NamedTuple):
    summed: Tensor
    labels: int  # what the loss is divided by
    tokens: float  # inputs and labels, without padding; or seconds of sound


class DevCheck(NamedTuple):
    scores: dict[str, float]
    probes: list[dict[str, str]]  # a few inputs, each with what the model made of it


class Learner(Protocol):
    @property
    def parameters(self) -> Sequence[nn.Parameter]: ...
    @property
    def layer_matrices(self) -> Sequence[nn.Parameter]: ...

    order: BatchSampler
    optimizer_bits: int
    dev_name: str | None
    is_pretrained: bool  # false if a part of the model that it cannot do without starts from random weights
    speed: str  # the name of the curve of `UpdateLoss.tokens` a second

    def probe_memory(self) -> None: ...
    def compute_gradients(self, step: int, loss_scale: float) -> UpdateLoss: ...
    def measure_dev(self, on_progress: Callable[[float], None]) -> DevCheck: ...
    def measure_baseline(self, on_progress: Callable[[float], None]) -> dict[str, float] | None:
        """The baseline's dev scores, or None if they are those of the model as it starts."""

    def score_training_sample(self, on_progress: Callable[[float], None]) -> dict[str, float]:
        """Scores the outputs for the first `SAMPLE_ROWS` training rows, for a phase with no dev set."""

    def facts(self) -> dict[str, Any]: ...
    def notes(self) -> list[str]: ...
    def save(self, folder: Path) -> None: ...
    def load(self, folder: Path, same_phase: bool) -> None: ...


class TrainingLoop:
    def __init__(self, learner: Learner, phase: Phase, hardware: Hardware, folder: Path, reporter: Reporter) -> None:
        self.history = History()
        self._learner = learner
        self._phase = phase
        self._hardware = hardware
        self._reporter = reporter
        self._checkpoints = Checkpoints(folder)
        self._optimizer = Optimizer(learner.parameters, phase, hardware, learner.optimizer_bits, learner.layer_matrices)
        self._steps = learner.order.steps
        self._steps_per_row = min(_MOST_STEPS_PER_ROW, math.ceil(self._steps / 50))
        self._save_by = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS[0]

    def run(self, start_from: Path | None, save_start: Callable[[], object]) -> KeptCheckpoint:
        """Trains to the end, or continues doing so, and returns the best checkpoint.

        `save_start` writes the checkpoint of step 0. It is called if training made nothing as good.
        """
        self._checkpoints.set_aside_damaged(self._reporter.log)
        if saved := self._trained_steps():
            self._resume(saved[-1])
        else:
            self._begin(start_from)
        while self.history.step < self._steps and not self.is_out_of_patience:
            self._update()
            stopping = self._reporter.stop_requested()
            overdue = time.monotonic() > self._save_by
            if self._dev_is_due() or stopping or overdue:
                self._save()
            if stopping:
                raise Stopped
        if not self.history.averaged and len(steps := self._best_measured()) > 1:
            self._average(steps)
        if SAMPLE_LOSS in self.history.curves:
            self._measure_sample()
        if is_start_best(self.history.curves):
            self._report_progress("saving the starting model")
            save_start()
            self._prune()
        return next(checkpoint for checkpoint in self._kept() if checkpoint.best)

    @property
    def is_out_of_patience(self) -> bool:
        """Only a higher score counts as better, so a score that stands still uses it up.

        The starting model's score does not count, because fine-tuning often dips before it gains.
        """
        history = self.history
        scores = [value for step, value in self._dev_scores().items() if 0 < step <= history.updates]
        patience = self._phase.patience
        return bool(patience and scores and len(scores) - 1 - scores.index(max(scores)) >= patience)

    def _begin(self, start_from: Path | None) -> None:
        self._reporter.restart_metrics({})
        self._reporter.probes({})
        self._reporter.checkpoints([])
        self._optimizer.allocate()
        self._learner.probe_memory()
        if (baseline := self._learner.measure_baseline(self._report_or_stop)) is None:
            baseline = self._check_dev()  # a new adapter changes nothing, so this is the base model
        elif self._learner.is_pretrained and not start_from:
            self._check_dev()
        if start_from:
            self._learner.load(start_from, same_phase=False)
            self._check_dev()
        self._record({BASELINE_PREFIX + name: value for name, value in baseline.items()})
        if self._learner.dev_name is None:
            self._measure_sample()

    def _measure_sample(self) -> None:
        """Measures the same few training rows each time, with the same dropout. No weight changes.

        Loss alone would not do: a model that has collapsed can have less of it than one that is confidently wrong.
        """
        if self._learner.is_pretrained:
            self._record(self._learner.score_training_sample(lambda _: self._report_progress("measuring a sample")))
        summed, labels = 0.0, 0
        for step in range(min(_SAMPLE_BATCHES, self._steps)):
            self._report_progress("measuring a sample")
            loss = self._compute_gradients(step)
            summed += float(loss.summed)
            labels += loss.labels
        self._record({SAMPLE_LOSS: summed / labels if math.isfinite(summed) else _OVERFLOWED_LOSS})

    def _compute_gradients(self, step: int) -> UpdateLoss:
        torch.manual_seed(self._learner.order.noise_seed(step))
        return self._learner.compute_gradients(step, self._optimizer.loss_scale)

    def _resume(self, step: int) -> None:
        folder = self._checkpoints.path(step)
        state = torch.load(folder / STATE_FILE, map_location="cpu", weights_only=True)
        self._learner.load(folder, same_phase=True)
        self._optimizer.restore(state.pop("optimizer"))
        self._learner.probe_memory()
        self.history = History(**state["history"] | {"window": Window(**state["history"]["window"])})
        self._reporter.log(f"Resuming from step {step}")
        self._reporter.restart_metrics(self.history.curves)
        self._reporter.probes(self.history.probes)
        self._reporter.checkpoints(self._kept())
        self._report_progress("training")
        self._review_checkpoints()

    def _update(self) -> None:
        history, started = self.history, time.perf_counter()
        rate = learning_rate(self._phase, history.step, self._steps)
        loss = self._compute_gradients(history.step)
        norm = self._optimizer.step(rate)
        summed, seconds = float(loss.summed), time.perf_counter() - started
        history.window.add(summed, loss.labels, loss.tokens, seconds, norm)
        history.step += 1
        history.tokens += loss.tokens
        history.seconds += seconds
        self._count_skipped(not math.isfinite(norm))
        if history.step % self._steps_per_row == 0 or self._dev_is_due():
            memory = self._hardware.peak_memory()
            self._record(
                history.window.averages(self._learner.speed) | {"learning_rate": rate, "peak_memory_bytes": memory}
            )
            history.window = Window()
        self._report_progress("training")

    def _average(self, steps: Sequence[int]) -> None:
        """The mean is saved as one step more, and is the best checkpoint only if dev says so."""
        totals = [torch.zeros_like(parameter, device="cpu") for parameter in self._learner.parameters]
        for step in steps:
            self._report_progress("averaging checkpoints")
            self._learner.load(self._checkpoints.path(step), same_phase=True)
            for total, parameter in zip(totals, self._learner.parameters, strict=True):
                total += parameter.data.cpu()
        for total, parameter in zip(totals, self._learner.parameters, strict=True):
            parameter.data.copy_(total / len(steps))
        self.history.averaged = sorted(steps)
        self.history.step += 1
        self._save()

    def _count_skipped(self, skipped: bool) -> None:
        history = self.history
        history.skipped += skipped
        history.skipped_in_a_row = history.skipped_in_a_row + 1 if skipped else 0
        if history.skipped_in_a_row >= min(_MOST_SKIPPED_IN_A_ROW, self._steps):
            raise LrmtError(
                f"the gradient was not finite for {history.skipped_in_a_row} updates in a row, up to step "
                f"{history.step}. Lower the learning rate, or set training.precision to fp32."
            )

    def _dev_is_due(self) -> bool:
        return self._learner.order.is_check_due(self.history.step) or bool(self.history.averaged)

    def _save(self) -> None:
        started = time.monotonic()
        with self._checkpoints.writing(self.history.step) as folder:
            self._learner.save(folder)
            with (folder / STATE_FILE).open("wb") as file:  # given a path, torch would not say that the disk is full
                torch.save({"optimizer": self._optimizer.state(), "history": asdict(self.history)}, file)
        least, most = SECONDS_BETWEEN_CHECKPOINTS
        interval = min(most, max(least, (time.monotonic() - started) / _SHARE_FOR_CHECKPOINTS))
        self._reporter.checkpoints(self._kept())
        self._review_checkpoints()
        self._save_by = time.monotonic() + interval

    def _review_checkpoints(self) -> None:
        """Measure the newest if that is due, then prune. It is on disk already, so a stop here loses nothing."""
        if self._dev_is_due():
            self._check_dev()
        self._prune()

    def _prune(self) -> None:
        kept = self._kept()
        leaders = self._best_measured()[: 2 if self.history.averaged else None]  # an average may be damaged later
        self._checkpoints.keep_only(leaders + [each.step for each in kept if each.best or each in kept[-2:]])
        self._reporter.checkpoints(self._kept())

    def _kept(self) -> list[KeptCheckpoint]:
        steps, scores = self._checkpoints.steps(), self._dev_scores()
        best = best_first(steps, scores)[0]
        return [
            KeptCheckpoint(
                step, str(self._checkpoints.path(step)), lead_curve(self.history.curves).get(step), step == best
            )
            for step in steps
        ]

    def _dev_scores(self) -> dict[int, Rank]:
        return dev_ranks(self.history.curves)

    def _trained_steps(self) -> list[int]:
        return [step for step in self._checkpoints.steps() if step != STARTING_STEP]

    def _best_measured(self) -> list[int]:
        """Returns the steps that an average would be made of."""
        scores = self._dev_scores()
        return best_first(filter(scores.__contains__, self._trained_steps()), scores)[: self._phase.average]

    def _report_or_stop(self, _: float) -> None:
        self._report_progress("measuring on dev")
        if self._reporter.stop_requested():
            raise Stopped

    def _check_dev(self) -> dict[str, float]:
        self._report_or_stop(0)
        scores, probes = self._learner.measure_dev(self._report_or_stop)
        self._record(scores)
        if probes:
            self.history.probes[self.history.step] = probes
            self._reporter.probes(self.history.probes)
        return scores

    def _record(self, values: Mapping[str, float]) -> None:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        for name, value in finite.items():
            self.history.curves.setdefault(name, {})[self.history.step] = value
        if finite:
            self._reporter.metrics(self.history.step, finite)

    def _report_progress(self, activity: str) -> None:
        history = self.history
        detail: dict[str, float] = {"step": history.updates, "steps": self._steps}
        if history.step:
            detail["seconds_left"] = history.seconds / history.updates * (self._steps - history.updates)
        for name in ("loss", self._learner.speed, "peak_memory_bytes"):
            if curve := history.curves.get(name):
                detail[name] = next(reversed(curve.values()))
        self._reporter.progress(history.updates / self._steps, activity, **detail)
