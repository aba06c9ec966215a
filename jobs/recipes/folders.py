"""Finds the train, dev and test files of a corpus that is a folder, as shared tasks publish them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import format_suffix, is_local
from lrmt.jobs.languages.codes import related_subtags
from lrmt.jobs.recipes.corpora import Corpus, Holdout

# One of these words in a file's name says which set it holds.
_SET_WORDS = {
    "train": {"train", "training"},
    "dev": {"dev", "val", "valid", "validation"},
    "test": {"test"},
}
_NOT_DATA = re.compile(r"^[.~]|(~|\.bak|\.md|\.log|\.py|\.sh|\.ya?ml)$", re.IGNORECASE)  # such as an editor's copies
_NAMES_SHOWN = 12
_LONGEST_NAME = 60  # A recipe allows no longer name for a corpus.


def is_folder(corpus: Corpus) -> bool:
    """Returns whether the corpus's `from` is one folder of this machine."""
    location, *others = corpus.locations
    try:
        return not others and is_local(location) and Path(location).is_dir()
    except OSError:  # Reading it will say what is wrong.
        return False


def expand_folders(corpora: Mapping[str, Corpus], languages: Sequence[str]) -> dict[str, Corpus]:
    """Returns the corpora, with each folder NAME replaced by its files as NAME, NAME-dev and NAME-test.

    Only a folder that is trained on brings dev and test sets, and a set that its `holdout` draws is not brought.
    """
    expanded = {}
    for name, corpus in corpora.items():
        if not is_folder(corpus):
            expanded[name] = corpus
            continue
        try:
            expanded[name] = own_files(corpus, languages)
            for role, published in _published_sets(corpus, languages).items():
                new_name = name_of_set(name, role)
                if new_name in corpora or new_name in expanded:
                    raise InputError(f"its {role} set would be called '{new_name}', and that name is taken")
                expanded[new_name] = published
        except InputError as error:
            raise InputError(f"corpora.{name}: {error}") from None
    return expanded


def name_of_set(name: str, role: str) -> str:
    """Returns the name of the corpus that a folder's dev or test files become."""
    return f"{name[: _LONGEST_NAME - len(role) - 1]}-{role}"


def own_files(corpus: Corpus, languages: Sequence[str] = ()) -> Corpus:
    """Returns a folder's corpus with the files of its `split`, or else of its role, in place of the folder."""
    wanted = _own_set(corpus)
    found = _files_of(wanted, corpus, languages)
    if not found:
        folder = Path(corpus.locations[0])
        raise InputError(
            f"{folder} is a folder with no {wanted} file, such as {wanted}.tsv, or {wanted}.es beside {wanted}.hch. "
            f"Name the files to read. It has: {_listed(_data_files(folder)) or 'none'}"
        )
    return found


def _own_set(corpus: Corpus) -> str:
    return corpus.role if corpus.split == "train" else corpus.split


def _published_sets(corpus: Corpus, languages: Sequence[str]) -> dict[str, Corpus]:
    """They are read whole, so the settings that choose among the training rows do not apply to them."""
    if corpus.role != "train" or _own_set(corpus) != "train":
        return {}
    sets = {}
    for role, drawn in zip(("dev", "test"), corpus.holdout.sizes, strict=True):
        whole = {"role": role, "holdout": Holdout(), "limit": None, "score": None, "top": None}
        if not drawn and (found := _files_of(role, corpus.model_copy(update=whole), languages)):
            sets[role] = found
    return sets


def _files_of(wanted: str, corpus: Corpus, languages: Sequence[str]) -> Corpus | None:
    """Returns the corpus with one set's table or aligned files as its `from`, or None if the folder lacks that set."""
    folder = Path(corpus.locations[0])
    words = _SET_WORDS.get(wanted, {wanted.lower()})
    paths = [path for path in _data_files(folder) if _names_set(path, words)]
    if not paths:
        return None
    if len(paths) == 1 and not _ending_with(paths, [*(corpus.columns or ()), *languages]):
        return corpus.model_copy(update={"locations": [str(paths[0])]})

    sides = [_ending_with(paths, [name]) for name in corpus.columns or languages]
    if len(paths) == 2 and not corpus.columns and sorted(map(len, sides)) == [0, 1]:
        # Publishers do not always use ISO's code for the smaller language.
        others = [path for path in paths if [path] not in sides]
        sides = [side or others for side in sides]
    sides += [_ending_with(paths, [name]) for name in (corpus.score, corpus.holdout.group) if name]
    if len(sides) < 2 or any(len(side) != 1 for side in sides) or sides[0] == sides[1]:
        raise InputError(
            f"{folder} has no one table, or source file and target file, for its {wanted} set among: {_listed(paths)}. "
            "Set `columns` to the endings of the source file and the target file, or name each set's files."
        )
    return corpus.model_copy(update={"locations": [str(path) for (path,) in sides], "columns": None})


def _names_set(path: Path, words: set[str]) -> bool:
    """The ending is left out, because `dev` and `val` are also languages' codes."""
    parts = re.split(r"[\W\d_]+", path.name.lower().rpartition(_ending(path))[0] if _ending(path) else path.name)
    if any(part in each for part in parts for each in _SET_WORDS.values()):
        return not words.isdisjoint(parts)
    return not words.isdisjoint([*parts, _ending(path)])


def _ending_with(paths: Sequence[Path], names: Sequence[str]) -> list[Path]:
    """Returns the files that end in one of the names, or else in another code of the same language."""
    exact = [path for path in paths if _ending(path) in [name.lower() for name in names]]
    codes = {code for name in names for code in related_subtags(name) if code}
    return exact or [path for path in paths if _ending(path).partition("_")[0] in codes]


def _ending(path: Path) -> str:
    """Returns `es` for train.es, train.es.gz and train.es.txt alike."""
    name = path.name.lower()
    suffix = format_suffix(name)
    if suffix == ".txt":
        suffix = format_suffix(name.rpartition(".txt")[0]) or suffix
    return suffix.removeprefix(".")


def _data_files(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.is_file() and not _NOT_DATA.search(path.name))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(path.name for path in paths[:_NAMES_SHOWN])
