"""The verdict on a run: how it ended, what its scores mean, and what to do next."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrmt.api.views.wording import Record, step_title
from lrmt.db.models import ACTIVE, State
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.scoring.names import LOWER_IS_BETTER
from lrmt.jobs.scoring.trend import Trend, trend_of
from lrmt.jobs.scoring.verdict import Finding, Outlook, Subject, findings_of, next_step, outlook_of, trend_sentence
from lrmt.jobs.steps.registry import EVALUATE, TRAIN_PHASE
from lrmt.jobs.tasks import task_named


class Verdict(NamedTuple):
    sentences: list[str]
    outlook: Outlook | None = None


def verdict_on(run: Record, scores: Sequence[Record]) -> Verdict:
    """`run` is what `show` gives, and `scores` are its own. A run that is still at work has no verdict."""
    name = run["run"]
    if run["state"] in ACTIVE:
        return Verdict([])
    if run["state"] == State.PAUSED:
        return Verdict([f"The run is paused. Continue it with `lrmt-jobs resume {name}`."], Outlook.DOUBTFUL)
    retry = f"`lrmt-jobs retry {name}` continues it from where it stopped."
    if run["state"] == State.CANCELLED:
        return Verdict([f"The run was cancelled. {retry}"], Outlook.DOUBTFUL)
    if run["state"] == State.FAILED:
        causes = [f"{step_title(step)} failed: {step['error']}" for step in run["steps"] if step["error"]]
        return Verdict([*causes, f"Once the cause is mended, {retry}"], Outlook.POOR)

    used = _used_scores(run, scores)
    findings = findings_on(run, used, scores)
    if not findings:
        return Verdict([_why_unscored(run)], Outlook.DOUBTFUL)
    trend = _trend(run, used[0]["model"])
    sentences = [finding.sentence for finding in findings]
    if trend:
        sentences.append(trend_sentence(trend))
    sentences.append(next_step(findings, trend, max(score["sentences"] for score in used), _subject(run)))
    return Verdict(sentences, outlook_of(findings))


def findings_on(run: Record, judged: Sequence[Record], scores: Sequence[Record]) -> list[Finding]:
    """Sets each of the `judged` scores that is of the leading metric beside its baseline, which is among `scores`."""

    def place(score: Record) -> tuple[str, ...]:
        return score["test_set"], score["test_set_hash"], score["direction"], score["metric"]

    baselines = {place(score): score for score in scores if score["model"] == BASELINE}
    leading = [score for score in judged if score["metric"] == _lead_metric(run) and place(score) in baselines]
    return [finding for score in leading for finding in findings_of(score, baselines[place(score)], _subject(run))]


def _lead_metric(run: Record) -> str:
    return task_named(run["recipe"]["task"]).metrics[0]


def _subject(run: Record) -> Subject:
    model = run["recipe"]["model"]
    baseline = "the base model"
    if model.get("scratch"):
        baseline = "copying the source"
    elif model.get("parent"):
        baseline = f"the model of {model['parent']['run']}"
    elif model.get("baseline") == "head":
        baseline = "the base model under a trained output layer"
    translates = task_named(run["recipe"]["task"]).inputs_are_text
    teacher = (model.get("translator") or {}).get("run")
    return Subject(run["evaluates"] or run["run"], baseline, translates, bool(run["recipe"]["phases"]), teacher)


def _used_scores(run: Record, scores: Sequence[Record]) -> list[Record]:
    """Returns the leading score of the model that stands for the run, on each test set and in each direction.

    Where no score records that choice, it is the last model that was scored.
    """
    used: dict[tuple[str, str], Record] = {}
    for score in scores:
        place = score["test_set"], score["direction"]
        if score["metric"] == _lead_metric(run) and not (place in used and used[place]["details"].get("chosen")):
            used[place] = score
    return list(used.values())


def _why_unscored(run: Record) -> str:
    if all(step["kind"] != EVALUATE.name for step in run["steps"]):
        return "The run is part of a sweep, in which only the best run on dev is scored on test."
    command = f"lrmt-jobs evaluate {run['evaluates'] or run['run']} --test FILE"
    return f"No test rows were scored, so nothing shows how good the model is. `{command}` scores it on new sentences."


def _trend(run: Record, phase: str) -> Trend | None:
    facts: Mapping[str, Any] = next(
        (step["facts"] for step in run["steps"] if (step["kind"], step["phase"]) == (TRAIN_PHASE.name, phase)), {}
    )
    if "updates" not in facts or phase == BASELINE:
        return None
    curves = {name: dict(curve) for name, curve in run["metrics"][phase].items()}
    return trend_of(curves, facts["updates"], lower_is_better=_lead_metric(run) in LOWER_IS_BETTER)
