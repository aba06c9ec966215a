"""Writing a first recipe for a file of sentences."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.api.inputs import reporting_fetcher
from lrmt.api.queueing import dry_run
from lrmt.api.views.wording import forecast_sentence
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, is_local, name_after
from lrmt.worker.devices import find_device

if TYPE_CHECKING:
    from lrmt.jobs.data.survey import Survey
    from lrmt.jobs.recipes.first_recipe import StartingPoint

_HOURS_OF_A_NIGHT = 10


def init(
    locations: Sequence[str | Path],
    columns: Sequence[str] | None = None,
    languages: Sequence[str] | None = None,
    base: str | None = None,
    scratch: bool = False,
    output: str | Path | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    ask: Callable[[str], str] | None = None,
) -> dict[str, Any]:
    """Writes a recipe that suits a table, or two aligned files, and this machine. Returns it with its forecast.

    `ask` is given each question that the file does not answer. Without it, such a question raises InputError.
    """
    from lrmt.jobs.data.survey import survey_file
    from lrmt.jobs.recipes.first_recipe import comment
    from lrmt.jobs.recipes.loading import anchor, anchor_base
    from lrmt.jobs.steps.starting_point import from_base, from_scratch, usual_start

    def answer(question: str, option: str) -> str:
        if ask is None:
            raise InputError(f"{question} There is nobody to ask, so give {option}.")
        return ask(question)

    if base and scratch:
        raise InputError("give --base or --scratch, not both")
    if isinstance(locations, str | Path) or not 0 < len(locations) <= 2:
        raise InputError("give one table, or two aligned files")
    for option, given in (("--columns", columns), ("--languages", languages)):
        if given is not None and len(given) != 2:
            raise InputError(f"{option} takes two, the source and then the target")
    paths = anchor(list(map(str, locations)), Path())
    name = name_after(Location.parse(paths[0]).name, "corpus")
    path = _recipe_path(output, name)

    said = {"columns": columns and list(columns), "sheet": sheet, "encoding": encoding != "utf-8" and encoding}
    settings = {"from": paths} | {key: value for key, value in said.items() if value}
    survey = survey_file(settings, languages, answer, reporting_fetcher())
    has_card = find_device() != "cpu"
    if scratch:
        start = from_scratch(survey.languages, "as you asked")
    elif base:
        start = from_base(anchor_base(base, Path.cwd()), survey.languages, has_card)
    else:
        start = usual_start(survey.languages, has_card)

    is_open_choice = not base and "base" in start.model
    try:
        text, forecast = _tried(name, survey, start, path)
        is_unfit = is_open_choice and forecast and forecast["seconds"] > 3600 * _HOURS_OF_A_NIGHT
        why = f"because NLLB would take over {_HOURS_OF_A_NIGHT} hours here"
    except InputError:
        if not is_open_choice:
            raise
        is_unfit, why = True, "because NLLB does not fit this machine's memory or disk"
    if is_unfit:  # If the fault lay in the file, and not in the model, this raises it again.
        start = from_scratch(survey.languages, why)
        text, forecast = _tried(name, survey, start, path)

    files.write_text(path, f"{text}{comment(forecast_sentence(forecast))}\n")
    found = {"languages": list(start.languages), "columns": survey.settings.get("columns"), "example": survey.example}
    return {"recipe": str(path), **found, "model": start.model, "reason": start.reason, "forecast": forecast}


def _recipe_path(output: str | Path | None, name: str) -> Path:
    path = files.absolute(Path(output or f"{name}.yaml").absolute())
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path.name} must end in .yaml")
    if path.exists():
        raise InputError(f"{path} already exists; name a new file with --output")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write in {path.parent}; name another place with --output")
    return path


def _tried(name: str, survey: "Survey", start: "StartingPoint", path: Path) -> tuple[str, dict[str, Any] | None]:
    """Returns the text of the recipe for `path`, and its forecast. It is checked as `submit` would check it."""
    from lrmt.jobs.recipes.first_recipe import first_recipe

    def text_with(locations: list[str]) -> str:
        corpus = survey.settings | {"from": locations[0] if len(locations) == 1 else locations}
        return first_recipe(name, corpus, survey.pairs, start)

    def beside_recipe(location: str) -> str:
        is_near = is_local(location) and Path(location).is_relative_to(path.parent)
        relative = os.path.relpath(location, path.parent) if is_near else location
        return f"./{relative}" if relative.startswith("~") else relative

    with files.scratch_folder(path.parent) as scratch:
        (draft := scratch / path.name).write_text(text_with(survey.settings["from"]), encoding="utf-8")
        forecast = dry_run(draft)["forecast"]
    return text_with(list(map(beside_recipe, survey.settings["from"]))), forecast
