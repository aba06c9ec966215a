"""The sentences of a corpus in one language, and the pairs that a `generate` step makes of them for a phase."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.data.run_data import DamagedDataError
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED, SentenceRules
from lrmt.jobs.languages.sentence_splitting import split_sentences
from lrmt.jobs.recipes.corpora import Corpus

_FOLDER = "generated"


def sentences_of(part: Part, language: str, rules: SentenceRules = NOTHING_LEARNED) -> Iterator[str]:
    """Yields the sentences of text in one language. It is stored by paragraphs, for the leak check to see."""
    for paragraph, _ in part.read():
        yield from split_sentences(paragraph, language, rules)


def stand_in_pairs(part: Part, corpus: Corpus) -> Iterator[Pair]:
    """Yields a corpus's pairs. In text that is still to be translated, each sentence stands for its own translation."""
    if corpus.language:
        return ((sentence, sentence) for sentence in sentences_of(part, corpus.language))
    return part.read()


def generated_file(phase_folder: Path, corpus: str) -> Path:
    """Returns the file of a corpus's pairs. Its columns are in the order of the corpus's `languages`."""
    return phase_folder / _FOLDER / f"{corpus}.tsv"


def save_generated(pairs: Iterable[Pair], path: Path) -> int:
    """Writes the pairs, with a record of their hash beside them, and returns their number."""
    count = 0
    with files.atomically(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        for first, second in pairs:
            file.write(f"{first}\t{second}\n")
            count += 1
    files.write_json(path.with_suffix(".json"), {"pairs": count, "sha256": files.file_hash(path)})
    return count


def open_generated(path: Path) -> Part:
    """Returns what `save_generated` wrote. Raises DamagedDataError if it has changed since."""
    try:
        part = Part(str(path), **files.read_json(path.with_suffix(".json")))
        if part.is_intact():
            return part
    except (FileNotFoundError, ValueError):
        pass
    raise DamagedDataError(f"the generated pairs in {path} are missing or damaged; submit the recipe again")
