"""Which words a model has met in training."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import regex
from xxhash import xxh3_64_intdigest

from lrmt.jobs.core import files
from lrmt.jobs.languages.scripts import split_unspaced
from lrmt.jobs.models.run_vocabulary import words_trained_on
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.licences import first_model
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

# A code such as X1, which stands in for a placeholder, is not a word.
_WORD = regex.compile(r"(?<![\p{L}\p{M}])\p{L}[\p{L}\p{M}]*+(?<!X(?=\d))")
_FILE = "words.npy"


class SeenWords:
    """The words of a run's training rows. They are listed once, and their hashes are kept in `cache`."""

    def __init__(self, model: TrainedModel, tokenizer: TextTokenizer, cache: Path) -> None:
        folder = cache / "models" / f"{model.run}.words{len(model.recipe.phases)}"
        if not folder.exists():
            hashes = np.unique(_hashes(chain.from_iterable(map(_words, words_trained_on(model)))))
            with files.atomically(folder) as draft:
                draft.mkdir()
                np.save(draft / _FILE, hashes)
        os.utime(folder)  # `prune` leaves a cache that was used recently.
        self._hashes: np.ndarray = np.load(folder / _FILE)
        self._pretrained_tokenizer = None if first_model(model.recipe.model).scratch else tokenizer

    def has_unseen_word(self, sentence: str) -> bool:
        """Without any rows to go by, as for a run that only scores its base model, no word counts as unseen."""
        words = _words(sentence)
        if not words or not len(self._hashes):
            return False
        hashes = _hashes(words)
        is_seen = self._hashes.take(self._hashes.searchsorted(hashes), mode="clip") == hashes
        unseen = [word for word, seen in zip(words, is_seen, strict=True) if not seen]
        if unseen and self._pretrained_tokenizer:
            # What a base model read is not known, but a word with a token of its own was common there.
            forms = self._pretrained_tokenizer.encode([form for word in unseen for form in (word, word.lower())])
            return any(min(len(given), len(lower)) > 1 for given, lower in zip(forms[::2], forms[1::2], strict=True))
        return bool(unseen)


def _words(text: str) -> list[str]:
    """In a script without spaces, words cannot be told apart, so each character counts as one."""
    return [word for run in _WORD.findall(text) for word in split_unspaced(run)]


def _hashes(words: Iterable[str]) -> np.ndarray:
    return np.fromiter((xxh3_64_intdigest(word.casefold().encode()) for word in words), np.uint64)
