"""Looks for signs that a file was saved or described wrongly: garbled text, and the wrong columns.

They become warnings. No row is changed or dropped for them.
"""

import re
from collections.abc import Sequence

import numpy as np

from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.readers.reading import Batch
from lrmt.jobs.languages.builtin import share_resembling
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.codes import is_english, three_letter_code
from lrmt.jobs.languages.scripts import LATIN, expected_script, mostly_outside
from lrmt.jobs.recipes.corpora import Cleaning

# This matches a continuation byte of UTF-8, as Latin-1 or Windows-1252 would show it.
_CONTINUATION = "[\x80-\xbf" + re.escape(bytes(range(0x80, 0xA0)).decode("cp1252", "ignore")) + "]"
# Clean text has these after an accented letter too: «ÉTÉ», CAFÉ®, está…”, and Czech's váš….
_ORDINARY = "[’‘´”“»«…–—®™šžŠŽ]"


def _two_byte_mojibake(lead: str) -> re.Pattern[str]:
    """Matches a two-byte character that was read as an accented capital and one more character."""
    return re.compile(
        rf"{lead}(?:(?!{_ORDINARY}){_CONTINUATION}"
        # What follows the capital may be ordinary. It is not where the capital stands inside a lower-case word.
        rf"|(?<=[a-z].){_CONTINUATION}"
        # Nor is it where it runs on into a word, unless it is an apostrophe, which is a letter of Guarani and others.
        rf"|(?<![A-Z].)(?![’‘´]){_CONTINUATION}\w)"
    )


# The patterns of garbled text are listed by reason, then by their first character, which is quick to look for.
_GARBLED_TEXT = {
    "mojibake": {
        **{lead: _two_byte_mojibake(lead) for lead in "ÂÃÄÅÆÉÊÐÑØÙ"},
        # Three-byte characters.
        **{lead: re.compile(rf"{lead}(?!{_ORDINARY}{{2}}){_CONTINUATION}{{2}}") for lead in "àáâ"},
        "\ufffd": re.compile("\ufffd"),
    },
    # A question mark runs on into lower-case letters, and neither follows punctuation nor starts a URL's query.
    "lost_letters": {"?": re.compile(r"\?(?<![^\s\w?]\?)(?<![/=]\?)[a-zɛɔ]+\b(?!=)")},
}
_QUESTION_MARKS = "?؟？፧՞\u037e"
ZAWGYI_EXPLANATION = (
    "are Burmese in Zawgyi, not Unicode. The two look alike in their own fonts, but a model reads them as different "
    "text. Convert the file to Unicode with a Zawgyi converter."
)
_EXPLANATIONS = {
    "mojibake": "look like mojibake: UTF-8 that was once read as another encoding. Export the file again, as UTF-8.",
    "lost_letters": "have a ? inside a word. If your language spells with ?, as for a glottal stop, nothing is wrong. "
    "Otherwise letters such as ɛ were saved in an encoding that lacks them. In Excel, save as CSV UTF-8.",
    "zawgyi": ZAWGYI_EXPLANATION,
}
_ROWS_JUDGED = 400
_SHARE_THAT_SHOWS_NUMBERS = 0.9
_LEAST_RESEMBLANCE = 0.25
_ORDINALS = ("first", "second")


def find_garbled_rows(batch: Batch, findings: Findings) -> None:
    """Adds the batch's rows that have mojibake or lost letters to `findings`."""
    cells = batch.sources + batch.targets
    joined = "\n".join(cells)
    row_count = len(batch.lines)
    for reason, patterns in _GARBLED_TEXT.items():
        possible = [pattern for lead, pattern in patterns.items() if lead in joined]
        positions = [found.start() for pattern in possible for found in pattern.finditer(joined)]
        if positions:
            cell_ends = np.cumsum(np.fromiter(map(len, cells), np.intp) + 1)
            is_garbled = np.zeros(row_count, bool)
            for cell in np.unique(cell_ends.searchsorted(positions, "right")).tolist():
                other_side = cells[(cell + row_count) % len(cells)]
                if reason != "lost_letters" or _has_spare_question_marks(cells[cell], other_side):
                    is_garbled[cell % row_count] = True
            garbled = batch.where(is_garbled.tolist())
            findings.add(reason, garbled.lines, garbled.sources, garbled.targets)


