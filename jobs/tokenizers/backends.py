"""A tokenizer's own engine, without transformers' wrapper, which is slow to call and takes seconds to import."""

from collections.abc import Sequence
from typing import Any, Protocol


class Backend(Protocol):
    """It cuts text into pieces. `as_target` matters only to a model that has a vocabulary for each side."""

    def encode(self, sentences: list[str], as_target: bool) -> list[list[int]]:
        """Returns each sentence's ids, with no control tokens added."""

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        """Returns the text of each list of target ids."""

    def id_to_piece(self, index: int, as_target: bool) -> str | None: ...

    def piece_to_id(self, piece: str) -> int | None: ...

    def vocabulary(self, as_target: bool) -> dict[str, int]:
        """Returns the id of every piece."""

    def state(self) -> dict[str, Any]:
        """Returns plain data from which `restore_backend` makes the same backend."""


class TokenizersBackend:
    """A tokenizer of the `tokenizers` library, which transformers calls fast."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A control token that a user has typed stays plain text.

    def encode(self, sentences: list[str], as_target: bool) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(sentences, add_special_tokens=False)]

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        return list(self._tokenizer.decode_batch(encoded, skip_special_tokens=True))

    def id_to_piece(self, index: int, as_target: bool) -> str | None:
        return self._tokenizer.id_to_token(index) or None

    def piece_to_id(self, piece: str) -> int | None:
        index: int | None = self._tokenizer.token_to_id(piece)
        return index

    def vocabulary(self, as_target: bool) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())

    def state(self) -> dict[str, Any]:
        return {"json": self._tokenizer.to_str()}


class _SentencePieceSide:
    def __init__(self, model: bytes, ids: dict[str, int]) -> None:
        from sentencepiece import SentencePieceProcessor

        self.processor = SentencePieceProcessor(model_proto=model)
        self.ids = ids
        self.pieces = {index: piece for piece, index in ids.items()}


class SentencePieceBackend:
    """Marian's and M2M-100's kind of tokenizer, in which a separate table gives the ids of SentencePiece's pieces."""

    def __init__(self, models: list[bytes], vocabularies: list[dict[str, int]], unknown: int) -> None:
        """`models` and `vocabularies` each hold the source's and then the target's."""
        self._state = {"models": models, "vocabularies": vocabularies, "unknown": unknown}
        self._source = _SentencePieceSide(models[0], vocabularies[0])
        self._target = _SentencePieceSide(models[1], vocabularies[1])
        self._unknown = unknown

    def encode(self, sentences: list[str], as_target: bool) -> list[list[int]]:
        side = self._target if as_target else self._source
        encoded = side.processor.encode(sentences, out_type=str)
        return [[side.ids.get(piece, self._unknown) for piece in pieces] for pieces in encoded]

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        return [self._decode_one(ids) for ids in encoded]

    def id_to_piece(self, index: int, as_target: bool) -> str | None:
        side = self._target if as_target else self._source
        return side.pieces.get(index)

    def piece_to_id(self, piece: str) -> int | None:
        return self._source.ids.get(piece)

    def vocabulary(self, as_target: bool) -> dict[str, int]:
        return self._target.ids if as_target else self._source.ids

    def state(self) -> dict[str, Any]:
        return self._state

    def _decode_one(self, ids: Sequence[int]) -> str:
        pieces = [self._target.pieces[index] for index in ids if index in self._target.pieces]
        if not pieces:
            return ""
        # A shared table has pieces that the target's model lacks, and those come back with their mark for a space.
        return str(self._target.processor.decode_pieces(pieces)).replace("▁", " ")


def backend_of(tokenizer: Any) -> Backend:
    """Returns the engine inside one of transformers' tokenizers."""
    if tokenizer.is_fast:
        return TokenizersBackend(tokenizer.backend_tokenizer)
    if hasattr(tokenizer, "sp_model"):
        processors = [tokenizer.sp_model, tokenizer.sp_model]
    else:
        processors = [tokenizer.spm_source, tokenizer.spm_target]
    models = [processor.serialized_model_proto() for processor in processors]
    vocabularies = [tokenizer.encoder, getattr(tokenizer, "target_encoder", tokenizer.encoder)]
    return SentencePieceBackend(models, vocabularies, tokenizer.unk_token_id)


def restore_backend(state: dict[str, Any]) -> Backend:
    """Returns the backend whose `state()` this was."""
    if "json" not in state:
        return SentencePieceBackend(**state)
    from tokenizers import Tokenizer

    return TokenizersBackend(Tokenizer.from_str(state["json"]))
