"""Turns a table with a column for each of several languages into one corpus for each pair of languages.

It works on a recipe's document, before that is checked, so malformed parts are left for the schema to report.
"""

from typing import Any

from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.folders import name_of_set
from lrmt.jobs.recipes.phases import with_phase_defaults


def with_tables_expanded(document: dict[str, Any]) -> dict[str, Any]:
    """Returns the document with each `columns: {LANGUAGE: COLUMN}` written as `languages` and a list of columns.

    The first language is the source. A table NAME with several targets becomes the corpora NAME-TARGET, and a phase
    that names the table gets them all.
    """
    given = document.get("corpora")
    if not isinstance(given, dict):
        return document
    corpora: dict[str, Any] = {}
    tables: dict[str, dict[str, Any]] = {}
    for name, corpus in given.items():
        if not isinstance(corpus, dict) or not isinstance(corpus.get("columns"), dict):
            corpora[name] = corpus
            continue
        pairs = _corpora_of(str(name), corpus)
        for taken in pairs.keys() & given.keys() - {name}:
            raise ValueError(f"corpora.{taken}: that name is taken by a column of '{name}', whose settings it has")
        corpora |= pairs
        if len(pairs) > 1:
            tables[str(name)] = pairs
    return with_phase_defaults(document | {"corpora": corpora}, lambda phase: _with_members(phase, tables))


def _corpora_of(name: str, table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if table.get("languages") or table.get("language"):
        raise ValueError(f"corpora.{name}: its `columns` name its languages, so remove `languages` and `language`")
    if not table["columns"] or None in table["columns"].values():
        raise ValueError(f"corpora.{name}.columns: give each language's column, as in {{eng_Latn: english}}")
    if not all(isinstance(language, str) for language in table["columns"]):
        raise ValueError(f"corpora.{name}.columns: put quotes around a code that YAML takes for a value, such as 'no'")
    (source, source_column), *targets = table["columns"].items()
    if not targets:
        return {name: table | {"language": source, "columns": [source_column]}}
    corpora = {}
    for target, column in targets:
        pair = {"languages": {"source": source, "target": target}, "columns": [source_column, column]}
        corpora[name_of_set(name, str(target)) if len(targets) > 1 else name] = table | pair
    return corpora


def _with_members(phase: dict[str, Any], tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """`tables` has each table's corpora by name. In a weighted mix, they share the table's weight equally."""

    def members(name: object, directions: object) -> list[Any]:
        return _with_directions(tables[str(name)], directions) if str(name) in tables else [name]

    given, directions = phase.get("corpus"), phase.get("directions")
    if isinstance(given, list):
        return phase | {"corpus": [member for name in given for member in members(name, directions)]}
    if not isinstance(given, dict):
        return phase | {"corpus": members(given, directions)} if str(given) in tables else phase
    mix: dict[Any, Any] = {}
    for name, share in given.items():
        settings = dict(share) if isinstance(share, dict) else {"weight": share}
        names = members(name, settings.get("directions") or directions)
        weight = settings.get("weight", 1)
        if type(weight) in (int, float):
            settings["weight"] = weight / len(names)
        mix |= dict.fromkeys(names, settings)
    return phase | {"corpus": mix}


def _with_directions(corpora: dict[str, Any], directions: object) -> list[str]:
    """Returns the corpora that have one of these named directions. If none is named or none fits, it returns all."""
    named = directions if isinstance(directions, list) else [directions]
    fitting = []
    for name, corpus in corpora.items():
        direction = Direction(**corpus["languages"])
        if direction.name in named or direction.reverse.name in named:
            fitting.append(name)
    return fitting or list(corpora)