def explain_garbled_rows(findings: Findings) -> None:
    """Adds a warning for each kind of garbled text that was found. Call it once the whole corpus has been read."""
    for reason, explanation in _EXPLANATIONS.items():
        if count := findings.counts.get(reason):
            findings.warnings.append(f"{count:,} rows, from line {findings.examples[reason][0]['line']}, {explanation}")


def judge_columns(batch: Batch, languages: Sequence[str], settings: Cleaning, findings: Findings) -> None:
    """Adds a warning to `findings` if a corpus's first batch shows a column of numbers, or swapped columns."""
    sides = batch.sources[:_ROWS_JUDGED], batch.targets[:_ROWS_JUDGED]
    for name, side in zip(("source", "target"), sides, strict=True):
        without_letters = [text for text in side if not any(map(str.isalpha, text))]
        if len(side) > 2 and len(without_letters) > _SHARE_THAT_SHOWS_NUMBERS * len(side):
            findings.warnings.append(f"the {name} column holds numbers such as '{side[0][:20]}'. Set `columns`.")
    if (
        settings.check_columns
        and languages[0] != languages[1]
        and (sign := _sign_of_swapping(sides, findings.headings, languages))
    ):
        findings.swapped = f"the columns look swapped: {sign}. Reverse `columns`, or the two files."
        findings.warnings.append(findings.swapped)


def _has_spare_question_marks(text: str, translation: str) -> bool:
    """Tells whether a text has more question marks than questions. A real one may merely lack the space after it."""
    questions = max(text.count("¿"), sum(map(translation.count, _QUESTION_MARKS)))
    return text.count("?") > questions


def _sign_of_swapping(sides: Sequence[list[str]], headings: Sequence[str], languages: Sequence[str]) -> str | None:
    """Returns what shows that the columns are swapped, or None.

    The text counts for more than the headings, since some published corpora have their headings the wrong way round.
    """
    text_confirms_order = False
    for own, other in ((0, 1), (1, 0)):
        in_own_column = _resemblance(sides[own], languages[own])
        in_other_column = _resemblance(sides[other], languages[own])
        # A column in neither language's script shows a wrong code, which reversing the columns would not mend.
        suits_a_language = any(_share_in_script(sides[own], each) > _LEAST_RESEMBLANCE for each in languages)
        if suits_a_language and _is_clearly_more(in_other_column, in_own_column):
            return f"{languages[own]} should be the {_ORDINALS[own]}, which has '{sides[own][0][:40]}'"
        if _is_clearly_more(in_own_column, in_other_column):
            text_confirms_order = True
    if text_confirms_order or not headings:
        return None

    named = [three_letter_code(heading) for heading in headings]
    expected = [three_letter_code(language) for language in languages]
    if any(code and code == expected_code for code, expected_code in zip(named, expected, strict=True)):
        return None
    for own, other in ((0, 1), (1, 0)):
        if named[own] and named[own] == expected[other]:
            return f"{languages[own]} should be the {_ORDINALS[own]}, which is called '{headings[own][:40]}'"
    return None


def _is_clearly_more(resemblance: float, other: float) -> bool:
    return resemblance > max(_LEAST_RESEMBLANCE, 2 * other)


def _share_in_script(side: list[str], language: str) -> float:
    """Returns the share of the sentences that are in the language's script, which is 1 if that is unknown."""
    script = expected_script(language) or (LATIN if is_english(language) else None)
    if not script:
        return 1.0
    return 1 - float(mostly_outside(JoinedSentences(side), script).mean())


def _resemblance(side: list[str], language: str) -> float:
    """Returns the share of the sentences that could be in the language, by their script and by its telltale words."""
    share = _share_in_script(side, language)
    with_telltales = share_resembling(side, language)
    return share if with_telltales is None else min(share, with_telltales)
