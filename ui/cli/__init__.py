"""The `lrmt-jobs` command.

`main` is the click group. A program or a test may call it, and it leaves the process as it found it. `console_main` is
the entry point of the installed command, which owns its process and takes short cuts with it.
"""

import atexit
import gc
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from lrmt import api
from lrmt.jobs.core.redaction import redact
from lrmt.ui.cli import (
    control_commands,
    evaluation_commands,
    export_commands,
    improving_commands,
    input_commands,
    model_commands,
    queue_commands,
    record_commands,
    result_commands,
    service_commands,
    sweep_commands,
    transfer_commands,
)
from lrmt.ui.cli.output import tell
from lrmt.ui.cli.streams import guarded_streams, install_guards, requiring_written_results
from lrmt.ui.cli.working_folder import explaining_a_removed_folder, require_working_folder

# Importing torch in a folder that has been removed kills the process, so these commands check before they start.
_COMMANDS_THAT_LOAD_TORCH = {
    "init",
    "submit",
    "continue",
    "distil",
    "sweep",
    "doctor",
    "translate",
    "transcribe",
    "review",
    "export",
    "serve",
}
# At Python's default, collecting garbage takes a third of the time to list many scores.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        with guarded_streams() as results, _logging_to_standard_error(), _collecting_garbage_seldom():
            try:
                with requiring_written_results(results), explaining_a_removed_folder():
                    return super().main(*arguments, **options)
            except api.LrmtError as error:
                tell(redact(f"Error: {error}"))
                sys.exit(2 if isinstance(error, api.InputError) else 1)


class _TellingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(self.format(record))


@contextmanager
def _logging_to_standard_error() -> Iterator[None]:
    handler = _TellingHandler()
    levels = {logger: logger.level for logger in map(logging.getLogger, ("lrmt.api", "lrmt.jobs"))}
    for logger in levels:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)


@contextmanager
def _collecting_garbage_seldom() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lrmt-jobs")
def main() -> None:
    """Train and score translators and speech recognisers for low-resource languages on one small GPU.

    \b
    Example: lrmt-jobs submit demo --wait
    """
    if click.get_current_context().invoked_subcommand in _COMMANDS_THAT_LOAD_TORCH:
        require_working_folder()


for module in (
    export_commands,
    improving_commands,
    queue_commands,
    sweep_commands,
    control_commands,
    evaluation_commands,
    record_commands,
    result_commands,
    model_commands,
    input_commands,
    service_commands,
    transfer_commands,
):
    for command in module.COMMANDS:
        main.add_command(command)


def console_main() -> None:
    """Runs the command line as the whole of this process, and ends the process."""
    install_guards()  # They stay on to the end, because a traceback can quote a user's text.
    sys.excepthook = traceback.print_exception  # From Python 3.13, the default hook writes colour codes.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # The collection at exit would take a tenth of a short command's time.
    try:
        main()
    except SystemExit as ending:
        if ending.code == 0 and sys.argv[1:2] == ["translate"]:
            # Unloading torch would take a tenth of a short translation's time. `main` has flushed the results.
            sys.stderr.flush()
            os._exit(0)
        raise
