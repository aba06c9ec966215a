"""From the options of `sweep` to the combinations of settings that it tries."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.parsing import parse_yaml

MOST_RUNS = 100


def combinations(vary: Sequence[str], seeds: int) -> list[dict[str, Any]]:
    """Returns every combination of the values. Each of `vary` is written KEY=V1,V2, with the values in YAML."""
    if isinstance(vary, str):
        raise InputError("give a list of KEY=V1,V2")
    values: dict[str, list[Any]] = {}
    for each in vary:
        key, given = _parse(each)
        if key in values:
            raise InputError(f"--vary {key} is given twice; list all its values in one")
        values[key] = given
    runs = math.prod(map(len, values.values())) * seeds
    if seeds < 1 or runs < 2:
        raise InputError("a sweep needs at least two runs; give --vary KEY=V1,V2, or --seeds 3")
    if runs > MOST_RUNS:
        raise InputError(f"that makes {runs:,} runs, and a sweep may have {MOST_RUNS}; vary less at a time")
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


def as_overrides(settings: Mapping[str, Any]) -> list[str]:
    """Returns the settings as `--set` takes them. JSON is a form of YAML."""
    return [f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in settings.items()]


def _parse(option: str) -> tuple[str, list[Any]]:
    key, equals, text = option.partition("=")
    key = key.strip()
    if not key or not equals or not text.strip():
        raise InputError(f"--vary {option}: write KEY=V1,V2, such as phases.main.learning_rate=1e-4,3e-4")
    if key == "seed":
        raise InputError("--vary seed: use --seeds N, which keeps the dev and test rows the same")
    return key, json.loads(json.dumps(parse_yaml(f"[{text}]", f"--vary {key}"), default=str))
