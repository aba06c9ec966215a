"""What `export` may do to make a model smaller, and the formats that allow it. It imports no torch."""

from typing import NamedTuple

from lrmt.jobs.core.errors import InputError

_INT8_FORMATS = ("ctranslate2", "argos")
# An adapter is loaded onto its base model, which has the whole vocabulary.
_TRIMMED_FORMATS = ("merged", "ctranslate2", "argos")


class ExportOptions(NamedTuple):
    """The choices that go with a format."""

    int8: bool = False
    trim_vocabulary: bool = False
    # The number of rows of each test set that the export is scored on. With None, a time limit decides.
    score_rows: int | None = None

    def check(self, kind: str) -> None:
        """Raises InputError unless the format `kind` can be written with these options."""
        if self.int8 and kind not in _INT8_FORMATS:
            raise InputError(f"--int8 goes with --format {' or '.join(_INT8_FORMATS)}, and not with {kind}")
        if self.trim_vocabulary and kind not in _TRIMMED_FORMATS:
            raise InputError(
                f"--trim-vocabulary goes with --format {' or '.join(_TRIMMED_FORMATS)}, and not with {kind}"
            )
        if self.score_rows is not None and self.score_rows < 0:
            raise InputError("--score-rows cannot be negative")


DEFAULT_OPTIONS = ExportOptions()
