"""Scoring what an export wrote, beside the run's own outputs for the same test rows."""

import logging
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.scoring.names import LABELS
from lrmt.jobs.scoring.outputs import Outputs

Translate = Callable[[Sequence[str], Direction], list[str]]

METRICS = ("chrf++", "bleu")
EXPORT_SCORE_COLUMNS = ("Test set", "Direction", "Rows", "Metric", "Export", "Checkpoint")
# Unless a number of rows is asked for, scoring takes at most so many of each test set, and about so long in all.
MOST_ROWS = 500
MOST_SECONDS = 60.0
_ROWS_IN_A_BATCH = 16

logger = logging.getLogger(__name__)


class ExportScore(NamedTuple):
    """One metric of the written files and of the run's checkpoint, on the same rows of one test set."""

    test_set: str
    direction: str
    metric: str
    rows: int
    rows_in_set: int  # This leaves out any that the model was trained on.
    exported: float
    checkpoint: float

    @property
    def cells(self) -> list[str]:
        """Its row in a table that has `EXPORT_SCORE_COLUMNS`."""
        rows = str(self.rows) if self.rows == self.rows_in_set else f"{self.rows} of {self.rows_in_set}"
        values = [f"{self.exported:.2f}", f"{self.checkpoint:.2f}"]
        return [self.test_set, self.direction, rows, LABELS[self.metric], *values]


def score_export(
    load: Callable[[], Translate],
    directions: Sequence[Direction],
    recorded: Sequence[Mapping[str, Any]],
    rows_wanted: int | None,
) -> list[ExportScore]:
    """Translates the test sets behind the checkpoint's `recorded` scores with the model that `load` returns."""
    tests = _test_sets(recorded, directions) if rows_wanted != 0 else []
    if not tests:
        return []
    translate = load()
    seconds_each = MOST_SECONDS / len(tests) if rows_wanted is None else float("inf")
    scores = []
    for name, direction, stored in tests:
        # The order is random, so that the rows are a fair sample wherever the time runs out.
        rows = random.Random(0).sample(range(len(stored.sources)), len(stored.sources))[: rows_wanted or MOST_ROWS]
        written = _translate_for(seconds_each, translate, [stored.sources[row] for row in rows], direction)
        rows = rows[: len(written)]
        references = [stored.references[row] for row in rows]
        for metric in METRICS:
            exported, checkpoint = (
                measure(metric, outputs, references, tokenizer=stored.tokenizer, compose=stored.compose).value
                for outputs in (written, [stored.written[row] for row in rows])
            )
            scores.append(
                ExportScore(name, direction.name, metric, len(rows), len(stored.sources), exported, checkpoint)
            )
    return scores


def _test_sets(
    recorded: Sequence[Mapping[str, Any]], directions: Sequence[Direction]
) -> list[tuple[str, Direction, Outputs]]:
    by_name = {direction.name: direction for direction in directions}
    latest = {
        (score["test_set_hash"], score["direction"]): score
        for score in recorded
        if score["model"] != BASELINE and score["direction"] in by_name
    }
    tests = []
    for score in latest.values():
        try:
            stored = Outputs.unseen(score)
        except LrmtError as error:
            logger.warning("The export is not scored on %s: %s", score["test_set"], error)
            continue
        if stored.sources:
            tests.append((score["test_set"], by_name[score["direction"]], stored))
    return tests


def _translate_for(seconds: float, translate: Translate, sources: Sequence[str], direction: Direction) -> list[str]:
    """Returns the translations of as many of the sources as the time allows, and always of the first batch."""
    deadline = time.monotonic() + seconds
    written: list[str] = []
    for start in range(0, len(sources), _ROWS_IN_A_BATCH):
        batch = translate(sources[start : start + _ROWS_IN_A_BATCH], direction)
        written += [" ".join(sentence.split()) for sentence in batch]
        if time.monotonic() > deadline:
            break
    return written
