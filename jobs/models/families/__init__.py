"""The registry of model families. A new family is one module in this package and one line in `FAMILIES`.

A family's module holds all that is known about it, and must be importable without torch or transformers, because
`submit` and `--dry-run` use it. It imports those libraries inside the methods that need them.
"""

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.families import m2m_100, marian, mbart, t5, wav2vec2, whisper
from lrmt.jobs.models.families.base import Family
from lrmt.jobs.models.families.speech_base import SpeechFamily
from lrmt.jobs.models.families.text_base import MAX_SOURCE_TOKENS, TextFamily
from lrmt.jobs.models.model_files import ModelFiles

__all__ = ["FAMILIES", "MAX_SOURCE_TOKENS", "find_family", "speech_family", "text_family"]

# Where several families recognise a model, the last one has it. So a special case goes below the general one.
FAMILIES: list[type[Family]] = [
    m2m_100.M2M100,
    mbart.MBart,
    marian.Marian,
    t5.T5,
    wav2vec2.Wav2Vec2,
    whisper.Whisper,
]


def find_family(files: ModelFiles) -> Family | None:
    """Returns the family that recognises this model, or None if none does."""
    for family in reversed(FAMILIES):
        if family.recognises(files):
            return family(files)
    return None


def text_family(files: ModelFiles) -> TextFamily:
    """Returns the model's family. Raises InputError if the model is not one that can translate."""
    family = find_family(files)
    if not isinstance(family, TextFamily):
        raise InputError(f"{_wrong_type(files)}; use one of {', '.join(_types_of(TextFamily))}, or set `task: speech`")
    return family


def speech_family(files: ModelFiles) -> SpeechFamily:
    """Returns the model's family. Raises InputError if the model is not one that can recognise speech."""
    family = find_family(files)
    if not isinstance(family, SpeechFamily):
        raise InputError(f"{_wrong_type(files)}; use {' or '.join(_types_of(SpeechFamily))}")
    return family


def _wrong_type(files: ModelFiles) -> str:
    return f"model.base: {files.name} is of type '{files.config.get('model_type')}'"


def _types_of(kind: type) -> list[str]:
    return list(dict.fromkeys(family.model_type for family in FAMILIES if issubclass(family, kind)))
