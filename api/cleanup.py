"""Freeing disk without taking anything that a kept run or a schedule still needs."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import delete as delete_rows
from sqlalchemy import select
from sqlalchemy.orm import Session

from lrmt.api.context import database, find_and_lock_run, transaction
from lrmt.db import queries
from lrmt.db.models import UNFINISHED, Checkpoint, Evaluation, Run, State, Step
from lrmt.jobs.core import disk, files
from lrmt.jobs.core.cache import TRANSLATIONS_FOLDER
from lrmt.jobs.core.checksums import is_intact
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.steps.registry import TRAIN_PHASE
from lrmt.jobs.training.checkpoints import Checkpoints
from lrmt.scheduler import queue
from lrmt.scheduler.schedules import all_schedules, subject_of
from lrmt.scheduler.settings import Settings
from lrmt.scheduler.upgrading import runs_to_upgrade
from lrmt.worker.recovery import recover_local_steps

_SECONDS_UNTIL_STALE = 24 * 3600  # Anything newer may belong to a step that is running.


def delete(run: str) -> dict[str, Any]:
    """Remove a run that has ended, with its files, scores and evaluations."""
    settings = Settings.from_environment()
    recover_local_steps(database(settings), settings)
    with transaction() as session:
        found = find_and_lock_run(session, run, newest=False)
        doomed = [*(each.run for each in queries.evaluations(session, Evaluation.subject_id == found.id)), found]
        ids, folders = [each.id for each in doomed], [Path(each.folder) for each in doomed]
        for each in doomed:
            if _is_in_use(each):
                raise InputError(f"{each.id} has not ended; stop it first with `lrmt-jobs cancel {each.id}`")
        has_files = found.steps[0].state == State.SUCCEEDED
        if has_files and not folders[-1].exists() and not settings.is_database_in_home:
            raise InputError(
                f"{found.id} has no files in {settings.home}; delete it with the LRMT_HOME that holds them. "
                f"If they are gone for good, create the empty folder {found.folder} and try again."
            )
        for user, path in _references(session):
            if user not in ids and any(_holds_any(folder, [path]) for folder in folders):
                raise InputError(f"{user} builds on {found.id}; remove that first")
        for run_id in ids:
            session.execute(delete_rows(Run).where(Run.id == run_id))
        # Renamed before the commit, so that a crash leaves only what `prune` knows to be rubbish.
        moved = [each.rename(each.with_name(files.SCRATCH_PREFIX + each.name)) for each in folders if each.exists()]
    kept_models = [path for path in settings.cache.glob("models/*") if path.stem == found.id]
    translations = list(settings.cache.glob(f"{TRANSLATIONS_FOLDER}/{found.id}"))
    return {"deleted": ids, "freed_bytes": sum(map(_remove, moved + kept_models + translations))}


def prune(dry_run: bool = False) -> dict[str, Any]:
    """Remove the spare checkpoints of ended runs, what the cache has not used lately, and what crashes left behind."""
    settings = Settings.from_environment()
    removed: dict[Path, int] = {}
    with transaction() as session:
        ended = session.scalars(select(Run.id).where(Run.state.not_in(UNFINISHED), ~Run.evaluation.has())).all()
        needed = [path for _, path in _references(session)]
        scheduled = {subject.id for each in all_schedules(session) if (subject := subject_of(session, each))}
    for run_id in ended:
        with transaction() as session:
            run = _prunable(session, run_id)
            training = [step for step in run.steps if step.kind == TRAIN_PHASE.name] if run else []
            phases = [(step, list(step.checkpoints)) for step in training]
        # Outside any transaction, since checking a large checkpoint is slow.
        candidates = _spare_files(Path(run.folder), phases, run_id in scheduled) if run else ()
        spare = {path: disk.size_of(path) for path in candidates if not _holds_any(path, needed)}
        if spare and not dry_run:
            with transaction() as session:
                # The run may have been deleted or retried since it was listed.
                if not queue.lock_run(session, run_id) or not _prunable(session, run_id):
                    continue
                steps = Checkpoint.step_id.in_([step.id for step, _ in phases])
                session.execute(delete_rows(Checkpoint).where(steps, Checkpoint.path.in_(map(str, spare))))
            for path in spare:
                _remove(path)
        removed |= spare
    for path in _stale_files(settings):
        if not _holds_any(path, needed):
            removed[path] = disk.size_of(path) if dry_run else _remove(path)
    return {"removed": list(map(str, removed)), "freed_bytes": sum(removed.values()), "dry_run": dry_run}


def _prunable(session: Session, run_id: str) -> Run | None:
    run = session.get(Run, run_id)
    evaluations = queries.evaluations(session, Evaluation.subject_id == run_id, Run.state.in_(UNFINISHED))
    return None if run is None or _is_in_use(run) or evaluations else run


def _is_in_use(run: Run) -> bool:
    return run.state in UNFINISHED or any(step.state == State.RUNNING for step in run.steps)


def _references(session: Session) -> Iterator[tuple[str, Path]]:
    """Yields (run or schedule, path) for each local path that a run or a schedule reads."""

    def of_corpora(corpora: Mapping[str, Any]) -> list[str]:
        return [location for corpus in corpora.values() for location in corpus["from"]]

    used: dict[str, list[str]] = {}
    for run_id, recipe in session.execute(select(Run.id, Run.recipe).where(~Run.evaluation.has())):
        parent = recipe["model"].get("parent") or {}
        used[run_id] = [parent.get("checkpoint") or recipe["model"]["base"] or "", *of_corpora(recipe["corpora"])]
        translators = [corpus.get("translator") for corpus in recipe["corpora"].values()]
        used[run_id] += [each["checkpoint"] for each in translators if each]
        while parent:  # The first model of its line may have come in a pack.
            used[run_id].append(parent["model"]["base"] or "")
            parent = parent["model"].get("parent")
    for evaluation in queries.evaluations(session, Run.state.in_(UNFINISHED)):
        used[evaluation.run_id] = of_corpora(evaluation.request["tests"])
    for schedule in all_schedules(session):
        subject = [session.get_one(Run, schedule.run_id).folder] if schedule.run_id else []
        used[f"the schedule {schedule.name}"] = subject + of_corpora(schedule.request["tests"])
    return ((who, Path(path).resolve()) for who, paths in used.items() for path in paths if Path(path).is_absolute())


def _holds_any(folder: Path, paths: list[Path]) -> bool:
    folder = folder.resolve()
    return any(path.is_relative_to(folder) for path in paths)


def _spare_files(folder: Path, phases: list[tuple[Step, list[Checkpoint]]], is_scheduled: bool) -> Iterator[Path]:
    """Yields the checkpoints and leftovers that a run which has ended can do without.

    An unfinished phase keeps all that `retry` might fall back on. A scheduled run keeps its last two checkpoints,
    because a schedule may score the newest, and the very last may be an average that dev rejected.
    """
    newest = [each.path for _, checkpoints in phases for each in checkpoints][-2:] if is_scheduled else []
    for step, checkpoints in phases:
        phase_folder = folder / "phases" / str(step.phase)
        spare = [Path(each.path) for each in checkpoints if not each.best and each.path not in newest]
        best = [Path(each.path) for each in checkpoints if each.best]
        # If the best checkpoint is damaged, the others are all that the phase has left.
        if step.state == State.SUCCEEDED and spare and any(map(is_intact, best)):
            yield from spare
        yield from Checkpoints(phase_folder).damaged()
        yield from filter(_is_stale, phase_folder.glob(f"{files.SCRATCH_PREFIX}*"))  # another run may be merging there
    yield from folder.glob(f".attempts/*/{files.SCRATCH_PREFIX}*")


def _stale_files(settings: Settings) -> Iterator[Path]:
    patterns = [
        "corpora/*",
        "downloads/*",
        "models/*",
        f"{TRANSLATIONS_FOLDER}/*",
        f"baselines/{files.SCRATCH_PREFIX}*",
    ]
    # Until it is upgraded, a run from before version 0.4 has no other copy of these.
    if not runs_to_upgrade(settings.home):
        patterns += ["splits/*", "audio/*"]
    drafts = settings.home.glob(f"runs/{files.SCRATCH_PREFIX}*")  # A run may be being submitted or unpacked in one.
    # Removing sound that a run shares would free nothing, and the next run would have to decode it again.
    held = (path.stem for path in settings.home.glob("runs/*/*/*.pcm"))
    shared = {settings.cache / "audio" / name for name in held}
    cached = (path for pattern in patterns for path in settings.cache.glob(pattern) if path not in shared)
    yield from filter(_is_stale, [*cached, *drafts, *settings.unpacked_bases.glob("*")])


def _is_stale(path: Path) -> bool:
    return path.is_dir() and time.time() - path.stat().st_mtime > _SECONDS_UNTIL_STALE


def _remove(folder: Path) -> int:
    """Deletes a folder, and returns its size in bytes.

    It is renamed first, so that a crash cannot leave half of it in use. Renaming takes no room on a full disk.
    """
    size = disk.size_of(folder)
    with suppress(FileNotFoundError):
        hidden = folder.with_name(files.SCRATCH_PREFIX + folder.name.removeprefix(files.SCRATCH_PREFIX))
        shutil.rmtree(folder.rename(hidden))
    return size
