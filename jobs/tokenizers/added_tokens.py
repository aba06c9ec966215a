"""Giving a tokenizer characters and language codes that it lacks, without changing any id that it has.

A character goes into the vocabulary itself, because as an "added token" it would put a space inside its word.
Libraries are imported inside the functions, since `submit` reads `Additions` without them.
"""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs.core import files

ADDITIONS_FILE = "added_by_run.json"
_MOST_RELATIVES = 64


class Additions(NamedTuple):
    """The tokens that a run has added to its base model."""

    first_id: int  # The other tokens' ids follow it.
    tokens: list[str]
    relatives: list[list[int]]  # For each token, the ids of the known tokens whose embeddings its own starts from.

    @classmethod
    def load(cls, folder: Path) -> "Additions | None":
        """Returns the additions that `folder` records, or None if it records none."""
        path = folder / ADDITIONS_FILE
        return cls(**files.read_json(path)) if path.exists() else None

    @property
    def ids(self) -> range:
        return range(self.first_id, self.first_id + len(self.tokens))


def add_tokens(original: Path, characters: Sequence[str], languages: Mapping[str, str], folder: Path) -> list[str]:
    """Extends the tokenizer in the folder `original`, and saves it in `folder`.

    `languages` maps each new code to the related one that it starts from. Returns the tokens that were added. If
    there are none, or the tokenizer cannot take any, nothing is saved.
    """
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(original)
    if not _can_be_extended(tokenizer):
        return []
    known: dict[str, int] = tokenizer.get_vocab()
    pieces = [each for each in _normalised(tokenizer, characters) if each not in known and not each.isspace()]
    tokens = [*languages, *pieces]
    if not tokens:
        return []

    letters = sorted(index for token, index in known.items() if len(token) == 1 and token.isalpha())[:_MOST_RELATIVES]
    relatives = [[known[relative]] for relative in languages.values()] + [letters for _ in pieces]
    additions = Additions(max(known.values()) + 1, tokens, relatives)
    vocabulary = known | dict(zip(tokens, additions.ids, strict=True))
    if tokenizer.is_fast:
        _extend_fast_tokenizer(tokenizer.backend_tokenizer, vocabulary)
        if languages:
            tokenizer.add_special_tokens({"extra_special_tokens": list(languages)}, replace_extra_special_tokens=False)
        tokenizer.save_pretrained(folder)
    else:
        tokenizer.save_pretrained(folder)
        files.write_json(folder / "vocab.json", vocabulary)
        for path in folder.glob("*.spm"):
            _extend_sentencepiece(path, pieces)
    if AutoTokenizer.from_pretrained(folder).get_vocab() != vocabulary:
        raise RuntimeError("this tokenizer cannot be extended; set model.add_characters to false")
    files.write_json(folder / ADDITIONS_FILE, additions._asdict())
    return tokens


def _can_be_extended(tokenizer: Any) -> bool:
    """M2M-100 numbers its language codes after its vocabulary, and some Marian models have one for each side.

    The loaded tokenizer is asked, because M2M-100's files do not name their class.
    """
    return not (hasattr(tokenizer, "lang_token_to_id") or getattr(tokenizer, "separate_vocabs", False))


def _normalised(tokenizer: Any, characters: Sequence[str]) -> list[str]:
    """Returns the distinct characters that the vocabulary is asked for. Normalising may turn one into others."""
    normaliser = tokenizer.backend_tokenizer.normalizer if tokenizer.is_fast else None
    if normaliser:
        forms = [normaliser.normalize_str(character) for character in characters]
    else:
        forms = [unicodedata.normalize("NFKC", character) for character in characters]
    return list(dict.fromkeys("".join(forms)))


def _extend_fast_tokenizer(backend: Any, vocabulary: dict[str, int]) -> None:
    from tokenizers import Tokenizer

    state = json.loads(backend.to_str())
    model = state["model"]
    if model["type"] == "Unigram":
        # Its vocabulary is a list of (piece, score) in the order of their ids.
        lowest_score = min(score for _, score in model["vocab"])
        beyond = sorted((index, token) for token, index in vocabulary.items() if index >= len(model["vocab"]))
        model["vocab"] += [(token, lowest_score) for _, token in beyond]
    else:
        model["vocab"] = vocabulary
    backend.model = Tokenizer.from_str(json.dumps(state)).model


def _extend_sentencepiece(path: Path, pieces: Sequence[str]) -> None:
    from lrmt.jobs.tokenizers.sentencepiece_models import ModelProto

    model = ModelProto.FromString(path.read_bytes())
    known = {each.piece for each in model.pieces}
    lowest_score = min(each.score for each in model.pieces)
    for piece in pieces:
        if piece not in known:
            model.pieces.add(piece=piece, score=lowest_score)
    path.write_bytes(model.SerializeToString())
