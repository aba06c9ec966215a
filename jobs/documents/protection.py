"""Translating text so that its tags, placeholders, addresses and code come back whatever the model writes."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lrmt.jobs.documents.placeholders import find_placeholders, with_placeholders
from lrmt.jobs.documents.segments import Mark, Placeholder, Role, Segment, closing_marks, has_letters, joined, text_of
from lrmt.jobs.documents.stand_ins import MaskedText
from lrmt.jobs.documents.translated import TranslatedLine, TranslateLines


class TranslatedSegment(NamedTuple):
    segment: Segment
    line: TranslatedLine  # It shows the segment as text, with its confidence and flags.


def translate_protected(lines: Sequence[str], translate: TranslateLines) -> list[TranslatedLine]:
    """Translates plain lines. Those that hold nothing to protect go to `translate` as they are."""
    is_protected = [bool(find_placeholders(line)) for line in lines]
    if not any(is_protected):
        return translate(lines)
    plain = [line for line, protected in zip(lines, is_protected, strict=True) if not protected]
    marked: list[Segment] = [[line] for line, protected in zip(lines, is_protected, strict=True) if protected]
    plain_results = iter(translate(plain) if plain else [])
    marked_results = (each.line for each in translate_segments(marked, translate))
    return [next(marked_results if protected else plain_results) for protected in is_protected]


def translate_segments(segments: Sequence[Segment], translate: TranslateLines) -> list[TranslatedSegment]:
    """Returns each segment's translation, which has each of its marks once. No text goes to the model twice."""
    divided = [list(_parts(with_placeholders(segment))) for segment in segments]
    masked = [part for parts in divided for part in parts if isinstance(part, MaskedText)]
    lines: dict[str, TranslatedLine] = {}

    def translate_new(texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in lines]:
            lines.update(zip(new, translate(new), strict=True))

    translate_new(text for part in masked for text in (part.text, *part.phrases))
    tries = {part: part.second_try(lines[part.text]["translation"]) for part in masked}
    translate_new(tries.values())

    results = []
    for segment, parts in zip(segments, divided, strict=True):
        pieces: Segment = []
        whole = TranslatedLine(source=text_of(segment), translation="", confidence=1.0, flags=[], sentences=[])
        for part in parts:
            if not isinstance(part, MaskedText):
                pieces += part
                continue
            line = lines[tries[part]]
            restored, flags = part.restore(line, {phrase: lines[phrase]["translation"] for phrase in part.phrases})
            pieces += restored
            whole["confidence"] = min(whole["confidence"], line["confidence"])
            whole["flags"] = list(dict.fromkeys([*whole["flags"], *line["flags"], *flags]))
            whole["sentences"] += part.sentences(line)
        translated = joined(piece.content if isinstance(piece, Placeholder) else piece for piece in pieces)
        whole["translation"] = text_of(translated)
        results.append(TranslatedSegment(translated, whole))
    return results


def _parts(segment: Segment) -> Iterator[Segment | MaskedText]:
    """Cuts a segment at its breaks, into the stretches that are translated and the pieces that stay as they are."""
    stretch: Segment = []
    for piece in segment:
        if isinstance(piece, Mark) and piece.role is Role.BREAK:
            yield from _with_edges_apart(stretch)
            yield [piece]
            stretch = []
        else:
            stretch.append(piece)
    yield from _with_edges_apart(stretch)


def _with_edges_apart(stretch: Segment) -> list[Segment | MaskedText]:
    """Sets aside the spaces and tags that surround all the text, since their place is certain."""
    if not has_letters(stretch):
        return [stretch]
    partners = closing_marks(stretch)
    paired = {*partners, *partners.values()}
    middle = deque(stretch)
    before: Segment = []
    after: Segment = []

    def is_loose(piece: str | Mark) -> bool:
        return piece.isspace() if isinstance(piece, str) else piece.role is not Role.WORD and piece not in paired

    while True:
        first, last = middle[0], middle[-1]
        if is_loose(first):
            before.append(middle.popleft())
        elif is_loose(last):
            after.append(middle.pop())
        elif isinstance(first, Mark) and partners.get(first) is last:
            before.append(middle.popleft())
            after.append(middle.pop())
        else:
            break
    if isinstance(first, str):
        middle[0] = first.lstrip()
        before.append(first.removesuffix(first.lstrip()))
    if isinstance(last := middle[-1], str):
        middle[-1] = last.rstrip()
        after.append(last.removeprefix(last.rstrip()))
    return [before, MaskedText(list(middle)), after[::-1]]
