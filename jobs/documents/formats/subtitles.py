"""SRT and WebVTT. A sentence that runs over several cues is translated whole, and then shared out among them.

Only the lines that are spoken are replaced. Subtitle libraries would drop WebVTT's notes, styles and cue settings.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.formats.document import Document, line_end, without_line_end
from lrmt.jobs.documents.formats.language_tags import language_tag
from lrmt.jobs.documents.segments import Mark, Role, Segment, has_letters, joined

_TIME = r"(?:(\d{1,3}):)?(\d\d?):(\d\d?)(?:[,.:](\d{1,3}))?"
_TIMING = re.compile(rf"[^\w]{{0,9}}{_TIME}\s*(?:-+ ?>|[–—]>|→)\s*{_TIME}")
_CUE_NUMBER = re.compile(r"\W{0,9}\d+\W{0,9}")
_TAG = re.compile(r"(<(/?)([A-Za-z]+)[^<>]*>|<[\d:.]+>|\{\\[^{}]*\})")
_STYLE_ACROSS_LINES = re.compile(r"</([ibu])>[ \t]*\n<\1>")
_NEW_SPEAKER = regex.compile(r"(?:<[^<>]*>|\{[^{}]*\})*(?:[\p{Pd}♪♫\[(]|>>|&gt;&gt;|\p{Lu}[\p{Lu} ]+:)|<v[ .]")
_SENTENCE_END = regex.compile(r"(?r)[\p{Sentence_Terminal}…།♪♫\])][\p{QMark}\s]*")
_LONGEST_PAUSE_SECONDS = 1.5
_MOST_CUES_IN_A_SENTENCE = 4
_CUE_END = "\0"


@dataclass
class _Cue:
    start: float
    end: float
    lines: range  # These are the numbers of its spoken lines.
    text: str


def rewrite(document: Document) -> bytes:
    text = document.text()
    lines = text.lines
    is_vtt = text.content.lstrip().startswith("WEBVTT")
    cues = list(_cues(lines, is_vtt, document.name))
    for sentence in _sentences(cues):
        for cue, translated in zip(sentence, _translate(sentence, is_vtt, document), strict=True):
            if translated != cue.text:
                ending = line_end(lines[cue.lines[-1]])
                lines[cue.lines.start : cue.lines.stop] = [""] * len(cue.lines)
                lines[cue.lines.start] = translated.replace("\n", text.newline) + ending
    for number, line in enumerate(lines if is_vtt else []):
        if not line.strip():
            break
        if line.startswith("Language:"):
            lines[number] = f"Language: {language_tag(document.direction.target)}{line_end(line)}"
    return text.encode("".join(lines))


def _cues(lines: list[str], is_vtt: bool, name: str) -> Iterator[_Cue]:
    timings = {number: timing for number, line in enumerate(lines) if (timing := _TIMING.match(line))}
    for number, line in enumerate(lines):
        if "-->" in line and number not in timings and re.match(r"\s*\d+:\d", line):
            raise InputError(
                f"{name}, line {number + 1}: these times cannot be read. Correct them in a subtitle editor."
            )
    if not timings and not is_vtt and "".join(lines).strip():
        raise InputError(f"{name} has no line of times such as 00:01:02,500 --> 00:01:04,000, so it is not subtitles")
    for (number, timing), following in zip(timings.items(), [*timings, len(lines)][1:], strict=True):
        stop = following
        if is_vtt:  # An empty line ends a cue. What follows is a note, a style, or the next cue's name.
            stop = next((each for each in range(number + 1, stop) if not without_line_end(lines[each])), stop)
        elif following < len(lines) and _CUE_NUMBER.fullmatch(lines[following - 1]):
            stop -= 1
        filled = [each for each in range(number + 1, stop) if lines[each].strip()]
        if filled:
            spoken = range(filled[0], filled[-1] + 1)
            text = "\n".join(without_line_end(lines[each]) for each in spoken)
            yield _Cue(_seconds(timing.groups()[:4]), _seconds(timing.groups()[4:]), spoken, text)


def _seconds(parts: tuple[str | None, ...]) -> float:
    hours, minutes, seconds, fraction = (part or "0" for part in parts)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _sentences(cues: list[_Cue]) -> Iterator[list[_Cue]]:
    """Groups the cues that one sentence runs through."""
    group: list[_Cue] = []
    for cue in cues:
        if group and (len(group) == _MOST_CUES_IN_A_SENTENCE or not _runs_on(group[-1], cue)):
            yield group
            group = []
        group.append(cue)
    if group:
        yield group


def _runs_on(cue: _Cue, following: _Cue) -> bool:
    spoken, next_spoken = (_TAG.sub("", each.text).strip() for each in (cue, following))
    if _SENTENCE_END.match(spoken[-8:]) or _NEW_SPEAKER.match(following.text):
        return False
    if not has_letters([spoken]) or not has_letters([next_spoken]):
        return False
    # Many subtitles leave out full stops, so a capital starts a sentence unless a comma comes before it.
    starts_sentence = next_spoken[0].isupper() and not spoken.endswith(",") and not re.match(r"I\b", next_spoken)
    has_inner_tags = any(_TAG.search(_framed(each.text)[1]) for each in (cue, following))
    return not starts_sentence and not has_inner_tags and -0.1 <= following.start - cue.end <= _LONGEST_PAUSE_SECONDS


def _framed(text: str) -> tuple[str, str, str]:
    """Returns the tags before a cue's words, the words, and the tags after. With tags among the words, all is words."""
    text = _STYLE_ACROSS_LINES.sub("\n", text)
    words = [part for part in _TAG.sub("\0", text).split("\0") if part]
    if len(words) != 1:
        return "", text, ""
    start = _TAG.sub(lambda tag: "\0" * len(tag[0]), text).index(words[0])
    return text[:start], words[0], text[start + len(words[0]) :]


