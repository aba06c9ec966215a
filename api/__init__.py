"""The public Python API: one function for each thing a user does. Results are plain, JSON-ready values."""

from lrmt.api.diagnosis import doctor
from lrmt.api.inputs import read_pairs, recipe_text, recipes
from lrmt.api.queueing import dry_run, run_worker, submit, wait, watch
from lrmt.api.records import logs, results, runs, show, status
from lrmt.jobs.errors import InputError, LrmtError

__all__ = [
    "InputError",
    "LrmtError",
    "doctor",
    "dry_run",
    "logs",
    "read_pairs",
    "recipe_text",
    "recipes",
    "results",
    "run_worker",
    "runs",
    "show",
    "status",
    "submit",
    "wait",
    "watch",
]
