"""From a recipe's name or file, plus --set overrides, to a checked Recipe with absolute paths."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.locations import is_local
from lrmt.jobs.recipes.fields import Section
from lrmt.jobs.recipes.overrides import apply_override
from lrmt.jobs.recipes.parsing import parse_yaml
from lrmt.jobs.recipes.schema import Recipe

Checked = TypeVar("Checked", bound=Section)


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def find_recipe(name: str) -> Path:
    built_in = built_in_recipes()
    path = built_in.get(name) or _expand_home(name)
    if not path.is_file():
        raise InputError(f"'{name}' is neither a file nor a built-in recipe. {suggest(name, built_in)}")
    return path.absolute()


def portable_text(name: str) -> str:
    """A built-in recipe's YAML, with the corpora that ship beside it named by their full paths."""
    built_in = built_in_recipes()
    if name not in built_in:
        raise InputError(f"there is no built-in recipe '{name}'. {suggest(name, built_in)}")
    text = built_in[name].read_text(encoding="utf-8")
    for corpus in built_in[name].parent.glob("*.csv"):
        text = text.replace(f"from: {corpus.name}", f"from: {json.dumps(str(corpus), ensure_ascii=False)}")
    return text


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    document = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a recipe. `lrmt-jobs recipes twi-direct` prints one to copy.")
    _anchor_paths(document, path.parent)
    for override in overrides:
        apply_override(override, document)
    _anchor_paths(document, Path())
    return validated(Recipe, document)


def validated(schema: type[Checked], document: dict[str, Any]) -> Checked:
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        raise InputError("\n".join(_explain(problem, document) for problem in error.errors())) from None


def anchor(location: Any, folder: Path) -> Any:
    """A path, or each of a list, made absolute. Anything else stays as it is."""
    if isinstance(location, list):
        return [anchor(part, folder) for part in location]
    if isinstance(location, str) and is_local(location):
        return str(files.absolute(folder / _expand_home(location)))
    return location


def anchor_base(base: str, folder: Path) -> str:
    """A hub id looks like a relative path."""
    return str(anchor(base, folder)) if base.startswith((".", "~")) or (folder / base).is_dir() else base


def _expand_home(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's raises on a name such as ~pairs.csv


def _anchor_paths(document: dict[str, Any], folder: Path) -> None:
    """Make relative paths absolute. Malformed parts are left for the schema to report."""
    corpora = document.get("corpora")
    for corpus in corpora.values() if isinstance(corpora, dict) else ():
        if isinstance(corpus, dict) and "from" in corpus:
            corpus["from"] = anchor(corpus["from"], folder)
    model = document.get("model")
    base = model.get("base") if isinstance(model, dict) else None
    if base and isinstance(base, str):
        document["model"]["base"] = anchor_base(base, folder)


def _explain(problem: Any, document: dict[str, Any]) -> str:
    keys = [key for key in problem["loc"] if key not in ("[key]", "[name]", "[keys]", "[bottleneck]")]
    if keys[:1] == ["phases"] and keys[1:] and isinstance(document["phases"], list):
        phase = document["phases"][keys[1]]
        keys[1] = phase.get("name", keys[1]) if isinstance(phase, dict) else keys[1]
    message = {
        "missing": "this key is required",
        "string_pattern_mismatch": f"'{problem['input']}' may hold only letters, digits, '_' and '-'",
        "model_type": "give keys and values here, such as {key: value}",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return f"{'.'.join(map(str, keys))}: {message}" if keys else message
