"""One model's outputs on one test set, as `evaluate` stored them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.languages.normalising import Normaliser, normaliser_from_json
from lrmt.jobs.scoring.metrics import Measurement, measure
from lrmt.jobs.scoring.stored import StoredScore

SEEN_FILE = "test.seen"  # It lists the line numbers of the test rows that were trained on.
UNSCORED_FILE = "unscored.json"  # It lists the outputs that have no score because every row was trained on.


@dataclass
class Outputs:
    """The sources of a test set, what a model wrote for them, and their references, line for line.

    `tokenizer`, `normaliser` and `compose` are what `measure` was given when they were scored. If these lines are only
    part of the test set, `rows` gives their indices in it.
    """

    sources: list[str]
    written: list[str]
    references: list[str]
    tokenizer: str
    normaliser: Normaliser
    compose: bool
    rows: list[int] | None = None
    _measured: dict[str, Measurement] = field(default_factory=dict)

    @classmethod
    def of(cls, score: StoredScore) -> Self:
        """Reads every row behind a stored score, even those that the score leaves out."""
        hypotheses, details = Path(score["hypotheses"]), score["details"]
        paths = (hypotheses.with_name("test.source"), hypotheses, hypotheses.with_name("test.reference"))
        try:
            sources, written, references = map(files.read_lines, paths)
        except (OSError, ValueError) as error:
            raise LrmtError(f"cannot read the stored outputs: {error}. Score the run again with `evaluate`.") from None
        if not len(sources) == len(written) == len(references):
            raise LrmtError(f"the files in {hypotheses.parent} have been changed. Score the run again with `evaluate`.")
        normaliser = normaliser_from_json(details.get("normaliser"))
        return cls(sources, written, references, details.get("tokenizer", "13a"), normaliser, "composed" in details)

    @classmethod
    def unseen(cls, score: StoredScore) -> Self:
        """Reads the rows behind a stored score that were not trained on, of which there may be none."""
        whole = cls.of(score)
        rows = unseen_rows(score, len(whole.written))
        return cls(
            sources=[whole.sources[row] for row in rows],
            written=[whole.written[row] for row in rows],
            references=[whole.references[row] for row in rows],
            tokenizer=whole.tokenizer,
            normaliser=whole.normaliser,
            compose=whole.compose,
            rows=rows,
        )

    def measure(self, metric: str) -> Measurement:
        """Scores the outputs under a metric. The result is kept, so asking again costs nothing."""
        if metric not in self._measured:
            self._measured[metric] = measure(
                metric,
                self.written,
                self.references,
                tokenizer=self.tokenizer,
                normaliser=self.normaliser,
                compose=self.compose,
            )
        return self._measured[metric]

    def example(self, row: int) -> dict[str, Any]:
        """Returns the source and reference of one row, with its line number in the whole test set."""
        row_in_set = row if self.rows is None else self.rows[row]
        return {"line": row_in_set + 1, "source": self.sources[row], "reference": self.references[row]}


def unseen_rows(score: StoredScore, rows_in_set: int) -> list[int]:
    """Returns the rows that are known to be new to the model. If the list of seen rows is missing, none is."""
    if not score["details"].get("seen_rows"):
        return list(range(rows_in_set))
    try:
        seen = {int(line) - 1 for line in files.read_lines(Path(score["hypotheses"]).with_name(SEEN_FILE))}
    except FileNotFoundError:
        return []
    return [row for row in range(rows_in_set) if row not in seen]
