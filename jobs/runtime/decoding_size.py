"""How long an output may be, and how many sentences can be decoded together."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from lrmt.jobs.runtime.memory_planner import SEARCH_SLICE_LOGITS, element_bytes
from lrmt.jobs.runtime.model_shape import ModelShape

SPARE_STEPS = 8  # the decoder's history grows by this much at a time
_MOST_BEAM_ROWS = {"cpu": 512, "cuda": 4096, "mps": 1024}  # enough to keep each kind of device busy
_SLACK = 1.1  # what the allocator cannot reuse as the history grows


def output_cap(source_tokens: int, max_tokens: int) -> int:
    """An output three times as long as its source is a loop, and would hold up its whole batch."""
    return min(max_tokens, 3 * source_tokens + 16)


@dataclass(frozen=True)
class DecodingSize:
    shape: ModelShape
    device_kind: str
    precision: str
    room: int
    beams: int
    max_tokens: int

    def batch_size(self, source_lengths: Sequence[int]) -> int:
        """How many of these sentences, which come longest first, to decode together."""
        return max(1, bisect_right(self._batch_bytes(source_lengths), self.room))

    def peak(self, source_lengths: Sequence[int]) -> int:
        """Bytes for the heaviest batch of these sentences."""
        lengths, heaviest = sorted(source_lengths, reverse=True), 0.0
        while lengths:
            count = self.batch_size(lengths)
            heaviest, lengths = max(heaviest, self._batch_bytes(lengths)[count - 1]), lengths[count:]
        return round(heaviest)

    def _batch_bytes(self, source_lengths: Sequence[int]) -> list[float]:
        """For a batch of the first one, the first two, and so on.

        Most outputs end near their source's length and leave the batch, which makes room for the rest.
        """
        shape, candidates = self.shape, source_lengths[: _MOST_BEAM_ROWS[self.device_kind] // self.beams]
        per_token = 2 * (shape.decoder_layers + 1) * shape.attention_width
        working = self.beams * (2 * shape.feed_forward + 6 * shape.width)
        tokens = (candidates[0] + self.beams * (min(length, self.max_tokens) + SPARE_STEPS) for length in candidates)
        sizes = accumulate(_SLACK * element_bytes(self.precision) * (per_token * each + working) for each in tokens)
        return [self._logit_bytes(count) + size for count, size in enumerate(sizes, 1)]

    def _logit_bytes(self, sentences: int) -> int:
        logits = min(SEARCH_SLICE_LOGITS[self.device_kind], sentences * self.beams * self.shape.vocabulary)
        return logits * (4 + element_bytes(self.precision))
