"""The questions that shared code may ask of a task."""

from typing import Protocol


class Task(Protocol):
    name: str
    metrics: tuple[str, ...]
    default_export_format: str
