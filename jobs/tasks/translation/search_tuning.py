"""Choosing the length reward on dev, and whether to forbid repeats.

A model that has learned from few, short sentences stops too soon. chrF also rises with mere length, so a reward is
never chosen that makes the outputs longer than their references.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from lrmt.jobs.models.search_options import SearchOptions, fixed_options
from lrmt.jobs.recipes.decoding import Decoding
from lrmt.jobs.scoring.metrics import measure

_REWARDS = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0)
_NO_REPEAT = 3
_LONG_ENOUGH = 0.97  # Outputs with this share of their references' characters need no reward.
_LEAST_GAIN = 0.2  # A smaller gain in chrF++ may well be chance.
# Other text of the same kind may be translated a tenth more briefly than dev was, and a reward then pads it. A good
# model gains too little on dev to be worth that risk.
_LEAST_GAIN_SHARE = 0.02


class Tuned(NamedTuple):
    """Some options, and what they gave on dev."""

    options: SearchOptions
    chrf: float
    length_ratio: float  # This is the outputs' characters divided by the references'.


def tune_search(
    translate: Callable[[SearchOptions], list[str]], references: Sequence[str], decoding: Decoding
) -> Tuned:
    """Returns the best of the options that the recipe leaves open. `translate` decodes the dev set with some."""

    @cache
    def trial(options: SearchOptions) -> Tuned:
        outputs = translate(options)
        length_ratio = sum(map(len, outputs)) / sum(map(len, references))
        return Tuned(options, measure("chrf++", outputs, references).value, length_ratio)

    plain = trial(fixed_options(decoding))
    if decoding.length_reward != "auto" or plain.length_ratio >= _LONG_ENOUGH:
        return plain

    # A model that is kept from ending tends to loop instead, so the reward is tried with repeats forbidden.
    start = plain.options._replace(no_repeat=_NO_REPEAT) if decoding.no_repeat == "auto" else plain.options
    best = plain
    for reward in _REWARDS:
        longer = trial(start._replace(length_reward=reward))
        if longer.length_ratio > 1:
            break
        best = max(best, longer, key=lambda each: each.chrf)
        if longer.length_ratio >= _LONG_ENOUGH:
            break
    if best.chrf < plain.chrf + max(_LEAST_GAIN, _LEAST_GAIN_SHARE * plain.chrf):
        return plain
    # Forbidding repeats also misspells a name that rightly comes twice, so it has to earn its place.
    with_repeats = trial(best.options._replace(no_repeat=plain.options.no_repeat))
    return with_repeats if with_repeats.length_ratio <= 1 and best.chrf < with_repeats.chrf + _LEAST_GAIN else best
