"""Scoring any system's output."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.recipes.bleu_tokenizers import BLEU_TOKENIZERS
from lrmt.jobs.scoring.names import CHRF_METRICS, ERROR_RATES, LABELS, NFC_MARK, TER_BOUND_MARK, TER_BOUND_NOTE
from lrmt.jobs.tasks import TRANSLATION

if TYPE_CHECKING:
    from lrmt.jobs.scoring.metrics import Measurement

logger = logging.getLogger(__name__)


def score(
    hypotheses: str | Path,
    references: Sequence[str | Path],
    metrics: Sequence[str] = (),
    tokenizer: str = "auto",
    encoding: str = "utf-8",
    language: str | None = None,
    letters: str | None = None,
) -> list[dict[str, Any]]:
    """Scores a file of outputs against files of references, each with one sentence a line.

    The default metrics are chrF++, BLEU, chrF and TER. WER and CER follow the rules of `language`. They take
    `letters` to be the marks and symbols that it is spelt with, or without them learn those from the references.
    """
    from lrmt.jobs.languages.codes import require_known_language
    from lrmt.jobs.scoring.metrics import check_tokenizer, in_nfc, measure, mismatched

    for given, known in (*((metric, LABELS) for metric in metrics), (tokenizer, BLEU_TOKENIZERS)):
        if given not in known:
            raise InputError(f"there is no '{given}'. {suggest(given, known)}")
    if not references or isinstance(references, str | Path):
        raise InputError("give a list of one or more reference files")
    if language is not None:
        require_known_language(language)
    if letters is not None and not ERROR_RATES.intersection(metrics):
        logger.warning("Only WER and CER use --letters. To score transcripts, add --metric wer --metric cer.")
    check_tokenizer(tokenizer)
    texts = _aligned([hypotheses, *references], encoding)
    composed = [in_nfc(lines) for lines in texts]
    outputs, *reference_sets = composed
    # sacreBLEU itself would count the two forms of é as different, so the signature says when they were joined.
    mark = NFC_MARK if composed != texts else ""
    scores = []
    for metric in dict.fromkeys(metrics or TRANSLATION.metrics):
        if metric in ERROR_RATES:
            scores.append(_error_rate(metric, composed, language, letters))
            continue
        found = measure(metric, outputs, *reference_sets, tokenizer=tokenizer)
        if TER_BOUND_MARK in found.signature:
            logger.warning(TER_BOUND_NOTE)
        entry = _entry(metric, found, mark)
        if metric in CHRF_METRICS:
            entry["mismatched"] = mismatched(metric, outputs, *reference_sets)
        scores.append(entry)
    return scores


def _error_rate(metric: str, texts: list[list[str]], language: str | None, letters: str | None) -> dict[str, Any]:
    """`texts` holds the outputs and then the references. They get the repairs that a run's transcripts would get."""
    from lrmt.jobs.languages.letter_learning import learn_normaliser
    from lrmt.jobs.languages.orthography import rules_for
    from lrmt.jobs.scoring.metrics import measure

    repaired = texts
    if language:
        rules = rules_for(language)
        repaired = [rules.repair("look_alikes", lines) for lines in texts]
    mark = f"|orthography:{language}" if repaired != texts else ""
    outputs, *reference_sets = repaired
    normaliser = learn_normaliser(reference_sets[0], language, letters)
    found = measure(metric, outputs, *reference_sets, normaliser=normaliser)
    return _entry(metric, found, mark) | {"letters": normaliser.letters, "normaliser": normaliser.as_json()}


def _entry(metric: str, found: "Measurement", signature_mark: str) -> dict[str, Any]:
    low, high = found.interval()
    figures = {"value": found.value, "low": low, "high": high, "sentences": len(found.statistics)}
    return {"metric": metric, **figures, "signature": found.signature + signature_mark}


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
