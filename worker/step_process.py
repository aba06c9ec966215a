"""The process that runs one attempt at one step. It records its own ending, so it can outlive its worker."""

import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from lrmt.db.models import Step
from lrmt.jobs.errors import LrmtError, Stopped
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec, run_step
from lrmt.scheduler.queue import Attempt
from lrmt.scheduler.settings import Settings
from lrmt.worker.recording import DatabaseReporter
from lrmt.worker.supervision import GRACE_SECONDS


def main(attempt: Attempt) -> None:
    stop = threading.Event()
    threading.Thread(target=_await_stop_signal, args=[stop], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())  # a shutdown signals every process, not just the worker
    settings = Settings.from_environment()
    database = settings.open_database()
    with database.transaction() as session:
        step = session.get_one(Step, attempt.step_id)
        run = step.run
    reporter = DatabaseReporter(database, attempt, step.seconds, stop)
    title = f"{step.kind} {step.phase}" if step.phase else step.kind
    reporter.log(f"Starting {title}, attempt {attempt.number}")
    try:
        spec = StepSpec(Recipe.model_validate(run.recipe), Path(run.folder), settings.cache, step.phase)
        result = run_step(step.kind, spec, reporter)
    except Stopped:
        reporter.log(f"Stopped {title}; it will continue from here")
        reporter.stopped()
    except Exception as error:
        explained = isinstance(error, LrmtError)
        cause = str(error) if explained else f"{type(error).__name__}: {error}"
        reporter.log(f"Failed {title}: {cause if explained else traceback.format_exc()}")
        reporter.failed(cause)
    else:
        for note in result.notes:
            reporter.log(f"Note: {note}")
        reporter.log(f"Finished {title}")
        reporter.succeeded(result)


def _await_stop_signal(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)  # the worker may be dead, and unable to do this


if __name__ == "__main__":
    main(Attempt(*map(int, sys.argv[1:])))
    os._exit(0)  # tearing torch down politely would keep the next step waiting
