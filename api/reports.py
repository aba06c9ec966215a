"""A run as one page: what the report file and the dashboard's run page both show."""

import base64
import json
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from lrmt.api.comparing import compare_runs
from lrmt.api.deletion import reading_runs
from lrmt.api.records import failed_evaluations, results, show
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.jobs.scoring.names import LOWER_IS_BETTER
from lrmt.jobs.scoring.stored import chosen_models
from lrmt.jobs.tasks import task_named

_EXAMPLES = 3
_DRAWING = threading.Lock()  # matplotlib's fonts are shared between threads


def report(run: str, output: str | Path | None = None, pdf: bool = False) -> dict[str, Any]:
    """Write one self-contained HTML file, by default in the run's folder, and with `pdf` a PDF beside it."""
    from lrmt.api.views.pages import render

    with reading_runs(run):
        record = show(run)
    path = Path(output or Path(record["folder"]) / "report.html").absolute()
    path = path / f"{record['run']}.html" if path.is_dir() else path
    if path.suffix.lower() not in (".html", ".htm", ".pdf"):
        raise InputError(f"{path} must end in .html or .pdf, or be a folder that exists")
    beside = path.with_suffix(".pdf")
    if pdf and beside != path and beside.stem != record["run"] and output and beside.exists():
        raise InputError(f"{beside} already exists; to replace it, name it with --output")
    with reading_runs(record["run"]):
        page = render("report.html", **run_page_values(record))
    written = {"run": record["run"]}
    try:
        if path.suffix.lower() != ".pdf":
            files.write_text(path, page)
            written["html"] = str(path)
        if pdf or path.suffix.lower() == ".pdf":
            _write_pdf(page, beside)
            written["pdf"] = str(beside)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return written


def run_page_values(record: Mapping[str, Any]) -> dict[str, Any]:
    scores = results([record["run"]])
    own = [score for score in scores if score["run"] == record["run"]]
    values: dict[str, Any] = {"run": record, "scores": scores, "gains": [], "examples": [], "faults": []}
    values["failures"] = [each for each in failed_evaluations([record["run"]]) if each["run"] != record["run"]]
    try:
        for model in list(dict.fromkeys(score["model"] for score in own))[1:]:
            gain = _gain(record["run"], model, len(scores))
            # An evaluation scores a model only in the directions that it is used for.
            directions = {score["direction"] for score in own if score["model"] == model}
            refusals = [each for each in gain["not_comparable"] if each["direction"] in directions]
            values["gains"].append(gain | {"not_comparable": refusals})
        values["examples"] = _examples(own, record["recipe"])
    except LrmtError as error:
        values["faults"].append(str(error))
    saved = {Path(path).stem: Path(path) for path in record["artifacts"] if path.endswith(".png")}
    pictures = {name: _data_url(path.read_bytes()) for name, path in saved.items() if path.exists()}
    return values | {"pictures": (pictures or _live_curves(record)) | nights_picture(scores)}


def nights_picture(scores: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    nightly = [score for score in scores if "evaluates" in score]
    if len({score["run"] for score in nightly}) < 2:
        return {}
    from lrmt.jobs.plots.progress import draw_nights
    from lrmt.jobs.plots.style import png_bytes

    with _DRAWING:
        return {"nights": _data_url(png_bytes(draw_nights(nightly)))}


@lru_cache(64)
def _gain(run: str, model: str, _scores_so_far: int) -> dict[str, Any]:
    """Compares a run with its baseline. The result is cached, because the paired tests take seconds."""
    return compare_runs(f"{run}:baseline", f"{run}:{model}")


def _live_curves(record: Mapping[str, Any]) -> dict[str, str]:
    """Draws the training curves of a run whose `plot` step has not run yet."""
    return _draw_curves(json.dumps([record["recipe"], record["checkpoints"], record["metrics"]]))


@lru_cache(4)
def _draw_curves(records: str) -> dict[str, str]:
    """The pictures are cached, because an open page asks for them every few seconds even while its run is paused."""
    from lrmt.jobs.plots.curves import PhaseCurves, draw_curves
    from lrmt.jobs.plots.style import png_bytes
    from lrmt.jobs.recipes.validation import parse_recipe

    stored_recipe, checkpoints, metrics = json.loads(records)
    best = {each["phase"]: each["step"] for each in checkpoints if each["best"]}
    phases = [
        PhaseCurves(phase, None, best.get(phase), {name: dict(curve) for name, curve in curves.items()})
        for phase, curves in metrics.items()
        if "loss" in curves
    ]
    if not phases:
        return {}
    recipe = parse_recipe(stored_recipe)
    with _DRAWING:
        figures = draw_curves(phases, recipe.baseline, quantised=recipe.model.quantization != "none")
        return {name: _data_url(png_bytes(figure)) for name, figure in figures.items()}


def _examples(scores: Sequence[Mapping[str, Any]], recipe: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the best and worst unseen rows of each test set, for the model that is used in each direction."""
    from lrmt.jobs.recipes.validation import parse_recipe
    from lrmt.jobs.scoring.outputs import Outputs

    models = chosen_models(scores, parse_recipe(recipe))
    metric = task_named(recipe["task"]).example_metric
    examples = []
    for score in scores:
        if score["model"] != models[score["direction"]] or score["metric"] != metric:
            continue
        outputs = Outputs.unseen(score)
        if not outputs.written:
            continue
        values = outputs.measure(metric).by_sentence()
        best_first = (values if metric in LOWER_IS_BETTER else -values).argsort(kind="stable").tolist()
        ends = {"best": best_first[:_EXAMPLES], "worst": best_first[_EXAMPLES:][::-1][:_EXAMPLES]}
        rows = {
            end: [outputs.example(row) | {"output": outputs.written[row], "value": values[row]} for row in chosen]
            for end, chosen in ends.items()
        }
        examples.append(dict(score) | {"rows": rows})
    return examples


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _write_pdf(page: str, path: Path) -> None:
    try:
        import weasyprint
    except OSError:
        raise LrmtError(
            "a PDF needs the Pango library: `apt install libpangoft2-1.0-0` or `brew install pango`"
        ) from None
    with files.atomically(path) as draft:
        weasyprint.HTML(string=page).write_pdf(draft)
