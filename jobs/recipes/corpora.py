"""A recipe's `corpora` and `orthography` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lrmt.jobs.languages import builtin
from lrmt.jobs.recipes.directions import Languages
from lrmt.jobs.recipes.fields import Count, CountOrShare, Name, Numeric, PositiveCount, Rank, Section, Words, explained
from lrmt.jobs.recipes.models import RUN_PREFIX, Parent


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
    languages: Languages | None = None  # Without this, the recipe's languages apply.
    # This makes it text in one language, whose other side a `generate` step supplies.
    language: Name | None = None
    # These are the run that translates such text, and what that stood for when this run was submitted.
    translated_by: str | None = None
    translator: Parent | None = None
    columns: Words | None = None
    header: bool | None = None
    quoted: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    config: str | None = None
    split: str = "train"
    revision: str | None = None
    folder: str | None = None
    speaker: Annotated[str | Literal[False] | None, explained("a column's name, or false")] = None
    limit: PositiveCount | None = None
    score: str | None = None
    top: PositiveCount | None = None
    role: Literal["train", "dev", "test", "lexicon"] = "train"
    # Its rows replace the training rows with the same source in the corpora that are listed before it.
    corrects: bool = False
    # The file is a sheet from `review`, of which only the corrected rows are read.
    reviewed: bool = False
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

    @property
    def is_parallel_text(self) -> bool:
        """Whether it holds sentences with their translations, and is neither a word list nor in one language."""
        return self.language is None and self.role != "lexicon"

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if self.language:
            self._check_one_language()
        elif self.translated_by:
            raise ValueError("`translated_by` is for text in one language; give its `language`")
        elif self.columns and len(self.columns) != 2:
            raise ValueError("`columns` must name two columns, or each language's column as in {eng_Latn: english}")
        if self.languages and len(self.languages.codes) == 1:
            raise ValueError("languages: source and target must differ")
        if self.role == "lexicon" and any(self.holdout.sizes):
            raise ValueError("a word list is trained on whole; remove its holdout")
        if self.role in ("dev", "test") and (any(self.holdout.sizes) or self.top):
            raise ValueError(f"a corpus with role {self.role} is held out whole; remove its holdout or top")
        if (self.corrects or self.reviewed) and (self.language or self.role != "train"):
            raise ValueError("`corrects` and `reviewed` are for pairs that are trained on")
        if self.reviewed and (self.columns or self.score or self.holdout.group or len(self.locations) > 1):
            raise ValueError("a reviewed sheet is one file with columns of its own; remove those that are named")
        if bool(self.top) != bool(self.score):
            raise ValueError("`top` and `score` go together: how many pairs to keep, and the column that ranks them")
        return self

    def _check_one_language(self) -> None:
        if self.role != "train" or any(self.holdout.sizes):
            raise ValueError("text in one language has no translations to score; remove its role and holdout")
        if len(self.locations) > 1 or len(self.columns or ()) > 1 or self.score or self.holdout.group:
            raise ValueError("text in one language is one file, or one column of a table, and has no `score`")
        if self.languages and self.language not in self.languages.codes:
            raise ValueError(f"its language, {self.language}, must be one of its `languages`")
        if self.translated_by and not self.translated_by.startswith(RUN_PREFIX):
            raise ValueError(f"give `translated_by` as {RUN_PREFIX}ID")


class Orthography(Section, builtin.Orthography):
    """A language's repairs, written out in the recipe."""
