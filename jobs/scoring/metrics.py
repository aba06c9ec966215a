"""Corpus-level scores from sacreBLEU, each with the signature that says how it was computed."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.utils import SACREBLEU_DIR

from lrmt.jobs.errors import InputError

METRICS = {"chrf++": partial(CHRF, word_order=2), "bleu": BLEU, "chrf": CHRF, "ter": TER}
LOWER_IS_BETTER = {"ter"}


class Measurement(NamedTuple):
    value: float
    signature: str


def scorer_for(metric: str, tokenizer: str = "13a", **options: Any) -> Any:
    """`tokenizer` is BLEU's alone."""
    return METRICS[metric](**options | ({"tokenize": tokenizer} if metric == "bleu" else {}))


def check_tokenizer(tokenizer: str) -> None:
    """sacreBLEU downloads flores200's model when it is first used, which must not be after a night's training."""
    try:
        scorer_for("bleu", tokenizer)
    except (OSError, SystemExit) as error:
        raise InputError(
            f"scoring.tokenizer: sacreBLEU cannot get its {tokenizer} model ({error}). Copy that from another machine into "
            f"{Path(SACREBLEU_DIR) / 'models'}, or choose 13a, whose scores are not comparable with spBLEU."
        ) from None


def measure(metric: str, hypotheses: Sequence[str], references: Sequence[str], tokenizer: str = "13a") -> Measurement:
    # sacreBLEU zips its inputs, so unequal lengths would give a score for part of the set.
    if not references or len(hypotheses) != len(references):
        raise ValueError(f"cannot score {len(hypotheses)} hypotheses against {len(references)} references")
    scorer = scorer_for(metric, tokenizer)
    value = scorer.corpus_score(list(hypotheses), [list(references)]).score
    return Measurement(value, str(scorer.get_signature()))
