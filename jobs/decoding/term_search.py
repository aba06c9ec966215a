"""Beam search whose output must contain given terms.

This is dynamic beam allocation (Post and Vilar, 2018). Beams are put in banks by how many of the terms' tokens they
have written, and every bank keeps some. A beam that has put a term off therefore survives beside one that has written
it, and the term ends up where the model finds it likeliest.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrmt.jobs.decoding.beam_search import BeamHypothesis, Beams, Candidates
from lrmt.jobs.decoding.next_tokens import LogitChanges, NextTokens

TERM_BEAMS = 12  # Each bank needs a beam or two, so this is more than a plain search has.
_FREE_TOKENS = 4  # Each beam offers this many of its likeliest tokens.
# A model may make room for an unlikely term by leaving other words out. Each token that it drops costs it this much.
_BREVITY_PENALTY = 1.5


class Terms(NamedTuple):
    """What one sentence's output must contain."""

    ids: Sequence[Sequence[int]]  # These are the tokens of each term.
    usual_length: int  # The output had this many tokens when it was free to leave the terms out.


class _Progress(NamedTuple):
    """How far one beam has come with its sentence's terms."""

    unwritten: tuple[tuple[int, ...], ...]  # These are the terms that it has not begun.
    rest: tuple[int, ...] = ()  # These tokens remain of the term that it is in the middle of.

    @property
    def tokens_left(self) -> int:
        return len(self.rest) + sum(map(len, self.unwritten))

    def advances(self) -> Iterator[tuple[int, "_Progress"]]:
        """Yields each token that would write more of a term, with the progress after it."""
        if self.rest:
            yield self.rest[0], self._replace(rest=self.rest[1:])
            return
        for index, term in enumerate(self.unwritten):
            yield term[0], _Progress(self.unwritten[:index] + self.unwritten[index + 1 :], term[1:])


class _Extension(NamedTuple):
    score: float
    token: int
    parent: int
    progress: _Progress


class TermBeams(Beams):
    """The beams of a batch in which each sentence has terms."""

    def __init__(self, caps: list[int], end: int, terms: Sequence[Terms]) -> None:
        super().__init__(caps, TERM_BEAMS, end)
        # Each sentence has an entry for each of its live beams.
        self._progress = [[_Progress(tuple(map(tuple, each.ids)))] for each in terms]
        self._usual_lengths = [each.usual_length for each in terms]
        # Outputs are ranked by their total log-probability. By the usual mean, the best would be one that is padded
        # with easy tokens, to thin out the cost of an unlikely term.
        self._best_totals = np.full(len(caps), -np.inf)

    def advance(self, hidden: Tensor, next_tokens: NextTokens, changes: LogitChanges | None, length: int) -> None:
        rows, live = hidden.shape[:2]
        top_scores, top_tokens = next_tokens.best(hidden, _FREE_TOKENS, changes)
        advances = [list(each.advances()) for sentence in self._sentence_of_row for each in self._progress[sentence]]
        wanted = np.zeros((rows * live, 1 + max(map(len, advances))), np.int64)
        wanted[:, 0] = top_tokens[:, 0].cpu()
        for beam, options in enumerate(advances):
            wanted[beam, 1 : 1 + len(options)] = [token for token, _ in options]
        # Log-probabilities differ as their logits do, so the likeliest token's gives the terms' tokens theirs.
        logits = next_tokens.logits(hidden.flatten(0, 1), torch.from_numpy(wanted).to(hidden.device))
        if changes:
            logits[:, 0] -= changes.length_reward * (top_tokens[:, 0] == changes.end)
        so_far = torch.from_numpy(self.live.scores).view(-1, 1)
        term_scores = (so_far + (top_scores[:, :1] + logits[:, 1:] - logits[:, :1]).cpu()).tolist()
        free_scores, free_tokens = (so_far + top_scores.cpu()).tolist(), top_tokens.tolist()

        chosen = []
        for row, sentence in enumerate(self._sentence_of_row):
            extensions = []
            for parent, progress in enumerate(self._progress[sentence]):
                beam = row * live + parent
                for score, (token, after) in zip(term_scores[beam], advances[beam], strict=False):
                    extensions.append(_Extension(score, token, parent, after))
                if not progress.rest:
                    for score, token in zip(free_scores[beam], free_tokens[beam], strict=True):
                        extensions.append(_Extension(score, token, parent, progress))
            chosen.append(self._allocate(row, sorted(extensions, key=lambda each: -each.score), length))
            self._progress[sentence] = [each.progress for each in chosen[-1]]
        table = np.array([[each[:3] for each in extensions] for extensions in chosen])  # [rows, beams, 3]
        self._go_on(Candidates(table[..., 0].astype(np.float32), *table[..., 1:].astype(np.int64).transpose(2, 0, 1)))

        scores_to_beat = self._best_totals[self._sentence_of_row]
        self.is_active &= (self.live.scores[:, 0] > scores_to_beat) & (length < self._cap_of_row)

    def _allocate(self, row: int, extensions: list[_Extension], length: int) -> list[_Extension]:
        """Records the extensions that end here, and returns those that go on. Both lists have the best first."""
        sentence = self._sentence_of_row[row]
        penalty = _BREVITY_PENALTY * max(0, self._usual_lengths[sentence] - self._written.shape[2])
        taken: Counter[int] = Counter()
        ranked = []
        for extension in extensions:
            bank = extension.progress.tokens_left
            if extension.token != self.end:
                # Every bank's best comes before any bank's second best, and a finished term before half of one.
                ranked.append(((taken[bank], bool(extension.progress.rest), bank), extension))
                taken[bank] += 1
            elif not bank and self.is_active[row] and extension.score - penalty > self._best_totals[sentence]:
                self._best_totals[sentence] = extension.score - penalty
                tokens = self._written[row, extension.parent].tolist()
                self._finished[sentence] = [BeamHypothesis(extension.score / length, tokens, capped=False)]
        kept = [extension for _, extension in sorted(ranked, key=lambda each: each[0])[:TERM_BEAMS]]
        kept.sort(key=lambda each: -each.score)
        return kept + [kept[0]._replace(score=-np.inf)] * (TERM_BEAMS - len(kept))
