"""The corpora of a new recipe that reads the rows which a finished run stored."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.folders import name_of_set
from lrmt.jobs.recipes.schema import Recipe

_LONGEST_NAME = 50  # This leaves room for an ending within the 60 characters that a name may have.


class StoredRows(Protocol):
    """What is needed of a `data.prepared.Part`, which recipes may not import."""

    @property
    def path(self) -> str: ...

    @property
    def pairs(self) -> int: ...


class StoredCorpora:
    """Collects a `corpora` section in `settings`. `stored` has the earlier run's rows by corpus and part."""

    def __init__(self, recipe: Recipe, stored: Mapping[str, Mapping[str, StoredRows]]) -> None:
        self.settings: dict[str, Any] = {}
        self._recipe = recipe
        self._stored = stored

    def add(self, name: str, settings: dict[str, Any]) -> str:
        """Adds a corpus, and returns its name, which gets a number if it is taken."""
        free = name
        number = 1
        while free in self.settings:
            number += 1
            free = f"{name[:_LONGEST_NAME]}-{number}"
        self.settings[free] = settings
        return free

    def keep(self, name: str, part: str) -> str:
        """Adds a stored part as it is, and returns its new name."""
        return self.add(self.name_of(name, part), self.reading_of(name, part))

    def keep_held_out(self, test_corpora: Iterable[str], dev_corpora: Iterable[str]) -> None:
        for name in test_corpora:
            self.keep(name, "test")
        for name in dict.fromkeys(dev_corpora):
            self.keep(name, "dev")

    def name_of(self, name: str, part: str) -> str:
        """A test set keeps its name, so that the two runs' scores stand under the same heading."""
        has_own_name = part == "test" or len(self._stored[name]) == 1
        return name if has_own_name else name_of_set(name[:_LONGEST_NAME], part)

    def reading_of(self, name: str, part: str) -> dict[str, Any]:
        """Returns the settings that read a stored part back as it is."""
        corpus = self._recipe.corpora[name]
        settings: dict[str, Any] = {
            "from": self._stored[name][part].path,
            "languages": self._recipe.languages_of(name).model_dump(),
            "role": corpus.role if part == "train" else part,
            "columns": ["1", "2"],
            "header": False,
            "quoted": False,
            "clean": _cleaning_done(corpus),
            "reader_version": corpus.reader_version,
        }
        if corpus.language:
            settings |= {"language": corpus.language, "columns": ["1"], "translated_by": corpus.translated_by}
        return settings


def _cleaning_done(corpus: Corpus) -> dict[str, Any]:
    """The rows have been cleaned once. Only a published test set is stored as it was typed, and needs its repair."""
    checks = dict.fromkeys(("duplicates", "untranslated", "wrong_script", "check_columns"), False)
    return corpus.clean.model_dump() | checks | {"max_ratio": None, "keyboard": corpus.is_stored_as_typed}
