"""sacreBLEU's TER, with a bound on the time that one line can take."""

from typing import Any

from sacrebleu.metrics import TER
from sacrebleu.metrics.lib_ter import translation_edit_rate

from lrmt.jobs.scoring.names import TER_MAX_WORDS

UNSHIFTED_COLUMN = 2


class BoundedTER(TER):  # type: ignore[misc]
    """Tries no shifts on a very long line, since each of up to 1,000 candidates costs an alignment of the whole line.

    A line's statistics are its edits, its reference length, and 1 if it was scored without shifts.
    """

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict[str, Any]) -> list[float]:
        words, references = hypothesis.split(), ref_kwargs["ref_words"]
        length = sum(map(len, references)) / len(references)
        if max(map(len, [words, *references])) > TER_MAX_WORDS:
            return [min(_edit_distance(words, reference) for reference in references), length, 1]
        return [min(translation_edit_rate(words, reference)[0] for reference in references), length, 0]


def _edit_distance(words: list[str], reference: list[str]) -> int:
    import jiwer

    aligned = jiwer.process_words(" ".join(reference), " ".join(words))
    return aligned.substitutions + aligned.deletions + aligned.insertions
