"""Scores for a spreadsheet, a README or a paper. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence

from lrmt.api.views.score_tables import NUMERIC_COLUMNS, REMARKS, ScoreTable, legend, score_tables
from lrmt.api.views.wording import Record
from lrmt.jobs.core.formulas import not_a_formula
from lrmt.jobs.scoring.stored import interval_of

_CSV_COLUMNS = ["run", "recipe", "date", "model", "test_set", "direction", "metric", "value", "low", "high"]
_CSV_COLUMNS += ["sentences", "test_set_hash", "signature", "evaluates", "step", "seen_rows", *REMARKS]
_CSV_COLUMNS += ["seen_rows_left_out", "chosen", "mismatched"]
_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "▼": r"$\downarrow$",
    "<": "$<$",
    ">": "$>$",
}


def as_csv(scores: Sequence[Record]) -> str:
    text = io.StringIO()
    records = map(_flattened, scores)
    rows = ([not_a_formula(record.get(column)) for column in _CSV_COLUMNS] for record in records)
    csv.writer(text, lineterminator="\n").writerows([_CSV_COLUMNS, *rows])
    return text.getvalue().removesuffix("\n")


def as_markdown(scores: Sequence[Record]) -> str:
    def escaped(cell: object) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", str(cell))

    def lines(table: ScoreTable) -> list[str]:
        rule = ["--:" if heading in NUMERIC_COLUMNS else "---" for heading in table.headings]
        rows = [table.headings, rule, *(map(escaped, row) for row in table.rows)]
        title = [f"**{escaped(table.title)}**\n"] if table.title else []
        return [*title, *(f"| {' | '.join(row)} |" for row in rows), ""]

    notes = [f"- {escaped(line)}" for line in legend(scores)] if scores else []
    return "\n".join([*(line for table in score_tables(scores) for line in lines(table)), *notes])


def as_latex(scores: Sequence[Record]) -> str:
    """Returns the tables in the plain `tabular` environment, which needs no package."""

    def escaped(cell: object) -> str:
        return str(cell).translate(str.maketrans(_LATEX))

    def lines(table: ScoreTable) -> list[str]:
        columns = "".join("r" if heading in NUMERIC_COLUMNS else "l" for heading in table.headings)
        heading, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (table.headings, *table.rows))
        title = [escaped(table.title), ""] if table.title else []
        return [
            *title,
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            heading,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
            "",
        ]

    notes = [rf"{{\footnotesize {escaped(line)}\par}}" for line in legend(scores)] if scores else []
    return "\n".join([*(line for table in score_tables(scores) for line in lines(table)), *notes])


def _flattened(score: Record) -> Record:
    low, high = interval_of(score) or (None, None)
    return {**score["details"], **score, "low": low, "high": high}
