"""The public Python API: one function for each thing a user does. Results are plain, JSON-ready values."""

from lrmt.api.cleanup import delete, prune
from lrmt.api.comparing import compare
from lrmt.api.continuing import continue_run
from lrmt.api.control import cancel, pause, resume, retry, set_priority
from lrmt.api.diagnosis import doctor
from lrmt.api.distilling import distil
from lrmt.api.documents import translate_document
from lrmt.api.evaluations import add_schedule, evaluate, remove_schedule, schedules
from lrmt.api.exporting import export
from lrmt.api.inputs import check_file_data, check_recipe_data, read_pairs, recipe_text, recipes
from lrmt.api.models import transcribe, translator
from lrmt.api.other_systems import sources
from lrmt.api.overview import is_serving, status
from lrmt.api.packing import pack
from lrmt.api.queueing import dry_run, run_scheduler, run_worker, submit, wait, watch
from lrmt.api.records import failed_evaluations, logs, results, runs, show
from lrmt.api.reports import report
from lrmt.api.reviewing import review
from lrmt.api.scoring import score
from lrmt.api.starting import init
from lrmt.api.sweeps import cancel_sweep, is_sweep, show_sweep, sweep, wait_for_sweep, watch_sweep
from lrmt.api.unpacking import unpack
from lrmt.jobs.core.errors import InputError, LrmtError

__all__ = [
    "InputError",
    "LrmtError",
    "add_schedule",
    "cancel",
    "cancel_sweep",
    "check_file_data",
    "check_recipe_data",
    "compare",
    "continue_run",
    "delete",
    "distil",
    "doctor",
    "dry_run",
    "evaluate",
    "export",
    "failed_evaluations",
    "init",
    "is_serving",
    "is_sweep",
    "logs",
    "pack",
    "pause",
    "prune",
    "read_pairs",
    "recipe_text",
    "recipes",
    "remove_schedule",
    "report",
    "results",
    "resume",
    "retry",
    "review",
    "run_scheduler",
    "run_worker",
    "runs",
    "schedules",
    "score",
    "set_priority",
    "show",
    "show_sweep",
    "sources",
    "status",
    "submit",
    "sweep",
    "transcribe",
    "translate_document",
    "translator",
    "unpack",
    "wait",
    "wait_for_sweep",
    "watch",
    "watch_sweep",
]
