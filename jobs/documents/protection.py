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
    memory = _Memory(translate)
    attempts = _best_attempts([part for parts in divided for part in parts if isinstance(part, MaskedText)], memory)
    results = []
    for segment, parts in zip(segments, divided, strict=True):
        pieces: Segment = []
        whole = TranslatedLine(source=text_of(segment), translation="", confidence=1.0, flags=[], sentences=[])
        for part in parts:
            if not isinstance(part, MaskedText):
                pieces += part
                continue
            masked, line = attempts[part]
            restored, flags = masked.restore(line, {phrase: memory.translation(phrase) for phrase in masked.phrases})
            pieces += restored
            whole["confidence"] = min(whole["confidence"], line["confidence"])
            whole["flags"] = list(dict.fromkeys([*whole["flags"], *line["flags"], *flags]))
            whole["sentences"] += masked.sentences(line)
        translated = joined(piece.content if isinstance(piece, Placeholder) else piece for piece in pieces)
        whole["translation"] = text_of(translated)
        results.append(TranslatedSegment(translated, whole))
    return results


class _Memory:
    """What the model has translated so far."""

    def __init__(self, translate: TranslateLines) -> None:
        self.lines: dict[str, TranslatedLine] = {}
        self._translate = translate

    def add(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self.lines]:
            self.lines.update(zip(new, self._translate(new), strict=True))

    def translation(self, text: str) -> str:
        return self.lines[text]["translation"]


def _best_attempts(parts: list[MaskedText], memory: _Memory) -> dict[MaskedText, tuple[MaskedText, TranslatedLine]]:
    """Translates each part up to three times: with names for stand-ins, with numbers, and without those still lost.

    The last time matters because a model that cannot copy a stand-in writes some other word for it.
    """

    def lost(masked: MaskedText) -> set[str]:
        return masked.lost_in(memory.translation(masked.text))

    memory.add(text for part in parts for text in (part.text, *part.phrases))
    with_numbers = {part: MaskedText(part.segment, only_numbers=True) for part in parts if lost(part)}
    memory.add(masked.text for masked in with_numbers.values())
    chosen = {part: min(part, with_numbers.get(part, part), key=lambda each: len(lost(each))) for part in parts}
    texts = {part: masked.without(lost(masked)) for part, masked in chosen.items()}
    memory.add(text for part, masked in chosen.items() for text in (texts[part], *masked.phrases))
    return {part: (masked, memory.lines[texts[part]]) for part, masked in chosen.items()}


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
