"""Storing paths relative to the home, so that a home can be moved or copied. In memory every path is absolute."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Dialect, Text, TypeDecorator

# In JSON, a path in the home is {"$home": "runs/..."}. No name that a user gives can be this key.
_MARK = "$home"


class HomePaths:
    """Converts paths, alone or inside JSON, between their absolute and their stored form for one home."""

    def __init__(self, home: Path, *other_spellings: Path) -> None:
        self._home = f"{home}/"
        self._prefixes = [f"{each}/" for each in dict.fromkeys((home, *other_spellings))]
        self._decoder = json.JSONDecoder(object_hook=self._read_mark)

    def relative(self, path: str) -> str:
        """Returns the path relative to the home. A path outside the home stays as it is."""
        for prefix in self._prefixes:
            if path.startswith(prefix) and ".." not in Path(path).parts:
                return path.removeprefix(prefix).lstrip("/")
        return path

    def absolute(self, stored: str) -> str:
        return stored if stored.startswith("/") else self._home + stored

    def marked(self, value: Any) -> Any:
        """Returns a JSON value in its stored form, with each path in the home replaced by its mark."""
        return with_strings_replaced(value, self._write_mark)

    def dumps(self, value: Any) -> str:
        return json.dumps(self.marked(value))

    def loads(self, text: str | bytes) -> Any:
        return self._decoder.decode(text if isinstance(text, str) else text.decode())

    def _write_mark(self, text: str) -> Any:
        return text if (relative := self.relative(text)) == text else {_MARK: relative}

    def _read_mark(self, mapping: dict[str, Any]) -> Any:
        return self._home + mapping[_MARK] if _MARK in mapping else mapping


# A column's type is shared by all engines, and is told only the dialect, of which each engine has its own.
HOMES: WeakKeyDictionary[Dialect, HomePaths] = WeakKeyDictionary()


class HomePath(TypeDecorator[str]):
    """A column that holds a path."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and HOMES[dialect].relative(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and HOMES[dialect].absolute(value)


def with_strings_replaced(value: Any, replace: Callable[[str], Any]) -> Any:
    """Returns a copy of a JSON value with `replace` applied to each string. Keys stay as they are."""
    if isinstance(value, str):
        return replace(value)
    if isinstance(value, dict):
        return {key: with_strings_replaced(item, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_strings_replaced(item, replace) for item in value]
    return value
