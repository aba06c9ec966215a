"""The long-running parts."""

from pathlib import Path

import click

from lrmt import api
from lrmt.ui.cli.completion import complete_run


@click.command()
@click.option("--scheduler", "with_scheduler", is_flag=True, help="Fire schedules too.")
@click.option("--exit-when-idle", is_flag=True, help="Stop once the queue is empty and there is no schedule to fire.")
def worker(with_scheduler: bool, exit_when_idle: bool) -> None:
    """Run queued steps, one at a time. Ctrl-C or SIGTERM saves a checkpoint and stops.

    \b
    Example: LRMT_BROKER_URL=redis://localhost:6379/0 lrmt-jobs worker --scheduler
    """
    api.run_worker(exit_when_idle, with_scheduler)


@click.command()
def scheduler() -> None:
    """Queue the schedules' evaluations when they are due. Several may run; each evaluation is queued once.

    \b
    Example: lrmt-jobs scheduler
    """
    api.run_scheduler()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs --token-file.")
@click.option("--port", type=click.IntRange(1, 65535), default=8765, show_default=True)
@click.option(
    "--token-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Holds the password that the browser asks for; any user name will do. Programs send it as api_key.",
)
@click.option(
    "--model",
    "models",
    metavar="RUN",
    multiple=True,
    shell_complete=complete_run,
    help="Offer this run's translation, and no dashboard. May be repeated.",
)
@click.option(
    "--glossary",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="With --model, the terms that translations must use.",
)
def serve(host: str, port: int, token_file: Path | None, models: tuple[str, ...], glossary: Path | None) -> None:
    """Show the queue, runs and comparisons in a browser, and try a model there. It changes nothing.

    With --model, offer translation alone: a page for text and documents, and LibreTranslate's API.

    \b
    Example: lrmt-jobs serve
    """
    token = token_file.read_bytes().strip() if token_file else None
    if models:
        from lrmt.ui.web.translation_server import serve_translation

        serve_translation(models, glossary, host, port, token)
    elif glossary:
        raise api.InputError("--glossary needs --model")
    else:
        from lrmt.ui.web.server import serve_dashboard

        serve_dashboard(host, port, token)


@click.command()
@click.argument("role", type=click.Choice(["worker", "scheduler"]))
def alive(role: str) -> None:
    """Exit with status 1 unless this host's worker, or scheduler, is reaching the database. For health checks.

    \b
    Example: lrmt-jobs alive worker
    """
    if not api.is_serving(role):
        raise api.LrmtError(f"no {role} on this host has reached the database lately")


COMMANDS = [worker, scheduler, serve, alive]
