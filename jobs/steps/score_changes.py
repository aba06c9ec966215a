"""Whether a new score has dropped, beyond chance, since the last score on the very same rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.scoring.metrics import Measurement
from lrmt.jobs.scoring.names import LOWER_IS_BETTER, SIGNIFICANT_BELOW
from lrmt.jobs.scoring.significance import paired_p_value
from lrmt.jobs.scoring.stored import chosen_models, includes_seen_rows
from lrmt.jobs.steps.contract import Score, StepSpec
from lrmt.jobs.steps.hypotheses import pick_rows


def earlier_scores(spec: StepSpec) -> list[Score]:
    """Returns the scores that drops are judged against. A run's own evaluation has none.

    The last of a run's own scores is its last phase's, so that is exchanged for the one of the model that it uses.
    """
    if not spec.rescoring:
        return []
    own = replace(spec, folder=spec.training_folder).saved_scores()
    chosen = chosen_models(own, spec.recipe)
    used = [Score(**each) for each in own if each["model"] == chosen[each["direction"]]]
    used_by_key = {_comparison_key(score): score for score in used}
    scores = []
    for score in spec.rescoring.earlier:
        is_runs_own = Path(score.hypotheses).is_relative_to(spec.training_folder)
        scores.append(used_by_key.get(_comparison_key(score), score) if is_runs_own else score)
    return scores


def change_since(
    earlier: Sequence[Score], score: Score, measurement: Measurement, rows: Sequence[int]
) -> dict[str, Any]:
    """Returns the details that compare `score`, of these rows, with the first comparable earlier score, if any."""
    for previous in earlier:
        # Rows that a model had trained on would flatter its score.
        if _comparison_key(previous) != _comparison_key(score) or includes_seen_rows(previous.details):
            continue
        if not Path(previous.hypotheses).exists():
            continue
        p_value = None
        if _is_worse(score, previous):
            hypotheses = pick_rows(files.read_lines(Path(previous.hypotheses)), rows)
            before = measurement._replace(statistics=measurement.scorer.statistics(hypotheses))
            p_value = paired_p_value(before, measurement)
        has_dropped = p_value is not None and p_value < SIGNIFICANT_BELOW
        return {"previous": previous.value, "p_value": p_value, "significant_drop": has_dropped}
    return {}


def _is_worse(score: Score, previous: Score) -> bool:
    if score.metric in LOWER_IS_BETTER:
        return score.value > previous.value
    return score.value < previous.value


def _comparison_key(score: Score) -> tuple[str, ...]:
    return score.test_set_hash, score.direction, score.metric, score.signature
