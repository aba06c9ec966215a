"""From a speech recipe to prepared corpora: which clips are fit, and which side each is on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import xxhash

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import is_local
from lrmt.jobs.data.audio.clips import Clip, content_hash, frames_needed, pack_file
from lrmt.jobs.data.audio.manifests import read_groups
from lrmt.jobs.data.audio.packs import decode_group
from lrmt.jobs.data.audio.waveforms import RATE, SAMPLES_PER_FRAME, SHORTEST
from lrmt.jobs.data.audio_survey import require_room_for_sound
from lrmt.jobs.data.cleaning import RowStatus
from lrmt.jobs.data.earlier_splits import earlier_splits, record_split
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.fitness import ONLY_HELD_OUT_ROWS, unused_corpora
from lrmt.jobs.data.prepared import PACKS_FILE, Part, PreparedCorpus, read_clips, write_index
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.splitting import Split, SplitContext, hold_out, picking_order, seeded_holdout
from lrmt.jobs.languages.normalising import normalise
from lrmt.jobs.languages.orthography import rules_for_recipe
from lrmt.jobs.recipes.corpora import Corpus, Holdout
from lrmt.jobs.recipes.schema import Recipe

_SIDES = ("train", "dev", "test")


@dataclass
class _Row:
    manifest: str
    line: int
    clip: Clip
    text: str
    words: str  # the text, normalised
    fate: str  # its side, or why it is dropped
    is_silent: bool
    shares_speaker: bool = False  # held out from a corpus with too few speakers to keep them apart


def write_audio_split(
    recipe: Recipe, fetcher: Fetcher, folder: Path, context: SplitContext, submitted: Path | None
) -> None:
    """Writes the split into `folder`, with its sound.

    With `submitted`, each local corpus is taken from that folder if it is there, and is kept there if not.
    """
    rows, warnings = {}, {name: list[str]() for name in recipe.corpora}
    local = [name for name, corpus in recipe.corpora.items() if is_local(corpus.locations[0])]
    kept_files = {name: submitted / f"{name}.clips.json" for name in local} if submitted else {}
    unread = {
        name: each for name, each in recipe.corpora.items() if not (name in kept_files and kept_files[name].exists())
    }
    require_room_for_sound(recipe.model_copy(update={"corpora": unread}), fetcher)
    for name in picking_order(recipe):
        corpus, kept = recipe.corpora[name], kept_files.get(name)
        try:
            if kept and name not in unread:
                rows[name] = _load_rows(kept, warnings[name])
            else:
                rows[name] = _read(recipe, corpus, fetcher, warnings[name])
                if kept:
                    files.write_json(kept, {"rows": list(map(asdict, rows[name])), "warnings": warnings[name]})
            if any(corpus.holdout.sizes):
                _drop_leaks([row for each in rows.values() for row in each])  # so that none of them is drawn
                holdout = seeded_holdout(recipe, name)
                earlier = earlier_splits(context.earlier, holdout, _digest(rows[name]))
                record_split(folder, name, holdout, _hold_out(rows[name], holdout, earlier, warnings[name]))
        except InputError as error:
            raise InputError(f"corpora.{name}: {error}") from None
    every_row = [row for each in rows.values() for row in each]
    _drop_leaks(every_row)
    for name in unused_corpora(recipe):
        warnings[name].append(ONLY_HELD_OUT_ROWS)
        for row in rows[name]:
            row.fate = "unused" if row.fate == "train" else row.fate

    packs = {pack_file(row.clip.pack): row.clip.pack for row in every_row}
    for name, pack in packs.items():
        files.link_or_copy(pack, folder / name)
    files.write_json(folder / PACKS_FILE, sorted(Path(name).stem for name in packs))
    trained = {row.words for row in every_row if row.fate == "train"}
    write_index(folder, {name: _write(name, rows[name], warnings[name], trained, folder) for name in recipe.corpora})


def _load_rows(path: Path, warnings: list[str]) -> list[_Row]:
    saved = files.read_json(path)
    warnings += saved["warnings"]
    return [_Row(**row | {"clip": Clip(*row["clip"]).kept_in(path.parent)}) for row in saved["rows"]]


def _read(recipe: Recipe, corpus: Corpus, fetcher: Fetcher, warnings: list[str]) -> list[_Row]:
    rules, rows = rules_for_recipe(recipe)[0], []
    for group in read_groups(corpus, fetcher, warnings):
        pack, decoded = decode_group(group, fetcher)
        texts = rules.apply([entry.text for entry in group.entries], corpus.clean.keyboard)
        for entry, text, (fault, *where) in zip(group.entries, texts, decoded, strict=True):
            clip = Clip(entry.name, entry.speaker, where[0], str(pack), *where[1:])  # type: ignore[arg-type]
            fate = fault if fault and fault != "silent" else group.side
            rows.append(_Row(group.manifest, entry.line, clip, text, normalise(text), fate, fault == "silent"))
    if not any(row.clip.length for row in rows):
        first = f", such as {rows[0].clip.name} on line {rows[0].line}, which is {rows[0].fate}" if rows else ""
        raise InputError(f"none of the {len(rows):,} recordings in {corpus.locations[0]} can be read{first}")
    is_labelled, seen = any(row.words for row in rows if row.fate == "test"), set()
    for row in rows:
        if row.fate == "test":  # dropping its hard clips would flatter a model
            row.fate = "test" if row.words or not is_labelled else "no_transcript"
        elif row.fate in _SIDES:
            is_repeat = corpus.clean.duplicates and (row.fate, row.clip.digest) in seen
            row.fate = _unfitness(row, recipe.model.max_seconds) or ("duplicate" if is_repeat else row.fate)
            seen.add((row.fate, row.clip.digest))
    if not is_labelled and (count := sum(row.fate == "test" for row in rows)):
        warnings.append(f"its {count:,} test clips have no transcripts, so they will be transcribed and not scored.")
    return rows


def _unfitness(row: _Row, most_seconds: float) -> str | None:
    faults = {
        "no_transcript": not row.words,
        "too_short": row.clip.length < SHORTEST,
        "silent": row.is_silent,
        "too_long": row.clip.length > most_seconds * RATE,
        "impossible_label": frames_needed(row.words) >= row.clip.length // SAMPLES_PER_FRAME,
    }
    return next((name for name, applies in faults.items() if applies), None)


def _hold_out(rows: Sequence[_Row], holdout: Holdout, earlier: Iterable[Split], warnings: list[str]) -> Split:
    """Holds out whole speakers, where there are enough of them."""
    rows = [row for row in rows if row.fate == "train"]
    speakers = Counter(row.clip.speaker for row in rows if row.clip.speaker)
    by_speaker = len(speakers) > sum(map(bool, holdout.sizes))
    keys = _hashes(row.clip.digest for row in rows)[:, None].repeat(2, 1)
    groups = _hashes(row.clip.speaker or row.clip.digest for row in rows) if by_speaker else None
    if by_speaker:  # a share of a few speakers, drawn one by one, could be none or all
        counts = [int(size) if size >= 1 or not size else max(1, round(size * len(rows))) for size in holdout.sizes]
        holdout = holdout.model_copy(update={"dev": counts[0], "test": counts[1]})
    fates = np.full(len(rows), RowStatus.TRAIN, np.int8)
    if by_speaker:
        largest = _largest_to_draw(sorted(speakers.values()), counts)
        fates[[speakers[row.clip.speaker] > largest for row in rows]] = RowStatus.LEAKED  # any other fate bars a row
    holdout = holdout.model_copy(update={"group": "speaker" if by_speaker else None})
    split = hold_out(keys, groups, fates, holdout, earlier)
    if split.note:
        warnings.append(split.note)
    for row, fate in zip(rows, fates.tolist(), strict=True):
        row.fate, row.shares_speaker = (
            _SIDES[fate] if fate in (RowStatus.DEV, RowStatus.TEST) else "train",
            not by_speaker,
        )
    if by_speaker:
        drawn = Counter(row.fate for row in rows)
        large = [(side, count) for side, count in zip(_SIDES[1:], counts, strict=True) if drawn[side] > 2 * count]
        for side, count in large:
            warnings.append(f"{side} has {drawn[side]:,} clips, not {count:,}, since speakers stay whole.")
    else:
        cause = f"too few speakers ({len(speakers)})" if speakers else "no column of speakers"
        warnings.append(f"it has {cause}, so the clips held out from it may be in voices that were trained on.")
    return split


def _largest_to_draw(sizes: Sequence[int], wanted: Sequence[int]) -> int:
    """A speaker with far more clips than are wanted stays in training, if the smaller ones are enough."""
    needed = max(sum(map(bool, wanted)) - 1, int(np.searchsorted(np.cumsum(sizes), sum(wanted))))
    return max(2 * max(wanted), sizes[min(needed, len(sizes) - 1)])


def _hashes(names: Iterable[str]) -> np.ndarray:
    return np.array([xxhash.xxh3_64_intdigest(name.encode(errors="replace")) for name in names], np.uint64)


def _drop_leaks(rows: Sequence[_Row]) -> None:
    """No test clip's sound or speaker stays in dev or training, and no dev clip's in training."""
    for held_out, others in (("test", ("dev", "train")), ("dev", ("train",))):
        digests = {row.clip.digest for row in rows if row.fate == held_out}
        scored = (row for row in rows if row.fate == held_out and row.words)
        speakers = {row.clip.speaker for row in scored if not row.shares_speaker} - {""}
        for row in (row for row in rows if row.fate in others):
            row.fate = "leaked_audio" if row.clip.digest in digests else row.fate
            row.fate = "leaked_speaker" if row.clip.speaker in speakers and row.fate in others else row.fate


def _write(name: str, rows: Sequence[_Row], warnings: list[str], trained: set[str], folder: Path) -> PreparedCorpus:
    findings, parts, seconds = Findings(), {}, {}
    dropped = [row for row in rows if row.fate not in _SIDES]
    recurring = [row for row in rows if row.fate in ("dev", "test") and row.words in trained]
    for reason, row in [*((row.fate, row) for row in dropped), *(("recurring_transcript", row) for row in recurring)]:
        findings.add(reason, [row.line], [row.clip.name], [row.text])
    lines = (f"{row.manifest}, line {row.line}, {row.fate}: {row.clip.name}\t{row.text}\n" for row in dropped)
    (folder / f"{name}.dropped.txt").write_text("".join(lines), encoding="utf-8")
    for side in _SIDES:
        if kept := [row for row in rows if row.fate == side]:
            path = folder / f"{name}.{side}.tsv"
            cells = (f"{row.clip.kept_in(Path()).cell}\t{row.text}\n" for row in kept)
            path.write_text("".join(cells), encoding="utf-8")
            parts[side], seconds[side] = Part(path.name, len(kept), _digest(kept)), sum(r.clip.seconds for r in kept)
    counts = Counter(row.fate for row in dropped)
    if counts["leaked_speaker"]:
        warnings = [*warnings, "clips by held-out speakers were dropped. To let speakers recur, set `speaker: false`."]
    report = {
        "rows": len(rows),
        "kept": {side: part.pairs for side, part in parts.items()},
        "seconds": seconds,
        "repaired": {},
        "dropped": dict(counts),
        "suspect": {"recurring_transcript": len(recurring)} if recurring else {},
        "examples": findings.examples,
        "warnings": list(dict.fromkeys(warnings)),
    }
    return PreparedCorpus(_digest(rows), parts, dict(counts), report)


def _digest(rows: Sequence[_Row]) -> str:
    return content_hash((row.clip, row.text) for row in rows)


def find_heard_clips(
    tests: Mapping[str, Part], trained: Iterable[Part], held_out: Iterable[Part]
) -> dict[str, list[int]]:
    """For each test set, the clips whose sound or speaker is in the trained parts.

    Speakers count only if the run kept them apart from its own `held_out` clips. A recogniser of one person's speech
    could otherwise never be scored.
    """
    heard = [clip for part in trained for clip, _ in read_clips(part)]
    digests, speakers = {clip.digest for clip in heard}, {clip.speaker for clip in heard} - {""}
    own_speakers = {clip.speaker for part in held_out for clip, _ in read_clips(part)}
    if not own_speakers or own_speakers & speakers:
        speakers = set()
    return {
        name: [
            row for row, (clip, _) in enumerate(read_clips(part)) if clip.digest in digests or clip.speaker in speakers
        ]
        for name, part in tests.items()
    }
