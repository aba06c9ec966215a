"""What reading and cleaning found in one corpus: a count and a few example rows for each reason."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import ne, or_
from typing import Any

EXAMPLES = 3
_EXAMPLE_CHARACTERS = 120


@dataclass
class Findings:
    rows: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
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
        """With a `count`, the rows need only be the first few of that many."""
        if count := len(lines) if count is None else count:
            self.counts[reason] = self.counts.get(reason, 0) + count
            shown = self.examples.setdefault(reason, [])
            for index in range(min(len(lines), EXAMPLES - len(shown))):
                source, target = _shortened(sources[index]), _shortened(targets[index])
                shown.append({"line": int(lines[index]), "source": source, "target": target})

    def add_repairs(
        self, reason: str, lines: Sequence[int], before: Sequence[Sequence[str]], after: Sequence[Sequence[str]]
    ) -> None:
        """Each of `before` and `after` is (sources, targets). The examples show rows as they were."""
        changed = list(map(or_, map(ne, before[0], after[0]), map(ne, before[1], after[1])))
        if any(changed):
            first = [index for index, differs in enumerate(changed) if differs][:EXAMPLES]
            shown: Any = ([column[index] for index in first] for column in (lines, *before))
            self.add(reason, *shown, count=sum(changed))  # type: ignore[misc]


def _shortened(text: str) -> str:
    return text if len(text) <= _EXAMPLE_CHARACTERS else text[: _EXAMPLE_CHARACTERS - 1] + "…"
