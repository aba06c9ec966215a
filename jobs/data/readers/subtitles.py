"""The reader of two subtitle files of one film, each in SRT or WebVTT."""

import html
import re
from collections.abc import Iterator

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.registry import register_two_file_reader
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.time_alignment import Cue, mostly_overlap, pair_by_time, start_and_end_together

# Corpora that were made from subtitles have stray times, but not after a cue's number or a blank line.
_SRT_CUE = r"(?:\A|^(?:[^\w\n]|\d)*\n)[^\w\n]*[\d:]+:\d\d[,.]\d+\s*-->"
_TIMING_LINE = re.compile(r"^[^\w\n]*\d+:[^\s>]*?[^\S\n]*(?:-+ ?>|[–—]>|→)", re.MULTILINE)  # even if damaged
# Editors of right-to-left text put direction marks around a cue's number, and joined files have byte-order marks.
_MARKS = r"[\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]*"
_MARKED_NUMBER = re.compile(rf"^{_MARKS}(\d+){_MARKS}$", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
# pysubs2 takes a cue's last line for the next cue's number if it is a number, so every cue must be followed by one.
_NEXT_NUMBER = "\n\n0\n"
_MARKUP = re.compile(
    r"""
      <rt>[^<]*(?:</rt>)?                                       # a reading aid above the text
    | </?(?:[biusc]|v|font|lang|ruby|span)(?:[.\s][^<>]*)?>     # styles and speakers
    | \{\\[^{}]*\}                                              # positions, as in {\an8}
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"\\[Nh]|<br ?/?>")  # pysubs2 writes a line break as \N.
_WORD_TIME = re.compile(r"<[\d:.]{9,}>")
_ENTITY = re.compile(r"&#?\w+;")
_SAME_DELAY = 100  # milliseconds
_LEAST_SHARE_PAIRED = 0.6


@register_two_file_reader("subtitles", pattern=rf"\A\s*WEBVTT\b|{_SRT_CUE}")
def read_subtitles(source: File, target: File, spec: ColumnSpec) -> Iterator[Row]:
    """Returns a row for each cue if the two files have the same cues, and otherwise pairs the cues by their times."""
    sources, targets = _cues(source), _cues(target)
    in_order = list(zip(sources, targets, strict=True)) if len(sources) == len(targets) else []
    by_cue = [(own.line, own.text, other.text) for own, other in in_order]
    if in_order and all(_are_one_cue(own, other) for own, other in in_order):
        return iter(by_cue)

    by_time = pair_by_time(sources, targets)
    unpaired = len([row for row in by_time if not (row[1] and row[2])])
    times_agree = unpaired <= (1 - _LEAST_SHARE_PAIRED) * (len(sources) + len(targets))
    is_delayed = _differ_by_one_delay(in_order)
    if is_delayed and not times_agree:
        return iter(by_cue)
    if is_delayed or not times_agree:
        raise InputError(
            f"{source} has {len(sources):,} cues and {target} has {len(targets):,}, and their times do not show which "
            "belong together. They may be for different cuts of the film. Synchronise them in a subtitle editor."
        )
    spec.warnings.append(f"{source} and {target} have different cues, so they were paired by their times.")
    return iter(by_time)


def _are_one_cue(own: Cue, other: Cue) -> bool:
    """A cue that lasts far longer than its partner holds more words, as where translators divided them differently."""
    if start_and_end_together([own], [other]):
        return True
    shorter, longer = sorted([own.end - own.start, other.end - other.start])
    return mostly_overlap(own, other) and 2 * longer <= 3 * shorter


def _differ_by_one_delay(pairs: list[tuple[Cue, Cue]]) -> bool:
    """Returns whether the cues are the same but for a delay, as when one release of a film has a longer opening."""
    delays = [delay for own, other in pairs for delay in (other.start - own.start, other.end - own.end)]
    return len(pairs) > 1 and max(delays) - min(delays) <= _SAME_DELAY


def _cues(file: File) -> list[Cue]:
    import pysubs2

    text = _MARKED_NUMBER.sub(r"\1", _WORD_TIME.sub("", file.whole_text()))
    lines = [number for number, line in enumerate(text.split("\n"), 1) if _TIMING_LINE.match(line)]
    is_vtt = text.lstrip().startswith("WEBVTT")
    if is_vtt:  # pysubs2 would take notes and the names of cues for spoken text.
        timings = filter(None, map(_TIMING_LINE.search, _BLANK_LINE.split(text)))
        text = _NEXT_NUMBER.join(timing.string[timing.start() :] for timing in timings)
    events = pysubs2.SSAFile.from_string(text + _NEXT_NUMBER, "vtt" if is_vtt else "srt", keep_html_tags=True).events
    if len(events) != len(lines):  # A cue whose times were not understood has become part of the one before.
        example = "00:01:02.500 --> 00:01:04.000" if is_vtt else "00:01:02,500 --> 00:01:04,000"
        raise InputError(
            f"{file} has {len(lines):,} cues, but {len(events):,} lines of times in the form {example}. "
            "Correct the others in a subtitle editor."
        )
    return [Cue(each.start, each.end, _spoken(each.text), line) for each, line in zip(events, lines, strict=True)]


def _spoken(text: str) -> str:
    plain = _MARKUP.sub("", _LINE_BREAK.sub(" ", text))
    return " ".join(_ENTITY.sub(lambda entity: html.unescape(entity[0]), plain).split())
