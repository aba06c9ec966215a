"""Two models side by side: what differs in their recipes, and in the scores that can honestly be compared."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lrmt.api.context import find_run, transaction
from lrmt.api.records import results
from lrmt.jobs import files
from lrmt.jobs.errors import InputError, suggest
from lrmt.jobs.scoring.names import BY_TASK, LOWER_IS_BETTER

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe
    from lrmt.jobs.scoring.outputs import Outputs

_CHANGES_SHOWN = 5
_FIGURES = ("value", "low", "high")

Score = dict[str, Any]


class _TestSet(NamedTuple):
    outputs: "Outputs"
    scores: list[Score]  # where a metric recurs, the run's own score comes first

    def outputs_of(self, score: Score) -> "Outputs":
        """Those of the first score are read already, and keep what has been measured."""
        from lrmt.jobs.scoring.outputs import Outputs

        return self.outputs if score["hypotheses"] == self.scores[0]["hypotheses"] else Outputs.of(score)


class _Side(NamedTuple):
    run: str
    model: str
    recipe: "Recipe"
    trained_run: str  # the run itself, or the one that it evaluates
    settings: dict[str, Any]
    checkpoint: dict[str, Any]
    tests: dict[tuple[str, str], _TestSet]  # by direction and content


def compare(first: str, second: str) -> dict[str, Any]:
    """Each is a run, for its last phase, or RUN:MODEL for another phase or the baseline."""
    from lrmt.api.differences import differences

    sides = _side(first), _side(second)
    one, other = sides
    if one.recipe.task != other.recipe.task:
        raise InputError(f"{one.run} is a {one.recipe.task} run and {other.run} a {other.recipe.task} one")
    tests, refused = [], list[dict[str, Any]]()
    for key in one.tests | other.tests:
        if key in one.tests and key in other.tests:
            if not (rows := _unseen_rows(one.tests[key], other.tests[key])):
                reason = "no row is known to be new to both models; give both other sentences with `evaluate --test`"
                refused.append(_refusal(one.tests[key].scores[0], reason, None))
                continue
            tests.append(_paired(one.tests[key], other.tests[key], rows, one.recipe.task))
            refused += _other_signatures(one.tests[key], other, other.tests[key])
        else:
            has, lacks = sides if key in one.tests else sides[::-1]
            refused.append(_one_sided(has, has.tests[key].scores[0], lacks))
    return {
        "first": {"run": one.run, "model": one.model, **one.checkpoint},
        "second": {"run": other.run, "model": other.model, **other.checkpoint},
        "recipe": differences(one.settings, other.settings),
        "tests": tests,
        "not_comparable": refused,
    }


def _side(name: str) -> _Side:
    from lrmt.api.differences import settings_of
    from lrmt.jobs.recipes.schema import BASELINE, Recipe
    from lrmt.jobs.scoring.outputs import Outputs

    start, _, model = name.partition(":")
    with transaction() as session:
        run = find_run(session, start)
        trained = run.evaluation.subject if run.evaluation else run
        prepared = trained.steps[0].facts
        best = {step.phase: each.training_step for step in trained.steps for each in step.checkpoints if each.best}
    recipe, scores = Recipe.model_validate(run.recipe), results([run.id])
    own = [each for each in scores if each["run"] == run.id]
    if not (models := list(dict.fromkeys(each["model"] for each in own or scores))):
        raise InputError(f"{run.id} has no scores yet; `lrmt-jobs evaluate {run.id} --test FILE` makes some")
    if (model := model or models[-1]) not in models:
        raise InputError(f"{run.id} has no scores of '{model}'. {suggest(model, models)}")
    scores = [
        each for each in own + [each for each in reversed(scores) if each["run"] != run.id] if each["model"] == model
    ]
    # A nightly evaluation may have scored an earlier checkpoint, which is another model.
    scores = [
        each for each in scores if model == BASELINE or each["details"].get("step") == scores[0]["details"].get("step")
    ]
    tests: dict[tuple[str, str], _TestSet] = {}
    keys: dict[tuple[str, str], tuple[str, str]] = {}
    for score in scores:
        if (stored := (score["direction"], score["test_set_hash"])) not in keys:
            outputs = Outputs.of(score)
            # By its text, so that it does not matter which column a recipe calls the source.
            content = stored[1] if recipe.task == "speech" else files.value_hash(outputs.sources, outputs.references)
            keys[stored] = (stored[0], content)
            tests.setdefault(keys[stored], _TestSet(outputs, []))
        tests[keys[stored]].scores.append(score)
    step = scores[0]["details"].get("step")
    checkpoint = {"step": step, "is_best": step == best.get(model)}
    return _Side(run.id, model, recipe, trained.id, settings_of(recipe, prepared), checkpoint, tests)


def _unseen_rows(one: _TestSet, other: _TestSet) -> list[int]:
    """A model that trained on a row would win on it by memory."""
    from lrmt.jobs.scoring.outputs import seen_rows

    return sorted(set(range(len(one.outputs.written))) - seen_rows(one.scores[0]) - seen_rows(other.scores[0]))


def _paired(one: _TestSet, other: _TestSet, rows: list[int], task: str) -> dict[str, Any]:
    from lrmt.jobs.scoring.significance import SIGNIFICANT_BELOW, paired_p_value

    metrics = []
    for metric in BY_TASK[task]:
        if pair := _same_signature(one, other, metric):
            measured = [
                each.measure(metric).of_rows(rows) for each in (one.outputs_of(pair[0]), other.outputs_of(pair[1]))
            ]
            p_value, difference = paired_p_value(*measured), measured[1].value - measured[0].value
            better = "second" if (difference < 0) == (metric in LOWER_IS_BETTER) else "first"
            first, second = (dict(zip(_FIGURES, (each.value, *each.interval()), strict=True)) for each in measured)
            verdict = {"p_value": p_value, "better": better if p_value < SIGNIFICANT_BELOW else None}
            figures = {"first": first, "second": second, "difference": difference, **verdict}
            metrics.append({"metric": metric, **figures, "signature": pair[0]["signature"]})
    described = {key: one.scores[0][key] for key in ("test_set", "direction", "test_set_hash")}
    sizes = {"sentences": len(rows), "seen_rows": one.scores[0]["sentences"] - len(rows)}
    changed = _changed(one.outputs, other.outputs, rows, "cer" if task == "speech" else "chrf++")
    return described | sizes | {"metrics": metrics, "changed": changed}


def _same_signature(one: _TestSet, other: _TestSet, metric: str) -> tuple[Score, Score] | None:
    ours, theirs = ([score for score in each.scores if score["metric"] == metric] for each in (one, other))
    return next(((a, b) for a in ours for b in theirs if a["signature"] == b["signature"]), None)


def _changed(one: "Outputs", other: "Outputs", among: list[int], metric: str) -> list[dict[str, Any]]:
    """Those that rose most, then those that fell most."""
    changes = other.measure(metric).by_sentence() - one.measure(metric).by_sentence()
    order = sorted(among, key=changes.__getitem__)
    rows = [row for row in order[::-1][:_CHANGES_SHOWN] if changes[row] > 0]
    rows += [row for row in order[:_CHANGES_SHOWN] if changes[row] < 0]
    return [
        one.example(row)
        | {"first": one.written[row], "second": other.written[row], "metric": metric, "change": float(changes[row])}
        for row in rows
    ]


def _other_signatures(one: _TestSet, side: _Side, other: _TestSet) -> Iterator[dict[str, Any]]:
    for score in {each["metric"]: each for each in reversed(one.scores)}.values():
        if not _same_signature(one, other, score["metric"]):
            theirs = next(each for each in other.scores if each["metric"] == score["metric"])
            reason = f"{score['metric']} was computed as {score['signature']} and as {theirs['signature']}"
            yield _refusal(score, reason, _command(side, score))


def _one_sided(has: _Side, score: Score, lacks: _Side) -> dict[str, Any]:
    if score["direction"] not in [each.name for each in lacks.recipe.directions(*lacks.recipe.phases)]:
        return _refusal(score, f"{lacks.run} was not trained in this direction", None)
    reason = f"only {has.run} was scored on these {score['sentences']:,} rows"
    if has.recipe.task == "translation":
        return _refusal(score, reason, _command(lacks, score))
    corpus = has.recipe.corpora.get(score["test_set"])
    if corpus and score["run"] == has.run and not (corpus.holdout.test or corpus.folder or corpus.limit):
        columns = ["--columns", ",".join(corpus.columns)] if corpus.columns else []
        return _refusal(score, reason, _evaluate(lacks, f"{score['test_set']}={corpus.locations[0]}", *columns))
    return _refusal(score, f"{reason}; give both the same manifest with `evaluate --test`", None)


def _command(side: _Side, score: Score) -> str | None:
    paths = [str(Path(score["hypotheses"]).with_name(name)) for name in ("test.source", "test.reference")]
    is_backward = side.recipe.directions_named("backward")[0].name == score["direction"]
    test = f"{score['test_set']}={','.join(paths[::-1] if is_backward else paths)}"
    tokenizer = score["details"].get("tokenizer", "13a")
    return _evaluate(side, test, *["--tokenizer", tokenizer] * (tokenizer != side.recipe.scoring.tokenizer))


def _evaluate(side: _Side, test: str, *options: str) -> str | None:
    if side.model in [phase.name for phase in side.recipe.phases[:-1]]:
        return None  # `evaluate` scores the last phase
    words = ["evaluate", side.trained_run, "--checkpoint", "best", "--test", test, *options, "--wait"]
    return shlex.join(["lrmt-jobs", *words])


def _refusal(score: Score, reason: str, command: str | None) -> dict[str, Any]:
    return {key: score[key] for key in ("test_set", "direction", "test_set_hash")} | {
        "reason": reason,
        "command": command,
    }
