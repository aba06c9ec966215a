"""The translation task."""


class TranslationTask:
    name = "translation"
    metrics: tuple[str, ...] = ("chrf++", "bleu", "chrf", "ter")
    default_export_format = "merged"
