"""Writing what a run made for other programs."""

from pathlib import Path
from typing import Any

from lrmt.api.models import trained_model
from lrmt.api.records import results, show
from lrmt.jobs import files
from lrmt.jobs.errors import InputError, suggest

FORMATS = ("merged", "adapter", "ctranslate2", "tensorboard")


def export(
    run: str,
    folder: str | Path | None = None,
    format: str | None = None,
    push_to_hub: str | None = None,
    public: bool = False,
) -> dict[str, Any]:
    """Write the last phase's best checkpoint, or the run's curves, to a new folder.

    The default format is merged, or adapter for speech. `push_to_hub` names a repository, private unless `public`.
    """
    record = show(run)
    kind = format or ("adapter" if record["recipe"]["task"] == "speech" else "merged")
    if kind not in FORMATS:
        raise InputError(f"there is no format '{kind}'. {suggest(kind, FORMATS)}")
    if public and not push_to_hub:
        raise InputError("--public goes with --push-to-hub")
    path = Path(folder or record["run"] + (f"-{format}" if format else "")).absolute()
    if path.exists():
        raise InputError(f"{path} already exists; name a new folder with --output")
    try:
        _write_curves(record, path) if kind == "tensorboard" else _write_model(record["run"], kind, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    written = {"run": record["run"], "path": str(path), "format": kind}
    if push_to_hub:
        from lrmt.jobs.exporting import uploading

        try:
            written["url"] = uploading.push_to_hub(path, push_to_hub, public)
        except BaseException:
            files.discard(path)  # so that the same command can be tried again
            raise
    return written


def _write_model(run: str, kind: str, path: Path) -> None:
    from lrmt.jobs.exporting.formats import export_model

    model, scores = trained_model(run), results([run])
    of_it = {each["run"] for each in scores if each["details"].get("checkpoint") == str(model.checkpoint)}
    shown = [each for each in scores if each["run"] in of_it]
    shown = [each for each in shown if each["model"] in ("baseline", model.checkpoint.parent.name)]
    latest = {
        (each["test_set_hash"], each["direction"], each["model"], each["signature"], each["metric"]): each
        for each in shown
    }
    export_model(model, kind, list(latest.values()), path)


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
            written.rename(draft / "events.out.tfevents.0")  # in place of a name that holds this machine's
