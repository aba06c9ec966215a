"""The metrics by name. It imports no library, so that listing scores stays quick."""

from typing import Literal, get_args

LABELS = {"chrf++": "chrF++", "bleu": "BLEU", "chrf": "chrF", "ter": "TER", "wer": "WER", "cer": "CER"}
BY_TASK = {"translation": ("chrf++", "bleu", "chrf", "ter"), "speech": ("wer", "cer")}  # the leading one first
LOWER_IS_BETTER = {"ter", "wer", "cer"}
Tokenizer = Literal["13a", "intl", "char", "zh", "none", "flores200"]  # sacreBLEU's, for BLEU
TOKENIZERS: tuple[str, ...] = get_args(Tokenizer)
