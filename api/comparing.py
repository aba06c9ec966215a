"""Two models side by side: what differs in their recipes, and in the scores that can honestly be compared."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lrmt.api.context import find_run, transaction
from lrmt.api.deletion import reading_runs
from lrmt.api.other_systems import as_outputs, lines_of, require_one_test_set
from lrmt.api.records import best_steps, results
from lrmt.db import queries
from lrmt.db.models import Evaluation, Run
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.scoring.names import LOWER_IS_BETTER, SIGNIFICANT_BELOW
from lrmt.jobs.scoring.stored import chosen_models
from lrmt.jobs.tasks import task_for
from lrmt.jobs.tasks.protocol import Task

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe
    from lrmt.jobs.scoring.outputs import Outputs

_CHANGES_SHOWN = 5
_FIGURES = ("value", "low", "high")
# These are the details of a score that say how it was decoded, with the value that one which is not recorded had.
_DECODING = {"beams": None, "max_tokens": None, "length_reward": 0, "no_repeat": 0, "softmax": None, "precision": None}

Score = dict[str, Any]


class _TestSet(NamedTuple):
    outputs: "Outputs"
    scores: list[Score]  # where a metric recurs, the run's own score comes first

    def outputs_of(self, score: Score) -> "Outputs":
        """Returns a score's outputs. Those of the first score are read already, and keep what has been measured."""
        from lrmt.jobs.scoring.outputs import Outputs

        return self.outputs if score["hypotheses"] == self.scores[0]["hypotheses"] else Outputs.of(score)


class _Side(NamedTuple):
    run: str
    chosen: dict[str, str]  # by direction, the model that stands for the run
    models: dict[str, dict[str, Any]]  # by direction, the model that is compared, its step and whether that is best
    recipe: "Recipe"
    trained_run: str  # the run itself, or the one that it evaluates
    settings: dict[str, Any]
    tests: dict[tuple[str, str], _TestSet]  # by direction and content


def compare(first: str | Path, second: str | Path, test_set: str | None = None) -> dict[str, Any]:
    """Compares two models' recipes and scores, on every test set that they share or only on `test_set`.

    Each side is RUN, for the model that the run uses in each direction, or else RUN:PHASE or RUN:baseline. A sweep
    stands for its best run. One side may be a file of another system's outputs for the other's test sources.
    """
    return _compare_named(first, second, test_set, may_be_file=True)


def compare_runs(first: str, second: str) -> dict[str, Any]:
    """Is as `compare`, but takes no side for a file. This is for a server, whose visitors must not read its files."""
    return _compare_named(first, second, None, may_be_file=False)


def _compare_named(first: str | Path, second: str | Path, test_set: str | None, may_be_file: bool) -> dict[str, Any]:
    names = [_run_behind(str(each), may_be_file) for each in (first, second)]
    runs = [name for name in names if name]
    if not runs:
        raise InputError("one side must be a run, which has the references. `lrmt-jobs score` scores a file alone.")
    with reading_runs(*(name.partition(":")[0] for name in runs)):
        sides = [_side(name) for name in runs]
        if test_set:
            known = list(dict.fromkeys(test.scores[0]["test_set"] for side in sides for test in side.tests.values()))
            require_one_test_set(sides[0].run, [test_set], known)
            keys = {key for side in sides for key, test in side.tests.items() if test.scores[0]["test_set"] == test_set}
            sides = [side._replace(tests={key: side.tests[key] for key in side.tests if key in keys}) for side in sides]
        if len(sides) == 2:
            return _compare(*sides)
        return _compare_with_file(sides[0], Path(second if names[0] else first), is_file_first=not names[0])


def comparable_models() -> dict[str, list[str]]:
    """Returns, by run or sweep, the names of the models that `compare` can take, the newest run first."""
    with transaction() as session:
        scored, winners = queries.scored_models(session), queries.sweep_winners(session)
    choices: dict[str, list[str]] = {}
    for run, model in scored:
        choices.setdefault(run, [run]).append(f"{run}:{model}")
    return choices | {sweep: [sweep] for sweep, winner in winners.items() if winner in choices}


