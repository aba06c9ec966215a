"""The training loop. It knows nothing of what kind of model it trains."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from lrmt.jobs.core.checksums import STATE_FILE
from lrmt.jobs.core.errors import LrmtError, Stopped
from lrmt.jobs.core.reporting import KeptCheckpoint, Reporter
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.scoring.history import (
    BASELINE_PREFIX,
    SAMPLE_LOSS,
    STARTING_STEP,
    TOLERANCE,
    Curves,
    History,
    Rank,
    Window,
    dev_ranks,
    is_start_best,
    lead_curve,
)
from lrmt.jobs.training.checkpoints import Checkpoints, best_first
from lrmt.jobs.training.learner import Learner, UpdateLoss
from lrmt.jobs.training.optimizer import Optimizer, learning_rate

# Between dev checks, checkpoints come as often as these bounds allow, while taking at most this share of the time.
SECONDS_BETWEEN_CHECKPOINTS = (60, 300)
_SHARE_FOR_CHECKPOINTS = 0.02
# The training curves get a point every ten steps, or more often if the phase would otherwise have too few.
_MOST_STEPS_PER_POINT = 10
_USUAL_POINTS = 50
_MOST_SKIPPED_IN_A_ROW = 20
_SAMPLE_BATCHES = 4
_OVERFLOWED_LOSS = 1e9  # This is recorded in place of a loss that is not finite.


class TrainingLoop:
    """Trains one phase, keeps its checkpoints in `folder`, and resumes from the newest of them."""

    def __init__(self, learner: Learner, phase: Phase, hardware: Hardware, folder: Path, reporter: Reporter) -> None:
        self.history = History()
        self.was_hopeless = False
        self._learner = learner
        self._phase = phase
        self._hardware = hardware
        self._reporter = reporter
        self._folder = folder
        self._checkpoints = Checkpoints(folder)
        self._optimizer = Optimizer(
            learner.parameters, phase, hardware, learner.plan.optimizer_bits, learner.layer_matrices
        )
        self._steps = learner.sampler.steps
        self._steps_per_point = min(_MOST_STEPS_PER_POINT, math.ceil(self._steps / _USUAL_POINTS))
        self._save_by = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS[0]

    def run(
        self,
        start_from: Path | None,
        save_start: Callable[[], object],
        is_hopeless: Callable[[Curves, int], bool] = lambda _curves, _steps: False,
    ) -> KeptCheckpoint:
        """Trains to the end of the phase and returns its best checkpoint. Raises `Stopped` when asked to stop.

        `start_from` is the checkpoint of an earlier phase to begin with, if any. `save_start` writes the checkpoint
        of step 0, and is called only if training made nothing as good. `is_hopeless` is given the curves and the
        phase's number of updates after each dev check, and ends the phase early by returning true.
        """
        self._checkpoints.set_aside_damaged(self._reporter.log)
        if saved_steps := self._trained_steps():
            self._resume(saved_steps[-1])
        else:
            self._begin(start_from)

        while self.history.step < self._steps and not self.is_out_of_patience:
            if self.history.step and self._dev_is_due() and is_hopeless(self.history.curves, self._steps):
                self.was_hopeless = True
                break
            self._train_step()
            is_stopping = self._reporter.stop_requested()
            is_overdue = time.monotonic() > self._save_by
            if self._dev_is_due() or is_stopping or is_overdue:
                self._save()
            if is_stopping:
                raise Stopped

        steps_to_average = self._steps_to_average()
        if not self.history.averaged and len(steps_to_average) > 1 and not self.was_hopeless:
            self._average(steps_to_average)
        if SAMPLE_LOSS in self.history.curves:
            self._measure_sample()
        if is_start_best(self.history.curves):
            self._report_progress("saving the starting model")
            save_start()
            self._prune()
        return next(checkpoint for checkpoint in self._kept() if checkpoint.best)

    @property
    def is_out_of_patience(self) -> bool:
        """Whether to stop early, because `patience` dev checks in a row have brought no better score.

        Only a higher score counts as better, so a score that stands still uses patience up. The starting model's
        score does not count, because fine-tuning often dips before it gains.
        """
        if not self._phase.patience:
            return False
        ranks = [rank for step, rank in self._dev_ranks().items() if 0 < step <= self.history.updates]
        if not ranks:
            return False
        checks_since_best = len(ranks) - 1 - ranks.index(max(ranks))
        return checks_since_best >= self._phase.patience

    # Starting

    def _begin(self, start_from: Path | None) -> None:
        """Clears what an earlier attempt reported, and measures the baseline and the starting model."""
        self._reporter.restart_metrics({})
        self._reporter.probes({})
        self._reporter.checkpoints([])
        self._optimizer.allocate()
        self._learner.probe_memory()
        baseline = self._learner.measure_baseline(self._report_or_stop)
        if baseline is None:
            baseline = self._check_dev()  # A new adapter changes nothing, so this measures the base model.
        elif self._learner.is_pretrained and not start_from:
            self._check_dev()
        if start_from:
            self._learner.load(start_from, same_phase=False)
            self._check_dev()
        self._record({BASELINE_PREFIX + name: value for name, value in baseline.items()})
        if self._phase.tolerance:
            self._record({TOLERANCE: self._phase.tolerance})
        if self._learner.dev_name is None:
            self._measure_sample()

    def _resume(self, step: int) -> None:
        folder = self._checkpoints.path(step)
        state = torch.load(folder / STATE_FILE, map_location="cpu", weights_only=True)
        self._learner.load(folder, same_phase=True)
        self._optimizer.restore(state.pop("optimizer"))  # Popping it frees the loaded copy before memory is probed.
        self._learner.probe_memory()
        history = state["history"]
        self.history = History(**history | {"window": Window(**history["window"])})
        self._reporter.log(f"Resuming from step {step}")
        self._reporter.restart_metrics(self.history.curves)
        self._reporter.probes(self.history.probes)
        self._reporter.checkpoints(self._kept())
        self._report_progress("training")
        self._review_checkpoints()

    # Updating

    def _train_step(self) -> None:
        history = self.history
        started = time.perf_counter()
        rate = learning_rate(self._phase, history.step, self._steps)
        loss = self._compute_gradients(history.step)
        gradient_norm = self._optimizer.step(rate)
        summed_loss = float(loss.summed)
        seconds = time.perf_counter() - started

        history.window.add(summed_loss, loss.labels, loss.tokens, seconds, gradient_norm)
        history.step += 1
        history.tokens += loss.tokens
        history.seconds += seconds
        self._count_skipped(gradient_norm)
        if history.step % self._steps_per_point == 0 or self._dev_is_due():
            latest = {"learning_rate": rate, "peak_memory_bytes": self._hardware.peak_memory()}
            self._record(history.window.averages(self._learner.speed_metric) | latest)
            history.window = Window()
        self._report_progress("training")

    def _compute_gradients(self, step: int) -> UpdateLoss:
        torch.manual_seed(self._learner.sampler.noise_seed(step))
        return self._learner.compute_gradients(step, self._optimizer.loss_scale)

    def _count_skipped(self, gradient_norm: float) -> None:
        """The optimizer skips an update whose gradient is not finite. This fails the phase after a streak of them."""
        history = self.history
        if math.isfinite(gradient_norm):
            history.skipped_in_a_row = 0
            return
        history.skipped += 1
        history.skipped_in_a_row += 1
        if history.skipped_in_a_row >= min(_MOST_SKIPPED_IN_A_ROW, self._steps):
            raise LrmtError(
                f"the gradient was not finite for {history.skipped_in_a_row} updates in a row, up to step "
                f"{history.step}. Lower the learning rate, or set training.precision to fp32."
            )

    # Checkpoints

    def _save(self) -> None:
        started = time.monotonic()
        with self._checkpoints.writing(self.history.step) as folder:
            self._learner.save(folder)
            # Given a path in place of a file, torch would not say that the disk is full.
            with (folder / STATE_FILE).open("wb") as file:
                torch.save({"optimizer": self._optimizer.state(), "history": asdict(self.history)}, file)
        least, most = SECONDS_BETWEEN_CHECKPOINTS
        interval = min(most, max(least, (time.monotonic() - started) / _SHARE_FOR_CHECKPOINTS))
        self._reporter.checkpoints(self._kept())
        self._review_checkpoints()
        self._save_by = time.monotonic() + interval

    def _review_checkpoints(self) -> None:
        """Measures the newest checkpoint if that is due, and prunes. It is on disk, so a stop here loses nothing."""
        if self._dev_is_due():
            self._check_dev()
        self._prune()

    def _average(self, steps: Sequence[int]) -> None:
        """Saves the mean of these checkpoints as one step more. It becomes the best only if dev says so."""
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

    def _prune(self) -> None:
        """Deletes all but the best checkpoint, the last two, and those that are still to be averaged."""
        kept = self._kept()
        leaders = self._steps_to_average()
        if self.history.averaged:
            leaders = leaders[:2]  # The runner-up stays, in case the average is damaged later.
        best = [each.step for each in kept if each.best]
        last_two = [each.step for each in kept[-2:]]
        self._checkpoints.keep_only(leaders + best + last_two)
        self._reporter.checkpoints(self._kept())

    def _kept(self) -> list[KeptCheckpoint]:
        """Describes the checkpoints that are on disk, the oldest first."""
        steps = self._checkpoints.steps()
        best = best_first(steps, self._dev_ranks())[0]
        scores = lead_curve(self.history.curves)
        return [
            KeptCheckpoint(step, str(self._checkpoints.path(step)), scores.get(step), step == best) for step in steps
        ]

    def _trained_steps(self) -> list[int]:
        return [step for step in self._checkpoints.steps() if step != STARTING_STEP]

    def _steps_to_average(self) -> list[int]:
        """Returns the best of the checkpoints that were measured on dev, as many as the phase averages."""
        ranks = self._dev_ranks()
        measured = [step for step in self._trained_steps() if step in ranks]
        return best_first(measured, ranks)[: self._phase.average]

    # Measuring and reporting

    def _dev_is_due(self) -> bool:
        return self._learner.sampler.is_check_due(self.history.step) or bool(self.history.averaged)

    def _dev_ranks(self) -> dict[int, Rank]:
        return dev_ranks(self.history.curves)

    def _check_dev(self) -> dict[str, float]:
        """Measures the weights in memory on dev, records the result at the current step, and returns the scores."""
        self._report_or_stop(0)
        scores, probes = self._learner.measure_dev(self._report_or_stop)
        self._record(scores)
        if probes:
            self.history.probes[self.history.step] = probes
            self._reporter.probes(self.history.probes)
        return scores

    def _measure_sample(self) -> None:
        """Measures the same few training rows each time, with the same dropout. No weight changes.

        Loss alone would not do, because a model that has collapsed can have less than one that is confidently wrong.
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

    def _record(self, values: Mapping[str, float]) -> None:
        """Adds the values that are finite to their curves, at the current step."""
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        for name, value in finite.items():
            self.history.curves.setdefault(name, {})[self.history.step] = value
        if finite:
            self._reporter.metrics(self.history.step, finite)

    def _report_or_stop(self, _share_done: float) -> None:
        self._report_progress("measuring on dev")
        if self._reporter.stop_requested():
            raise Stopped

    def _report_progress(self, activity: str) -> None:
        history = self.history
        detail: dict[str, float] = {"step": history.updates, "steps": self._steps}
        if history.step:
            detail["seconds_left"] = history.seconds / history.updates * (self._steps - history.updates)
        for name in ("loss", self._learner.speed_metric, "peak_memory_bytes"):
            if curve := history.curves.get(name):
                detail[name] = next(reversed(curve.values()))
        self._reporter.progress(history.updates / self._steps, activity, **detail)
