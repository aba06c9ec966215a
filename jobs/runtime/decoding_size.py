"""How long an output may be, and how many sentences can be decoded together."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from lrmt.jobs.runtime.memory_planner import SEARCH_SLICE_LOGITS, element_bytes
from lrmt.jobs.runtime.model_shape import ModelShape

SPARE_STEPS = 8  # The key-value cache grows by this many steps at a time.
_MOST_BEAM_ROWS = {"cpu": 512, "cuda": 4096, "mps": 1024}  # This many beams keep each kind of device busy.
_SLACK = 1.1  # This allows for what the allocator cannot reuse as the cache grows.


def output_cap(source_tokens: int, max_tokens: int) -> int:
    """Returns the most tokens that an output may have.

    An output three times as long as its source is a loop, and would hold up its whole batch.
    """
    return min(max_tokens, 3 * source_tokens + 16)


@dataclass(frozen=True)
class DecodingSize:
    """The settings of beam search that decide how much memory a batch takes."""

    shape: ModelShape
    device_kind: str
    precision: str
    room: int  # A batch may take this many bytes.
    beams: int
    max_tokens: int

    def batch_size(self, source_lengths: Sequence[int]) -> int:
        """Returns how many of the first of these sentences to decode together. They must come longest first."""
        return max(1, bisect_right(self._batch_bytes(source_lengths), self.room))

    def peak(self, source_lengths: Sequence[int]) -> int:
        """Returns the bytes of the heaviest batch that decoding these sentences makes."""
        remaining = sorted(source_lengths, reverse=True)
        heaviest = 0.0
        while remaining:
            count = self.batch_size(remaining)
            heaviest = max(heaviest, self._batch_bytes(remaining)[count - 1])
            remaining = remaining[count:]
        return round(heaviest)

    def _batch_bytes(self, source_lengths: Sequence[int]) -> list[float]:
        """Returns the bytes of a batch of the first sentence, of the first two, and so on up to the largest batch."""
        shape = self.shape
        size = element_bytes(self.precision)
        # Each token has a key and a value in every layer. One layer more allows for the copy made in growing.
        cached_per_token = 2 * (shape.decoder_layers + 1) * shape.attention_width
        activations = self.beams * (2 * shape.feed_forward + 6 * shape.width)
        most_logits = SEARCH_SLICE_LOGITS[self.device_kind]
        most_sentences = _MOST_BEAM_ROWS[self.device_kind] // self.beams

        batch_bytes = []
        sentence_bytes = 0.0
        for count, length in enumerate(source_lengths[:most_sentences], 1):
            # Most outputs end near their source's length and leave the batch, which makes room for those that go on.
            output_tokens = self.beams * (min(length, self.max_tokens) + SPARE_STEPS)
            cached_tokens = source_lengths[0] + output_tokens  # Every source is padded to the longest.
            sentence_bytes += _SLACK * size * (cached_per_token * cached_tokens + activations)
            logits = min(most_logits, count * self.beams * shape.vocabulary)
            batch_bytes.append(logits * (4 + size) + sentence_bytes)
        return batch_bytes
