"""What reading and cleaning found in one corpus: a count and a few example rows for each reason."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from operator import ne, or_
from typing import Any

from lrmt.jobs.core.shortening import cut_short

EXAMPLES_PER_REASON = 3
_EXAMPLE_CHARACTERS = 120
_CHARACTERS_AROUND_A_CHANGE = 26


@dataclass
class Findings:
    """The material for a corpus's report. A reason is the name of a repair, a drop or a suspicion."""

    rows: int = 0  # how many were read
    counts: dict[str, int] = field(default_factory=dict)  # by reason
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by reason
    warnings: list[str] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)  # of the two columns, or the endings of two aligned files
    swapped: str | None = None  # the warning that the columns are in the wrong order, for which a run is refused

    def add(
        self,
        reason: str,
        lines: Sequence[int],
        sources: Sequence[str],
        targets: Sequence[str],
        count: int | None = None,
    ) -> None:
        """Counts rows under a reason, and keeps the first as examples. With `count`, they are a few of that many."""
        if count is None:
            count = len(lines)
        if not count:
            return
        self.counts[reason] = self.counts.get(reason, 0) + count
        examples = self.examples.setdefault(reason, [])
        for index in range(min(len(lines), EXAMPLES_PER_REASON - len(examples))):
            source, target = (cut_short(side[index], _EXAMPLE_CHARACTERS) for side in (sources, targets))
            examples.append({"line": int(lines[index]), "source": source, "target": target})

    def add_repairs(
        self, reason: str, lines: Sequence[int], before: Sequence[Sequence[str]], after: Sequence[Sequence[str]]
    ) -> None:
        """Counts the rows that a repair changed, and shows them as they were. Each state is (sources, targets)."""
        sources, targets = before
        new_sources, new_targets = after
        # This runs for every row of a corpus, and `map` is much quicker than a comprehension.
        is_changed = list(map(or_, map(ne, sources, new_sources), map(ne, targets, new_targets)))
        if not any(is_changed):
            return
        changed = [index for index, differs in enumerate(is_changed) if differs]
        kept = len(self.examples.get(reason, ()))
        shown = changed[:EXAMPLES_PER_REASON]
        self.add(
            reason,
            lines=[lines[index] for index in shown],
            sources=[sources[index] for index in shown],
            targets=[targets[index] for index in shown],
            count=len(changed),
        )
        for example, index in zip(self.examples[reason][kept:], shown, strict=False):
            side = 0 if sources[index] != new_sources[index] else 1
            example["before"], example["after"] = _around_first_change(before[side][index], after[side][index])


def _around_first_change(before: str, after: str) -> tuple[str, str]:
    """Returns the same short stretch of a cell before and after a repair, which may lie far into a long cell."""
    same = next((index for index, pair in enumerate(zip_longest(before, after)) if pair[0] != pair[1]), 0)
    start = max(0, same - _CHARACTERS_AROUND_A_CHANGE)
    stop = same + _CHARACTERS_AROUND_A_CHANGE

    def stretch(text: str) -> str:
        return ("…" if start else "") + text[start:stop] + ("…" if stop < len(text) else "")

    return stretch(before), stretch(after)
