"""Beam search over the whole vocabulary, with the results of transformers' `generate` at its default settings.

The bookkeeping is in NumPy, because its arrays are tiny and on a GPU each operation would be a kernel launch.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrmt.jobs.decoding.kv_cache import KVCache
from lrmt.jobs.decoding.next_tokens import LogitChanges, NextTokens
from lrmt.jobs.models.search_options import PLAIN_SEARCH, SearchOptions

# Finished sentences leave the batch once they are this share of it. On a GPU, leaving costs many kernel launches.
_FINISHED_SHARE = {"cpu": 0.02, "cuda": 0.1, "mps": 0.1}


class BeamHypothesis(NamedTuple):
    """A finished output."""

    score: float  # This is the log-probability per token, or NaN if the model overflowed.
    tokens: list[int]  # These include neither the prompt nor the end token.
    capped: bool  # It is true if the output reached its length limit before the end token.


class Candidates(NamedTuple):
    """Beams that are extended by one token. Each array is [rows, candidates], with a row's best candidate first."""

    scores: np.ndarray  # These are summed log-probabilities.
    tokens: np.ndarray
    parents: np.ndarray  # These number the beams that the tokens extend.


def beam_search(
    cache: KVCache,
    next_tokens: NextTokens,
    prompt: list[int],
    end: int,
    caps: list[int],
    beams: int,
    options: SearchOptions = PLAIN_SEARCH,
) -> list[BeamHypothesis]:
    """Returns the best hypothesis for each sentence in the cache.

    Every output starts with the tokens of `prompt`, and stops at the token `end`. It has at most `caps[sentence]`
    tokens after the first token of the prompt.
    """
    return run_search(Beams(caps, beams, end), cache, next_tokens, prompt, options)


