"""Beam search over the whole vocabulary, with the results of transformers' `generate` at its default settings."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.translation.architecture import Architecture
from lrmt.jobs.translation.decoder_state import DecoderState
from lrmt.jobs.translation.memory_plan import SEARCH_SLICE_LOGITS

# Finished sentences leave the batch once they are this share of it; leaving copies the others' history.
_FINISHED_SHARE = 0.1
_GROUP = 32
_LOG2_E = math.log2(math.e)


class Hypothesis(NamedTuple):
    score: float  # log-probability per token; NaN if the model overflowed
    tokens: list[int]  # without the prompt or the end token
    capped: bool


def beam_search(
    state: DecoderState, architecture: Architecture, prompt: list[int], end: int, pad: int, caps: list[int], beams: int
) -> list[Hypothesis]:
    """The best hypothesis for each sentence, of at most caps[sentence] tokens after the start token.

    The bookkeeping is in NumPy: its arrays are tiny, and on a GPU each operation would be a kernel launch.
    """
    device = architecture.output.weight.device
    finished: list[list[Hypothesis]] = [[] for _ in caps]
    sentence_of, cap_of = np.arange(len(caps)), np.array(caps)
    searching = np.ones(len(caps), bool)
    scores: np.ndarray = np.full((len(caps), beams), -1e9, np.float32)
    scores[:, 0] = 0
    written = np.zeros((len(caps), beams, 0), np.int64)
    for token in prompt:
        hidden = state.advance(torch.full((len(caps), beams), token, device=device))

    for length in range(len(prompt), max(caps) + 1):
        # Twice the beams, so that enough go on even if every beam's best token ends it.
        gains, tokens = (each.cpu().numpy() for each in _best_tokens(architecture, hidden, 2 * beams, pad))
        totals = (scores.reshape(-1, 1) + gains).reshape(len(scores), -1)
        order = np.argsort(-totals, axis=1, kind="stable")[:, : 2 * beams]
        totals, tokens = (
            np.take_along_axis(totals, order, 1),
            np.take_along_axis(tokens.reshape(totals.shape), order, 1),
        )
        parents = order // (2 * beams)

        ends, at_cap = tokens == end, length >= cap_of
        for row, rank in np.argwhere((ends | at_cap[:, None])[:, :beams] & searching[:, None]):
            last = [] if ends[row, rank] else [int(tokens[row, rank])]
            best = finished[sentence_of[row]]
            best.append(
                Hypothesis(totals[row, rank] / length, written[row, parents[row, rank]].tolist() + last, bool(last))
            )
            best.sort(key=lambda hypothesis: -hypothesis.score)
            del best[beams:]

        going_on = np.argsort(ends, axis=1, kind="stable")[:, :beams]
        scores, tokens, parents = (np.take_along_axis(each, going_on, 1) for each in (totals, tokens, parents))
        written = np.concatenate([np.take_along_axis(written, parents[:, :, None], 1), tokens[:, :, None]], axis=2)
        to_beat = [finished[index][-1].score if len(finished[index]) == beams else -np.inf for index in sentence_of]
        searching &= ~at_cap & (scores[:, 0] / length > np.array(to_beat))
        if not searching.any():
            break
        if searching.mean() <= 1 - _FINISHED_SHARE:
            kept = np.flatnonzero(searching)
            state.keep(torch.from_numpy(kept).to(device))
            sentence_of, cap_of, searching = sentence_of[kept], cap_of[kept], searching[kept]
            scores, tokens, parents, written = scores[kept], tokens[kept], parents[kept], written[kept]
        state.follow(torch.from_numpy(parents).to(device))
        hidden = state.advance(torch.from_numpy(tokens).to(device))
    return [best[0] if best and math.isfinite(best[0].score) else Hypothesis(math.nan, [], False) for best in finished]


def _best_tokens(architecture: Architecture, hidden: Tensor, count: int, pad: int) -> tuple[Tensor, Tensor]:
    """Log-probabilities and ids of each row's likeliest tokens, both [rows, count].

    The vocabulary goes by in slices, since NLLB's logits take 1 MB a row.
    """
    weight, bias = architecture.output.weight, architecture.output_bias
    room = SEARCH_SLICE_LOGITS[hidden.device.type]
    size = max(room // len(hidden) // _GROUP, 2 * count) * _GROUP
    even = len(weight) // _GROUP * _GROUP  # the remainder is its own slice: matrix kernels dislike odd sizes
    edges = sorted({*range(0, even, size), even, len(weight)})
    scratch = torch.empty(len(hidden) * min(size, len(weight)), device=hidden.device)
    peaks, masses, values, ids = [], [], [], []
    for start, stop in pairwise(edges):
        offset = None if bias is None else bias[0, start:stop].to(hidden.dtype)
        logits = scratch[: len(hidden) * (stop - start)].view(len(hidden), -1)
        logits.copy_(functional.linear(hidden, weight[start:stop].to(hidden.dtype), offset))
        if start <= pad < stop:
            logits[:, pad - start] = -1e9  # Marian never learned not to write it
        best, columns = _top(logits, count)
        peaks.append(best[:, :1])
        # exp2 is three times as quick as exp on a CPU.
        masses.append(torch.add(peaks[-1] * -_LOG2_E, logits, alpha=_LOG2_E, out=logits).exp2_().sum(1))
        values.append(best)
        ids.append(columns + start)
    log_total = (torch.stack(masses, 1).log() + torch.cat(peaks, 1)).logsumexp(1, keepdim=True)
    best, columns = torch.cat(values, 1).topk(count)
    return best - log_total, torch.cat(ids, 1).gather(1, columns)


def _top(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times quicker: the best values lie in the groups with the best maxima."""
    rows, width = logits.shape
    groups = width // _GROUP
    if groups < count:
        return logits.topk(min(count, width))
    grouped = logits.view(rows, _GROUP, groups)
    chosen = grouped.amax(1).topk(count).indices
    best, within = grouped.gather(2, chosen[:, None, :].expand(-1, _GROUP, -1)).flatten(1).topk(count)
    return best, within // count * groups + chosen.gather(1, within % count)
