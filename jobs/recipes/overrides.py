"""Applying `--set KEY=VALUE` to a recipe's document, so that only the named setting changes."""

from typing import Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.recipes.models import Bottleneck, Lora
from lrmt.jobs.recipes.parsing import MAX_DEPTH, parse_yaml
from lrmt.jobs.recipes.phases import RIVAL_KEYS

_ADAPTER_KEYS = {"lora": set(Lora.model_fields), "bottleneck": set(Bottleneck.model_fields)}


def apply_override(override: str, document: dict[str, Any]) -> None:
    """Changes the document in place. Whether the result is a sound recipe is left for the schema to say."""
    dotted, equals, text = override.partition("=")
    if not equals or not dotted:
        raise InputError(f"--set {override}: write KEY=VALUE, such as phases.human.epochs=3")
    path = dotted.strip().split(".")
    if len(path) > MAX_DEPTH:
        raise InputError(f"--set {'.'.join(path[:5])}...: the key is nested more than {MAX_DEPTH} levels deep")
    value = parse_yaml(text, f"--set {dotted}")
    try:
        _assign(document, path, value)
    except InputError as error:
        raise InputError(f"--set {dotted}: {error}") from None


def _assign(document: dict[str, Any], path: list[str], value: Any) -> None:
    # A bare weight or adapter kind stands for one key of its section, and leaves the others alone.
    match path, value:
        case ["phases", _, "corpus", _], int() | float() | str():
            path = [*path, "weight"]
        case ["model", "adapter"], str() if value in _ADAPTER_KEYS:
            path = [*path, "kind"]

    section = _section_holding(path, document)
    section[_slot(section, path[-1])] = value

    # Some settings rule others out.
    match path, section:
        case ["phases", _, key], dict() if value is not None:
            _remove_rivals(section, key)
        case ["model", "adapter", "kind"], dict() if isinstance(value, str) and value in _ADAPTER_KEYS:
            for key in set().union(*_ADAPTER_KEYS.values()) - _ADAPTER_KEYS[value]:
                section.pop(key, None)


def _section_holding(path: list[str], document: dict[str, Any]) -> Any:
    """Walks down to the last key's section, and writes out in full each shorthand on the way."""
    section: Any = document
    for depth, key in enumerate(path[:-1], 1):
        slot = _slot(section, key)
        if isinstance(section, dict):
            if path[:depth] == ["model", "adapter"] and path[depth:] != ["kind"] and _has_no_adapter(section):
                raise InputError("the recipe has `adapter: none`. To train one, first give --set model.adapter=lora")
            section[slot] = _in_full(path[:depth], section.get(slot), document)
        section = section[slot]
    return section


def _has_no_adapter(model: dict[str, Any]) -> bool:
    return "adapter" in model and model["adapter"] in (None, "none")


def _in_full(path: list[str], given: Any, document: dict[str, Any]) -> Any:
    """Returns the section that a value stands for. Every shorthand that the schema reads needs a case here."""
    match path, given:
        case _, dict():
            return given
        case ["orthography", language], _:
            return _orthography(language, given)
        case _, None:
            return {}
        case ["phases", _, "corpus"], str() | int() | float():
            return {str(given): {}}
        case ["phases", _, "corpus", _], str() | int() | float():
            return {"weight": given}
        case ["model", "adapter"], str():
            return {"kind": given}
        case ["phases", _, "augment"], False | "none":
            return {"invented_words": 0, "joined_pairs": 0}
        case ["model", "scratch"], bool():
            return {}
        case ["languages"], str():
            return {"source": given, "target": given}
        case ["probes"], str() | list():
            languages = document.get("languages")
            source = languages.get("source") if isinstance(languages, dict) else languages
            return {str(source): given} if given else {}
        case _, list():
            return given
    raise InputError(f"{'.'.join(path)} is the single value '{given}', which has no keys; set it as a whole")


def _orthography(language: str, name: Any) -> dict[str, Any]:
    """Returns the rules in force: those of the named language, none, or by default the language's built-in ones."""
    from lrmt.jobs.languages.orthography import rules_for  # It imports NumPy, which listing the recipes does not need.

    rules = rules_for(language, None if name is None else str(name)).as_json()
    del rules["language"]
    return rules


def _slot(section: Any, key: str) -> Any:
    """Returns what to index the section with. Phases go by name, and YAML reads a key such as 2024 as a number."""
    if isinstance(section, dict):
        return next((each for each in section if str(each) == key), key)
    names = [str(item.get("name")) for item in section if isinstance(item, dict)]
    if len(names) != len(section) or not names:
        raise InputError("set that list as a whole, written like [a, b]")
    if key not in names:
        raise InputError(f"there is no phase '{key}'. {suggest(key, names)}")
    return names.index(key)


def _remove_rivals(phase: dict[str, Any], key: str) -> None:
    for rivals in RIVAL_KEYS:
        if key in rivals:
            for rival in set(rivals) - {key}:
                phase.pop(rival, None)
