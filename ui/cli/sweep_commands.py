"""The command that tries several settings, and what is printed about a sweep."""

import sys
from collections import Counter

import click

from lrmt import api
from lrmt.api.views.wording import Record, activity, setting, step_title
from lrmt.jobs.scoring.names import LABELS
from lrmt.ui.cli import views
from lrmt.ui.cli.completion import complete_recipe
from lrmt.ui.cli.layout import sections, table
from lrmt.ui.cli.live import redrawn
from lrmt.ui.cli.options import recipe_options
from lrmt.ui.cli.output import json_option, print_json, print_page, report, tell
from lrmt.ui.cli.streams import terminal_behind
from lrmt.ui.cli.waiting import INTERRUPTED, own_scores


@click.command()
@click.argument("recipe", shell_complete=complete_recipe)
@click.option("--vary", multiple=True, metavar="KEY=V1,V2", help="The values to try for a key. May be repeated.")
@click.option("--seeds", type=int, default=1, show_default=True, help="How many seeds to try each combination with.")
@click.option("--wait", "then_wait", is_flag=True, help="Show progress until the sweep ends, then its result.")
@recipe_options
@json_option
def sweep(
    recipe: str,
    vary: tuple[str, ...],
    seeds: int,
    then_wait: bool,
    overrides: tuple[str, ...],
    priority: int,
    as_json: bool,
) -> None:
    """Train a recipe with several settings, choose the best on dev, and score only that on test.

    \b
    Example: lrmt-jobs sweep demo --vary phases.messages.learning_rate=3e-4,1e-3 --seeds 2 --wait
    """
    queued = api.sweep(recipe, vary, seeds, overrides, priority)
    name = queued["sweep"]
    tell(
        f"Queued {len(queued['runs'])} runs as {name}."
        + ("" if then_wait else f" Follow it with: lrmt-jobs wait {name}")
    )
    if then_wait:
        wait_for_sweep(name, as_json)
    else:
        report(queued, lambda _: name, as_json, is_data=True)


def wait_for_sweep(name: str, as_json: bool) -> None:
    """Shows progress until the sweep ends, and then its table and the winner's scores."""
    try:
        _follow(name)
    except KeyboardInterrupt:
        tell(f"The sweep carries on. Come back with: lrmt-jobs wait {name}")
        raise SystemExit(INTERRUPTED) from None
    ended = api.show_sweep(name)
    winner = api.show(ended["best"]) if ended["best"] else None
    scores = own_scores(winner["run"]) if winner else []
    if as_json:
        print_json(ended | {"results": scores})
    else:
        print_page(sections(sweep_page(ended), views.outcome(winner, scores) if winner else ""))
    if not winner and not ended["is_decided"]:
        raise api.LrmtError(f"no run of the sweep finished. The first one's log: lrmt-jobs logs {ended['runs'][0]}")
    if winner and winner["state"] != "succeeded":
        raise api.LrmtError(f"the best run was not scored. Its log: lrmt-jobs logs {winner['run']}")


def sweep_page(sweep: Record) -> str:
    """Returns a row for each combination of settings, the best first."""
    keys = list(sweep["settings"][0]["varied"])
    score = f"dev {LABELS[sweep['metric']]}"
    rows = [
        (
            *(setting(each["varied"][key]) for key in keys),
            "" if each["dev_mean"] is None else f"{each['dev_mean']:.2f}",
            "" if each["dev_spread"] is None else f"±{each['dev_spread']:.2f}",
            _outcomes(each["runs"]),
        )
        for each in sweep["settings"]
    ]
    has_spread = any(each["dev_spread"] is not None for each in sweep["settings"])
    notes = [
        "The spread is the standard deviation over seeds. A gap smaller than that may be chance."
        if has_spread
        else "With one seed, a gap of under a point may be chance. --seeds 3 measures that.",
        *(f"{run['run']} failed: {run['error']}" for each in sweep["settings"] for run in each["runs"] if run["error"]),
    ]
    return sections(table((*keys, score, "spread", "runs"), rows, [score, "spread"]), "\n".join(notes), _choice(sweep))


def _choice(sweep: Record) -> str:
    if not sweep["best"]:
        return "The run that was best on dev has been deleted." if sweep["is_decided"] else ""
    if sweep["best"] in [run["run"] for run in sweep["settings"][0]["runs"]]:
        return f"The best on dev is {sweep['best']}. Only that run is scored on test."
    return (
        f"{sweep['best']} was chosen and scored on test, before a run that was retried did better on dev. "
        "`lrmt-jobs evaluate RUN` scores another."
    )


def _outcomes(runs: list[Record]) -> str:
    counts = Counter(map(_outcome, runs))
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def sweep_with_runs(sweep: Record) -> str:
    """Returns `sweep_page`, and then a line for each run."""
    rows = [
        (run["run"], run["seed"], "" if run["dev_score"] is None else f"{run['dev_score']:.2f}", _outcome(run))
        for each in sweep["settings"]
        for run in each["runs"]
    ]
    return sections(sweep_page(sweep), table(("run", "seed", "dev", "state"), rows, ["seed", "dev"]))


def _outcome(run: Record) -> str:
    return "stopped as hopeless" if run["hopeless"] else str(run["state"])


def _follow(name: str) -> None:
    """On a terminal the table is redrawn. Anywhere else, a line is printed as each step begins."""
    if terminal := terminal_behind(sys.stderr):
        with redrawn(terminal) as draw:
            for snapshot in api.watch_sweep(name):
                lines = [f"{step['run']}, {step_title(step)}: {activity(step)}" for step in snapshot["running"]]
                draw("" if snapshot["has_ended"] else sections(sweep_page(snapshot), "\n".join(lines)))
        return
    told: set[str] = set()
    for snapshot in api.watch_sweep(name):
        for line in {f"{step['run']}: {step_title(step)}" for step in snapshot["running"]} - told:
            tell(line)
            told.add(line)


COMMANDS = [sweep]
