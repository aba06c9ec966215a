"""Giving a tokenizer characters and language codes that it lacks, without changing any id that it has.

A character goes into the vocabulary itself: as an "added token", it would put a space inside its word.
"""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer

from lrmt.jobs.core import files
from lrmt.jobs.models.base_model import ADDITIONS_FILE, Additions, BaseModel

_MOST_RELATIVES = 64


def _can_be_extended(tokenizer: Any) -> bool:
    """M2M-100 numbers its language codes after its vocabulary, and some Marian models have one for each side.

    The loaded tokenizer is asked, because M2M-100's files do not name their class.
    """
    return not (hasattr(tokenizer, "lang_token_to_id") or getattr(tokenizer, "separate_vocabs", False))


def add_tokens(base: BaseModel, characters: Sequence[str], languages: Mapping[str, str], folder: Path) -> list[str]:
    """Saves the extended tokenizer in `folder`, and gives the tokens that it gained: none if it cannot take any."""
    tokenizer = AutoTokenizer.from_pretrained(base.tokenizer_folder)
    if not _can_be_extended(tokenizer):
        return []
    known: dict[str, int] = tokenizer.get_vocab()
    normaliser = tokenizer.backend_tokenizer.normalizer if tokenizer.is_fast else None
    # The vocabulary is consulted after normalising, which may turn one character into others.
    forms = (
        normaliser.normalize_str(each) if normaliser else unicodedata.normalize("NFKC", each) for each in characters
    )
    pieces = [each for each in dict.fromkeys("".join(forms)) if each not in known and not each.isspace()]
    if not (tokens := [*languages, *pieces]):
        return []
    letters = sorted(index for token, index in known.items() if len(token) == 1 and token.isalpha())[:_MOST_RELATIVES]
    relatives = [[known[each]] for each in languages.values()] + [letters] * len(pieces)
    additions = Additions(max(known.values()) + 1, tokens, relatives)
    vocabulary = known | dict(zip(tokens, additions.ids, strict=True))
    if tokenizer.is_fast:
        _extend_backend(tokenizer.backend_tokenizer, vocabulary)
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


def _extend_backend(backend: Any, vocabulary: dict[str, int]) -> None:
    state = json.loads(backend.to_str())
    model = state["model"]
    if model["type"] == "Unigram":  # a list of (piece, score), in the order of ids
        rarest = min(score for _, score in model["vocab"])
        beyond = sorted((index, token) for token, index in vocabulary.items() if index >= len(model["vocab"]))
        model["vocab"] += [(token, rarest) for _, token in beyond]
    else:
        model["vocab"] = vocabulary
    backend.model = Tokenizer.from_str(json.dumps(state)).model


def _extend_sentencepiece(path: Path, pieces: Sequence[str]) -> None:
    from transformers.convert_slow_tokenizer import import_protobuf

    model = import_protobuf().ModelProto.FromString(path.read_bytes())
    known, rarest = {each.piece for each in model.pieces}, min(each.score for each in model.pieces)
    for piece in (piece for piece in pieces if piece not in known):
        model.pieces.add(piece=piece, score=rarest)
    path.write_bytes(model.SerializeToString())
