"""The metrics by name. It imports no library, so that listing scores stays quick."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

LABELS = {"chrf++": "chrF++", "bleu": "BLEU", "chrf": "chrF", "ter": "TER", "wer": "WER", "cer": "CER"}
BY_TASK = {"translation": ("chrf++", "bleu", "chrf", "ter"), "speech": ("wer", "cer")}  # the leading one first
LOWER_IS_BETTER = {"ter", "wer", "cer"}
Tokenizer = Literal["13a", "intl", "char", "zh", "none", "flores200"]  # sacreBLEU's, for BLEU
TOKENIZERS: tuple[str, ...] = get_args(Tokenizer)


def signature_marks(scores: Iterable[Mapping[str, Any]]) -> dict[tuple[str, str], str]:
    """By (metric, signature): a number in brackets where a metric was computed in several ways, else nothing."""
    used = dict.fromkeys((score["metric"], score["signature"]) for score in scores)
    ways = {metric: [signature for each, signature in used if each == metric] for metric in LABELS}
    return {(name, way): f" ({ways[name].index(way) + 1})" * (len(ways[name]) > 1) for name, way in used}
