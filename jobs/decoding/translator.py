"""Translating sentences by beam search, in batches that fit a given room in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.decoding.beam_search import BeamHypothesis, Beams, run_search
from lrmt.jobs.decoding.kv_cache import KVCache
from lrmt.jobs.decoding.next_tokens import NextTokens
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.decoding.shortlist import ShortlistedNextTokens
from lrmt.jobs.decoding.term_search import TERM_BEAMS, TermBeams, Terms
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.search_options import PLAIN_SEARCH, SearchOptions
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.runtime.decoding_size import DecodingSize, output_cap
from lrmt.jobs.runtime.out_of_memory import AdaptiveBatcher
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

ENGINE = "lrmt-beam-search-3"  # Scores record this name, and it is part of the key of stored outputs.
# A round's sentences are all encoded and then all decoded. Its size bounds the encoder outputs that wait in memory.
_SENTENCES_PER_ROUND = 2048
_ENCODER_BATCH_TOKENS = {"cpu": 1024, "cuda": 4096, "mps": 4096}


class Translation(NamedTuple):
    """One sentence's translation, with what is needed to judge it."""

    text: str
    confidence: float  # This is the geometric mean of its tokens' probabilities, or 0 if the model overflowed.
    capped: bool  # It is true if the output reached its length limit before it ended.
    tokens: int
    source_tokens: int  # Neither count includes the prompt.


