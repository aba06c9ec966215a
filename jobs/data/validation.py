"""Refuses corpora that a run could not use as its recipe says."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.recipes.schema import Recipe

UNUSED_CORPUS_WARNING = "no phase trains on it, so only its held-out rows are used."


class WhollyCorrectedError(InputError):
    """Corrections have replaced every row of the corpora in `names`, as when a sheet is added a second time."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"corpora.{names[0]}: a later corpus corrects all its rows, so none is left; remove it")
        self.names = names


@contextmanager
def errors_under(key: str) -> Iterator[None]:
    """Puts a recipe's key, such as `corpora.words`, before the message of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def unused_corpora(recipe: Recipe) -> list[str]:
    """Returns the names of the corpora with role train that no phase trains on."""
    trained = recipe.trained_corpora
    return [name for name, corpus in recipe.corpora.items() if corpus.role == "train" and name not in trained]


def require_every_corpus_used(recipe: Recipe, prepared: Mapping[str, PreparedCorpus] | None = None) -> None:
    """Raises InputError for a corpus that would be neither trained on nor tested on.

    A folder of speech may bring held-out clips of its own, so it passes until it is among the `prepared` corpora.
    """
    for name in unused_corpora(recipe):
        corpus = recipe.corpora[name]
        if prepared and name in prepared:
            holds_out_rows = bool(prepared[name].parts)
        else:
            holds_out_rows = any(corpus.holdout.sizes) or Path(corpus.locations[0]).is_dir()
        if not holds_out_rows:
            raise InputError(
                f"corpora.{name}: no phase trains on it, and it supplies no dev or test rows. Name it in a phase's "
                "`corpus`, give it `role: test` or a `holdout`, or remove it."
            )


def refuse_swapped_columns(name: str, finding: str | None) -> None:
    """Raises InputError if there is a `finding`, which is the corpus's `Findings.swapped`."""
    if finding:
        raise InputError(
            f"corpora.{name}: {finding} If they are right as they are, add `clean: {{check_columns: false}}` to it."
        )


def require_training_rows(recipe: Recipe, corpora: Mapping[str, PreparedCorpus]) -> None:
    """Raises InputError for a corpus with swapped columns, or one that a phase names but that has no training rows."""
    if corrected := [name for name, corpus in corpora.items() if not corpus.parts and corpus.dropped.get("corrected")]:
        raise WhollyCorrectedError(corrected)
    for name, corpus in corpora.items():
        refuse_swapped_columns(name, corpus.report.get("swapped"))
        if name in recipe.trained_corpora and "train" not in corpus.parts:
            gone = corpus.dropped | {f"in {kind}": part.pairs for kind, part in corpus.parts.items()}
            where = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in gone.items() if count)
            advice = " ".join(corpus.report["warnings"]) or "Lower its `holdout`, or see `lrmt-jobs data check`."
            if recipe.corpora[name].corrects and corpus.dropped["leaked"]:
                advice = "Sentences of the dev and test sets are never trained on, even when they are corrected."
            raise InputError(f"corpora.{name}: none of its rows is left to train on ({where}): {advice}")
