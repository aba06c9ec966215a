"""What a model wrote for a set of inputs, whether they were sentences or recordings."""

from typing import NamedTuple


class Hypotheses(NamedTuple):
    """One output for each input, with counts of what went wrong. The field names are the keys of stored outputs."""

    sentences: list[str]
    capped: int = 0  # This counts the outputs that were still going when they reached their length limit.
    cut_sources: int = 0  # This counts the inputs that were too long for the model, which read only their start.
    overflowed: int = 0  # This counts the outputs that are empty, or lack a part, because a score was not finite.
