"""What differs in how two runs were made."""

from collections.abc import Iterator, Mapping
from typing import Any

from lrmt.jobs.recipes.schema import Recipe

_HASH_LETTERS = 16


def settings_of(recipe: Recipe, prepared: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's settings by their --set keys, with the data hashes and the revision that `prepare` recorded."""
    document = recipe.as_json()
    document["phases"] = {phase["name"]: phase for phase in document["phases"]}
    found = {
        f"corpora.{name}.sha256": each["sha256"][:_HASH_LETTERS] for name, each in prepared.get("corpora", {}).items()
    }
    if recipe.model.base and prepared:
        found["model.revision"] = prepared["model"]["revision"].removeprefix("sha256:")[:_HASH_LETTERS]
    return {"phases": ", ".join(document["phases"])} | dict(_flattened(document)) | found


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[dict[str, Any]]:
    keys = [key for key in {**first, **second} if first.get(key) != second.get(key)]
    return [{"key": key, "first": first.get(key), "second": second.get(key)} for key in keys]


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key not in ("parent", "translator", "name"):
                yield from _flattened(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value