def _run_behind(name: str, may_be_file: bool) -> str | None:
    """Returns the name of the run that a side stands for, or None if it is a file. An id or a name comes first."""
    start, colon, model = name.partition(":")
    with transaction() as session:
        if winner := queries.sweep_winners(session).get(start):
            return winner + colon + model
        if may_be_file and Path(name).is_file() and not (session.get(Run, start) or queries.runs_named(session, start)):
            return None
        try:
            return find_run(session, start).id + colon + model
        except InputError:
            if may_be_file and Path(name).suffix:
                raise InputError(f"{name} is neither a file nor a run") from None
            raise


def _compare_with_file(side: _Side, path: Path, is_file_first: bool) -> dict[str, Any]:
    lines = lines_of(path)
    fitting = {key: outputs for key, test in side.tests.items() if (outputs := as_outputs(lines, test.outputs))}
    if not fitting:
        sizes = {f"{test.scores[0]['test_set']} has {len(test.outputs.written):,}" for test in side.tests.values()}
        raise InputError(
            f"{path} has {len(lines):,} lines, but {' and '.join(sorted(sizes))}. Give one translation for each line "
            f"that `lrmt-jobs sources {side.run}` prints."
        )
    names = list(dict.fromkeys(side.tests[key].scores[0]["test_set"] for key in fitting))
    require_one_test_set(side.run, names, names)
    task = task_for(side.recipe)
    # A file does not say which direction it is of, but it scores far higher against that one's references.
    key = max(fitting, key=lambda each: fitting[each].measure("chrf").value)
    ours = side.tests[key]
    theirs = _TestSet(fitting[key], [score | {"hypotheses": ours.scores[0]["hypotheses"]} for score in ours.scores])
    if not (rows := _unseen_rows(ours, ours)):
        raise InputError(f"{side.run} was trained on every row of {names[0]}, so the comparison would not be fair")
    described = [_described(side), {"run": None, "file": str(path), "model": path.name, "step": None, "is_best": True}]
    tests = [ours, theirs]
    if is_file_first:
        described.reverse()
        tests.reverse()
    test = _paired(tests[0], tests[1], rows, task)
    return {"first": described[0], "second": described[1], "recipe": [], "tests": [test], "not_comparable": []}


def _compare(one: _Side, other: _Side) -> dict[str, Any]:
    from lrmt.api.differences import differences

    if one.recipe.task != other.recipe.task:
        raise InputError(f"{one.run} is a {one.recipe.task} run and {other.run} a {other.recipe.task} one")
    tests, refused = [], list[dict[str, Any]]()
    for key in one.tests | other.tests:
        if key in one.tests and key in other.tests:
            if not (rows := _unseen_rows(one.tests[key], other.tests[key])):
                reason = "no row is known to be new to both models; give both other sentences with `evaluate --test`"
                refused.append(_refusal(one.tests[key].scores[0], reason, None))
                continue
            if test := _paired(one.tests[key], other.tests[key], rows, task_for(one.recipe)):
                tests.append(test)
            refused += _other_signatures(one.tests[key], other, other.tests[key])
        else:
            has, lacks = (one, other) if key in one.tests else (other, one)
            refused.append(_one_sided(has, has.tests[key].scores[0], lacks))
    return {
        "first": _described(one),
        "second": _described(other),
        "recipe": differences(one.settings, other.settings),
        "tests": tests,
        "not_comparable": refused,
    }


def _described(side: _Side) -> dict[str, Any]:
    first = next(iter(side.models.values()))
    others = {direction: model for direction, model in side.models.items() if model != first}
    if first["model"] == BASELINE and side.recipe.model.parent:
        first = first | {"earlier_run": side.recipe.model.parent.run}
    return {"run": side.run, **first} | ({"other_directions": others} if others else {})


