"""Turns a table with a column for each of several languages into one corpus for each pair of languages.

It works on a recipe's document, before that is checked, so malformed parts are left for the schema to report.
"""

from typing import Any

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
    members: dict[str, list[str]] = {}
    for name, corpus in given.items():
        if not isinstance(corpus, dict) or not isinstance(corpus.get("columns"), dict):
            corpora[name] = corpus
            continue
        pairs = _corpora_of(str(name), corpus)
        for taken in pairs.keys() & given.keys() - {name}:
            raise ValueError(f"corpora.{name}: one of its columns would be called '{taken}', and that name is taken")
        corpora |= pairs
        if len(pairs) > 1:
            members[str(name)] = list(pairs)
    return with_phase_defaults(document | {"corpora": corpora}, lambda phase: _with_members(phase, members))


def _corpora_of(name: str, table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if table.get("languages") or table.get("language"):
        raise ValueError(f"corpora.{name}: its `columns` name its languages, so remove `languages` and `language`")
    if not table["columns"]:
        raise ValueError(f"corpora.{name}.columns: give each language's column, as in {{eng_Latn: english}}")
    (source, source_column), *targets = table["columns"].items()
    if not targets:
        return {name: table | {"language": source, "columns": [source_column]}}
    corpora = {}
    for target, column in targets:
        pair = {"languages": {"source": source, "target": target}, "columns": [source_column, column]}
        corpora[name_of_set(name, str(target)) if len(targets) > 1 else name] = table | pair
    return corpora


def _with_members(phase: dict[str, Any], members: dict[str, list[str]]) -> dict[str, Any]:
    """In a weighted mix, a table's languages share its weight equally."""
    given = phase.get("corpus")
    if isinstance(given, list):
        return phase | {"corpus": [member for name in given for member in members.get(str(name), [name])]}
    if not isinstance(given, dict):
        return phase | {"corpus": members[str(given)]} if str(given) in members else phase
    mix = {}
    for name, share in given.items():
        if str(name) not in members:
            mix[name] = share
            continue
        settings = dict(share) if isinstance(share, dict) else {"weight": share}
        weight = settings.get("weight", 1)
        if type(weight) in (int, float):
            settings["weight"] = weight / len(members[str(name)])
        mix |= dict.fromkeys(members[str(name)], settings)
    return phase | {"corpus": mix}
