"""Whether two systems' scores on the same test set differ by more than chance."""

import numpy as np

from lrmt.jobs.scoring.metrics import Measurement

_TRIALS = 2000
_ROUNDING_ERROR = 1e-9


def paired_p_value(first: Measurement, second: Measurement) -> float:
    """Returns the two-sided p-value of the difference between two scores, by approximate randomisation.

    Each trial swaps the two systems' outputs on a random half of the sentences, and the p-value is the share of trials
    whose difference is at least as large as the real one. sacreBLEU's own test does not count ties, and so it calls
    identical and nearly identical systems different.
    """
    if first.statistics.shape != second.statistics.shape:
        raise ValueError("a paired test needs one output of each system for each reference")
    first_totals = first.statistics.sum(0)  # [counts]
    second_totals = second.statistics.sum(0)
    differs = (second.statistics != first.statistics).any(1)  # Swapping any other sentence changes nothing.
    changes = (second.statistics - first.statistics)[differs]  # [differing sentences, counts]

    def difference(swapped: np.ndarray) -> float:
        """`swapped` has a 1 for each differing sentence that is swapped, and a 0 for the others."""
        moved = swapped @ changes
        return abs(first.scorer.value(first_totals + moved) - first.scorer.value(second_totals - moved))

    observed = difference(np.zeros(len(changes)))
    generator = np.random.default_rng(0)
    at_least_as_large = 0
    for _ in range(_TRIALS):
        if difference(generator.integers(2, size=len(changes))) >= observed - _ROUNDING_ERROR:
            at_least_as_large += 1
    return (at_least_as_large + 1) / (_TRIALS + 1)
