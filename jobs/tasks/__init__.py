"""What differs between translation and speech recognition.

Steps, the API and reports call `task_for` and ask the task. They never test which task they have.
"""

from typing import TYPE_CHECKING

from lrmt.jobs.tasks.protocol import Task
from lrmt.jobs.tasks.speech.task import SpeechTask
from lrmt.jobs.tasks.translation.task import TranslationTask

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe

TRANSLATION = TranslationTask()
SPEECH = SpeechTask()

_TASKS: dict[str, Task] = {TRANSLATION.name: TRANSLATION, SPEECH.name: SPEECH}


def task_named(name: str) -> Task:
    """Returns the task for the `task` key of a stored recipe."""
    return _TASKS[name]


def task_for(recipe: "Recipe") -> Task:
    """Returns the task that carries out a recipe."""
    return task_named(recipe.task)
