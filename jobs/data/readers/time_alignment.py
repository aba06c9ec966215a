"""Pairs two sequences of timed text, such as subtitles, by when each piece starts and ends."""

from collections.abc import Sequence
from typing import NamedTuple

from lrmt.jobs.data.readers.columns import Row

_TOLERANCE = 500  # milliseconds by which two people's timings of the same words may differ
_MOST_CUES_JOINED = 4


class Cue(NamedTuple):
    """A piece of text with its times, in milliseconds."""

    start: int
    end: int
    text: str
    line: int  # for messages


def pair_by_time(sources: Sequence[Cue], targets: Sequence[Cue]) -> list[Row]:
    """Returns a row for each stretch of time that both sides start and end together, in order of time.

    A stretch may have a few cues on either side, which are joined. A cue in no such stretch gets an empty other side.
    """
    rows: list[Row] = []
    for own, others in _overlapping_groups(sorted(sources), sorted(targets)):
        if own and others and max(len(own), len(others)) <= _MOST_CUES_JOINED and start_and_end_together(own, others):
            rows.append((own[0].line, " ".join(cue.text for cue in own), " ".join(cue.text for cue in others)))
        else:
            rows += [(cue.line, cue.text, "") for cue in own]
            rows += [(cue.line, "", cue.text) for cue in others]
    return rows


def start_and_end_together(own: Sequence[Cue], others: Sequence[Cue]) -> bool:
    """Returns whether two runs of cues cover the same time, as nearly as people agree on it."""
    return abs(own[0].start - others[0].start) <= _TOLERANCE and abs(own[-1].end - others[-1].end) <= _TOLERANCE


def mostly_overlap(one: Cue, other: Cue) -> bool:
    """Returns whether the two share over half of the shorter one's time."""
    shared = min(one.end, other.end) - max(one.start, other.start)
    return 2 * shared > min(one.end - one.start, other.end - other.start)


def _overlapping_groups(sources: list[Cue], targets: list[Cue]) -> list[tuple[list[Cue], list[Cue]]]:
    """Goes through the cues of both sides by their starts. A cue joins a group if it overlaps the other side's last."""
    groups: list[tuple[list[Cue], list[Cue]]] = []
    for cue, side in sorted([(cue, 0) for cue in sources] + [(cue, 1) for cue in targets]):
        others = groups[-1][1 - side] if groups else []
        if not others or not mostly_overlap(cue, others[-1]):
            groups.append(([], []))
        groups[-1][side].append(cue)
    return groups