def run_search(
    search: "Beams", cache: KVCache, next_tokens: NextTokens, prompt: list[int], options: SearchOptions
) -> list[BeamHypothesis]:
    """Runs the decoder for as long as any of the beams go on, and returns each sentence's best hypothesis."""
    device = next_tokens.device

    def on_device(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    for token in prompt:
        hidden = cache.decode_step(torch.full((len(search.is_active), 1), token, device=device))
    for length in range(len(prompt), search.longest + 1):
        changes = None
        if options != PLAIN_SEARCH:
            banned = search.repeating_tokens(options.no_repeat)
            changes = LogitChanges(search.end, options.length_reward, on_device(banned) if banned.size else None)
        search.advance(hidden.unflatten(0, (len(search.is_active), -1)), next_tokens, changes, length)
        if not search.is_active.any():
            break
        if search.is_active.mean() <= 1 - _FINISHED_SHARE[device.type]:
            holes, fillers = search.drop_inactive_rows()
            cache.shrink(len(search.is_active), on_device(holes), on_device(fillers))
        cache.reorder_beams(on_device(search.live.parents))
        hidden = cache.decode_step(on_device(search.live.tokens))
    return search.best_hypotheses()


class Beams:
    """The live beams and the finished hypotheses of a batch. Each sentence has a row until it leaves the batch."""

    def __init__(self, caps: list[int], beams: int, end: int) -> None:
        rows = len(caps)
        self._beams = beams
        self.end = end
        self.longest = max(caps)
        self._finished: list[list[BeamHypothesis]] = [[] for _ in caps]  # Each sentence's best comes first.
        self._sentence_of_row = np.arange(rows)
        self._cap_of_row = np.array(caps)
        self._written = np.zeros((rows, 1, 0), np.int64)  # [rows, beams, tokens after the prompt]
        self.is_active = np.ones(rows, bool)  # It is false for a row whose search has ended.
        # A sentence has a single beam until there is a choice to make.
        unused = np.zeros((rows, 1), np.int64)
        self.live = Candidates(scores=np.zeros((rows, 1), np.float32), tokens=unused, parents=unused)

    def advance(self, hidden: Tensor, next_tokens: NextTokens, changes: LogitChanges | None, length: int) -> None:
        """Makes the beams `length` tokens long, given their hidden states [rows, live beams, width]."""
        # One of a beam's tokens may be the end token, so one more than the number of beams is needed.
        log_probabilities, tokens = next_tokens.best(hidden, self._beams + 1, changes)
        candidates = self._best_candidates(log_probabilities.cpu().numpy(), tokens.cpu().numpy())
        is_end = candidates.tokens == self.end
        is_at_cap = length >= self._cap_of_row
        self._finish(candidates, is_end, is_at_cap, length)

        going_on = np.argsort(is_end, axis=1, kind="stable")[:, : self._beams]
        self._go_on(Candidates(*(np.take_along_axis(array, going_on, 1) for array in candidates)))

        can_improve = self.live.scores[:, 0] / length > self._scores_to_beat()
        self.is_active &= can_improve & ~is_at_cap

    def repeating_tokens(self, size: int) -> np.ndarray:
        """Returns [2, bans]: live beams, each with a token that would repeat one of its runs of `size` tokens."""
        rows, beams, length = self._written.shape
        if not 0 < size <= length:
            return np.empty((2, 0), np.int64)
        written = self._written.reshape(rows * beams, length)
        runs = np.lib.stride_tricks.sliding_window_view(written, size, axis=1)  # [beams, runs, size]
        starts_alike = (runs[:, :, :-1] == written[:, None, length - size + 1 :]).all(2)
        return np.stack([np.nonzero(starts_alike)[0], runs[:, :, -1][starts_alike]])

    def drop_inactive_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Fills the places of inactive rows with active ones from the end of the batch, which moves the fewest rows.

        Returns the places that were filled, and the rows that filled them.
        """
        count = self.is_active.sum()
        holes = np.flatnonzero(~self.is_active[:count])
        fillers = count + np.flatnonzero(self.is_active[count:])
        kept = np.arange(count)
        kept[holes] = fillers
        self._sentence_of_row = self._sentence_of_row[kept]
        self._cap_of_row = self._cap_of_row[kept]
        self._written = self._written[kept]
        self.is_active = self.is_active[kept]
        self.live = Candidates(*(array[kept] for array in self.live))
        return holes, fillers

    def best_hypotheses(self) -> list[BeamHypothesis]:
        """Returns each sentence's best hypothesis, or an empty one with a score of NaN if the model overflowed."""
        best = []
        for finished in self._finished:
            if finished and math.isfinite(finished[0].score):
                best.append(finished[0])
            else:
                best.append(BeamHypothesis(math.nan, [], capped=False))
        return best

    def _go_on(self, live: Candidates) -> None:
        self.live = live
        inherited = np.take_along_axis(self._written, live.parents[:, :, None], 1)
        self._written = np.concatenate([inherited, live.tokens[:, :, None]], axis=2)

    def _best_candidates(self, log_probabilities: np.ndarray, tokens: np.ndarray) -> Candidates:
        """Returns twice as many candidates as beams, so that enough can go on even if every beam ends."""
        rows = len(self.is_active)
        scores = (self.live.scores.reshape(-1, 1) + log_probabilities).reshape(rows, -1)
        order = np.argsort(-scores, axis=1, kind="stable")[:, : 2 * self._beams]
        return Candidates(
            scores=np.take_along_axis(scores, order, 1),
            tokens=np.take_along_axis(tokens.reshape(rows, -1), order, 1),
            parents=order // (self._beams + 1),
        )

    def _finish(self, candidates: Candidates, is_end: np.ndarray, is_at_cap: np.ndarray, length: int) -> None:
        """Records the candidates that stop here, if they rank high enough to have been a beam."""
        stops = (is_end | is_at_cap[:, None])[:, : self._beams] & self.is_active[:, None]
        for row, rank in np.argwhere(stops):
            tokens = self._written[row, candidates.parents[row, rank]].tolist()
            capped = not is_end[row, rank]
            if capped:
                tokens.append(int(candidates.tokens[row, rank]))
            finished = self._finished[self._sentence_of_row[row]]
            finished.append(BeamHypothesis(candidates.scores[row, rank] / length, tokens, capped))
            finished.sort(key=lambda hypothesis: -hypothesis.score)
            del finished[self._beams :]

    def _scores_to_beat(self) -> np.ndarray:
        """Returns the score of each row's worst finished hypothesis, or minus infinity while it has too few."""
        by_row = [self._finished[sentence] for sentence in self._sentence_of_row]
        return np.array([finished[-1].score if len(finished) == self._beams else -np.inf for finished in by_row])
