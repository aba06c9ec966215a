"""Splits a recipe's speech corpora: decides which clips are fit, gives each its side, and writes the parts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio.clips import Clip, content_hash, frames_needed, pack_file
from lrmt.jobs.data.audio.manifests import SIDES, read_groups
from lrmt.jobs.data.audio.packs import decode_group
from lrmt.jobs.data.audio.waveforms import RATE, SAMPLES_PER_FRAME, SHORTEST
from lrmt.jobs.data.audio_survey import require_room_for_sound
from lrmt.jobs.data.cleaning import RowStatus
from lrmt.jobs.data.earlier_splits import earlier_splits, record_split
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.keys import Hashes, hash_each
from lrmt.jobs.data.prepared import PACKS_FILE, Part, PreparedCorpus, read_clips, write_index
from lrmt.jobs.data.readers.reading import is_local_corpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.splitting import Split, SplitContext, hold_out, holdout_count, picking_order, seeded_holdout
from lrmt.jobs.data.validation import UNUSED_CORPUS_WARNING, errors_under, unused_corpora
from lrmt.jobs.languages.normalising import Normaliser, normaliser_from_json
from lrmt.jobs.recipes.corpora import Corpus, Holdout
from lrmt.jobs.recipes.normalisers import normaliser_for_recipe
from lrmt.jobs.recipes.orthography import rules_for_recipe
from lrmt.jobs.recipes.schema import Recipe

_STATUS_KEY = "fate"  # what `_Row.status` is called in the files that `submit` keeps


@dataclass
class _Row:
    manifest: str
    line: int
    clip: Clip
    text: str
    words: str  # the text as a label, without any learned letters until the split has been made
    status: str  # its side, or why it is dropped
    is_silent: bool
    shares_speaker: bool = False  # It is from a corpus with too few speakers to keep them apart.


@dataclass
class _DecodedCorpus:
    """The rows of one corpus, and the warnings about it."""

    rows: list[_Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        rows = [
            {_STATUS_KEY if key == "status" else key: value for key, value in asdict(row).items()} for row in self.rows
        ]
        files.write_json(path, {"rows": rows, "warnings": self.warnings})

    @classmethod
    def load(cls, path: Path) -> "_DecodedCorpus":
        """The clips then point to the packs that lie beside the file."""
        saved = files.read_json(path)
        rows = []
        for row in saved["rows"]:
            row["status"] = row.pop(_STATUS_KEY)
            row["clip"] = Clip(*row["clip"]).kept_in(path.parent)
            rows.append(_Row(**row))
        return cls(rows, saved["warnings"])


def write_audio_split(
    recipe: Recipe, fetcher: Fetcher, folder: Path, context: SplitContext, submitted: Path | None
) -> None:
    """Writes a split of speech into `folder`, with hard links to its decoded sound. See `SplitWriter`."""
    kept_files = {
        name: submitted / f"{name}.clips.json"
        for name, corpus in recipe.corpora.items()
        if submitted and is_local_corpus(corpus)
    }
    already_read = {name for name, path in kept_files.items() if path.exists()}
    unread = {name: corpus for name, corpus in recipe.corpora.items() if name not in already_read}
    require_room_for_sound(recipe.model_copy(update={"corpora": unread}), fetcher)

    corpora: dict[str, _DecodedCorpus] = {}
    every_row: list[_Row] = []
    for name in picking_order(recipe):
        with errors_under(f"corpora.{name}"):
            if name in already_read:
                corpus = _DecodedCorpus.load(kept_files[name])
            else:
                corpus = _read_corpus(recipe, recipe.corpora[name], fetcher)
                if name in kept_files:
                    corpus.save(kept_files[name])
            corpora[name] = corpus
            every_row += corpus.rows
            holdout = seeded_holdout(recipe, name)
            if any(holdout.sizes):
                _drop_leaks(every_row)  # Otherwise a clip that leaks could be drawn.
                earlier = earlier_splits(context.earlier, holdout, _content_hash(corpus.rows))
                record_split(folder, name, holdout, _hold_out(corpus, holdout, earlier))
    _drop_leaks(every_row)
    for name in unused_corpora(recipe):
        corpora[name].warnings.append(UNUSED_CORPUS_WARNING)
        for row in _with_status(corpora[name].rows, "train"):
            row.status = "unused"

    _link_packs(every_row, folder)
    normaliser = normaliser_for_recipe(recipe, (row.text for row in _with_status(every_row, "train")))
    for row in _with_status(every_row, *SIDES):
        row.words = normaliser.label(row.text)
    trained_words = {row.words for row in _with_status(every_row, "train")}
    prepared = {name: _write_corpus(name, corpora[name], trained_words, folder) for name in recipe.corpora}
    for each in prepared.values():
        each.report["normaliser"] = normaliser.as_json()
    write_index(folder, prepared)


def settled_normaliser(corpora: Mapping[str, PreparedCorpus]) -> Normaliser:
    """Returns the normaliser that was learned from a split's training transcripts. Each of its corpora records it."""
    return normaliser_from_json(next(iter(corpora.values())).report.get("normaliser"))


