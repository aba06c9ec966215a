"""A model that starts from random weights: its tokenizer, learned from training rows, and its configuration.

Both are written as transformers stores them, so everything after `prepare` treats it as it does a downloaded model.
"""

import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import sentencepiece

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.models.base_model import SCRATCH_NAME, BaseModel, find_base_model
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.recipes.models import Scratch
from lrmt.jobs.recipes.schema import Direction, Recipe

_UNKNOWN, _PAD, _END = 0, 1, 2  # M2M100 counts positions on from the padding id
_MOST_PAIRS_SAMPLED = 200_000  # from each corpus; more change few pieces, and take minutes


def outline_model(
    recipe: Recipe,
    corpora: Mapping[str, PreparedCorpus],
    folder: Path,
    on_progress: Callable[[str], None] = lambda _: None,
) -> BaseModel:
    """Any recipe's model, without weights. `folder` is used only if it starts from scratch."""
    if recipe.model.scratch:
        return describe_new_model(recipe, corpora, folder, on_progress)
    return find_base_model(recipe.model, with_weights=False)


def describe_new_model(
    recipe: Recipe, corpora: Mapping[str, PreparedCorpus], folder: Path, on_progress: Callable[[str], None]
) -> BaseModel:
    shape, directions = recipe.model.scratch, recipe.directions(*recipe.phases)
    assert shape
    parts = [corpora[name].parts["train"] for name in recipe.trained_corpora if "train" in corpora[name].parts]
    if not parts:
        raise InputError("there are no training rows to learn a tokenizer from")
    pairs = [pair for part in parts for pair in islice(part.read(), 0, None, -(-part.pairs // _MOST_PAIRS_SAMPLED))]
    sources, targets = ([pair[side] for pair in pairs] for side in (directions[0].swapped, not directions[0].swapped))
    tags = [f">>{direction.target}<<" for direction in directions] if len(directions) > 1 else []
    is_separate, models = shape.vocabulary == "separate", []
    for text in [sources, targets] if is_separate else [chain(sources, targets)]:
        on_progress("learning the tokenizer")
        models.append(_learn_pieces(text, shape.pieces, tags))
    rows = _write_tokenizer(models[0], models[-1], directions[0] if is_separate else None, folder)
    files.write_json(folder / "config.json", _configuration(shape, rows))
    return BaseModel(SCRATCH_NAME, folder)


def _learn_pieces(sentences: Iterable[str], pieces: int, tags: Sequence[str]) -> bytes:
    """BPE that changes no character, and spells one that it has not met as bytes."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type="bpe",
            vocab_size=pieces,
            hard_vocab_limit=False,  # a small corpus has fewer
            byte_fallback=True,
            character_coverage=0.9999,
            normalization_rule_name="identity",
            max_sentence_length=1 << 16,
            control_symbols=list(tags),
            unk_id=_UNKNOWN,
            pad_id=_PAD,
            eos_id=_END,
            bos_id=-1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise InputError(f"model.scratch.pieces: the text's characters and bytes alone need {needed[1]}") from None
        raise
    return model.getvalue()


def _write_tokenizer(source: bytes, target: bytes, only_way: Direction | None, folder: Path) -> int:
    """As Marian's, the one tokenizer in transformers that can have a vocabulary for each side. Gives their size."""
    is_separate = only_way is not None
    sides = {"source.spm": source, "target.spm": target}
    processors = [sentencepiece.SentencePieceProcessor(model_proto=model) for model in sides.values()]
    rows = max(map(len, processors))
    for name, model in sides.items():
        (folder / name).write_bytes(model)
    for name, processor in zip(["vocab.json", "target_vocab.json"][: 1 + is_separate], processors, strict=False):
        pieces = [processor.id_to_piece(each) if each < len(processor) else f"<spare{each}>" for each in range(rows)]
        files.write_json(folder / name, {piece: index for index, piece in enumerate(pieces)})
    settings = {"tokenizer_class": "MarianTokenizer", "separate_vocabs": is_separate}
    settings |= {"source_lang": only_way.source, "target_lang": only_way.target} if only_way else {}
    files.write_json(folder / "tokenizer_config.json", settings | {"clean_up_tokenization_spaces": False})
    return rows


def _configuration(shape: Scratch, rows: int) -> dict[str, Any]:
    """M2M100 is transformers' pre-norm class, and Marian its post-norm one."""
    of_each_side = {"attention_heads": shape.heads, "ffn_dim": shape.feed_forward, "layerdrop": 0.0}
    common = {
        "tokenizer_class": "MarianTokenizer",
        "vocab_size": rows,
        "d_model": shape.width,
        "encoder_layers": shape.encoder_layers,
        "decoder_layers": shape.decoder_layers,
        **{f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in of_each_side.items()},
        "activation_function": "relu",
        "dropout": shape.dropout,
        "attention_dropout": shape.attention_dropout,
        "activation_dropout": 0.0,
        "scale_embedding": True,
        "tie_word_embeddings": shape.tied,
        "max_position_embeddings": 2 * MAX_SOURCE_TOKENS,
        "pad_token_id": _PAD,
        "bos_token_id": _END,
        "eos_token_id": _END,
        "decoder_start_token_id": _END,
    }
    if shape.norm == "pre":
        return common | {"model_type": "m2m_100"}
    shared = shape.tied and shape.vocabulary == "joint"
    marian = {"decoder_vocab_size": rows, "share_encoder_decoder_embeddings": shared, "forced_eos_token_id": None}
    return common | marian | {"model_type": "marian"}
