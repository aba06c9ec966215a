"""Giving another system a run's test sources, and reading what it made of them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lrmt.api.context import find_run, transaction
from lrmt.api.deletion import reading_runs
from lrmt.api.inputs import read_lines
from lrmt.api.records import results
from lrmt.jobs.core.errors import InputError, suggest

if TYPE_CHECKING:
    from lrmt.jobs.scoring.outputs import Outputs


def sources(
    run: str,
    test_set: str | None = None,
    backward: bool | None = None,
    source: str | None = None,
    target: str | None = None,
) -> list[str]:
    """Returns the source sentences of a run's test set, in the order in which `compare` wants their translations."""
    from lrmt.jobs.models.trained_model import WantedDirection, pick_direction
    from lrmt.jobs.recipes.validation import parse_recipe
    from lrmt.jobs.scoring.outputs import Outputs

    with reading_runs(run):
        with transaction() as session:
            found = find_run(session, run)
        direction = pick_direction(found.id, parse_recipe(found.recipe), WantedDirection(backward, source, target))
        scores = [each for each in results([found.id]) if each["direction"] == direction.name]
        if not scores:
            raise InputError(f"{found.id} has no test scores in {direction.name} yet")
        own = [each for each in scores if each["run"] == found.id]
        # An evaluation may have given new rows an old name, so the run's own set of that name comes first.
        by_name = {each["test_set"]: each for each in (*scores, *own)}
        names = [test_set] if test_set else list(dict.fromkeys(each["test_set"] for each in own or scores))
        require_one_test_set(found.id, names, list(by_name))
        return Outputs.of(by_name[names[0]]).sources


def require_one_test_set(run: str, names: Sequence[str], known: Sequence[str]) -> None:
    if len(names) > 1:
        raise InputError(f"{run} has the test sets {', '.join(names)}; choose one with --test-set")
    if names[0] not in known:
        raise InputError(f"{run} has no test set '{names[0]}'. {suggest(names[0], known)}")


def as_outputs(lines: list[str], ours: "Outputs") -> "Outputs | None":
    """Returns a file's lines as outputs for the same rows as ours, or None if their number does not fit."""
    from lrmt.jobs.scoring.metrics import in_nfc

    rows = len(ours.written)
    if len(lines) < rows or any(lines[rows:]):  # Blank lines after the last row do not count.
        return None
    # Another system may write an accent apart from its letter, and must not lose by that.
    return replace(ours, written=in_nfc(lines[:rows]), _measured={})


def lines_of(path: Path) -> list[str]:
    return [" ".join(line.split()) for line in read_lines(path)]
