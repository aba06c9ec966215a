"""One model's outputs on one test set, as `evaluate` stored them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from lrmt.jobs import files
from lrmt.jobs.errors import LrmtError
from lrmt.jobs.scoring.metrics import Measurement, measure

SEEN_FILE = "test.seen"  # the line numbers of rows that were trained on


@dataclass
class Outputs:
    sources: list[str]
    written: list[str]
    references: list[str]
    tokenizer: str = "13a"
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
    def of(cls, score: Mapping[str, Any]) -> Self:
        return cls.read(Path(score["hypotheses"]), score["details"].get("tokenizer", "13a"))

    def measure(self, metric: str) -> Measurement:
        if metric not in self._measured:
            self._measured[metric] = measure(metric, self.written, self.references, tokenizer=self.tokenizer)
        return self._measured[metric]

    def example(self, row: int) -> dict[str, Any]:
        return {"line": row + 1, "source": self.sources[row], "reference": self.references[row]}


def seen_rows(score: Mapping[str, Any]) -> set[int]:
    """If some were trained on and their list is missing, any may have been."""
    if not score["details"].get("seen_rows"):
        return set()
    path = Path(score["hypotheses"]).with_name(SEEN_FILE)
    return {int(line) - 1 for line in files.read_lines(path)} if path.exists() else set(range(score["sentences"]))