def _side(name: str) -> _Side:
    from lrmt.api.differences import settings_of
    from lrmt.jobs.recipes.validation import parse_recipe

    start, _, named_model = name.partition(":")
    with transaction() as session:
        run = find_run(session, start)
        trained = run.evaluation.subject if run.evaluation else run
        prepared, best = trained.steps[0].facts, best_steps(trained, queries.curves_by_phase(session, trained))
        evaluations = [each.run for each in queries.evaluations(session, Evaluation.subject_id == run.id)]
    recipe = parse_recipe(run.recipe)
    stored = results([run.id]) + [entry for each in (run, *evaluations) for entry in _unscored(each)]
    own = [each for each in stored if each["run"] == run.id]
    if not (known := list(dict.fromkeys(each["model"] for each in own or stored))):
        raise InputError(f"{run.id} has no scores yet; `lrmt-jobs evaluate {run.id} --test FILE` makes some")
    if named_model and named_model not in known:
        raise InputError(f"{run.id} has no scores of '{named_model}'. {suggest(named_model, known)}")
    chosen = chosen_models(stored, recipe)
    candidates = own + [each for each in reversed(stored) if each["run"] != run.id]
    models, scores = {}, []
    for direction, chosen_model in chosen.items():
        model = named_model or chosen_model
        if found := [each for each in candidates if (each["model"], each["direction"]) == (model, direction)]:
            steps = [each["details"].get("step") for each in found]
            step = best[model] if model in best and best[model] in steps else steps[0]
            models[direction] = {"model": model, "step": step, "is_best": step == best.get(model)}
            # A nightly evaluation may have scored an earlier checkpoint, which is another model.
            scores += [each for each in found if model == BASELINE or each["details"].get("step") == step]
    tests = _test_sets(scores, task_for(recipe))
    return _Side(run.id, chosen, models, recipe, trained.id, settings_of(recipe, prepared), tests)


def _unscored(run: Run) -> list[Score]:
    """Returns an entry with no metric for each output whose rows were all trained on, so that it can be refused."""
    from lrmt.jobs.scoring.outputs import UNSCORED_FILE

    folder = Path(run.folder)
    entries = files.read_json(folder / UNSCORED_FILE) if (folder / UNSCORED_FILE).exists() else []
    blank = {"run": run.id, "metric": None, "sentences": 0}
    return [each | blank | {"hypotheses": str(folder / each["hypotheses"])} for each in entries]


def _test_sets(scores: list[Score], task: Task) -> dict[tuple[str, str], _TestSet]:
    """Groups scores by their whole test set, whichever of its rows each left out."""
    from lrmt.jobs.scoring.outputs import Outputs

    tests: dict[tuple[str, str], _TestSet] = {}
    keys: dict[tuple[str, str], tuple[str, str]] = {}
    for score in scores:
        whole_set = score["details"].get("whole_set_hash", score["test_set_hash"])
        if (stored := (score["direction"], whole_set)) not in keys:
            outputs = Outputs.of(score)
            # A set is known by its text where it has one, so that it does not matter which column is the source.
            content = files.value_hash(outputs.sources, outputs.references) if task.inputs_are_text else whole_set
            keys[stored] = (score["direction"], content)
            tests.setdefault(keys[stored], _TestSet(outputs, []))
        tests[keys[stored]].scores.append(score)
    return tests


def _unseen_rows(one: _TestSet, other: _TestSet) -> list[int]:
    """Returns the rows that neither model trained on, since a model would win on such a row by memory."""
    from lrmt.jobs.scoring.outputs import unseen_rows

    count = len(one.outputs.written)
    by_file = {score["hypotheses"]: score for score in one.scores + other.scores}
    return sorted(set(range(count)).intersection(*(unseen_rows(score, count) for score in by_file.values())))


def _paired(one: _TestSet, other: _TestSet, rows: list[int], task: Task) -> dict[str, Any] | None:
    """Tests each metric that both sides computed in the same way. Returns None if there is no such metric."""
    from lrmt.jobs.scoring.significance import paired_p_value

    metrics = []
    for metric in task.metrics:
        if pair := _same_signature(one, other, metric):
            measured = [
                each.measure(metric).of_rows(rows) for each in (one.outputs_of(pair[0]), other.outputs_of(pair[1]))
            ]
            p_value, difference = paired_p_value(*measured), measured[1].value - measured[0].value
            better = "second" if (difference < 0) == (metric in LOWER_IS_BETTER) else "first"
            first, second = (dict(zip(_FIGURES, (each.value, *each.interval()), strict=True)) for each in measured)
            verdict = {"p_value": p_value, "better": better if p_value < SIGNIFICANT_BELOW else None}
            figures = {"first": first, "second": second, "difference": difference, **verdict}
            # Both sides were measured afresh, and the longer signature says if TER's bound touched either.
            signature = max((each.signature for each in measured), key=len)
            metrics.append({"metric": metric, **figures, "signature": signature})
    if not metrics:
        return None
    described = {key: one.scores[0][key] for key in ("test_set", "direction", "test_set_hash")}
    sizes = {"sentences": len(rows), "seen_rows": len(one.outputs.written) - len(rows)}
    changed = _changed(one.outputs, other.outputs, rows, task.example_metric)
    return described | sizes | {"metrics": metrics, "changed": changed, "decoding": _decoding_differences(one, other)}


