"""The speech task."""


class SpeechTask:
    name = "speech"
    metrics: tuple[str, ...] = ("wer", "cer")
    default_export_format = "adapter"
