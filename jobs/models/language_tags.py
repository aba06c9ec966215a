"""BRIDGE(figures): use base.text_family.prompts.check_languages and families.t5.task_prefix instead."""

from collections.abc import Mapping, Sequence

from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.t5 import task_prefix
from lrmt.jobs.recipes.schema import Direction

__all__ = ["check_languages", "task_prefix"]


def check_languages(base: BaseModel, directions: Sequence[Direction], new: Mapping[str, str] | None = None) -> None:
    base.text_family.prompts.check_languages(directions, new)
