"""Saving a tokenizer that has only some of its pieces, numbered afresh in their old order."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.tokenizers.sentencepiece_models import ModelProto, merge_ranks
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_FAST_FILE = "tokenizer.json"
_SENTENCEPIECE_FILES = ("*.model", "*.spm")
# It says how early BPE joins two pieces, where lower is earlier. None means that it never does.
_Rank = Callable[[str, str], float | None]


def save_trimmed(tokenizer: PretrainedTokenizer, wanted: Iterable[int], folder: Path) -> list[int]:
    """Writes a tokenizer with the `wanted` ids to `folder`, and returns the old id of each of its tokens.

    It also keeps every control token, and the pieces from which BPE builds the wanted ones. So a word whose pieces are
    all wanted is cut as it was before. Any other word is cut into smaller pieces, and never into a dropped one.
    """
    kept = {*wanted, *tokenizer.special_ids, *tokenizer.tokenizer.added_tokens_decoder}
    tokenizer.tokenizer.save_pretrained(folder)
    trim = _trim_fast_tokenizer if tokenizer.tokenizer.is_fast else _trim_sentencepiece_tokenizer
    new_ids = trim(tokenizer, kept, folder)
    _renumber_added_tokens(folder, new_ids)
    return list(new_ids)


def _trim_fast_tokenizer(tokenizer: PretrainedTokenizer, kept: set[int], folder: Path) -> dict[int, int]:
    """Returns each kept token's new id, by its old one."""
    state = files.read_json(folder / _FAST_FILE)
    model = state["model"]
    if model["type"] == "BPE":
        ranks = merge_ranks(model)
        pieces = {piece for piece, index in model["vocab"].items() if index in kept}
        pieces |= _building_blocks(pieces, lambda left, right: ranks.get((left, right))) & model["vocab"].keys()
        new_ids = _numbered(kept | {model["vocab"][piece] for piece in pieces})
        model["vocab"] = _renumbered(model["vocab"], new_ids)
        model["merges"] = [pair for pair in ranks if pieces.issuperset((*pair, "".join(pair)))]
    elif model["type"] == "Unigram":
        new_ids = _numbered(kept)
        model["vocab"] = [entry for index, entry in enumerate(model["vocab"]) if index in kept]
        model["unk_id"] = new_ids[tokenizer.unknown_id]
    else:
        raise InputError(f"a {model['type']} tokenizer cannot be trimmed; leave out --trim-vocabulary")

    for token in state["added_tokens"]:
        token["id"] = new_ids[token["id"]]
    for token in (state["post_processor"] or {}).get("special_tokens", {}).values():
        token["ids"] = [new_ids[index] for index in token["ids"]]
    files.write_json(folder / _FAST_FILE, state)
    for path in _sentencepiece_files(folder):
        path.unlink()  # It is the whole vocabulary in another form, which transformers does not read.
    return new_ids


def _trim_sentencepiece_tokenizer(tokenizer: PretrainedTokenizer, kept: set[int], folder: Path) -> dict[int, int]:
    """Returns each kept token's new id, by its old one. A table in JSON gives the ids of SentencePiece's pieces."""
    tables = {path: files.read_json(path) for path in folder.glob("*vocab.json")}
    models = {path: ModelProto.FromString(path.read_bytes()) for path in _sentencepiece_files(folder)}
    entries = [entry for table in tables.values() for entry in table.items()]

    pieces = {piece for piece, index in entries if index in kept}
    for model in models.values():
        if model.trainer_spec.model_type == model.trainer_spec.BPE:
            pieces |= _building_blocks(pieces, _rank_by_score(model))
    new_ids = _numbered(kept | {index for piece, index in entries if piece in pieces})
    dropped = {piece for piece, _ in entries} - pieces

    for path, table in tables.items():
        files.write_json(path, _renumbered(table, new_ids))
    for path, model in models.items():
        remaining = [each for each in model.pieces if each.piece not in dropped or each.type != each.NORMAL]
        del model.pieces[:]
        model.pieces.extend(remaining)
        path.write_bytes(model.SerializeToString())
    return new_ids


def _rank_by_score(model: Any) -> _Rank:
    """SentencePiece's BPE first joins the two pieces that make the piece with the highest score."""
    ranks = {each.piece: -each.score for each in model.pieces if each.type == each.NORMAL}
    return lambda left, right: ranks.get(left + right)


def _building_blocks(pieces: Iterable[str], rank: _Rank) -> set[str]:
    """Returns the characters of these pieces, and every longer piece that BPE makes on its way to them."""
    blocks: set[str] = set()
    for piece in pieces:
        parts = list(piece)
        blocks.update(parts)
        while joins := [(at, index) for index, pair in enumerate(pairwise(parts)) if (at := rank(*pair)) is not None]:
            _, index = min(joins)
            parts[index : index + 2] = [parts[index] + parts[index + 1]]
            blocks.add(parts[index])
    return blocks


def _renumber_added_tokens(folder: Path, new_ids: Mapping[int, int]) -> None:
    """transformers may record the ids of control tokens in two further files."""
    settings = files.read_json(folder / "tokenizer_config.json")
    if by_id := settings.get("added_tokens_decoder"):
        settings["added_tokens_decoder"] = {new_ids[int(index)]: token for index, token in by_id.items()}
    # These two say where the tokenizer was loaded from.
    for key in ("is_local", "tokenizer_file"):
        settings.pop(key, None)
    files.write_json(folder / "tokenizer_config.json", settings)
    if (path := folder / "added_tokens.json").exists():
        files.write_json(path, _renumbered(files.read_json(path), new_ids))


def _numbered(kept: Collection[int]) -> dict[int, int]:
    return {old: new for new, old in enumerate(sorted(kept))}


def _renumbered(ids: Mapping[str, int], new_ids: Mapping[int, int]) -> dict[str, int]:
    return {piece: new_ids[index] for piece, index in ids.items() if index in new_ids}


def _sentencepiece_files(folder: Path) -> Iterator[Path]:
    for pattern in _SENTENCEPIECE_FILES:
        yield from sorted(folder.glob(pattern))
