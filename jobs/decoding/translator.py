"""Translating sentences by beam search, in batches that fit a given room in memory."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.decoding.beam_search import BeamHypothesis, beam_search
from lrmt.jobs.decoding.kv_cache import KVCache
from lrmt.jobs.decoding.next_tokens import NextTokens, ScreenedNextTokens
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.search_options import PLAIN_SEARCH, SearchOptions
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.runtime.decoding_size import DecodingSize, output_cap
from lrmt.jobs.runtime.out_of_memory import AdaptiveBatcher
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

ENGINE = "lrmt-beam-search-2"  # Scores record this name, and it is part of the key of stored outputs.
# A round's sentences are all encoded and then all decoded. Its size bounds the encoder outputs that wait in memory.
_SENTENCES_PER_ROUND = 2048
_ENCODER_BATCH_TOKENS = {"cpu": 1024, "cuda": 4096, "mps": 4096}


class Translator:
    """A loaded model and its tokenizer. With `screened`, an int8 copy of the output layer finds the likely tokens.

    Attributes:
        options: The options of the search, for the directions that have any.
    """

    def __init__(
        self, transformer: Transformer, tokenizer: TextTokenizer, size: DecodingSize, screened: bool = False
    ) -> None:
        self.transformer = transformer
        self.tokenizer = tokenizer
        self.options: dict[Direction, SearchOptions] = {}
        self._size = size
        next_tokens_class = ScreenedNextTokens if screened else NextTokens
        self._next_tokens = next_tokens_class(transformer.architecture, tokenizer.pad)
        self._batcher = AdaptiveBatcher(
            "one sentence does not fit in memory. Lower decoding.beams, or free the device."
        )

    @sharing_cores()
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

    @sharing_cores()
    def translate_with_confidence(self, sentences: Sequence[str], direction: Direction) -> list[tuple[str, float]]:
        """Returns each translation with the geometric mean of its tokens' probabilities, or 0 if it never ended."""
        best = self._best_hypotheses(self.tokenize(sentences, direction)[0], direction, lambda _: None)
        confidences = [0.0 if each.capped or math.isnan(each.score) else math.exp(each.score) for each in best]
        return list(zip(self.tokenizer.decode([each.tokens for each in best]), confidences, strict=True))

    def _best_hypotheses(
        self, sources: Sequence[list[int]], direction: Direction, on_progress: Callable[[float], None]
    ) -> list[BeamHypothesis]:
        longest_first = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        found: dict[int, BeamHypothesis] = {}

        def report_progress() -> None:
            on_progress(len(found) / len(sources))

        for start in range(0, len(sources), _SENTENCES_PER_ROUND):
            indexes = longest_first[start : start + _SENTENCES_PER_ROUND]
            encoder_outputs = self.encode([sources[index] for index in indexes], report_progress)
            for index, hypothesis in zip(indexes, self.search(encoder_outputs, direction), strict=True):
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

    def search(self, encoder_outputs: Sequence[Tensor], direction: Direction) -> Iterator[BeamHypothesis]:
        """Yields the best hypothesis for each of the outputs of `encode`, in order."""
        transformer = self.transformer
        beams = self._size.beams
        prompt = self.tokenizer.prompt_template(direction).decoder_prompt
        options = self.options.get(direction, PLAIN_SEARCH)
        lengths = [len(output) for output in encoder_outputs]

        def planned_size(start: int) -> int:
            return self._size.batch_size(lengths[start:])

        @torch.inference_mode()
        def search_batch(batch: Sequence[Tensor]) -> list[BeamHypothesis]:
            caps = [output_cap(len(output), self._size.max_tokens) for output in batch]
            # The padded outputs get no name, so that they are freed once the cache has their keys and values.
            cache = KVCache(transformer, *self._pad(batch), beams, max(caps))
            return beam_search(cache, self._next_tokens, prompt, self.tokenizer.end, caps, beams, options)

        with transformer.using(transformer.decoder):
            for hypotheses in self._batcher.map(search_batch, encoder_outputs, planned_size):
                yield from hypotheses

    def _pad(self, sequences: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the sequences as one tensor on the device, and a mask [sequences, length] of what is not padding."""
        padded = pad_sequence(list(sequences), batch_first=True)
        lengths = torch.tensor([len(each) for each in sequences])
        is_token = torch.arange(padded.shape[1]) < lengths[:, None]
        return padded.to(self.transformer.device), is_token.to(self.transformer.device)
