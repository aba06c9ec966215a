"""The promises of docs/architecture.md that import-linter cannot check."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lrmt.jobs.recipes.speech import SpeechRecipe
from lrmt.jobs.recipes.translation import TranslationRecipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps import registry
from lrmt.jobs.tasks import SPEECH, TRANSLATION, task_for

ROOT = Path(__file__).parent.parent
SOURCE = [path for top in ("api", "db", "jobs", "scheduler", "ui", "worker") for path in (ROOT / top).rglob("*.py")]

TEXT_RECIPE = {
    "languages": {"source": "twi_Latn", "target": "eng_Latn"},
    "model": {"scratch": True},
    "corpora": {"words": {"from": "words.csv"}},
    "phases": [{"name": "first", "corpus": "words"}, {"name": "second", "corpus": "words"}],
}
SPEECH_RECIPE = TEXT_RECIPE | {"task": "speech", "languages": "twi_Latn", "model": {"base": "x", "baseline": "head"}}


def comparisons_with(words, paths):
    """Returns each place where code compares something with one of these strings."""
    places = []
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare | ast.MatchValue):
                constants = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
                if constants & set(words):
                    places.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    return places


def test_the_search_for_comparisons_finds_this_one():
    assert SPEECH.name == "speech"
    assert len(comparisons_with(["speech"], [Path(__file__)])) == 2


def test_no_code_compares_a_task_or_a_step_kind_with_a_literal_name():
    names = [TRANSLATION.name, SPEECH.name, *(kind.name for kind in registry.STEP_KINDS)]
    # The records of hub datasets have a field that happens to be named "translation".
    assert comparisons_with(names, [path for path in SOURCE if path.parent.name != "readers"]) == []


def test_only_the_commands_that_serve_one_task_name_it():
    a_task = re.compile(r"\b(TRANSLATION|SPEECH|TranslationTask|SpeechTask)\b")
    naming = [path for path in SOURCE if a_task.search(path.read_text())]
    outside_tasks = {str(path.relative_to(ROOT)) for path in naming if "tasks" not in path.relative_to(ROOT).parts}
    assert outside_tasks == {"api/models.py", "api/scoring.py"}


def test_only_the_families_ask_which_family_a_model_is():
    others = [path for path in SOURCE if path.parent.name != "families"]
    assert comparisons_with(["m2m_100", "mbart", "marian", "t5", "wav2vec2", "whisper"], others) == []


@pytest.mark.slow
def test_the_tasks_and_the_step_kinds_import_no_heavy_library():
    program = "import sys, lrmt.jobs.tasks, lrmt.jobs.steps.registry; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert {"torch", "numpy", "pydantic", "matplotlib"}.isdisjoint(imported.split())


@pytest.mark.parametrize(
    ("document", "schema", "task"),
    [(TEXT_RECIPE, TranslationRecipe, TRANSLATION), (SPEECH_RECIPE, SpeechRecipe, SPEECH)],
)
def test_a_stored_recipe_comes_back_with_its_own_schema_and_task(document, schema, task):
    recipe = parse_recipe(document)
    assert type(recipe) is schema
    assert task_for(recipe) is task
    assert parse_recipe(recipe.as_json()) == recipe


def test_a_trained_head_gets_a_step_before_the_recipes_phases():
    assert registry.plan_steps(parse_recipe(SPEECH_RECIPE)) == [
        ("prepare", None),
        ("train_phase", "baseline"),
        ("train_phase", "first"),
        ("train_phase", "second"),
        ("evaluate", None),
        ("plot", None),
    ]


def test_neighbouring_per_phase_kinds_finish_one_phase_before_the_next(monkeypatch):
    before_training = registry.StepKind("generate", "a.module", per_phase=True)
    monkeypatch.setattr(registry, "STEP_KINDS", [before_training, registry.TRAIN_PHASE, registry.EVALUATE])
    assert registry.plan_steps(parse_recipe(TEXT_RECIPE)) == [
        ("generate", "first"),
        ("train_phase", "first"),
        ("generate", "second"),
        ("train_phase", "second"),
        ("evaluate", None),
    ]
