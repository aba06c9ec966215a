"""A recipe's `corpora` and `orthography` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lrmt.jobs.languages import builtin
from lrmt.jobs.recipes.fields import Count, CountOrShare, Numeric, PositiveCount, Rank, Section, Words


class Holdout(Section):
    """How many rows, or what share of them, are kept from training as the dev set and the test set."""

    dev: CountOrShare = 0
    test: CountOrShare = 0
    seed: Count | None = None
    group: str | None = None
    cutoffs: tuple[Rank, Rank] | None = None

    @property
    def sizes(self) -> tuple[float, float]:
        return self.dev, self.test


class Cleaning(Section):
    """Which repairs are made to a corpus, and which of its rows are dropped."""

    keyboard: bool = False
    duplicates: bool = True
    untranslated: bool = True
    wrong_script: bool = True
    check_columns: bool = True
    min_characters: PositiveCount = 1
    max_characters: PositiveCount = 2000
    max_ratio: Annotated[float, Field(gt=1), Numeric] | None = 3.0
    drop_most: bool = False


class Corpus(Section):
    """Where a corpus is, how to read it, and what it is used for."""

    locations: Words = Field(alias="from", max_length=4)
    columns: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    header: bool | None = None
    quoted: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    config: str | None = None
    split: str = "train"
    revision: str | None = None
    folder: str | None = None
    speaker: str | Literal[False] | None = None
    limit: PositiveCount | None = None
    score: str | None = None
    top: PositiveCount | None = None
    role: Literal["train", "dev", "test"] = "train"
    holdout: Holdout = Holdout()
    clean: Cleaning = Cleaning()
    # The version of reading and cleaning. Runs and schedules that were stored with version 1 keep it.
    reader_version: Literal[1, 2] = 2

    @model_validator(mode="before")
    @classmethod
    def _keep_stored_reader_version(cls, given: Any) -> Any:
        """A stored corpus has all its defaults written out, so one that lacks this key is older than the key."""
        is_stored = isinstance(given, dict) and given.keys() >= {"encoding", "revision", "limit", "role", "clean"}
        return {"reader_version": 1} | given if is_stored else given

    @property
    def is_stored_as_typed(self) -> bool:
        """A published test set is stored unrepaired, so its keyboard repair is made whenever it is read."""
        return self.role == "test" and self.clean.keyboard

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if self.role != "train" and (any(self.holdout.sizes) or self.top):
            raise ValueError(f"a corpus with role {self.role} is held out whole; remove its holdout or top")
        if bool(self.top) != bool(self.score):
            raise ValueError("`top` and `score` go together: how many pairs to keep, and the column that ranks them")
        return self


class Orthography(Section, builtin.Orthography):
    """A language's repairs, written out in the recipe."""
