"""Signs that a file was saved or described wrongly. No row is changed or dropped for them."""

import re
from collections.abc import Sequence

import numpy as np

from lrmt.jobs.data.characters import Sentences, script_of
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.readers.reading import Batch
from lrmt.jobs.languages.builtin import share_resembling
from lrmt.jobs.recipes.corpora import Cleaning

_TRAIL = "[\x80-\xbf" + re.escape(bytes(range(0x80, 0xA0)).decode("cp1252", "ignore")) + "]"
# By the character that each starts with, which is quick to look for.
_GARBLED = {
    "mojibake": {
        **{lead: re.compile(lead + _TRAIL + r"(?<![»”’…])|" + lead + _TRAIL + r"\w") for lead in "ÂÃÄÅÆÉÊÐÑØÙ"},
        **{lead: re.compile(lead + _TRAIL + "{2}") for lead in "àáâ"},
        "\ufffd": re.compile("\ufffd"),
    },
    "lost_letters": {"?": re.compile(r"\?(?<![^\s\w?]\?)(?<![/=]\?)[a-zɛɔ]+\b(?!=)")},
}
_EXPLANATIONS = {
    "mojibake": "look like mojibake: UTF-8 that was once read as another encoding. Export the file again, as UTF-8.",
    "lost_letters": "have a ? inside a word, as when letters such as ɛ are saved in an encoding that lacks them. "
    "In Excel, save as CSV UTF-8.",
}
_ROWS_JUDGED = 400
_LEAST_SHARE = 0.25
_PLACES = ("first", "second")


def find_garbled_rows(batch: Batch, findings: Findings) -> None:
    joined, count = "\n".join(batch.sources + batch.targets), len(batch.lines)
    for reason, patterns in _GARBLED.items():
        present = (pattern for lead, pattern in patterns.items() if lead in joined)
        if starts := [found.start() for pattern in present for found in pattern.finditer(joined)]:
            ends = np.cumsum(np.fromiter(map(len, batch.sources + batch.targets), np.intp) + 1)
            garbled = np.bincount(ends.searchsorted(starts, "right") % count, minlength=count)
            findings.add(reason, *batch.where(garbled.tolist())[:3])


def explain_garbled_rows(findings: Findings) -> None:
    for reason, explanation in _EXPLANATIONS.items():
        if count := findings.counts.get(reason):
            findings.warnings.append(f"{count:,} rows, from line {findings.examples[reason][0]['line']}, {explanation}")


def judge_columns(batch: Batch, languages: Sequence[str], settings: Cleaning, findings: Findings) -> None:
    """From a corpus's first rows."""
    sides = batch.sources[:_ROWS_JUDGED], batch.targets[:_ROWS_JUDGED]
    for name, side in zip(("source", "target"), sides, strict=True):
        if len(side) > 2 and sum(not any(map(str.isalpha, text)) for text in side) > 0.9 * len(side):
            findings.warnings.append(f"the {name} column holds numbers such as '{side[0][:20]}'. Set `columns`.")
    if settings.check_columns and (sign := _sign_of_swapping(sides, findings.headings, languages)):
        findings.swapped = f"the columns look swapped: {sign}. Reverse `columns`, or the two files."
        findings.warnings.append(findings.swapped)


def _sign_of_swapping(sides: Sequence[list[str]], headings: Sequence[str], languages: Sequence[str]) -> str | None:
    """The text is asked first, since some published corpora have their headings the wrong way round."""
    fits = [(_fit(sides[own], languages[own]), _fit(sides[1 - own], languages[own])) for own in (0, 1)]
    for own, (here, there) in enumerate(fits):
        if there > max(_LEAST_SHARE, 2 * here):
            return f"{languages[own]} should be the {_PLACES[own]}, which has '{sides[own][0][:40]}'"
    if not headings or any(here > max(_LEAST_SHARE, 2 * there) for here, there in fits):
        return None
    named, wanted = (list(map(_language_named, labels)) for labels in (headings, languages))
    if any(one and one == other for one, other in zip(named, wanted, strict=True)):
        return None
    for own in (0, 1):
        if named[own] and named[own] == wanted[1 - own]:
            return f"{languages[own]} should be the {_PLACES[own]}, which is called '{headings[own][:40]}'"
    return None


def _language_named(label: str) -> str | None:
    """The ISO 639-3 code for a label such as Spanish, es or spa_Latn."""
    from iso639 import Lang, is_language  # slow to import

    word = re.split(r"[_-]", label.strip())[0]
    return next((Lang(each).pt3 for each in (word.lower(), word.title()) if is_language(each)), None)


def _fit(side: list[str], language: str) -> float:
    script = script_of(language)
    in_script = 1 - float(Sentences(side).mostly_outside(script).mean()) if script else 1.0
    resembling = share_resembling(side, language)
    return in_script if resembling is None else min(in_script, resembling)
