"""A tokenizer as one SentencePiece model, for programs that can load nothing else."""

import base64
import importlib
import json
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from sentencepiece import SentencePieceNormalizer, set_min_log_level

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

ModelProto: Any = importlib.import_module("sentencepiece.sentencepiece_model_pb2").ModelProto  # It has no types.
_Piece = ModelProto.SentencePiece
_ERRORS_ONLY = 2
_OTHER_SPACES = "\t\u00a0\u2009\u202f\u3000"


def as_sentencepiece(tokenizer: TextTokenizer, replacements: Mapping[str, str]) -> bytes:
    """Returns a model that cuts sources as the tokenizer does, after it has replaced some characters.

    It can also join the target's pieces, since SentencePiece writes out a piece that it does not know.
    """
    state = tokenizer.state([])["backend"]
    if "json" in state:
        model = _from_fast_tokenizer(json.loads(state["json"]), tokenizer)
    else:
        model = ModelProto.FromString(state["models"][0])
    # A control piece is never found in text, and writes nothing. This keeps language tags out of translations.
    known = {each.piece for each in model.pieces}
    for piece in tokenizer.pieces(sorted(tokenizer.special_ids)):
        if piece not in known:
            model.pieces.add(piece=piece, type=_Piece.CONTROL)
    _extend_normaliser(model, replacements)
    return bytes(model.SerializeToString())


def merge_ranks(bpe: Mapping[str, Any]) -> dict[tuple[str, str], int]:
    """Takes the `model` of a tokenizer.json, and returns the place of each pair in the order of its merges."""
    return {(left, right): rank for rank, (left, right) in enumerate(bpe["merges"])}


def _from_fast_tokenizer(state: Mapping[str, Any], tokenizer: TextTokenizer) -> Any:
    """Such tokenizers were converted from SentencePiece, so they hold all that it needs."""
    description = state["model"]
    if description["type"] not in ("BPE", "Unigram") or not _steps_of_type("Metaspace", state["pre_tokenizer"]):
        raise InputError("this model's tokenizer cannot be written as a SentencePiece model; use --format ctranslate2")
    model = ModelProto()
    if description["type"] == "Unigram":
        model.trainer_spec.model_type = model.trainer_spec.UNIGRAM
        scores = dict(description["vocab"])
    else:
        model.trainer_spec.model_type = model.trainer_spec.BPE
        scores = {left + right: -rank for (left, right), rank in reversed(merge_ranks(description).items())}
    model.pieces.add(piece=tokenizer.name(tokenizer.unknown_id), type=_Piece.UNKNOWN)
    lowest = min(scores.values(), default=0) - 1
    for _, piece in sorted(tokenizer.text_pieces(as_target=False).items()):
        model.pieces.add(piece=piece, score=scores.get(piece, lowest))
    for step in _steps_of_type("Precompiled", state["normalizer"]):
        model.normalizer_spec.precompiled_charsmap = base64.b64decode(step["precompiled_charsmap"])
    return model


def _steps_of_type(kind: str, part: Mapping[str, Any] | None) -> list[Mapping[str, Any]]:
    """Takes the normaliser or the pre-tokenizer of a tokenizer.json, which is one step or a sequence of them."""
    if part is None:
        return []
    steps = part.get("normalizers") or part.get("pretokenizers") or [part]
    return [step for step in steps if step["type"] == kind]


def _extend_normaliser(model: Any, replacements: Mapping[str, str]) -> None:
    """The model was trained on repaired text, and the normaliser is the only place in which to make such repairs."""
    set_min_log_level(_ERRORS_ONLY)  # Compiling the rules would print its progress.
    if model.normalizer_spec.precompiled_charsmap:
        rules = dict(SentencePieceNormalizer(normalizer_spec=model.normalizer_spec.SerializeToString()).Decompile())
    else:  # A model from scratch has no rules, since its text was already in NFC and had plain spaces.
        rules = dict.fromkeys(_OTHER_SPACES, " ") | _compositions(each.piece for each in model.pieces)
    rules |= {old: "".join(rules.get(each, each) for each in new) for old, new in replacements.items()}
    compiled = SentencePieceNormalizer(norm_map=list(rules.items())).serialized_normalizer_spec()
    model.normalizer_spec.precompiled_charsmap = type(model.normalizer_spec).FromString(compiled).precompiled_charsmap


def _compositions(pieces: Iterable[str]) -> dict[str, str]:
    """Maps a letter followed by its accents to the one character that the vocabulary has for them."""
    characters = sorted({character for piece in pieces for character in piece})
    decomposed = [unicodedata.normalize("NFD", character) for character in characters]
    return {parts: unicodedata.normalize("NFC", parts) for parts in decomposed if len(parts) > 1}
