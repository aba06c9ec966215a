"""Stops a check that would drop most of a corpus. The recipe or the file is then likelier to be wrong than the rows."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.cleaning import RowStatus, RowStatuses
from lrmt.jobs.data.diagnostics import ZAWGYI_EXPLANATION
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.scripts import expected_script, main_script, mostly_outside, script_name
from lrmt.jobs.recipes.corpora import Cleaning


def refuse_dropping_most(
    rows: Part,
    statuses: RowStatuses,
    lines: NDArray[np.int64],
    languages: Sequence[str],
    settings: Cleaning,
    findings: Findings,
) -> None:
    """Raises InputError if one check drops more than half of the rows, unless the recipe allows that.

    Duplicates lose no sentence, and a limit that the user has set is meant, so neither is questioned.
    """
    questioned = [RowStatus.WRONG_SCRIPT, RowStatus.UNTRANSLATED]
    if settings.max_characters == Cleaning().max_characters:
        questioned.append(RowStatus.TOO_LONG)
    for status in questioned:
        is_dropped = statuses == status
        count = int(np.count_nonzero(is_dropped))
        if settings.drop_most or 2 * count <= len(statuses):
            continue
        first = int(is_dropped.argmax())
        if status == RowStatus.UNTRANSLATED:
            cause, keeping = "are the same on both sides. Check `columns`.", "untranslated: false"
        elif status == RowStatus.TOO_LONG:
            cause = f"have over {settings.max_characters:,} characters. Divide them into sentences."
            keeping = "max_characters: N"
        elif 2 * findings.counts.get("zawgyi", 0) > count:
            cause, keeping = ZAWGYI_EXPLANATION, "wrong_script: false"
        else:
            example = next(islice(rows.read(), first, None))
            cause, keeping = _explain_script(example, languages), "wrong_script: false"
        raise InputError(
            f"{count:,} of its {len(statuses):,} rows, from line {lines[first]}, {cause} In a recipe, "
            f"`clean: {{{keeping}}}` keeps these rows, and `clean: {{drop_most: true}}` goes on without them."
        )


def _explain_script(example: Pair, languages: Sequence[str]) -> str:
    for text, language in zip(example, languages, strict=True):
        expected, found = expected_script(language), main_script(text)
        if expected and found and mostly_outside(JoinedSentences([text]), expected)[0]:
            return (
                f"are not in the {script_name(expected)} script, which {language} stands for. '{text[:40]}' is in "
                f"{script_name(found)} ({found}). Check the language's code, and `columns`."
            )
    return "are not in the script of its first rows. Name the script in the language's code, as in npi_Deva."
