"""Writing what a run made for other programs."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrmt.api.deletion import RunDeletedError, reading_runs
from lrmt.api.models import trained_model
from lrmt.api.records import results, show
from lrmt.api.verdicts import findings_on
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.exporting.options import ExportOptions
from lrmt.jobs.tasks import task_named

FORMATS = ("merged", "adapter", "ctranslate2", "argos", "tensorboard")
_ARGOS_SUFFIX = ".argosmodel"

logger = logging.getLogger(__name__)


def export(
    run: str,
    folder: str | Path | None = None,
    format: str | None = None,
    push_to_hub: str | None = None,
    public: bool = False,
    backward: bool | None = None,
    source: str | None = None,
    target: str | None = None,
    int8: bool = False,
    trim_vocabulary: bool = False,
    score_rows: int | None = None,
) -> dict[str, Any]:
    """Write the checkpoint that `translator` uses, or the run's curves, to a new folder or an Argos package.

    The default format is merged, or adapter for speech, or ctranslate2 with `int8`. `push_to_hub` names a repository,
    private unless `public`. Directions may have different checkpoints. `backward`, or the languages `source` and
    `target`, choose one. What was written is scored on `score_rows` rows of each test set, or by default on as many
    as take about a minute.
    """
    with reading_runs(run):
        record = show(run)
    kind = format or ("ctranslate2" if int8 else task_named(record["recipe"]["task"]).default_export_format)
    if kind not in FORMATS:
        raise InputError(f"there is no format '{kind}'. {suggest(kind, FORMATS)}")
    if public and not push_to_hub:
        raise InputError("--public goes with --push-to-hub")
    if push_to_hub and kind == "argos":
        raise InputError("--push-to-hub uploads a model's folder, and an Argos package is one file; upload it by hand")
    if (backward or source or target) and kind == "tensorboard":
        raise InputError("--backward, --from and --to choose a model, and the tensorboard format holds only curves")
    options = ExportOptions(int8 or kind == "argos", trim_vocabulary, score_rows)
    if kind == "tensorboard":
        options.check(kind)
    choices = ["backward" if backward else None, source, target, format if kind != "argos" else None]
    choices += ["int8" if int8 else None, "trimmed" if trim_vocabulary else None]
    path = Path(folder or "-".join(filter(None, [record["run"], *choices]))).absolute()
    if kind == "argos" and path.suffix != _ARGOS_SUFFIX:
        path = Path(f"{path}{_ARGOS_SUFFIX}")  # The programs that install packages list only such files.
    if path.exists():
        raise InputError(f"{path} already exists; name a new {'file' if kind == 'argos' else 'folder'} with --output")
    scores = []
    try:
        with reading_runs(record["run"]):
            if kind == "tensorboard":
                _write_curves(record, path)
            else:
                scores = _write_model(record, kind, options, path, backward, source, target)
    except RunDeletedError:
        if path.exists():
            files.discard(path)  # It may lack files that went while it was written.
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    size = sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())
    written = {"run": record["run"], "path": str(path), "format": kind, "bytes": size, "scores": scores}
    if push_to_hub:
        from lrmt.jobs.exporting import uploading

        try:
            written["url"] = uploading.push_to_hub(path, push_to_hub, public)
        except BaseException:
            files.discard(path)  # so that the same command can be tried again
            raise
    return written


def _write_model(
    record: dict[str, Any],
    kind: str,
    options: ExportOptions,
    path: Path,
    backward: bool | None,
    source: str | None,
    target: str | None,
) -> list[dict[str, Any]]:
    """Returns the scores of what it wrote."""
    from lrmt.jobs.exporting.formats import export_model
    from lrmt.jobs.training.checkpoints import step_of

    run = record["run"]
    if not record["recipe"]["phases"]:
        raise InputError(f"{run} only scores its base model, so it has no model of its own to export")
    model = trained_model(run, backward, source, target)
    reason = "another checkpoint or way of decoding is better for"
    if kind == "argos":
        model = replace(model, chosen_for=(model.directions[0],))
        reason = "an Argos package holds one direction, and this one leaves out"
    if (backward, source, target) == (None, None, None):
        for other in model.run_directions:
            if other not in model.directions:
                logger.warning("%s: %s %s; export that with --from %s --to %s.", run, reason, other.name, *other)
    directions = [direction.name for direction in model.directions]
    scores = [each for each in results([run]) if each["direction"] in directions]
    checkpoint = (model.checkpoint.parent.name, step_of(model.checkpoint))
    # Its own scores, and the baseline's from the same evaluations.
    own = [each for each in scores if (each["model"], each["details"].get("step")) == checkpoint]
    scored_in = {(each["run"], each["direction"]) for each in own}
    shown = [
        each
        for each in scores
        if (each["run"], each["direction"]) in scored_in and each["model"] in (BASELINE, checkpoint[0])
    ]
    latest = {
        (each["test_set_hash"], each["direction"], each["model"], each["signature"], each["metric"]): each
        for each in shown
    }
    on_card = list(latest.values())
    findings = findings_on(record, [each for each in on_card if each["model"] != BASELINE], on_card)
    verdict = [finding.sentence for finding in findings]
    return [score._asdict() for score in export_model(model, kind, on_card, path, verdict, options)]


def _write_curves(record: dict[str, Any], path: Path) -> None:
    from tensorboardX import SummaryWriter

    if not any(record["metrics"].values()):
        raise InputError(f"{record['run']} has no curves yet")
    with files.atomically(path) as draft:
        with SummaryWriter(str(draft)) as writer:
            for phase, curves in record["metrics"].items():
                for name, curve in curves.items():
                    for step, value in curve:
                        writer.add_scalar(f"{phase}/{name.replace('++', '_pp')}", value, step)
        for written in list(draft.iterdir()):
            written.rename(draft / "events.out.tfevents.0")  # The default name would reveal the computer's name.