def _translate(cues: list[_Cue], is_vtt: bool, document: Document) -> list[str]:
    frames = [_framed(cue.text) for cue in cues]
    segment: Segment = []
    for _, words, _ in frames:
        segment += [Mark(Role.POINT, None), " "] if segment else []
        segment += _segment(words, is_vtt)
    translated = document.translate(segment)
    if translated is None:
        return [cue.text for cue in cues]
    parts = (_escaped(each, is_vtt) if isinstance(each, str) else each.content or _CUE_END for each in translated)
    written = "".join(parts)
    # An empty line would end a cue.
    shares = ["\n".join(filter(None, map(str.strip, share.split("\n")))) for share in written.split(_CUE_END)]
    # A cue that is left without words goes on showing its neighbour's.
    shown = next(filter(None, shares))
    return [
        before + (shown := share or shown) + after for (before, _, after), share in zip(frames, shares, strict=True)
    ]


def _segment(text: str, is_vtt: bool) -> Segment:
    segment: Segment = []
    for line in text.split("\n"):
        if segment:
            segment += [Mark(Role.BREAK, "\n")] if _NEW_SPEAKER.match(line) else [Mark(Role.POINT, "\n"), " "]
        done = 0
        for tag in _TAG.finditer(line):
            role = Role.POINT if not tag[3] else Role.CLOSE if tag[2] else Role.OPEN
            segment += [line[done : tag.start()], Mark(role, tag[0], (tag[3] or "").lower())]
            done = tag.end()
        segment.append(line[done:])
    pieces = (html.unescape(piece) if is_vtt and isinstance(piece, str) else piece for piece in segment)
    return [part for piece in joined(pieces) for part in _with_signs_apart(piece)]


def _with_signs_apart(piece: str | Mark) -> Segment:
    """A speaker's dash and a song's notes are no part of the sentence."""
    if isinstance(piece, Mark):
        return [piece]
    parts = re.split(r"(\A[-–—] ?(?=\D)| ?[♪♫]+ ?)", piece)
    return [Mark(Role.BREAK, part) if index % 2 else part for index, part in enumerate(parts)]


def _escaped(text: str, is_vtt: bool) -> str:
    """SRT has no escapes, so what would be read as a tag or as times is changed to signs that look alike."""
    if is_vtt:
        return html.escape(text, quote=False)
    return re.sub(r"<(?=[/A-Za-z])", "‹", re.sub(r"-+ ?>", "→", text))
