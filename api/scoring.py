"""Scoring any system's output."""

import logging
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.recipes.bleu_tokenizers import BLEU_TOKENIZERS
from lrmt.jobs.scoring.names import LABELS, TER_BOUND_MARK, TER_BOUND_NOTE
from lrmt.jobs.tasks import TRANSLATION

logger = logging.getLogger(__name__)


def score(
    hypotheses: str | Path,
    references: Sequence[str | Path],
    metrics: Sequence[str] = (),
    tokenizer: str = "13a",
    encoding: str = "utf-8",
) -> list[dict[str, Any]]:
    """Scores a file of outputs against files of references, each with one sentence a line.

    The default metrics are chrF++, BLEU, chrF and TER.
    """
    from lrmt.jobs.scoring.metrics import check_tokenizer, measure

    for given, known in (*((metric, LABELS) for metric in metrics), (tokenizer, BLEU_TOKENIZERS)):
        if given not in known:
            raise InputError(f"there is no '{given}'. {suggest(given, known)}")
    if not references or isinstance(references, str | Path):
        raise InputError("give a list of one or more reference files")
    check_tokenizer(tokenizer)
    texts = _aligned([hypotheses, *references], encoding)
    composed = [[unicodedata.normalize("NFC", line) for line in lines] for lines in texts]
    outputs, *reference_sets = composed
    # sacreBLEU itself would count the two forms of é as different, so the signature says when they were joined.
    mark = "|unicode:NFC" if composed != texts else ""
    scores = []
    for metric in dict.fromkeys(metrics or TRANSLATION.metrics):
        found = measure(metric, outputs, *reference_sets, tokenizer=tokenizer)
        if TER_BOUND_MARK in found.signature:
            logger.warning(TER_BOUND_NOTE)
        low, high = found.interval()
        figures = {"value": found.value, "low": low, "high": high, "sentences": len(outputs)}
        scores.append({"metric": metric, **figures, "signature": found.signature + mark})
    return scores


def _aligned(paths: Sequence[str | Path], encoding: str) -> list[list[str]]:
    """Returns each file's lines up to the last reference, blank ones included. Raises InputError if they differ."""
    from lrmt.api.inputs import read_lines

    texts = [[line.strip() for line in read_lines(path, encoding)] for path in paths]
    filled = [max((number for number, line in enumerate(lines, 1) if line), default=0) for lines in texts]
    if not (length := max(filled[1:])):
        raise InputError(f"{paths[1]} holds no reference")
    if filled[0] > length or min(map(len, texts)) < length:
        counts = [
            f"{path} has {count if count >= length else len(lines)}"
            for path, count, lines in zip(paths, filled, texts, strict=True)
        ]
        raise InputError(f"{counts[0]} lines but {' and '.join(counts[1:])}. They need the same number.")
    return [lines[:length] for lines in texts]