def find_heard_clips(
    tests: Mapping[str, Part], trained: Iterable[Part], held_out: Iterable[Part]
) -> dict[str, list[int]]:
    """Returns, for each test set, the rows whose sound or speaker is in the trained parts, counted from 0.

    Speakers count only if the run kept them apart from its own `held_out` clips. A recogniser of one person's speech
    could otherwise never be scored.
    """
    heard = [clip for part in trained for clip, _ in read_clips(part)]
    digests = {clip.digest for clip in heard}
    speakers = {clip.speaker for clip in heard} - {""}
    held_out_speakers = {clip.speaker for part in held_out for clip, _ in read_clips(part)}
    if not held_out_speakers or held_out_speakers & speakers:
        speakers = set()
    return {
        name: [
            row for row, (clip, _) in enumerate(read_clips(part)) if clip.digest in digests or clip.speaker in speakers
        ]
        for name, part in tests.items()
    }


def _with_status(rows: Iterable[_Row], *statuses: str) -> list[_Row]:
    return [row for row in rows if row.status in statuses]


def _content_hash(rows: Sequence[_Row]) -> str:
    return content_hash((row.clip, row.text) for row in rows)


def _read_corpus(recipe: Recipe, corpus: Corpus, fetcher: Fetcher) -> _DecodedCorpus:
    """Decodes the corpus's recordings, repairs its transcripts, and marks the rows that are unfit."""
    rules = rules_for_recipe(recipe)[0]
    # The letters are learned from the rows that are kept for training, so they can play no part in choosing those.
    normaliser = normaliser_for_recipe(recipe, [])
    rows: list[_Row] = []
    warnings: list[str] = []
    for group in read_groups(corpus, fetcher, warnings):
        pack, outcomes = decode_group(group, fetcher)
        texts = rules.apply([entry.text for entry in group.entries], corpus.clean.keyboard)
        for entry, text, decoded in zip(group.entries, texts, outcomes, strict=True):
            clip = Clip(entry.name, entry.speaker, decoded.digest, str(pack), decoded.start, decoded.length)
            is_silent = decoded.fault == "silent"  # That is no fault in a test set, so it is judged later.
            status = decoded.fault if decoded.fault and not is_silent else group.side
            rows.append(_Row(group.manifest, entry.line, clip, text, normaliser.label(text), status, is_silent))
    if not any(row.clip.length for row in rows):
        first = f", such as {rows[0].clip.name} on line {rows[0].line}, which is {rows[0].status}" if rows else ""
        raise InputError(f"none of the {len(rows):,} recordings in {corpus.locations[0]} can be read{first}")

    _drop_unfit(_with_status(rows, "train", "dev"), recipe.model.max_seconds, corpus.clean.duplicates)
    # A test set loses only the clips that cannot be scored, since dropping its hard ones would flatter a model.
    test_rows = _with_status(rows, "test")
    if any(row.words for row in test_rows):
        for row in test_rows:
            if not row.words:
                row.status = "no_transcript"
    elif test_rows:
        warnings.append(
            f"its {len(test_rows):,} test clips have no transcripts, so they will be transcribed and not scored."
        )
    return _DecodedCorpus(rows, warnings)


def _drop_unfit(rows: Sequence[_Row], max_seconds: float, drop_duplicates: bool) -> None:
    seen = set()
    for row in rows:
        if not row.words:
            row.status = "no_transcript"
        elif row.clip.length < SHORTEST:
            row.status = "too_short"
        elif row.is_silent:
            row.status = "silent"
        elif row.clip.length > max_seconds * RATE:
            row.status = "too_long"
        elif frames_needed(row.words) >= row.clip.length // SAMPLES_PER_FRAME:
            row.status = "impossible_label"
        elif drop_duplicates and (row.status, row.clip.digest) in seen:
            row.status = "duplicate"
        else:
            seen.add((row.status, row.clip.digest))


def _hold_out(corpus: _DecodedCorpus, holdout: Holdout, earlier: Iterable[Split]) -> Split:
    """Moves some training rows to dev and test. It holds out whole speakers, where there are enough of them."""
    rows = _with_status(corpus.rows, "train")
    clips_by_speaker = Counter(row.clip.speaker for row in rows if row.clip.speaker)
    sides_drawn = len([size for size in holdout.sizes if size])
    by_speaker = len(clips_by_speaker) > sides_drawn
    counts = {"dev": holdout_count(holdout.dev, len(rows)), "test": holdout_count(holdout.test, len(rows))}

    # The sound stands in for both cells of a row, so clips with the same transcript are not linked.
    keys = _hash_names(row.clip.digest for row in rows)[:, None].repeat(2, axis=1)
    statuses = np.full(len(rows), RowStatus.TRAIN, np.int8)
    if by_speaker:
        groups = _hash_names(row.clip.speaker or row.clip.digest for row in rows)
        # Shares become counts, since the speakers within a share of the order could be none or all of a few.
        holdout = holdout.model_copy(update={**counts, "group": "speaker"})
        most_clips = _most_clips_of_a_drawn_speaker(sorted(clips_by_speaker.values()), list(counts.values()))
        stays_in_training = [clips_by_speaker[row.clip.speaker] > most_clips for row in rows]
        statuses[stays_in_training] = RowStatus.LEAKED  # Any status but TRAIN keeps a row from being drawn.
    else:
        groups = None
        holdout = holdout.model_copy(update={"group": None})
    split = hold_out(keys, groups, statuses, holdout, earlier)
    for row, status in zip(rows, statuses.tolist(), strict=True):
        if status in (RowStatus.DEV, RowStatus.TEST):
            row.status = RowStatus(status).name.lower()
        row.shares_speaker = not by_speaker

    if split.warning:
        corpus.warnings.append(split.warning)
    if by_speaker:
        for side, wanted in counts.items():
            drawn = len(_with_status(rows, side))
            if drawn > 2 * wanted:
                corpus.warnings.append(f"{side} has {drawn:,} clips, not {wanted:,}, since speakers stay whole.")
    else:
        cause = f"too few speakers ({len(clips_by_speaker)})" if clips_by_speaker else "no column of speakers"
        corpus.warnings.append(f"it has {cause}, so the clips held out from it may be in voices that were trained on.")
    return split


