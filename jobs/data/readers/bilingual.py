"""What PO and XLIFF share: each unit is a source and a target, and some targets are marked as unfinished."""

from typing import NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec
from lrmt.jobs.data.readers.headings import column_key
from lrmt.jobs.languages.codes import language_subtag, normalised_tag, three_letter_code

_SIDE_NAMES = (("source", "msgid", "1"), ("target", "msgstr", "2"))


class Languages(NamedTuple):
    """The tags that a file gives its two sides. A tag is empty where the file does not say."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source or 'source'},{self.target or 'target'}"


def side_order(languages: Languages, spec: ColumnSpec, location: object) -> tuple[int, int] | None:
    """Returns (0, 1), or (1, 0) if `spec` asks for the target first, or None if it asks for other languages."""
    if spec.extras:
        raise InputError(f"{location} has only a source and a target, and so no column '{spec.extras[0]}'")
    for order in ((0, 1), (1, 0)):
        if all(_names_side(name, side, languages) for name, side in zip(spec.pair or (), order, strict=False)):
            spec.headings[:] = [languages[side] or _SIDE_NAMES[side][0] for side in order]
            return order
    return None


def warn_of_unfinished(lines: list[int], mark: str, spec: ColumnSpec, location: object) -> None:
    """Tells the user of the translations that were left out, if there were any."""
    if lines:
        spec.warnings.append(
            f"{location}: translations that are marked {mark} were left out ({len(lines):,}, from line {lines[0]})."
        )


def _names_side(name: str, side: int, languages: Languages) -> bool:
    """A side is named by its role or by its language. `sw`, `swa` and `Swahili` all stand for `sw-KE`."""
    name = column_key(name)
    tag = languages[side]
    if name in _SIDE_NAMES[side] or normalised_tag(name) == normalised_tag(tag):
        return True
    if name in _SIDE_NAMES[1 - side] or name != language_subtag(name):
        return False
    code = three_letter_code(name)
    return name == language_subtag(tag) or bool(code and code == three_letter_code(tag))
