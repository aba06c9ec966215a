"""How intervals and the bound on TER are shown, for new scores and for those that an earlier version stored."""

import pytest

from lrmt.api.views.score_tables import legend, score_tables
from lrmt.api.views.wording import with_interval

SCORE = {
    **dict.fromkeys(("run", "test_set", "test_set_hash", "direction", "model", "hypotheses", "signature"), "x"),
    "metric": "ter",
    "value": 50.0,
    "low": 48.0,
    "high": 52.0,
    "sentences": 100,
    "details": {},
}


@pytest.mark.parametrize(
    ("changes", "is_shown"),
    [
        ({}, True),
        ({"sentences": 3}, False),
        ({"low": 50.0, "high": 50.0}, False),
        ({"low": 49.96, "high": 50.04}, False),
        ({"low": None, "high": None}, False),
    ],
)
def test_an_interval_that_would_claim_certainty_is_left_out(changes, is_shown):
    score = SCORE | changes
    cell = score_tables([score])[0].rows[0][-2]
    assert (cell, with_interval(score)) == (("50.00 ±2.0", "50.00 [48.0, 52.0]") if is_shown else ("50.00", "50.00"))
    assert any("no interval" in line for line in legend([score])) != is_shown


def test_the_legend_explains_a_bounded_ter():
    assert "no shifts" in " ".join(legend([SCORE | {"signature": "x|maxshiftwords:256"}]))
    assert "no shifts" not in " ".join(legend([SCORE]))
