"""One model's outputs on one test set, as `evaluate` stored them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.scoring.metrics import Measurement, measure
from lrmt.jobs.scoring.stored import StoredScore

SEEN_FILE = "test.seen"  # the line numbers of rows that were trained on
UNSCORED_FILE = "unscored.json"  # the outputs that have no score because every row was trained on


@dataclass
class Outputs:
    sources: list[str]
    written: list[str]
    references: list[str]
    tokenizer: str = "13a"
    rows: list[int] | None = None  # where these stand in the test set, if they are not all of it
    _measured: dict[str, Measurement] = field(default_factory=dict)

    @classmethod
    def read(cls, hypotheses: Path, tokenizer: str = "13a") -> Self:
        paths = (hypotheses.with_name("test.source"), hypotheses, hypotheses.with_name("test.reference"))
        try:
            sources, written, references = map(files.read_lines, paths)
        except (OSError, ValueError) as error:
            raise LrmtError(f"cannot read the stored outputs: {error}. Score the run again with `evaluate`.") from None
        if not len(sources) == len(written) == len(references):
            raise LrmtError(f"the files in {hypotheses.parent} have been changed. Score the run again with `evaluate`.")
        return cls(sources, written, references, tokenizer)

    @classmethod
    def of(cls, score: StoredScore) -> Self:
        """Returns every row, even those that the score leaves out."""
        return cls.read(Path(score["hypotheses"]), score["details"].get("tokenizer", "13a"))

    @classmethod
    def unseen(cls, score: StoredScore) -> Self:
        """Returns the rows that were not trained on, of which there may be none."""
        whole = cls.of(score)
        rows = unseen_rows(score, len(whole.written))
        sources, written, references = (
            [lines[row] for row in rows] for lines in (whole.sources, whole.written, whole.references)
        )
        return cls(sources, written, references, whole.tokenizer, rows)

    def measure(self, metric: str) -> Measurement:
        if metric not in self._measured:
            self._measured[metric] = measure(metric, self.written, self.references, tokenizer=self.tokenizer)
        return self._measured[metric]

    def example(self, row: int) -> dict[str, Any]:
        line = (row if self.rows is None else self.rows[row]) + 1
        return {"line": line, "source": self.sources[row], "reference": self.references[row]}


def unseen_rows(score: StoredScore, rows_in_set: int) -> list[int]:
    """Returns the rows that are known to be new to the model. If the list of seen rows is missing, none is."""
    if not score["details"].get("seen_rows"):
        return list(range(rows_in_set))
    try:
        seen = {int(line) - 1 for line in files.read_lines(Path(score["hypotheses"]).with_name(SEEN_FILE))}
    except FileNotFoundError:
        return []
    return [row for row in range(rows_in_set) if row not in seen]
