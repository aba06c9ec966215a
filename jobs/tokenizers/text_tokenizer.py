"""Between sentences and token ids, with each example tagged for its own direction."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.language_tags import task_prefix
from lrmt.jobs.recipes.schema import Direction
from lrmt.jobs.tokenizers.backends import Pieces, pieces_of, restore_pieces

_PLAIN_PUNCTUATION = {
    **dict.fromkeys("‘’‚‛′", "'"),
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    "…": "...",
}


class PromptTemplate(NamedTuple):
    """The control tokens around a sentence in one direction."""

    before_source: list[int]
    after_source: list[int]
    decoder_prompt: list[int]  # the start token, then the target language's tag if there is one


class TextTokenizer:
    """All that translating needs. It can be stored, and then works without transformers."""

    def __init__(self, engine: Pieces, end: int, pad: int, unknown: int, controls: Iterable[int]) -> None:
        self._engine, self._controls = engine, set(controls)
        self.end, self.pad, self._unknown = end, pad, unknown
        self._frames: dict[str, PromptTemplate] = {}
        # Only marks that would otherwise vanish as <unk> are replaced.
        self.punctuation = {ord(mark): plain for mark, plain in _PLAIN_PUNCTUATION.items() if self._lacks(mark)}

    def state(self, directions: Iterable[Direction]) -> dict[str, Any]:
        ids = [self.end, self.pad, self._unknown, sorted(self._controls)]
        frames = {direction.name: list(self.frame(direction)) for direction in directions}
        return {"engine": self._engine.state(), "ids": ids, "frames": frames}

    @staticmethod
    def restored(state: dict[str, Any]) -> "TextTokenizer":
        codec = TextTokenizer(restore_pieces(state["engine"]), *state["ids"])
        codec._frames = {name: PromptTemplate(*frame) for name, frame in state["frames"].items()}
        return codec

    def frame(self, direction: Direction) -> PromptTemplate:
        return self._frames[direction.name]

    def encode(self, sentences: Sequence[str], as_target: bool = False) -> list[list[int]]:
        """Token ids without a frame."""
        encoded = self._engine.encode([sentence.translate(self.punctuation) for sentence in sentences], as_target)
        return [ids if self._controls.isdisjoint(ids) else self._spell_out_controls(ids) for ids in encoded]

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        words = [[each for each in ids if each not in self._controls and each != self._unknown] for ids in encoded]
        return [" ".join(sentence.split()) for sentence in self._engine.decode(words)]

    def name(self, index: int, as_target: bool = True) -> str | None:
        """The output layer has spare rows, which have none."""
        return self._engine.name(index, as_target)

    def pieces(self, ids: Sequence[int], as_target: bool = True) -> list[str]:
        return [self.name(index, as_target) or "<unk>" for index in ids]

    def unknown(self, characters: Iterable[str]) -> list[str]:
        """Those that would become <unk>."""
        return [each for each in characters if ord(each) not in self.punctuation and self._lacks(each)]

    def _lacks(self, character: str) -> bool:
        return self._unknown in self._engine.encode([character], as_target=False)[0]

    def _spell_out_controls(self, ids: list[int]) -> list[int]:
        """Unigram vocabularies match a literal `</s>` even when told not to. Users' text stays text."""
        spelled: list[int] = []
        for token in ids:
            letters = map(self._engine.index, self.pieces([token])[0]) if token in self._controls else [token]
            spelled += [self._unknown if each is None else each for each in letters]
        return spelled


class PretrainedTokenizer(TextTokenizer):
    def __init__(self, base: BaseModel, stand_ins: Mapping[str, str] | None = None) -> None:
        """`stand_ins` gives the code to use for a language that this tokenizer lacks."""
        from transformers import AutoTokenizer

        self._base = base
        self._stand_ins = stand_ins or {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # for a step that is never taken
            self.tokenizer = tokenizer = AutoTokenizer.from_pretrained(base.tokenizer_folder)
        self.added_ids = base.additions.ids if base.additions else range(0)
        marked = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        controls = (marked | set(tokenizer.all_special_ids)) - {tokenizer.unk_token_id}
        ids = (tokenizer.eos_token_id, tokenizer.pad_token_id, tokenizer.unk_token_id)
        super().__init__(pieces_of(tokenizer), *ids, controls)

    def name(self, index: int, as_target: bool = True) -> str | None:
        """M2M-100 keeps its language tags apart from its vocabulary."""
        is_tag = index in self._controls
        return super().name(index, as_target) or (self.tokenizer.convert_ids_to_tokens(index) if is_tag else None)

    def frame(self, direction: Direction) -> PromptTemplate:
        start: int = self._base.config.get("decoder_start_token_id", self.tokenizer.pad_token_id)
        if self._base.family.languages == "prefix":
            return PromptTemplate(self.encode([task_prefix(direction)])[0], [self.end], [start])
        if self._base.family.languages == "target-tag":
            tag = self.tokenizer.get_vocab().get(f">>{direction.target}<<")
            return PromptTemplate([] if tag is None else [tag], [self.end], [start])
        self.tokenizer.src_lang = self._stand_ins.get(direction.target, direction.target)
        target_tag = list(self.tokenizer.prefix_tokens)
        # The first mBART puts its tag after the sentence, and starts decoding from it.
        prompt = [self.end, *target_tag] if target_tag else self.tokenizer.suffix_tokens[-1:]
        self.tokenizer.src_lang = self._stand_ins.get(direction.source, direction.source)
        return PromptTemplate(list(self.tokenizer.prefix_tokens), list(self.tokenizer.suffix_tokens), prompt)
