"""Whether two systems' scores on the same test set differ by more than chance."""

import numpy as np

from lrmt.jobs.scoring.metrics import Measurement

SIGNIFICANT_BELOW = 0.05
_TRIALS = 2000


def paired_p_value(first: Measurement, second: Measurement) -> float:
    """Two-sided, by approximate randomisation: swap the systems' outputs on random sentences.

    sacreBLEU's own test does not count ties, and so calls identical and nearly identical systems different.
    """
    ours, theirs = first.statistics, second.statistics  # [sentences, counts]
    if ours.shape != theirs.shape:
        raise ValueError("a paired test needs one output of each system for each reference")
    totals, changes = (ours.sum(0), theirs.sum(0)), (theirs - ours)[(theirs != ours).any(1)]

    def gap(swapped: np.ndarray) -> float:
        moved = swapped @ changes
        return abs(first.scorer.value(totals[0] + moved) - first.scorer.value(totals[1] - moved))

    observed, generator = gap(np.zeros(len(changes))), np.random.default_rng(0)
    as_large = sum(gap(generator.integers(2, size=len(changes))) >= observed - 1e-9 for _ in range(_TRIALS))
    return (as_large + 1) / (_TRIALS + 1)
