"""Between sentences and token ids, with each example tagged for its own direction."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from transformers import AutoTokenizer

from lrmt.jobs.recipes.schema import Direction
from lrmt.jobs.translation.base_model import BaseModel
from lrmt.jobs.translation.languages import task_prefix

_PLAIN_PUNCTUATION = {
    **dict.fromkeys("‘’‚‛′", "'"),
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    "…": "...",
}


class Frame(NamedTuple):
    """The control tokens around a sentence in one direction."""

    before_source: list[int]
    after_source: list[int]
    decoder_prompt: list[int]  # the start token, then the target language's tag if there is one


class Codec:
    def __init__(self, base: BaseModel, stand_ins: Mapping[str, str] | None = None) -> None:
        """`stand_ins` gives the code to use for a language that this tokenizer lacks."""
        self._base = base
        self._stand_ins = stand_ins or {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # for a step that is never taken
            self.tokenizer = AutoTokenizer.from_pretrained(base.tokenizer_folder)
        self.added_ids = base.additions.ids if base.additions else range(0)
        self.end: int = self.tokenizer.eos_token_id
        self._unknown: int = self.tokenizer.unk_token_id
        marked = {index for index, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        self._controls = (marked | set(self.tokenizer.all_special_ids)) - {self._unknown}
        # Only marks that would otherwise vanish as <unk> are replaced.
        self._punctuation = {ord(mark): plain for mark, plain in _PLAIN_PUNCTUATION.items() if self._lacks(mark)}

    def encode(self, sentences: Sequence[str], as_target: bool = False) -> list[list[int]]:
        """Token ids without a frame."""
        encoded = self._tokenize([sentence.translate(self._punctuation) for sentence in sentences], as_target)
        return [ids if self._controls.isdisjoint(ids) else self._spell_out_controls(ids) for ids in encoded]

    def decode(self, encoded: Sequence[Sequence[int]]) -> list[str]:
        sentences = self.tokenizer.batch_decode(encoded, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [" ".join(sentence.split()) for sentence in sentences]

    def pieces(self, ids: Sequence[int], as_target: bool = True) -> list[str]:
        """The output layer has spare rows, which the tokenizer has no name for."""
        if not as_target and getattr(self.tokenizer, "separate_vocabs", False):
            names = {index: piece for piece, index in self.tokenizer.encoder.items()}
            return [names[index] for index in ids]
        return [piece or self.tokenizer.unk_token for piece in self.tokenizer.convert_ids_to_tokens(ids)]

    def frame(self, direction: Direction) -> Frame:
        start: int = self._base.config.get("decoder_start_token_id", self.tokenizer.pad_token_id)
        if self._base.family.languages == "prefix":
            return Frame(self.encode([task_prefix(direction)])[0], [self.end], [start])
        if self._base.family.languages == "target-tag":
            tag = self.tokenizer.get_vocab().get(f">>{direction.target}<<")
            return Frame([] if tag is None else [tag], [self.end], [start])
        self.tokenizer.src_lang = self._stand_ins.get(direction.target, direction.target)
        target_tag = list(self.tokenizer.prefix_tokens)
        # The first mBART puts its tag after the sentence, and starts decoding from it.
        prompt = [self.end, *target_tag] if target_tag else self.tokenizer.suffix_tokens[-1:]
        self.tokenizer.src_lang = self._stand_ins.get(direction.source, direction.source)
        return Frame(list(self.tokenizer.prefix_tokens), list(self.tokenizer.suffix_tokens), prompt)

    def unknown(self, characters: Iterable[str]) -> list[str]:
        """Those that would become <unk>."""
        return [each for each in characters if ord(each) not in self._punctuation and self._lacks(each)]

    def _lacks(self, character: str) -> bool:
        return self._unknown in self._tokenize([character], as_target=False)[0]

    def _tokenize(self, sentences: list[str], as_target: bool) -> list[list[int]]:
        if self.tokenizer.is_fast:
            # Several times quicker than the transformers wrapper, which also builds offsets and masks.
            backend = self.tokenizer.backend_tokenizer
            backend.no_truncation()
            backend.no_padding()
            backend.encode_special_tokens = True
            return [encoding.ids for encoding in backend.encode_batch_fast(sentences, add_special_tokens=False)]
        if self._base.family.languages == "target-tag":
            # Marian's wrapper is slow, and would take a sentence's opening >>word<< for a language tag.
            marian = self.tokenizer
            ids = marian.target_encoder if as_target and marian.separate_vocabs else marian.encoder
            encoded = (marian.spm_target if as_target else marian.spm_source).encode(sentences, out_type=str)
            return [[ids.get(piece, self._unknown) for piece in pieces] for pieces in encoded]
        return list(self.tokenizer(sentences, add_special_tokens=False, split_special_tokens=True)["input_ids"])

    def _spell_out_controls(self, ids: list[int]) -> list[int]:
        """Unigram vocabularies match a literal `</s>` even when told not to. Users' text stays text."""
        spelled: list[int] = []
        for token in ids:
            letters = list(self.tokenizer.convert_ids_to_tokens(token)) if token in self._controls else None
            spelled += self.tokenizer.convert_tokens_to_ids(letters) if letters else [token]
        return spelled
