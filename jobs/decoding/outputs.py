"""What a model wrote for a set of inputs, whether they were sentences or recordings."""

from typing import NamedTuple


class Hypotheses(NamedTuple):
    """One output for each input, with counts of what went wrong. The field names are the keys of stored outputs."""

    sentences: list[str]
    capped: int = 0  # So many outputs were still going when they reached their length limit.
    cut_sources: int = 0  # So many inputs were too long for the model, which read only their start.
    overflowed: int = 0  # So many outputs are empty, or lack a part, because the model's scores were not finite.
