"""What a user is told about a phase once it has been trained."""

from pathlib import Path

from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.scoring.history import (
    STARTING_STEP,
    TUNED_CHRF,
    Curves,
    History,
    baseline_curves,
    dev_ranks,
    harm_without_dev,
    is_below_baseline,
    is_start_best,
    lead_curve,
)
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.steps.checkpoint_choice import best_phase
from lrmt.jobs.training.checkpoints import Checkpoints
from lrmt.jobs.training.learner import Learner

# chrF++ on one phase's dev rows, by direction and then by phase.
DevByDirection = dict[str, dict[str, float]]

_START_IS_KEPT = (
    "The model that the phase started from is kept as its best. "
    "Try a lower learning rate, and check the data with `lrmt-jobs data check`."
)


def notes_on_training(phase: Phase, learner: Learner, history: History, folder: Path, was_hopeless: bool) -> list[str]:
    """Says so if the phase stopped early, met damaged checkpoints or had no dev set, and adds the learner's notes."""
    notes = []
    if history.updates < learner.sampler.steps:
        stopped = f"stopped early, at step {history.updates:,} of {learner.sampler.steps:,}"
        if was_hopeless:
            notes.append(f"{stopped}, because it was far behind another run of its sweep.")
        else:
            notes.append(f"{stopped}, after {phase.patience} dev checks without a better score.")
    if damaged := Checkpoints(folder).damaged():
        notes.append(f"training carried on without damaged checkpoints: {', '.join(each.name for each in damaged)}.")
    if learner.dev_name is None and not is_start_best(history.curves):
        notes.append("there is no dev set, so nothing was scored in training and the last checkpoint is used.")
    return notes + learner.notes()


def notes_on_gain(lead_metric: str, curves: Curves, best_step: int) -> list[str]:
    """Says so if training made the model no better than it was, or no better than the baseline."""
    scores = lead_curve(curves)
    if not scores:
        harm = harm_without_dev(curves)
        return [f"training did not help: {harm}. {_START_IS_KEPT}"] if harm else []

    ranks = dev_ranks(curves)
    metric = f"dev {LABELS[lead_metric]}"
    if best_step == STARTING_STEP:
        trained = max(ranks.keys() - {STARTING_STEP}, key=ranks.__getitem__)
        change = f"{metric} was {scores[STARTING_STEP]:.2f} at the start, and {scores[trained]:.2f} after training"
        losses = curves.get("dev_loss", {})
        if STARTING_STEP in losses and trained in losses:
            change += f", while dev loss went from {losses[STARTING_STEP]:.2f} to {losses[trained]:.2f}"
        return [f"training did not help: {change}. {_START_IS_KEPT}"]
    if is_below_baseline(curves):
        baseline = lead_curve(baseline_curves(curves))[STARTING_STEP]
        best = curves.get(TUNED_CHRF, scores)[best_step]
        gap = f"{metric} is {best:.2f} at best, and the baseline's is {baseline:.2f}"
        return [f"training did not help enough to beat the baseline: {gap}."]
    if ranks[best_step] == ranks.get(STARTING_STEP):
        return [f"training did not help: {metric} is {scores[best_step]:.2f}, as it was at the start."]
    return []


def notes_on_directions(phase: Phase, dev_by_direction: DevByDirection) -> list[str]:
    """Names each direction for which another model than this phase's is used."""
    notes = []
    for direction, scores in dev_by_direction.items():
        best = best_phase(scores)
        if best != phase.name:
            model = "the base model" if best == BASELINE else f"the model of the phase {best}"
            notes.append(
                f"for {direction}, {model} is used. On this phase's dev rows its chrF++ is "
                f"{scores[best]:.2f}, against {scores[phase.name]:.2f} for this phase's model."
            )
    return notes
