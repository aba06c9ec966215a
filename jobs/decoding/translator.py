"""Sentences in, sentences out, in batches that fit a given room in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.decoding.beam_search import Hypothesis, beam_search
from lrmt.jobs.decoding.kv_cache import DecoderState
from lrmt.jobs.decoding.next_tokens import NextTokens, ScreenedNextTokens
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.schema import Direction
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.runtime.decoding_size import DecodingSize, output_cap
from lrmt.jobs.runtime.hardware import is_out_of_memory, release_cached_memory
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

ENGINE = "lrmt-beam-search-2"
_SENTENCES_PER_ROUND = 2048  # all encoded, then all decoded; this bounds the encoder outputs that wait
_ENCODER_BATCH_TOKENS = {"cpu": 1024, "cuda": 4096, "mps": 4096}

Result = TypeVar("Result")


class Translations(NamedTuple):
    sentences: list[str]
    capped: int  # outputs that were still going at their length limit
    cut_sources: int  # sources longer than MAX_SOURCE_TOKENS
    overflowed: int  # outputs left empty because the model's scores were not finite


class Translator:
    def __init__(
        self, transformer: Transformer, codec: TextTokenizer, size: DecodingSize, screened: bool = False
    ) -> None:
        self.transformer = transformer
        self.codec = codec
        self._size = size
        ranking = ScreenedNextTokens if screened else NextTokens
        self._next_tokens = ranking(transformer.architecture, codec.pad)
        self._share = 1.0  # of the planned batch size; lowered when memory runs out

    @sharing_cores()
    def translate(
        self, sentences: Sequence[str], direction: Direction, on_progress: Callable[[float], None] = lambda _: None
    ) -> Translations:
        sources, cut = self.tokenize(sentences, direction)
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        results: dict[int, Hypothesis] = {}
        for start in range(0, len(order), _SENTENCES_PER_ROUND):
            indexes = order[start : start + _SENTENCES_PER_ROUND]
            memories = self.encode(
                [sources[index] for index in indexes], lambda: on_progress(len(results) / len(sources))
            )
            for index, hypothesis in zip(indexes, self.search(memories, direction), strict=True):
                results[index] = hypothesis
                on_progress(len(results) / len(sources))
        best = [results[index] for index in range(len(sources))]
        capped, overflowed = sum(each.capped for each in best), sum(math.isnan(each.score) for each in best)
        return Translations(self.codec.decode([each.tokens for each in best]), capped, cut, overflowed)

    def tokenize(self, sentences: Sequence[str], direction: Direction) -> tuple[list[list[int]], int]:
        """The framed sources, and how many had to be cut."""
        frame = self.codec.frame(direction)
        room = MAX_SOURCE_TOKENS - len(frame.before_source) - len(frame.after_source)
        encoded = self.codec.encode(sentences)
        framed = [frame.before_source + ids[:room] + frame.after_source for ids in encoded]
        return framed, sum(len(ids) > room for ids in encoded)

    def encode(self, sources: Sequence[list[int]], on_batch: Callable[[], None] = lambda: None) -> list[Tensor]:
        """The encoder's output [length, width] for each source, in main memory. Sources come longest first."""
        transformer = self.transformer

        def run(batch: Sequence[Tensor]) -> list[Tensor]:
            on_batch()
            ids, present = self._padded(batch)
            positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
            memory = transformer.encode(torch.stack([ids, positions, present]))
            return list(memory[present.flatten()].cpu().split([len(source) for source in batch]))

        tokens = _ENCODER_BATCH_TOKENS[transformer.device.type]
        with transformer.using(transformer.architecture.encoder):
            return list(
                self._in_batches(
                    [torch.tensor(ids) for ids in sources], lambda lengths: max(1, tokens // lengths[0]), run
                )
            )

    def search(self, memories: Sequence[Tensor], direction: Direction) -> Iterator[Hypothesis]:
        transformer, beams = self.transformer, self._size.beams
        prompt = self.codec.frame(direction).decoder_prompt

        def run(batch: Sequence[Tensor]) -> list[Hypothesis]:
            caps = [output_cap(len(memory), self._size.max_tokens) for memory in batch]
            state = DecoderState(transformer, *self._padded(batch), beams, max(caps))
            return beam_search(state, self._next_tokens, prompt, self.codec.end, caps, beams)

        with transformer.using(transformer.architecture.decoder):
            yield from self._in_batches(memories, self._size.batch_size, run)

    def _padded(self, sequences: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """On the device, with a mask [sequences, length] of what is not padding."""
        padded, lengths = (
            pad_sequence(list(sequences), batch_first=True),
            torch.tensor([len(each) for each in sequences]),
        )
        present = torch.arange(padded.shape[1]) < lengths[:, None]
        return padded.to(self.transformer.device), present.to(self.transformer.device)

    def _in_batches(
        self,
        sequences: Sequence[Tensor],
        size_for: Callable[[list[int]], int],
        run: Callable[[Sequence[Tensor]], list[Result]],
    ) -> Iterator[Result]:
        done, lengths = 0, [len(sequence) for sequence in sequences]
        while done < len(sequences):
            planned = size_for(lengths[done:])
            batch = sequences[done : done + max(1, int(self._share * planned))]
            try:
                with torch.inference_mode():
                    results = run(batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                results = []
            if not results:
                if len(batch) == 1:
                    raise LrmtError("one sentence does not fit in memory. Lower decoding.beams, or free the device.")
                self._share = 0.6 * len(batch) / planned
                release_cached_memory()
            done += len(results)
            yield from results
