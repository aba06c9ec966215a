"""The pairs that a `generate` step makes for a phase, from text in one language."""

from collections.abc import Iterable
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.data.run_data import DamagedDataError

_FOLDER = "generated"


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