class Translator:
    """A loaded model and its tokenizer. A model with an output screen chooses its tokens from a shortlist.

    Attributes:
        options: The options of the search, for the directions that have any.
    """

    def __init__(self, transformer: Transformer, tokenizer: TextTokenizer, size: DecodingSize) -> None:
        self.transformer = transformer
        self.tokenizer = tokenizer
        self.options: dict[Direction, SearchOptions] = {}
        self._size = size
        self._batcher = AdaptiveBatcher(
            "one sentence does not fit in memory. Lower decoding.beams, or free the device."
        )

    def translate(
        self, sentences: Sequence[str], direction: Direction, on_progress: Callable[[float], None] = lambda _: None
    ) -> Hypotheses:
        """Returns a translation of each sentence, in order. `on_progress` is given the share that is done."""
        sources, cut_sources = self.tokenize(sentences, direction)
        best = self._best_hypotheses(sources, direction, on_progress)
        return Hypotheses(
            sentences=self.tokenizer.decode([each.tokens for each in best]),
            capped=sum(each.capped for each in best),
            cut_sources=cut_sources,
            overflowed=sum(math.isnan(each.score) for each in best),
        )

    def translations(
        self,
        sentences: Sequence[str],
        direction: Direction,
        on_progress: Callable[[float], None] = lambda _: None,
        options: SearchOptions | None = None,
        terms: Sequence[Terms] | None = None,
    ) -> list[Translation]:
        """Translates as `translate` does, or with other `options`, or so that each output contains its `terms`."""
        if not sentences:
            return []
        sources, _ = self.tokenize(sentences, direction)
        best = self._best_hypotheses(sources, direction, on_progress, options, terms)
        texts = self.tokenizer.decode([each.tokens for each in best])
        template = self.tokenizer.prompt_template(direction)
        around_source = len(template.before_source) + len(template.after_source)
        return [
            Translation(
                text, 0.0 if math.isnan(score) else math.exp(score), capped, len(tokens), len(ids) - around_source
            )
            for text, (score, tokens, capped), ids in zip(texts, best, sources, strict=True)
        ]

    @sharing_cores()
    def _best_hypotheses(
        self,
        sources: Sequence[list[int]],
        direction: Direction,
        on_progress: Callable[[float], None],
        options: SearchOptions | None = None,
        terms: Sequence[Terms] | None = None,
    ) -> list[BeamHypothesis]:
        longest_first = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        found: dict[int, BeamHypothesis] = {}

        def report_progress() -> None:
            on_progress(len(found) / len(sources))

        for start in range(0, len(sources), _SENTENCES_PER_ROUND):
            indexes = longest_first[start : start + _SENTENCES_PER_ROUND]
            chosen = [sources[index] for index in indexes]
            chosen_terms = [terms[index] for index in indexes] if terms else None
            hypotheses = self.search(chosen, self.encode(chosen, report_progress), direction, options, chosen_terms)
            for index, hypothesis in zip(indexes, hypotheses, strict=True):
                found[index] = hypothesis
                report_progress()
        return [found[index] for index in range(len(sources))]

    def tokenize(self, sentences: Sequence[str], direction: Direction) -> tuple[list[list[int]], int]:
        """Returns each sentence's token ids within the model's prompt, and how many had to be cut to fit."""
        template = self.tokenizer.prompt_template(direction)
        room = MAX_SOURCE_TOKENS - len(template.before_source) - len(template.after_source)
        encoded = self.tokenizer.encode(sentences)
        sources = [template.before_source + ids[:room] + template.after_source for ids in encoded]
        return sources, sum(len(ids) > room for ids in encoded)

    def encode(self, sources: Sequence[list[int]], on_batch: Callable[[], None] = lambda: None) -> list[Tensor]:
        """Returns the encoder's output [length, width] for each source, in main memory. Give the longest first."""
        transformer = self.transformer
        batch_tokens = _ENCODER_BATCH_TOKENS[transformer.device.type]

        def planned_size(start: int) -> int:
            return max(1, batch_tokens // len(sources[start]))

        @torch.inference_mode()
        def encode_batch(batch: Sequence[Tensor]) -> tuple[Tensor, ...]:
            on_batch()
            ids, is_token = self._pad(batch)
            positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
            hidden = transformer.encode(torch.stack([ids, positions, is_token]))
            return tuple(hidden[is_token.flatten()].cpu().split([len(source) for source in batch]))

        with transformer.using(transformer.encoder):
            batches = self._batcher.map(encode_batch, [torch.tensor(ids) for ids in sources], planned_size)
            return [output for batch in batches for output in batch]

    def search(
        self,
        sources: Sequence[list[int]],
        encoder_outputs: Sequence[Tensor],
        direction: Direction,
        options: SearchOptions | None = None,
        terms: Sequence[Terms] | None = None,
    ) -> Iterator[BeamHypothesis]:
        """Yields the best hypothesis for each source, in order, given what `encode` made of it."""
        transformer = self.transformer
        size = replace(self._size, beams=TERM_BEAMS) if terms else self._size
        prompt = self.tokenizer.prompt_template(direction).decoder_prompt
        chosen_options = self.options.get(direction, PLAIN_SEARCH) if options is None else options
        lengths = list(map(len, sources))

        def planned_size(start: int) -> int:
            return size.batch_size(lengths[start:])

        @torch.inference_mode()
        def search_batch(batch: Sequence[int]) -> list[BeamHypothesis]:
            likely_tokens = [token for index in batch for token in sources[index]]
            if terms:
                caps = [output_cap(lengths[i] + sum(map(len, terms[i].ids)), size.max_tokens) for i in batch]
                search: Beams = TermBeams(caps, self.tokenizer.end, [terms[index] for index in batch])
                likely_tokens += [token for index in batch for term in terms[index].ids for token in term]
            else:
                caps = [output_cap(lengths[index], size.max_tokens) for index in batch]
                search = Beams(caps, size.beams, self.tokenizer.end)
            # The padded outputs get no name, so that they are freed once the cache has their keys and values.
            cache = KVCache(transformer, *self._pad([encoder_outputs[index] for index in batch]), size.beams, max(caps))
            return run_search(search, cache, self._next_tokens(likely_tokens), prompt, chosen_options)

        with transformer.using(transformer.decoder):
            for hypotheses in self._batcher.map(search_batch, range(len(sources)), planned_size):
                yield from hypotheses

    def _next_tokens(self, likely_tokens: list[int]) -> NextTokens:
        architecture = self.transformer.architecture
        if architecture.output_screen is None:
            return NextTokens(architecture, self.tokenizer.pad)
        # A source's tokens are its own words only where both sides share a vocabulary. Elsewhere they do no harm.
        in_range = [token for token in likely_tokens if token < len(architecture.output.weight)]
        return ShortlistedNextTokens(architecture, self.tokenizer.pad, [self.tokenizer.end, *in_range])

    def _pad(self, sequences: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the sequences as one tensor on the device, and a mask [sequences, length] of what is not padding."""
        padded = pad_sequence(list(sequences), batch_first=True)
        lengths = torch.tensor([len(each) for each in sequences])
        is_token = torch.arange(padded.shape[1]) < lengths[:, None]
        return padded.to(self.transformer.device), is_token.to(self.transformer.device)
