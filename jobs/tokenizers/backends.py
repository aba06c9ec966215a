"""A tokenizer's own engine, without transformers' wrapper, which is slow to call and takes seconds to import."""

from collections.abc import Sequence
from typing import Any


class FastPieces:
    def __init__(self, backend: Any) -> None:
        self._backend = backend
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True

    def encode(self, sentences: list[str], as_target: bool) -> list[list[int]]:
        return [encoding.ids for encoding in self._backend.encode_batch_fast(sentences, add_special_tokens=False)]

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        return list(self._backend.decode_batch(encoded, skip_special_tokens=True))

    def name(self, index: int, as_target: bool) -> str | None:
        return self._backend.id_to_token(index) or None

    def index(self, piece: str) -> int | None:
        found: int | None = self._backend.token_to_id(piece)
        return found

    def state(self) -> dict[str, Any]:
        return {"backend": self._backend.to_str()}


class SentencePieces:
    """Marian's and M2M-100's: a SentencePiece model and a table of ids for the source, then for the target."""

    def __init__(self, models: Sequence[bytes], vocabularies: Sequence[dict[str, int]], unknown: int) -> None:
        from sentencepiece import SentencePieceProcessor

        self._models, self._vocabularies, self._unknown = list(models), list(vocabularies), unknown
        self._processors = [SentencePieceProcessor(model_proto=model) for model in models]
        self._names = [{index: piece for piece, index in each.items()} for each in vocabularies]

    def encode(self, sentences: list[str], as_target: bool) -> list[list[int]]:
        ids, encoded = self._vocabularies[as_target], self._processors[as_target].encode(sentences, out_type=str)
        return [[ids.get(piece, self._unknown) for piece in pieces] for pieces in encoded]

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        named = ([self._names[1][index] for index in ids if index in self._names[1]] for ids in encoded)
        # A shared table has pieces that the target's model lacks, and those come back with their mark.
        return [self._processors[1].decode_pieces(pieces).replace("▁", " ") if pieces else "" for pieces in named]

    def name(self, index: int, as_target: bool) -> str | None:
        return self._names[as_target].get(index)

    def index(self, piece: str) -> int | None:
        return self._vocabularies[0].get(piece)

    def state(self) -> dict[str, Any]:
        return {"models": self._models, "vocabularies": self._vocabularies, "unknown": self._unknown}


Pieces = FastPieces | SentencePieces


def pieces_of(tokenizer: Any) -> Pieces:
    if tokenizer.is_fast:
        return FastPieces(tokenizer.backend_tokenizer)
    models = (
        [tokenizer.sp_model] * 2 if hasattr(tokenizer, "sp_model") else [tokenizer.spm_source, tokenizer.spm_target]
    )
    tables = [tokenizer.encoder, getattr(tokenizer, "target_encoder", tokenizer.encoder)]
    return SentencePieces([each.serialized_model_proto() for each in models], tables, tokenizer.unk_token_id)


def restore_pieces(state: dict[str, Any]) -> Pieces:
    if "backend" not in state:
        return SentencePieces(**state)
    from tokenizers import Tokenizer

    return FastPieces(Tokenizer.from_str(state["backend"]))
