"""From a recipe's name or file, plus --set overrides, to a checked Recipe with absolute paths."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.locations import is_local
from lrmt.jobs.recipes.overrides import apply_override
from lrmt.jobs.recipes.parsing import parse_yaml
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.validation import schema_for, validated

_RECIPE_KEY = re.compile(rb"""(^|[{,])\s*["']?(corpora|phases)["']?\s*:""", re.MULTILINE)
_BYTES_TO_FIND_KEYS_IN = 1 << 16


def built_in_recipes() -> dict[str, Path]:
    """Returns the files of the recipes that ship with the product, by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def find_recipe(name: str) -> Path:
    """Returns the file of a built-in recipe, or the user's file at this path."""
    built_in = built_in_recipes()
    path = built_in.get(name) or _expand_home(name)
    if not path.is_file():
        raise InputError(f"'{name}' is neither a file nor a built-in recipe. {suggest(name, built_in)}")
    return path.absolute()


def portable_text(name: str) -> str:
    """Returns a built-in recipe's YAML, with the corpora that ship beside it named by their full paths."""
    built_in = built_in_recipes()
    if name not in built_in:
        raise InputError(f"there is no built-in recipe '{name}'. {suggest(name, built_in)}")
    text = built_in[name].read_text(encoding="utf-8")
    for corpus in built_in[name].parent.glob("*.csv"):
        text = text.replace(f"from: {corpus.name}", f"from: {json.dumps(str(corpus), ensure_ascii=False)}")
    return text


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """Reads and checks a recipe. The defaults that follow the size of its corpora are not yet filled in."""
    return recipe_from(load_document(path, overrides))


def recipe_from(document: dict[str, Any]) -> Recipe:
    """Checks what `load_document` has read."""
    return validated(schema_for(document), document).with_folders_expanded()


def load_document(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Reads a recipe as it was written. Paths in the file start from its folder, and those in `overrides` from ours."""
    _refuse_corpus(path)
    document = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a recipe. `lrmt-jobs recipes twi-direct` prints one to copy.")
    _anchor_paths(document, path.parent)
    return with_overrides(document, overrides)


def with_overrides(document: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Applies KEY=VALUE strings to the document, in place, and returns it."""
    for override in overrides:
        apply_override(override, document)
    _anchor_paths(document, Path())
    return document


def anchor(location: Any, folder: Path) -> Any:
    """Returns a path, or each path of a list, made absolute. A URL or a malformed value stays as it is."""
    if isinstance(location, list):
        return [anchor(part, folder) for part in location]
    if isinstance(location, str) and is_local(location):
        return str(files.absolute(folder / _expand_home(location)))
    return location


def anchor_base(base: str, folder: Path) -> str:
    """Makes `model.base` absolute if it names a folder. A hub id, which looks like a relative path, stays."""
    if base.startswith((".", "~")) or (folder / base).is_dir():
        return str(anchor(base, folder))
    return base


def _refuse_corpus(path: Path) -> None:
    """Raises InputError for a file that has neither a recipe's ending nor any of its keys."""
    with path.open("rb") as file:
        has_keys = _RECIPE_KEY.search(file.read(_BYTES_TO_FIND_KEYS_IN))
    if path.suffix.lower() not in (".yaml", ".yml") and not has_keys:
        command = shlex.join(["lrmt-jobs", "init", os.path.relpath(path)])
        raise InputError(f"{path.name} is not a recipe. If it holds sentences, `{command}` writes a recipe for them.")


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
