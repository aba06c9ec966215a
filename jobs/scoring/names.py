"""The metrics by name, and their limits. It imports no library, so that listing scores stays quick."""

from collections.abc import Iterable, Mapping
from typing import Any

LABELS = {"chrf++": "chrF++", "bleu": "BLEU", "chrf": "chrF", "ter": "TER", "wer": "WER", "cer": "CER"}
CHRF_METRICS = ("chrf++", "chrf")  # Each of these has a mismatched figure beside it.
ERROR_RATES = {"wer", "cer"}  # These compare normalised transcripts.
LOWER_IS_BETTER = {"ter", "wer", "cer"}
SIGNIFICANT_BELOW = 0.05  # A difference with a lower p-value is taken to be more than chance.

TER_MAX_WORDS = 256  # No output is longer at the default `decoding.max_tokens`.
TER_BOUND_MARK = f"|maxshiftwords:{TER_MAX_WORDS}"  # It ends the signature of a score that the bound touched.
TER_BOUND_NOTE = (
    f"TER tried no shifts on lines of more than {TER_MAX_WORDS} words, where that is very slow, so it can differ from "
    "sacreBLEU's. For the usual TER, give one sentence a line."
)

NFC_MARK = "|unicode:NFC"  # It is in the signature of a score whose text had to be put into NFC.

MIN_INTERVAL_ROWS = 8  # Resampling fewer rows gives an interval that is far too narrow.
NO_INTERVAL_NOTE = (
    f"A score has no interval if it has fewer than {MIN_INTERVAL_ROWS} rows, or if resampling them hardly moves it."
)


def signature_marks(scores: Iterable[Mapping[str, Any]]) -> dict[tuple[str, str], str]:
    """Returns the mark to print beside the scores of each (metric, signature).

    The mark is a number in brackets if the metric was computed in several ways, and is otherwise empty.
    """
    used = dict.fromkeys((score["metric"], score["signature"]) for score in scores)
    marks = {}
    for metric, signature in used:
        signatures = [other for other_metric, other in used if other_metric == metric]
        marks[metric, signature] = f" ({signatures.index(signature) + 1})" if len(signatures) > 1 else ""
    return marks
