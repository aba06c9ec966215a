"""The HTML templates that reports and the dashboard share. Every value is escaped."""

from typing import Any

import jinja2

from lrmt.api.views import data_words, score_tables, wording
from lrmt.jobs.languages.names import direction_in_words
from lrmt.jobs.scoring.names import LABELS

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals.update(words=wording, tables=score_tables, data_words=data_words, labels=LABELS)
_templates.globals["direction_in_words"] = direction_in_words
_templates.filters["shortened"] = wording.shortened


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
