"""Estimates what a recipe's speech corpora would come to once they are decoded, without decoding them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lrmt.jobs.core import disk
from lrmt.jobs.data.audio.estimates import Seconds, estimate_rows, estimate_seconds
from lrmt.jobs.data.audio.manifests import SIDES, Group, read_groups
from lrmt.jobs.data.audio.packs import BYTES_PER_SAMPLE, LONGEST_SECONDS, DecodedClip, DecodedPacks
from lrmt.jobs.data.audio.waveforms import RATE, SHORTEST
from lrmt.jobs.data.prepared import Part, PreparedCorpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.data.splitting import holdout_count
from lrmt.jobs.data.validation import errors_under
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.schema import Recipe


@dataclass(frozen=True)
class Survey:
    """The estimated size of one speech corpus."""

    sides: dict[str, Seconds]  # the length of each clip that train, dev and test would keep
    rows: int
    sound_bytes: int  # of all its recordings, decoded
    undecoded_bytes: int  # the part of that which is not in the cache yet

    def outline(self) -> PreparedCorpus:
        """Returns the counts that preparing it would give. The parts have no files."""
        parts = {side: Part("", len(clips), "") for side, clips in self.sides.items() if len(clips)}
        unfit = self.rows - sum(part.pairs for part in parts.values())
        return PreparedCorpus("", parts, {"unreadable, too short or too long": unfit}, {"warnings": []})


def require_room_for_sound(recipe: Recipe, fetcher: Fetcher) -> None:
    """Raises InputError if the sound that is still to be decoded for a speech recipe would not fit on the disk."""
    disk.require_room(sound_needs(survey_corpora(recipe, fetcher).values(), fetcher.cache))


def sound_needs(surveys: Collection[Survey], cache: Path) -> list[disk.Need]:
    """Returns the room that decoded sound needs in the cache, and in the run's folder if that cannot link to it."""
    remedy = "use fewer clips with --set corpora.NAME.limit=5000"
    needs = [disk.Need("decoded sound", cache / "audio", sum(each.undecoded_bytes for each in surveys), remedy)]
    runs = runs_folder(cache)
    if not disk.can_link(cache, runs):
        needs.append(disk.Need("the run's copy of it", runs, sum(each.sound_bytes for each in surveys), remedy))
    return needs


def survey_corpora(recipe: Recipe, fetcher: Fetcher) -> dict[str, Survey]:
    """Returns a survey of each corpus of a speech recipe, by name."""
    packs = DecodedPacks(fetcher.cache)
    surveys = {}
    for name, corpus in recipe.corpora.items():
        with errors_under(f"corpora.{name}"):
            surveys[name] = _survey(corpus, recipe.model.max_seconds, packs, fetcher)
    return surveys


def _survey(corpus: Corpus, max_seconds: float, packs: DecodedPacks, fetcher: Fetcher) -> Survey:
    # These hold each clip's seconds by side: exact for clips that the cache has decoded, and estimated for the rest.
    decoded: dict[str, list[float]] = defaultdict(list)
    estimated: dict[str, list[float]] = defaultdict(list)
    to_estimate: list[Group] = []
    for group in read_groups(corpus, fetcher, warnings=[]):
        fetcher.on_progress(f"measuring {group.manifest}, line {group.entries[0].line:,}")
        indexes = packs.indexes_for(group)
        if group.holds_sound:  # Reading on would fetch every recording, so the first group stands for the rest.
            rows = estimate_rows(corpus, group, fetcher)
            decoded[group.side] = _seconds(each for index in indexes for each in index)[:rows]
            remaining = rows - len(decoded[group.side])
            estimated[group.side] = np.resize(estimate_seconds([group], fetcher), remaining).tolist()
            to_estimate.clear()
            break
        if indexes:
            decoded[group.side] += _seconds(indexes[0])
        else:
            to_estimate.append(group)
    if to_estimate:
        sides = (group.side for group in to_estimate for _ in group.entries)
        for side, seconds in zip(sides, estimate_seconds(to_estimate, fetcher).tolist(), strict=True):
            estimated[side].append(seconds if seconds <= LONGEST_SECONDS else 0.0)  # A longer one is never stored.
    clips = {side: np.array(decoded[side] + estimated[side]) for side in SIDES}
    return Survey(
        sides=_estimate_split(clips, corpus, max_seconds),
        rows=sum(map(len, clips.values())),
        sound_bytes=_decoded_bytes(clips.values()),
        undecoded_bytes=_decoded_bytes(estimated.values()),
    )


def _seconds(clips: Iterable[DecodedClip]) -> list[float]:
    return [clip.length / RATE for clip in clips]


def _decoded_bytes(seconds_by_side: Iterable[Iterable[float]]) -> int:
    return round(BYTES_PER_SAMPLE * RATE * sum(map(sum, seconds_by_side)))


def _estimate_split(clips: Mapping[str, Seconds], corpus: Corpus, max_seconds: float) -> dict[str, Seconds]:
    """Drops by length and draws by number, which is near enough to what `prepare` does with sound and speakers."""
    sides = {side: each[(each >= SHORTEST / RATE) & (each <= max_seconds)] for side, each in clips.items()}
    sides["test"] = clips["test"][clips["test"] > 0]  # A test set keeps every clip that can be read.
    pool = np.random.default_rng(0).permutation(sides["train"])
    for side, size in zip(("dev", "test"), corpus.holdout.sizes, strict=True):
        if size:
            count = holdout_count(size, len(sides["train"]))
            sides[side] = pool[:count]
            pool = pool[count:]
    return sides | {"train": pool}
