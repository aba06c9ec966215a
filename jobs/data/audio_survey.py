"""What a speech recipe's corpora would come to once they are decoded, found without decoding them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lrmt.jobs.core import disk
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio.durations import Seconds, estimate_seconds
from lrmt.jobs.data.audio.manifests import Group, read_groups
from lrmt.jobs.data.audio.packs import BYTES_PER_SAMPLE, LONGEST_SECONDS, Decoded, DecodedPacks
from lrmt.jobs.data.audio.row_counts import estimate_rows
from lrmt.jobs.data.audio.waveforms import RATE, SHORTEST
from lrmt.jobs.data.prepared import Part, PreparedCorpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.schema import Recipe

_SIDES = ("train", "dev", "test")


@dataclass(frozen=True)
class Survey:
    sides: dict[str, Seconds]  # the clips that train, dev and test would keep
    rows: int
    sound_bytes: int  # of all its recordings, decoded
    undecoded_bytes: int  # the part of that which is not in the cache yet

    def outline(self) -> PreparedCorpus:
        """Returns the counts that preparing it would give. The parts have no files."""
        parts = {side: Part("", len(clips), "") for side, clips in self.sides.items() if len(clips)}
        unfit = self.rows - sum(part.pairs for part in parts.values())
        return PreparedCorpus("", parts, {"unreadable, too short or too long": unfit}, {"warnings": []})


def require_room_for_sound(recipe: Recipe, fetcher: Fetcher) -> None:
    """Raises InputError if the sound that is still to be decoded would not fit in the cache."""
    disk.require_room(sound_needs(survey_corpora(recipe, fetcher).values(), fetcher.cache))


def sound_needs(surveys: Collection[Survey], cache: Path) -> list[disk.Need]:
    remedy, runs = "use fewer clips with --set corpora.NAME.limit=5000", runs_folder(cache)
    needs = [disk.Need("decoded sound", cache / "audio", sum(each.undecoded_bytes for each in surveys), remedy)]
    if not disk.can_link(cache, runs):
        needs.append(disk.Need("the run's copy of it", runs, sum(each.sound_bytes for each in surveys), remedy))
    return needs


def survey_corpora(recipe: Recipe, fetcher: Fetcher) -> dict[str, Survey]:
    surveys, packs = {}, DecodedPacks(fetcher.cache)
    for name, corpus in recipe.corpora.items():
        try:
            surveys[name] = _survey(corpus, recipe.model.max_seconds, packs, fetcher)
        except InputError as error:
            raise InputError(f"corpora.{name}: {error}") from None
    return surveys


def _survey(corpus: Corpus, max_seconds: float, packs: DecodedPacks, fetcher: Fetcher) -> Survey:
    decoded: dict[str, list[float]] = defaultdict(list)  # each clip's seconds, by side
    estimated: dict[str, list[float]] = defaultdict(list)
    waiting: list[Group] = []
    for group in read_groups(corpus, fetcher, []):
        fetcher.on_progress(f"measuring {group.manifest}, line {group.entries[0].line:,}")
        indexes = packs.like(group)
        if group.holds_sound:  # Reading on would fetch every recording, so the first group stands for the rest.
            rows = estimate_rows(corpus, group, fetcher)
            decoded[group.side] = _seconds(each for index in indexes for each in index)[:rows]
            remaining = rows - len(decoded[group.side])
            estimated[group.side] = np.resize(estimate_seconds([group], fetcher), remaining).tolist()
            waiting.clear()
            break
        if indexes:
            decoded[group.side] += _seconds(indexes[0])
        else:
            waiting.append(group)
    if waiting:
        sides = (group.side for group in waiting for _ in group.entries)
        for side, seconds in zip(sides, estimate_seconds(waiting, fetcher).tolist(), strict=True):
            estimated[side].append(seconds if seconds <= LONGEST_SECONDS else 0.0)
    clips = {side: np.array(decoded[side] + estimated[side]) for side in _SIDES}
    rows = sum(map(len, clips.values()))
    return Survey(_split(clips, corpus, max_seconds), rows, _bytes(clips.values()), _bytes(estimated.values()))


def _seconds(decoded: Iterable[Decoded]) -> list[float]:
    return [each.length / RATE for each in decoded]


def _bytes(sides: Iterable[Iterable[float]]) -> int:
    return round(BYTES_PER_SAMPLE * RATE * sum(map(sum, sides)))


def _split(clips: Mapping[str, Seconds], corpus: Corpus, max_seconds: float) -> dict[str, Seconds]:
    """Drops by length and draws by number, which is near enough to what `prepare` does with sound and speakers."""
    sides = {side: each[(each >= SHORTEST / RATE) & (each <= max_seconds)] for side, each in clips.items()}
    sides["test"] = clips["test"][clips["test"] > 0]
    pool = np.random.default_rng(0).permutation(sides["train"])
    for side, size in zip(("dev", "test"), corpus.holdout.sizes, strict=True):
        if size:
            count = int(size) if size >= 1 else max(1, round(size * len(sides["train"])))
            sides[side], pool = pool[:count], pool[count:]
    return sides | {"train": pool}
