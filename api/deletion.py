"""Explaining what went wrong when a run is deleted while another command is using it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lrmt.api.context import find_run, transaction
from lrmt.db.models import Run
from lrmt.jobs.core.errors import LrmtError


class RunDeletedError(LrmtError):
    pass


@contextmanager
def reading_runs(*names: str) -> Iterator[None]:
    """Raises RunDeletedError if one of these runs is deleted while the block reads it.

    That replaces whatever error came of it, since each library reports a missing file in its own way. It is raised
    after a block that succeeded too, because some missing files are taken for ones that the run never had.
    """
    with transaction() as session:
        runs = [find_run(session, name) for name in names]
        folders = {run.id: Path(run.folder) for run in runs}
    had_folder = {run: folder.exists() for run, folder in folders.items()}  # A queued run may have none yet.

    def check() -> None:
        # Both are checked: `delete` removes the folder before the record, and a command may create the folder again.
        with transaction() as session:
            for run, folder in folders.items():
                if not session.get(Run, run) or (had_folder[run] and not folder.exists()):
                    raise RunDeletedError(f"{run} was deleted while this command was using it") from None

    try:
        yield
    except Exception:
        check()
        raise
    check()