def _decoding_differences(one: _TestSet, other: _TestSet) -> list[dict[str, Any]]:
    """Returns the settings of decoding that differ, since they can move a score though the weights are the same."""
    first, second = one.scores[0]["details"], other.scores[0]["details"]
    if "copy" in (first.get("engine"), second.get("engine")):
        return []
    pairs = {key: (first.get(key, default), second.get(key, default)) for key, default in _DECODING.items()}
    return [{"key": key, "first": a, "second": b} for key, (a, b) in pairs.items() if a != b and None not in (a, b)]


def _same_signature(one: _TestSet, other: _TestSet, metric: str) -> tuple[Score, Score] | None:
    ours, theirs = ([score for score in each.scores if score["metric"] == metric] for each in (one, other))
    return next(((a, b) for a in ours for b in theirs if a["signature"] == b["signature"]), None)


def _changed(one: "Outputs", other: "Outputs", among: list[int], metric: str) -> list[dict[str, Any]]:
    """Returns the rows whose scores rose most, and then those whose scores fell most."""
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
            if task_for(side.recipe).inputs_are_text:
                yield _refusal(score, reason, _command(side, score))
            else:
                # A run is always scored with its own normaliser, but `score` takes one from the references alone.
                files_of_outputs = f"{score['hypotheses']} and {theirs['hypotheses']}"
                remedy = f"`lrmt-jobs score` scores {files_of_outputs} alike, against the test.reference beside them"
                yield _refusal(score, f"{reason}; {remedy}", None)


def _one_sided(has: _Side, score: Score, lacks: _Side) -> dict[str, Any]:
    if not score["sentences"]:
        return _refusal(score, f"{has.run} was trained on every row", None)
    if score["direction"] not in [each.name for each in lacks.recipe.trained_directions]:
        return _refusal(score, f"{lacks.run} was not trained in this direction", None)
    reason = f"only {has.run} was scored on these {score['sentences']:,} rows"
    if task_for(has.recipe).inputs_are_text:
        return _refusal(score, reason, _command(lacks, score))
    corpus = has.recipe.corpora.get(score["test_set"])
    if corpus and score["run"] == has.run and not (corpus.holdout.test or corpus.folder or corpus.limit):
        columns = ["--columns", ",".join(corpus.columns)] if corpus.columns else []
        return _refusal(score, reason, _evaluate(lacks, score, f"{score['test_set']}={corpus.locations[0]}", *columns))
    return _refusal(score, f"{reason}; give both the same manifest with `evaluate --test`", None)


def _command(side: _Side, score: Score) -> str | None:
    from lrmt.jobs.scoring.bleu_tokenizer import resolve_tokenizer
    from lrmt.jobs.scoring.outputs import Outputs

    paths = [str(Path(score["hypotheses"]).with_name(name)) for name in ("test.source", "test.reference")]
    direction = next(each for each in side.recipe.trained_directions if each.name == score["direction"])
    has_several_pairs = len(side.recipe.language_pairs) > 1
    if not has_several_pairs and direction != side.recipe.languages.forward:
        paths.reverse()
    test = f"{score['test_set']}={','.join(paths)}"
    outputs = Outputs.of(score)
    own_tokenizer = resolve_tokenizer(side.recipe.scoring.tokenizer, outputs.references)
    options = [] if outputs.tokenizer == own_tokenizer else ["--tokenizer", outputs.tokenizer]
    if has_several_pairs:
        options += ["--languages", ",".join(direction)]
    return _evaluate(side, score, test, *options)


def _evaluate(side: _Side, score: Score, test: str, *options: str) -> str | None:
    compared = side.models.get(score["direction"])
    if not compared or compared["model"] not in (BASELINE, side.chosen[score["direction"]]):
        return None  # `evaluate` scores only the baseline and the model that the run uses
    words = ["evaluate", side.trained_run, "--checkpoint", "best", "--test", test, *options, "--wait"]
    return shlex.join(["lrmt-jobs", *words])


def _refusal(score: Score, reason: str, command: str | None) -> dict[str, Any]:
    return {key: score[key] for key in ("test_set", "direction", "test_set_hash")} | {
        "reason": reason,
        "command": command,
    }
