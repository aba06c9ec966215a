"""Beam search over the whole vocabulary, with the results of transformers' `generate` at its default settings."""

import math
from typing import NamedTuple

import numpy as np
import torch

from lrmt.jobs.decoding.kv_cache import DecoderState
from lrmt.jobs.decoding.next_tokens import NextTokens

# Finished sentences leave the batch once they are this share of it; on a GPU, leaving costs many kernel launches.
_FINISHED_SHARE = {"cpu": 0.02, "cuda": 0.1, "mps": 0.1}


class Hypothesis(NamedTuple):
    score: float  # log-probability per token; NaN if the model overflowed
    tokens: list[int]  # without the prompt or the end token
    capped: bool


def beam_search(
    state: DecoderState, next_tokens: NextTokens, prompt: list[int], end: int, caps: list[int], beams: int
) -> list[Hypothesis]:
    """The best hypothesis for each sentence, of at most caps[sentence] tokens after the start token.

    The bookkeeping is in NumPy: its arrays are tiny, and on a GPU each operation would be a kernel launch.
    """
    device = next_tokens.device
    finished: list[list[Hypothesis]] = [[] for _ in caps]
    sentence_of, cap_of = np.arange(len(caps)), np.array(caps)
    searching = np.ones(len(caps), bool)
    scores: np.ndarray = np.zeros((len(caps), 1), np.float32)  # one beam, until there is a choice to make
    written = np.zeros((len(caps), 1, 0), np.int64)
    for token in prompt:
        hidden = state.advance(torch.full((len(caps), 1), token, device=device))

    for length in range(len(prompt), max(caps) + 1):
        # One token more than the beams, and twice the beams in all, so that enough go on whichever ones end.
        gains, tokens = (each.cpu().numpy() for each in next_tokens.best(hidden, beams + 1))
        totals = (scores.reshape(-1, 1) + gains).reshape(len(scores), -1)
        order = np.argsort(-totals, axis=1, kind="stable")[:, : 2 * beams]
        totals, tokens = (
            np.take_along_axis(totals, order, 1),
            np.take_along_axis(tokens.reshape(totals.shape), order, 1),
        )
        parents = order // (beams + 1)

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
        if searching.mean() <= 1 - _FINISHED_SHARE[device.type]:
            kept = np.arange(searching.sum())
            holes, fillers = np.flatnonzero(~searching[kept]), len(kept) + np.flatnonzero(searching[len(kept) :])
            kept[holes] = fillers
            state.shrink(len(kept), torch.from_numpy(holes).to(device), torch.from_numpy(fillers).to(device))
            sentence_of, cap_of, searching = sentence_of[kept], cap_of[kept], searching[kept]
            scores, tokens, parents, written = scores[kept], tokens[kept], parents[kept], written[kept]
        state.follow(torch.from_numpy(parents).to(device))
        hidden = state.advance(torch.from_numpy(tokens).to(device))
    return [best[0] if best and math.isfinite(best[0].score) else Hypothesis(math.nan, [], False) for best in finished]
