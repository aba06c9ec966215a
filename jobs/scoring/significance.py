"""Whether two systems' scores on the same test set differ by more than chance."""

from collections.abc import Sequence

import numpy as np

from lrmt.jobs.scoring.metrics import scorer_for

SIGNIFICANT_BELOW = 0.05
_TRIALS = 2000


def paired_p_value(
    metric: str, first: Sequence[str], second: Sequence[str], references: Sequence[str], tokenizer: str = "13a"
) -> float:
    """Two-sided, by approximate randomisation: swap the systems' outputs on random sentences.

    sacreBLEU's own test does not count ties, and so calls identical and nearly identical systems different.
    """
    if not len(first) == len(second) == len(references):
        raise ValueError("a paired test needs one output of each system for each reference")
    scorer = scorer_for(metric, tokenizer, references=[list(references)])
    ours, theirs = (np.array(scorer._extract_corpus_statistics(list(each), None), float) for each in (first, second))
    totals, changes = (ours.sum(0), theirs.sum(0)), (theirs - ours)[(theirs != ours).any(1)]  # [sentences, counts]

    def gap(swapped: np.ndarray) -> float:
        moved = swapped @ changes
        one, other = (
            scorer._compute_score_from_stats(each.tolist()) for each in (totals[0] + moved, totals[1] - moved)
        )
        return float(abs(one.score - other.score))

    observed, generator = gap(np.zeros(len(changes))), np.random.default_rng(0)
    as_large = sum(gap(generator.integers(2, size=len(changes))) >= observed - 1e-9 for _ in range(_TRIALS))
    return (as_large + 1) / (_TRIALS + 1)
