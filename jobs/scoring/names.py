"""The metrics by name, and their limits. It imports no library, so that listing scores stays quick."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

LABELS = {"chrf++": "chrF++", "bleu": "BLEU", "chrf": "chrF", "ter": "TER", "wer": "WER", "cer": "CER"}
BY_TASK = {"translation": ("chrf++", "bleu", "chrf", "ter"), "speech": ("wer", "cer")}  # the leading one first
LOWER_IS_BETTER = {"ter", "wer", "cer"}
Tokenizer = Literal["13a", "intl", "char", "zh", "none", "flores200"]  # sacreBLEU's, for BLEU
TOKENIZERS: tuple[str, ...] = get_args(Tokenizer)

TER_MAX_WORDS = 256  # No output is longer at the default `decoding.max_tokens`.
TER_BOUND_MARK = f"|maxshiftwords:{TER_MAX_WORDS}"  # It ends the signature of a score that the bound touched.
TER_BOUND_NOTE = (
    f"TER tried no shifts on lines of more than {TER_MAX_WORDS} words, where that is very slow, so it can differ from "
    "sacreBLEU's. For the usual TER, give one sentence a line."
)

MIN_INTERVAL_ROWS = 8  # Resampling fewer rows gives an interval that is far too narrow.
NO_INTERVAL_NOTE = (
    f"A score has no interval if it has fewer than {MIN_INTERVAL_ROWS} rows, or if resampling them hardly moves it."
)


def signature_marks(scores: Iterable[Mapping[str, Any]]) -> dict[tuple[str, str], str]:
    """By (metric, signature): a number in brackets where a metric was computed in several ways, else nothing."""
    used = dict.fromkeys((score["metric"], score["signature"]) for score in scores)
    ways = {metric: [signature for each, signature in used if each == metric] for metric in LABELS}
    return {(name, way): f" ({ways[name].index(way) + 1})" * (len(ways[name]) > 1) for name, way in used}
