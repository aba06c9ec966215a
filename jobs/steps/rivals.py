"""Telling when a run of a sweep is so far behind a finished one that it is not worth finishing."""

from collections.abc import Sequence
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.scoring.history import STARTING_STEP, Curves, dev_ranks

# A high learning rate or strong dropout starts slowly and may still win, so runs are judged late, with a wide margin.
_SHARE_BEFORE_JUDGING = 0.4
_HOPELESS_SHARE = 0.2  # of the leader's score
_HOPELESS_POINTS = 2.0


class Rivals:
    """The other runs that have finished the same phase, measured on the same dev sets and in the same directions."""

    def __init__(self, summaries: Sequence[Path], dev_set: str | None, directions: Sequence[str]) -> None:
        """`summaries` are the paths that those runs' summaries have once they have finished."""
        finished = [files.read_json(path) for path in summaries if path.exists()]
        self._summaries = [
            each
            for each in finished
            if (each["dev_set"], each["directions"]) == (dev_set, list(directions)) and not each["hopeless"]
        ]

    def is_hopeless(self, curves: Curves, steps: int) -> bool:
        """Returns whether a phase of `steps` updates is far below what a rival had at the same share of its own."""
        checked = dev_ranks(curves).keys() - {STARTING_STEP}
        share = max(checked, default=0) / steps
        if not _SHARE_BEFORE_JUDGING <= share < 1:
            return False
        rivals = [score for each in self._summaries for score in _scores_until(each["curves"], share * each["steps"])]
        if not rivals:
            return False
        leader = max(rivals)
        gap = leader - max(_scores_until(curves, steps))
        return gap > max(_HOPELESS_POINTS, _HOPELESS_SHARE * abs(leader))


def _scores_until(curves: Curves, last_step: float) -> list[float]:
    """Returns the leading dev scores of the trained checkpoints. Error rates are negated, so higher is better."""
    return [rank[0] for step, rank in dev_ranks(curves).items() if STARTING_STEP < step <= last_step + 0.5]
