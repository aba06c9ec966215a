"""The metrics by name. It imports nothing, so that listing scores stays quick."""

LABELS = {"chrf++": "chrF++", "bleu": "BLEU", "chrf": "chrF", "ter": "TER", "wer": "WER", "cer": "CER"}
BY_TASK = {"translation": ("chrf++", "bleu", "chrf", "ter"), "speech": ("wer", "cer")}  # the leading one first
LOWER_IS_BETTER = {"ter", "wer", "cer"}
