"""Test scores as text for people."""

from collections.abc import Sequence

from lrmt.api.views.score_tables import NUMERIC_COLUMNS, legend, narrow_tables
from lrmt.api.views.wording import Record, failure_sentence
from lrmt.ui.cli.layout import listing, page_width, sections, table, visible


def scores_page(scores: Sequence[Record], failures: Sequence[Record], verbose: bool) -> str:
    """`failures` are the evaluations that have no scores because they failed."""
    failed = listing("Evaluations that failed", list(map(failure_sentence, failures)))
    if not scores:
        return failed or "No scores found."
    tables = [
        f"{_on_two_lines(visible(title))}\n{table(headings, rows, NUMERIC_COLUMNS)}"
        for title, headings, rows in narrow_tables(scores, with_hashes=verbose)
    ]
    return sections(failed, *tables, "\n".join(legend(scores, with_signatures=verbose)))


def _on_two_lines(title: str) -> str:
    """A title that is too long is broken after its run, and not in the middle of a language's name."""
    return title if len(title) <= page_width() else title.replace(": ", ":\n", 1)