def _most_clips_of_a_drawn_speaker(sizes: Sequence[int], wanted: Sequence[int]) -> int:
    """A speaker with far more clips than are wanted stays in training, if the smaller speakers are enough.

    `sizes` are the speakers' numbers of clips in rising order, and `wanted` the numbers for dev and test.
    """
    last_for_enough_clips = int(np.searchsorted(np.cumsum(sizes), sum(wanted)))
    last_for_one_on_each_side = len([count for count in wanted if count]) - 1
    last_needed = min(max(last_for_enough_clips, last_for_one_on_each_side), len(sizes) - 1)
    return max(2 * max(wanted), sizes[last_needed])


def _hash_names(names: Iterable[str]) -> Hashes:
    return hash_each([name.encode(errors="replace") for name in names])


def _drop_leaks(rows: Sequence[_Row]) -> None:
    """Drops the dev and training rows with a test clip's sound or speaker, and the training rows with a dev clip's."""
    for side, other_sides in (("test", ("dev", "train")), ("dev", ("train",))):
        held_out = _with_status(rows, side)
        digests = {row.clip.digest for row in held_out}
        # A clip without a transcript is not scored, so its speaker may be trained on.
        speakers = {row.clip.speaker for row in held_out if row.words and not row.shares_speaker} - {""}
        for row in _with_status(rows, *other_sides):
            if row.clip.digest in digests:
                row.status = "leaked_audio"
            elif row.clip.speaker in speakers:
                row.status = "leaked_speaker"


def _link_packs(rows: Sequence[_Row], folder: Path) -> None:
    """Gives the split its own links to the decoded sound, so that it outlives the cache."""
    packs = {pack_file(row.clip.pack): row.clip.pack for row in rows}
    for name, pack in packs.items():
        files.link_or_copy(pack, folder / name)
    files.write_json(folder / PACKS_FILE, sorted(Path(name).stem for name in packs))


def _write_corpus(name: str, corpus: _DecodedCorpus, trained_words: set[str], folder: Path) -> PreparedCorpus:
    """Writes the corpus's parts and its list of dropped rows. `trained_words` are all the normalised training texts."""
    parts = {}
    seconds = {}
    for side in SIDES:
        if kept := _with_status(corpus.rows, side):
            path = folder / f"{name}.{side}.tsv"
            path.write_text("".join(f"{row.clip.kept_in(Path()).cell}\t{row.text}\n" for row in kept), encoding="utf-8")
            parts[side] = Part(path.name, len(kept), _content_hash(kept))
            seconds[side] = sum(row.clip.seconds for row in kept)
    dropped = [row for row in corpus.rows if row.status not in SIDES]
    listing = (f"{row.manifest}, line {row.line}, {row.status}: {row.clip.name}\t{row.text}\n" for row in dropped)
    (folder / f"{name}.dropped.txt").write_text("".join(listing), encoding="utf-8")

    findings = Findings()
    for row in dropped:
        findings.add(row.status, [row.line], [row.clip.name], [row.text])
    drop_counts = dict(findings.counts)
    recurring = [row for row in _with_status(corpus.rows, "dev", "test") if row.words in trained_words]
    for row in recurring:
        findings.add("recurring_transcript", [row.line], [row.clip.name], [row.text])
    warnings = list(dict.fromkeys(corpus.warnings))  # Each manifest of a folder may have given the same one.
    if "leaked_speaker" in drop_counts:
        warnings.append("clips by held-out speakers were dropped. To let speakers recur, set `speaker: false`.")
    report = {
        "rows": len(corpus.rows),
        "kept": {side: part.pairs for side, part in parts.items()},
        "seconds": seconds,
        "repaired": {},
        "dropped": drop_counts,
        "suspect": {"recurring_transcript": len(recurring)} if recurring else {},
        "examples": findings.examples,
        "warnings": warnings,
    }
    return PreparedCorpus(_content_hash(corpus.rows), parts, drop_counts, report)
