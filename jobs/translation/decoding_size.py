"""How long an output may be, and how many sentences can be decoded together."""

from dataclasses import dataclass

from lrmt.jobs.translation.memory_plan import SEARCH_SLICE_LOGITS, element_bytes
from lrmt.jobs.translation.shape import Shape

SPARE_STEPS = 8  # the decoder's history grows by this much at a time
_MOST_BEAM_ROWS = {"cpu": 512, "cuda": 4096, "mps": 1024}  # enough to keep each kind of device busy
_SLACK = 1.25  # what the allocator cannot reuse as the history grows


def output_cap(source_tokens: int, max_tokens: int) -> int:
    """An output three times as long as its source is a loop, and would hold up its whole batch."""
    return min(max_tokens, 3 * source_tokens + 16)


@dataclass(frozen=True)
class DecodingSize:
    shape: Shape
    device_kind: str
    precision: str
    room: int
    beams: int
    max_tokens: int

    def sentences_per_batch(self, source_tokens: int) -> int:
        fitting = (self.room - self._logit_bytes()) // self._sentence_bytes(source_tokens)
        return max(1, min(fitting, _MOST_BEAM_ROWS[self.device_kind] // self.beams))

    def peak(self, source_lengths: list[int]) -> int:
        """Bytes for the heaviest batch of these sentences."""
        lengths, heaviest = sorted(source_lengths, reverse=True), 0
        while lengths:
            count = min(len(lengths), self.sentences_per_batch(lengths[0]))
            heaviest, lengths = max(heaviest, count * self._sentence_bytes(lengths[0])), lengths[count:]
        return heaviest + self._logit_bytes()

    def _sentence_bytes(self, source_tokens: int) -> int:
        """Most outputs end near their source's length and leave the batch, which makes room for the rest."""
        shape = self.shape
        steps = min(source_tokens, self.max_tokens) + SPARE_STEPS
        cached = 2 * (shape.decoder_layers + 1) * shape.attention_width * (source_tokens + self.beams * steps)
        working = self.beams * (2 * shape.feed_forward + 6 * shape.width)
        return round(_SLACK * (cached + working) * element_bytes(self.precision))

    def _logit_bytes(self) -> int:
        return SEARCH_SLICE_LOGITS[self.device_kind] * (4 + element_bytes(self.precision))
