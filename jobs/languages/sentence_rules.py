"""What a run has learned about where one language's sentences end, and the file in which its checkpoints carry that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from lrmt.jobs.core import files

SENTENCE_RULES_FILE = "sentence_rules.json"


@dataclass(frozen=True)
class SentenceRules:
    """The habits of one corpus. With the defaults, only the rules that hold for every language apply.

    Attributes:
        full_stops: The marks that end many of its sentences, such as `.`, or a `/` that is typed for a danda.
        letters: Those of `?` and `!` that it spells words with.
        abbreviations: Words, each with its mark, after which a sentence goes on, such as `Opan.`. A `#` stands
            for a number of one or two digits.
        final_words: Words that look like abbreviations or Tibetan connectives, and yet end sentences.
        lower_case_starts: Whether its sentences may begin with a lower-case letter.
    """

    full_stops: tuple[str, ...] = ()
    letters: tuple[str, ...] = ()
    abbreviations: tuple[str, ...] = ()
    final_words: tuple[str, ...] = ()
    lower_case_starts: bool = False


NOTHING_LEARNED = SentenceRules()


def save_sentence_rules(by_language: Mapping[str, SentenceRules], folder: Path) -> None:
    """Writes the rules into a run's text folder."""
    files.write_json(folder / SENTENCE_RULES_FILE, {code: asdict(rules) for code, rules in by_language.items()})


def load_sentence_rules(folder: Path, language: str) -> SentenceRules:
    """Returns the rules that a checkpoint holds for a language. The checkpoints of older runs hold none."""
    if not (folder / SENTENCE_RULES_FILE).exists():
        return NOTHING_LEARNED
    saved = files.read_json(folder / SENTENCE_RULES_FILE).get(language, {})
    return SentenceRules(
        full_stops=tuple(saved.get("full_stops", ())),
        letters=tuple(saved.get("letters", ())),
        abbreviations=tuple(saved.get("abbreviations", ())),
        final_words=tuple(saved.get("final_words", ())),
        lower_case_starts=saved.get("lower_case_starts", False),
    )
