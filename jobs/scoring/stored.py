"""What a stored score means. This imports no library, so that listing scores stays quick."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lrmt.jobs.scoring.names import MIN_INTERVAL_ROWS

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe

StoredScore = Mapping[str, Any]
_NARROWEST_INTERVAL = 0.1  # Intervals are printed with one decimal.


def interval_of(score: StoredScore) -> tuple[float, float] | None:
    """Returns the 95% interval, or None if resampling had too little to go on."""
    if score["low"] is None or score["high"] - score["low"] <= _NARROWEST_INTERVAL:
        return None
    if "sentences" in score and score["sentences"] < MIN_INTERVAL_ROWS:
        return None
    return score["low"], score["high"]


def includes_seen_rows(details: Mapping[str, Any]) -> bool:
    """Tells whether a score includes test rows that the model trained on, as the scores of version 0.3.0 do."""
    return bool(details.get("seen_rows")) and not details.get("seen_rows_left_out")


def seen_rows_remark(details: Mapping[str, Any]) -> str:
    """Returns a remark on the test rows that the model trained on, or an empty string if there are none."""
    if not details.get("seen_rows"):
        return ""
    treatment = "included" if includes_seen_rows(details) else "left out"
    return f"{details['seen_rows']} rows seen in training {treatment}"


def chosen_models(scores: Sequence[StoredScore], recipe: "Recipe") -> dict[str, str]:
    """Returns, by direction, the model that stands for the run whose scores these are.

    Scores that do not record the choice follow the last phase that trained the direction.
    """
    chosen = {}
    for direction in recipe.trained_directions:
        found = [score for score in scores if score["direction"] == direction.name]
        if not found:
            continue
        marked = [score["model"] for score in found if score["details"].get("chosen")]
        scored = [score["model"] for score in found]
        trained = [
            phase.name for phase in recipe.phases if phase.name in scored and direction in recipe.directions(phase)
        ]
        candidates = marked or trained or scored
        chosen[direction.name] = candidates[-1]
    return chosen
