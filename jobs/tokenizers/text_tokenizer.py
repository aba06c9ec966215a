"""Turning sentences into token ids and back, and the control tokens that go around them in each direction."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.backends import Backend, backend_of, restore_backend

# A model from scratch has this control token, if it trains on back-translations. Others get the plain text below.
GENERATED_TOKEN = "<generated>"
_GENERATED_TEXT = "[BT]"
_PLAIN_PUNCTUATION = {
    **dict.fromkeys("‘’‚‛′", "'"),
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    "…": "...",
}


class PromptTemplate(NamedTuple):
    """The token ids around a sentence in one direction."""

    before_source: list[int]
    after_source: list[int]
    decoder_prompt: list[int]  # The start token, and then the target language's tag if the model has one.


class TextTokenizer:
    """All that translating needs of a tokenizer. It can be stored, and then works without transformers.

    Attributes:
        end: The id that ends a sentence.
        pad: The id of padding.
        unknown_id: The id of <unk>.
        special_ids: The ids that stand for no text, which are <unk> and the control tokens.
        punctuation: A table for `str.translate`, from the marks that the vocabulary lacks to plain ones.
    """

    def __init__(self, backend: Backend, end: int, pad: int, unknown: int, control_ids: Iterable[int]) -> None:
        self._backend = backend
        self.end = end
        self.pad = pad
        self.unknown_id = unknown
        self._control_ids = set(control_ids)
        self.special_ids = frozenset({*self._control_ids, unknown})
        self._stored_templates: dict[str, PromptTemplate] = {}
        # Only marks that would otherwise vanish as <unk> are replaced.
        self.punctuation = {ord(mark): plain for mark, plain in _PLAIN_PUNCTUATION.items() if self._lacks(mark)}

    def state(self, directions: Iterable[Direction]) -> dict[str, Any]:
        """Returns plain data from which `restored` makes a tokenizer for these directions."""
        return {
            "backend": self._backend.state(),
            "ids": [self.end, self.pad, self.unknown_id, sorted(self._control_ids)],
            "templates": {direction.name: list(self.prompt_template(direction)) for direction in directions},
        }

    @staticmethod
    def restored(state: dict[str, Any]) -> "TextTokenizer":
        tokenizer = TextTokenizer(restore_backend(state["backend"]), *state["ids"])
        tokenizer._stored_templates = {name: PromptTemplate(*parts) for name, parts in state["templates"].items()}
        return tokenizer

    def prompt_template(self, direction: Direction) -> PromptTemplate:
        """Returns the token ids that go around each sentence in this direction."""
        return self._stored_templates[direction.name]

    @property
    def generated_tag(self) -> list[int]:
        """The ids that mark a source as a machine's translation, so that the model can tell it from real text."""
        index = self._backend.piece_to_id(GENERATED_TOKEN)
        return self.encode([_GENERATED_TEXT])[0] if index is None else [index]

    def encode(self, sentences: Sequence[str], as_target: bool = False) -> list[list[int]]:
        """Returns each sentence's token ids, with no control tokens around or inside them."""
        encoded = self._backend.encode([sentence.translate(self.punctuation) for sentence in sentences], as_target)
        return [ids if self._control_ids.isdisjoint(ids) else self._spell_out_controls(ids) for ids in encoded]

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        """Returns the text of each output, leaving out control tokens and <unk>."""
        words = [[each for each in ids if each not in self.special_ids] for ids in encoded]
        return [" ".join(sentence.split()) for sentence in self._backend.decode(words)]

    def name(self, index: int, as_target: bool = True) -> str | None:
        """Returns the piece that has this id, or None for one of the embedding table's spare rows."""
        return self._backend.id_to_piece(index, as_target)

    def pieces(self, ids: Sequence[int], as_target: bool = True) -> list[str]:
        """Returns the piece for each id, with <unk> for a spare row."""
        return [self.name(index, as_target) or "<unk>" for index in ids]

    def text_pieces(self, as_target: bool) -> dict[int, str]:
        """Returns by id every piece that stands for text, and so neither the control tokens nor <unk>."""
        vocabulary = self._backend.vocabulary(as_target)
        return {index: piece for piece, index in vocabulary.items() if index not in self.special_ids}

    def unknown(self, characters: Iterable[str]) -> list[str]:
        """Returns those of the characters that would become <unk>."""
        return [each for each in characters if ord(each) not in self.punctuation and self._lacks(each)]

    def _lacks(self, character: str) -> bool:
        return self.unknown_id in self._backend.encode([character], as_target=False)[0]

    def _spell_out_controls(self, ids: list[int]) -> list[int]:
        """Replaces each control token by its characters, so that a user's text stays text.

        Unigram vocabularies match a literal `</s>` even when they are told not to.
        """
        spelled = []
        for token in ids:
            if token not in self._control_ids:
                spelled.append(token)
                continue
            for character in self.pieces([token])[0]:
                index = self._backend.piece_to_id(character)
                spelled.append(self.unknown_id if index is None else index)
        return spelled


class PretrainedTokenizer(TextTokenizer):
    """A tokenizer that transformers has loaded from a folder.

    Attributes:
        tokenizer: transformers' own object.
        stand_ins: For a language code that this tokenizer lacks, the code to use in its place.
        added_ids: The ids of the tokens that a run has added.
    """

    def __init__(
        self,
        folder: Path,
        make_template: Callable[["PretrainedTokenizer", Direction], PromptTemplate],
        stand_ins: Mapping[str, str] | None = None,
        added_ids: range = range(0),
    ) -> None:
        """`make_template` comes from the model's family, which knows how the model is prompted."""
        from transformers import AutoTokenizer  # It is slow to import, and a restored tokenizer does without it.

        self._make_template = make_template
        self.stand_ins = stand_ins or {}
        self.added_ids = added_ids
        with warnings.catch_warnings():
            # Marian's tokenizer would use that package only in a step that is never taken.
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
            self.tokenizer = tokenizer = AutoTokenizer.from_pretrained(folder)
        special = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        super().__init__(
            backend_of(tokenizer),
            end=tokenizer.eos_token_id,
            pad=tokenizer.pad_token_id,
            unknown=tokenizer.unk_token_id,
            control_ids=(special | set(tokenizer.all_special_ids)) - {tokenizer.unk_token_id},
        )

    def name(self, index: int, as_target: bool = True) -> str | None:
        piece = super().name(index, as_target)
        if not piece and index in self._control_ids:
            # M2M-100 keeps its language tags apart from its vocabulary.
            piece = self.tokenizer.convert_ids_to_tokens(index)
        return piece

    def prompt_template(self, direction: Direction) -> PromptTemplate:
        return self._make_template(self, direction)
