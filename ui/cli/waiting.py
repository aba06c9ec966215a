"""What is printed once work is queued, and while waiting for it."""

from typing import Any

from lrmt import api
from lrmt.ui.cli import views
from lrmt.ui.cli.live import follow_run
from lrmt.ui.cli.output import print_json, print_page, report, tell

INTERRUPTED = 130


def report_queued(queued: dict[str, Any], then_wait: bool, as_json: bool) -> None:
    run = queued["run"]
    if then_wait:
        wait_and_report(run, as_json, greeting=f"Queued {run}.")
    else:
        tell(f"Queued {run}. Follow it with: lrmt-jobs wait {run}")
        report(queued, lambda _: run, as_json, is_data=True)


def own_scores(run: str) -> list[dict[str, Any]]:
    """Returns a run's scores without those of its later evaluations."""
    return [score for score in api.results([run]) if score["run"] == run]


def wait_and_report(run: str, as_json: bool, greeting: str | None = None) -> None:
    try:
        if greeting:
            tell(greeting)
        follow_run(run)
    except KeyboardInterrupt:
        tell(f"The run carries on. Come back with: lrmt-jobs wait {run}")
        raise SystemExit(INTERRUPTED) from None
    record = api.show(run)
    scores = own_scores(record["run"])
    if as_json:
        keys = ("run", "state", "verdict", "steps", "notes", "artifacts")
        print_json({key: record[key] for key in keys} | {"results": scores})
    elif record["state"] == "succeeded":
        print_page(views.outcome(record, scores))
    else:
        tell(views.outcome(record, scores))
    if record["state"] != "succeeded":
        ending = "was cancelled" if record["state"] == "cancelled" else record["state"]
        raise api.LrmtError(f"the run {ending}. Its log: lrmt-jobs logs {record['run']}")
