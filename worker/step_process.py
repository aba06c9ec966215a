"""The process that runs one attempt at one step. It records its own ending, so it can outlive its worker."""

import gc
import os
import sys
import traceback
from contextlib import suppress
from itertools import count
from pathlib import Path

from sqlalchemy.orm import Session

from lrmt.db import queries
from lrmt.db.connection import OUTAGES
from lrmt.db.models import Run, Step
from lrmt.jobs.core import disk, fencing
from lrmt.jobs.core.errors import InputError, LrmtError, Stopped
from lrmt.jobs.core.redaction import RedactedStream
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.schema import EvaluationRequest
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import Rescoring, Score, StepSpec, run_step
from lrmt.jobs.steps.registry import step_kind
from lrmt.scheduler.lost_splits import restore_ancestors_data
from lrmt.scheduler.queue import Attempt
from lrmt.scheduler.settings import Settings
from lrmt.scheduler.sweeps import sibling_folders
from lrmt.worker import timing
from lrmt.worker.home import HomeGoneError, HomeWatch
from lrmt.worker.lifeline import Lifeline
from lrmt.worker.recording import DatabaseReporter
from lrmt.worker.supervision import grace_seconds

_COLLECTIONS_BETWEEN_FULL_ONES = 1000


def main(attempt: Attempt) -> None:
    """Runs the attempt, and records in the database whether it succeeded, failed or was stopped."""
    home = HomeWatch.inherited()
    home.forbid_recreating()
    settings = Settings.from_environment()
    lifeline = Lifeline(settings.hang_seconds)
    for tries in count():
        try:
            home.require_present()
            database = settings.open_database()
            home.include_database(settings)
            with database.transaction() as session:
                step = session.get_one(Step, attempt.step_id)
                run = step.run
                rescoring = _rescoring(session, run)
                siblings, rivals = (tuple(map(Path, folders)) for folders in sibling_folders(session, run))
            break
        except (InputError, *OUTAGES) as error:  # An outage is not the step's fault, and must not count as a crash.
            if tries == 0:
                Reporter().log(f"Waiting for the database: {getattr(error, 'orig', error)}")
            if lifeline.stop.wait(timing.SECONDS_BETWEEN_WRITES):
                return
    kind = step_kind(step.kind)
    lifeline.grace_seconds = grace_seconds(kind)
    reporter = DatabaseReporter(database, attempt, step.seconds, lifeline.stop, lifeline.pulse)
    title = f"{step.kind} {step.phase}" if step.phase else step.kind
    reporter.log(f"Starting {title}, attempt {attempt.number}")
    try:
        spec = StepSpec(
            parse_recipe(run.recipe), Path(run.folder), settings.cache, step.phase, rescoring, siblings, rivals
        )
        if kind.needs_lineage:
            restore_ancestors_data(spec.recipe.model, database, settings, reporter)
        with fencing.as_attempt(spec.folder, step.position, attempt.number):
            result = run_step(step.kind, spec, reporter)
        home.require_present()  # Otherwise the step may have taken its files for absent, and carried on without them.
    except Exception as error:
        if home.is_gone():
            reporter.log(f"Stopped {title}, since {settings.home} has been removed or moved")
            reporter.stopped()
        elif isinstance(error, Stopped):
            reporter.log(f"Stopped {title}")
            reporter.stopped()
        else:
            explanation = _explain(error, run)
            reporter.log(f"Failed {title}: {explanation or traceback.format_exc()}")
            disk.free_reserve_if_full(settings.home)
            reporter.failed(explanation or f"{type(error).__name__}: {error}")
    else:
        for note in result.notes:
            reporter.log(f"Note: {note}")
        reporter.log(f"Finished {title}")
        reporter.succeeded(result)


def _rescoring(session: Session, run: Run) -> Rescoring | None:
    """Returns what an evaluation needs to know of the run that it scores, or None for any other run."""
    if not (evaluation := run.evaluation):
        return None
    rows = queries.earlier_scores(session, evaluation)
    earlier = [Score(*(getattr(row, field) for field in Score._fields)) for row in rows]
    return Rescoring(Path(evaluation.subject.folder), EvaluationRequest.model_validate(evaluation.request), earlier)


def _explain(error: Exception, run: Run) -> str | None:
    """Returns a message for an error that the user can act on, or None for one that needs its traceback."""
    if cause := disk.lack_of_room(error):
        return (
            f"the disk is full ({cause}). Earlier checkpoints are kept. Make room, for instance with "
            f"`lrmt-jobs prune`, then continue with `lrmt-jobs retry {run.id}`."
        )
    return str(error) if isinstance(error, LrmtError) else None


if __name__ == "__main__":
    # Full collections would take a fifth of the time to import torch and transformers, and would free nothing.
    # Young objects are collected as often as ever, so tensors do not linger.
    young, older, _ = gc.get_threshold()
    gc.set_threshold(young, older, _COLLECTIONS_BETWEEN_FULL_ONES)
    sys.stdout, sys.stderr = RedactedStream(sys.stdout), RedactedStream(sys.stderr)
    with suppress(HomeGoneError):  # The step had not begun. Its worker puts it back in the queue.
        main(Attempt(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]))
    os._exit(0)  # A normal exit would keep the next step waiting while torch shuts down.
