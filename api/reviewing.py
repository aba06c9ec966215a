"""Asking a speaker to correct the translations that a model is least sure of."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.api.context import find_run, transaction
from lrmt.api.deletion import reading_runs
from lrmt.api.inputs import read_lines, read_pairs
from lrmt.api.models import translator
from lrmt.jobs.core.errors import InputError
from lrmt.scheduler.settings import Settings

if TYPE_CHECKING:
    from lrmt.jobs.recipes.directions import Direction
    from lrmt.jobs.steps.contract import StepSpec

MOST_LINES = 20_000
_USUAL_ROWS = 200
_TRANSLATED_FOR_EACH_ROW = 3
_HELD_OUT = "held out for scoring, so its correction is not trained on"


def review(
    run: str,
    output: str | Path,
    file: str | Path | None = None,
    rows: int | None = None,
    encoding: str = "utf-8",
    backward: bool | None = None,
    source: str | None = None,
    target: str | None = None,
) -> dict[str, Any]:
    """Writes a workbook of sources and the run's translations, the most doubtful first, for `continue_run` to read.

    The sources are the lines of `file`, or else some of the run's training rows. `rows` keeps only so many.
    """
    from lrmt.jobs.data.lineage import lineage_of_run
    from lrmt.jobs.documents.flags import in_words
    from lrmt.jobs.documents.progress import Progress
    from lrmt.jobs.documents.review_sheet import ReviewRow, write_review_sheet
    from lrmt.jobs.recipes.orthography import rules_for_language
    from lrmt.jobs.recipes.validation import parse_recipe
    from lrmt.jobs.steps.contract import StepSpec

    path = Path(output).absolute()
    if path.suffix.lower() != ".xlsx":
        raise InputError(f"{path.name} must end in .xlsx")
    if path.exists():
        raise InputError(f"{path} already exists, and may hold someone's corrections; name a new file with --output")
    if rows is not None and not 0 < rows <= MOST_LINES:
        raise InputError(f"--rows goes from 1 to {MOST_LINES:,}")
    lines = _lines_of(file, encoding) if file else []
    with reading_runs(run):
        with transaction() as session:
            found = find_run(session, run)
        model = translator(found.id, backward, False, source, target)
        spec = StepSpec(parse_recipe(found.recipe), Path(found.folder), Settings.from_environment().cache)
        if not file:
            rows = rows or _USUAL_ROWS
            lines = _training_sources(spec, model.direction, _TRANSLATED_FOR_EACH_ROW * rows)
        rules = [rules_for_language(spec.recipe, model.direction.source)] * 2
        held_out = set(lineage_of_run(spec.folder).held_out_rows(zip(lines, lines, strict=True), rules))

    model.progress = Progress(len(lines))
    sheet = [
        ReviewRow(
            line["source"],
            line["translation"],
            line["confidence"],
            _HELD_OUT if number in held_out else in_words(line["flags"]),
        )
        for number, line in enumerate(model.with_sentences(lines))
    ]
    sheet = sorted(sheet, key=lambda row: row.confidence)[:rows]
    try:
        write_review_sheet(sheet, model.direction, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return {"run": found.id, "path": str(path), "rows": len(sheet), "direction": model.direction.name}


def _lines_of(file: str | Path, encoding: str) -> list[str]:
    """Returns the file's distinct lines that are not blank."""
    next(read_pairs([str(file)], encoding=encoding, language="und"))  # This refuses a table, or a file without text.
    filled = filter(None, (" ".join(line.split()) for line in read_lines(file, encoding)))
    lines = list(islice(filled, MOST_LINES + 1))
    if len(lines) > MOST_LINES:
        raise InputError(f"{file} has over {MOST_LINES:,} lines, which is more than one sheet takes; give part of it")
    return list(dict.fromkeys(lines))


def _training_sources(spec: "StepSpec", direction: "Direction", count: int) -> list[str]:
    """Returns about so many sources, spread over the training rows. A correction to a held-out row would be unused."""
    from lrmt.jobs.core.reporting import Reporter

    recipe, corpora = spec.recipe, spec.corpora(Reporter())
    names = [
        name
        for name in recipe.trained_corpora
        if recipe.corpora[name].is_parallel_text and recipe.languages_of(name).among([direction])
    ]
    if not names:
        raise InputError(f"{spec.folder.name} has no training pairs in {direction.name}; give sentences with --file")
    total = sum(corpora[name].parts["train"].pairs for name in names)
    sources: list[str] = []
    for name in names:
        part = corpora[name].parts["train"]
        columns = dict(part.sample(max(1, count * part.pairs // total), recipe.languages_of(name).forward))
        sources += columns[direction.source]
    return list(dict.fromkeys(sources))
