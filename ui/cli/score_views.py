"""Test scores as text for people."""

from collections.abc import Sequence

from lrmt.api.views.score_tables import NUMERIC_COLUMNS, legend, narrow_tables
from lrmt.api.views.wording import Record, failure_sentence
from lrmt.ui.cli.layout import listing, sections, table, visible


def scores_page(scores: Sequence[Record], failures: Sequence[Record], verbose: bool) -> str:
    """`failures` are the evaluations that have no scores because they failed."""
    failed = listing("Evaluations that failed", list(map(failure_sentence, failures)))
    if not scores:
        return failed or "No scores found."
    tables = [
        f"{visible(title)}\n{table(headings, rows, NUMERIC_COLUMNS)}"
        for title, headings, rows in narrow_tables(scores, with_hashes=verbose)
    ]
    return sections(failed, *tables, "\n".join(legend(scores, with_signatures=verbose)))
