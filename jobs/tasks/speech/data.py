"""How speech recognition checks, splits and compares its corpora."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import is_local
from lrmt.jobs.data.audio.manifests import read_groups
from lrmt.jobs.data.audio_splitter import find_heard_clips, settled_normaliser, write_audio_split
from lrmt.jobs.data.audio_survey import require_room_for_sound
from lrmt.jobs.data.lineage import Lineage
from lrmt.jobs.data.prepared import Part, PreparedCorpus, open_prepared
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.splitting import SplitWriter
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.data.validation import errors_under
from lrmt.jobs.languages.normalising import Normaliser, save_normaliser
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.tasks.protocol import TaskData, TestSets, TokenizerFit
from lrmt.jobs.tokenizers.alphabet import Alphabet

_LOCAL_GROUPS_CHECKED = 20
_UNKNOWN_CHARACTERS_SHOWN = 20


class SpeechData(TaskData):
    """Corpora of recordings with their transcripts."""

    @property
    def write_split(self) -> SplitWriter:
        return write_audio_split

    def check_corpus(self, recipe: Recipe, name: str, corpus: Corpus, fetcher: Fetcher) -> None:
        _require_recordings(name, corpus, fetcher)

    def check_test_set(self, name: str, corpus: Corpus, fetcher: Fetcher) -> None:
        _require_recordings(name, corpus, fetcher)

    def require_room(self, recipe: Recipe, fetcher: Fetcher) -> None:
        require_room_for_sound(recipe, fetcher)

    def check_tokenizer(self, recipe: Recipe, base: BaseModel) -> None:
        base.speech_family  # noqa: B018 - Finding the family refuses a model that is not for speech.

    def fit_tokenizer(
        self,
        recipe: Recipe,
        base: BaseModel,
        corpora: Mapping[str, PreparedCorpus],
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> TokenizerFit:
        """Every run keeps its normaliser, and a CTC head gets an alphabet. Other models can already spell anything."""
        normaliser = settled_normaliser(corpora)
        save_normaliser(normaliser, text_folder)
        if not base.speech_family.uses_alphabet:
            return TokenizerFit([], {}, [])
        trained = [corpora[name] for name in recipe.trained_corpora]
        alphabet = _alphabet_of([corpus.parts["train"] for corpus in trained if "train" in corpus.parts], normaliser)
        alphabet.save(text_folder)
        warnings = []
        for name, corpus in corpora.items():
            held_out = _alphabet_of(_held_out(corpus), normaliser)
            lacking = [each for each in held_out.letters if each not in alphabet.letters]
            if lacking:
                warnings.append(
                    f"{name}: held-out transcripts have characters that no training one has, "
                    f"so the model cannot write: {' '.join(lacking[:_UNKNOWN_CHARACTERS_SHOWN])}"
                )
        return TokenizerFit([], {}, warnings)

    def save_lineage(
        self,
        recipe: Recipe,
        corpora: Mapping[str, PreparedCorpus],
        inherited: Lineage,
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> None:
        """No run can build on a speech run, so there is nothing to pass on."""

    def read_test_sets(self, recipe: Recipe, given: Mapping[str, Corpus], fetcher: Fetcher) -> TestSets:
        prepared = prepare_corpora(recipe.model_copy(update={"corpora": given}), fetcher, write_audio_split)
        parts = {}
        notes = []
        for name, corpus in open_prepared(prepared).items():
            parts[name] = corpus.parts["test"]
            notes += [f"{name}: {warning}" for warning in corpus.report["warnings"]]
            for reason, count in corpus.dropped.items():
                notes.append(f"{name}: clips left out as {reason.replace('_', ' ')}: {count:,}.")
        return TestSets(parts, given, are_own=False, notes=notes)

    def find_seen_rows(
        self,
        recipe: Recipe,
        run_folder: Path,
        corpora: Mapping[str, PreparedCorpus],
        tests: TestSets,
        on_batch: Callable[[], None],
    ) -> dict[str, list[int]]:
        # A run's own test clips were kept apart from its training clips as far as its recipe asked.
        trained = [] if tests.are_own else [corpora[name].parts["train"] for name in recipe.trained_corpora]
        held_out = [part for corpus in corpora.values() for part in _held_out(corpus)]
        return find_heard_clips(tests.parts, trained, held_out)


def _held_out(corpus: PreparedCorpus) -> list[Part]:
    return [part for kind, part in corpus.parts.items() if kind != "train"]


def _alphabet_of(parts: Iterable[Part], normaliser: Normaliser) -> Alphabet:
    return Alphabet.of(normaliser.label(transcript) for part in parts for _, transcript in part.read())


def _require_recordings(name: str, corpus: Corpus, fetcher: Fetcher) -> None:
    """Raises InputError unless some of the corpus's first recordings are there. None is decoded."""
    with errors_under(f"corpora.{name}"):
        if is_local(corpus.locations[0]):
            groups = list(islice(read_groups(corpus, fetcher, []), _LOCAL_GROUPS_CHECKED))
        else:
            groups = list(islice(read_groups(corpus.model_copy(update={"limit": 2}), fetcher, []), 1))
    recordings = [group.shard or entry.audio for group in groups for entry in group.entries]
    if not recordings:
        raise InputError(f"corpora.{name}: {corpus.locations[0]} lists no recordings")
    if not any(map(_may_exist, recordings)):
        raise InputError(f"corpora.{name}: none of its recordings is there. The first would be {recordings[0]!r}.")


def _may_exist(recording: str | bytes) -> bool:
    """A recording is its own bytes, a URL, which is not tried, or a path."""
    if isinstance(recording, bytes) or not is_local(recording):
        return True
    return os.path.isfile(recording)  # noqa: PTH113 - pathlib's would raise on a name that is too long.
