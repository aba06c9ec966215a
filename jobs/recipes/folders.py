"""Finds the train, dev and test files of a corpus that is a folder, as shared tasks publish them."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import format_suffix, is_local
from lrmt.jobs.languages.codes import related_subtags, three_letter_code
from lrmt.jobs.recipes.corpora import Corpus, Holdout
from lrmt.jobs.recipes.directions import Languages

logger = logging.getLogger(__name__)

# One of these words in a file's name says which set it holds.
_SET_WORDS = {
    "train": {"train", "training", "trainset"},
    "dev": {"dev", "development", "devset", "val", "valid", "validation"},
    "test": {"test", "testing", "testset", "tst"},
    "devtest": {"devtest"},
}
# These words do not say whether a file is a dev set or a test set.
_OTHER_HELD_OUT_WORDS = {"eval", "evaluation", "held", "heldout", "holdout", "tune", "tuning"}
_HELD_OUT_WORDS = _SET_WORDS["dev"] | _SET_WORDS["test"] | _SET_WORDS["devtest"] | _OTHER_HELD_OUT_WORDS
_NOT_SENTENCES_ENDINGS = {"ids", "docids", "idx", "xml", "json", "jsonl", "score", "scores", "meta", "metadata"}
_SIDE_ENDINGS = {"src", "tgt", "trg"}  # These are also the codes of small languages.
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


def expand_folders(corpora: Mapping[str, Corpus], default: Languages) -> dict[str, Corpus]:
    """Returns the corpora, with each folder NAME replaced by its files as NAME, NAME-dev and NAME-test.

    Only a folder that is trained on brings dev and test sets, and a set that its `holdout` draws is not brought.
    """
    expanded = {}
    for name, corpus in corpora.items():
        if not is_folder(corpus):
            expanded[name] = corpus
            continue
        languages = (corpus.languages or default).forward
        try:
            if corpus.language:
                raise InputError(f"{corpus.locations[0]} is a folder. Name the file that holds the text.")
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
    """Returns the name of the corpus that a folder's dev or test files become, or one language of a wide table."""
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
    lacking = []
    for role, drawn in zip(("dev", "test"), corpus.holdout.sizes, strict=True):
        whole = {"role": role, "holdout": Holdout(), "limit": None, "score": None, "top": None}
        if not drawn and (found := _files_of(role, corpus.model_copy(update=whole), languages)):
            sets[role] = found
        elif not drawn:
            lacking.append(role)
    _account_for_unused_sets(Path(corpus.locations[0]), lacking)
    return sets


def _account_for_unused_sets(folder: Path, lacking: Sequence[str]) -> None:
    """Warns of files and subfolders that look held out but are not read, or refuses them if a set is `lacking`."""
    known = [path for role in ("train", "dev", "test") for path in _paths_of(role, folder)]
    unused = [path for path in _entries(folder) if path not in known and _names_set(path, _HELD_OUT_WORDS)]
    if unused and lacking:
        raise InputError(
            f"{folder} has no {' or '.join(lacking)} file, but it has what may be held-out rows: {_listed(unused)}. "
            f"Put them in the folder itself with '{lacking[-1]}' in their names, or name each set's files."
        )
    if unused:
        logger.warning("%s: %s will not be read. To use them, add a corpus with `role: test`.", folder, _listed(unused))


def _paths_of(wanted: str, folder: Path) -> list[Path]:
    """Returns the files of one set. FLORES calls its public test set `devtest`."""
    words = _SET_WORDS.get(wanted, {wanted.lower()})
    paths = [path for path in _data_files(folder) if _names_set(path, words)]
    if wanted == "test" and not paths:
        return _paths_of("devtest", folder)
    return paths


def _files_of(wanted: str, corpus: Corpus, languages: Sequence[str]) -> Corpus | None:
    """Returns the corpus with one set's table or aligned files as its `from`, or None if the folder lacks that set."""
    folder = Path(corpus.locations[0])
    paths = _paths_of(wanted, folder)
    if not paths:
        return None
    if len(paths) == 1 and not _ending_with(paths, [*(corpus.columns or ()), *languages]):
        return corpus.model_copy(update={"locations": [str(paths[0])]})

    sides = [_ending_with(paths, [name]) for name in corpus.columns or languages]
    if len(paths) == 2 and not corpus.columns and sorted(map(len, sides)) == [0, 1]:
        # Publishers do not always use ISO's code for the smaller language.
        others = [path for path in paths if [path] not in sides and _may_hold_any_language(path)]
        sides = [side or others for side in sides]
    sides += [_ending_with(paths, [name]) for name in (corpus.score, corpus.holdout.group) if name]
    if len(sides) < 2 or any(len(side) != 1 for side in sides) or sides[0] == sides[1]:
        raise InputError(
            f"{folder} has no one table, or source file and target file, for its {wanted} set among: {_listed(paths)}. "
            "Set `columns` to the endings of the source file and the target file, or name each set's files."
        )
    return corpus.model_copy(update={"locations": [str(path) for (path,) in sides], "columns": None})


def _may_hold_any_language(path: Path) -> bool:
    """Returns False if the ending names one particular language, or facts about the sentences."""
    ending = _ending(path)
    return ending in _SIDE_ENDINGS or not (ending in _NOT_SENTENCES_ENDINGS or three_letter_code(ending))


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
    return [path for path in _entries(folder) if path.is_file()]


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not _NOT_DATA.search(path.name))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(path.name for path in paths[:_NAMES_SHOWN])
