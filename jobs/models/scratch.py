"""A model that starts from random weights: its tokenizer, learned from training rows, and its configuration.

Both are written as transformers stores them, so everything after `prepare` treats it as it does a downloaded model.
"""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import sentencepiece

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.prepared import Part, PreparedCorpus
from lrmt.jobs.models.base_model import BaseModel, find_base_model
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS, marian
from lrmt.jobs.models.families.m2m_100 import M2M100
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import Scratch
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.tokenizers.text_tokenizer import GENERATED_TOKEN

# M2M100 counts its positions on from the padding id, so that id must be small.
_UNKNOWN_ID = 0
_PAD_ID = 1
_END_ID = 2
# The tokenizer learns from at most this many pairs of each corpus. More change few pieces, and take minutes.
_MOST_PAIRS_SAMPLED = 200_000


def outline_model(
    recipe: Recipe,
    corpora: Mapping[str, PreparedCorpus],
    folder: Path,
    on_progress: Callable[[str], None] = lambda _: None,
) -> BaseModel:
    """Returns any recipe's model without fetching its weights. `folder` is used only if it starts from scratch."""
    if recipe.model.scratch:
        return describe_new_model(recipe, corpora, folder, on_progress)
    return find_base_model(recipe.model, with_weights=False)


def describe_new_model(
    recipe: Recipe,
    corpora: Mapping[str, PreparedCorpus],
    folder: Path,
    on_progress: Callable[[str], None],
    generated: Mapping[str, Part] | None = None,
) -> BaseModel:
    """Learns a tokenizer from the training rows, and writes it and the model's configuration to `folder`.

    `generated` has the pairs that have been made so far from corpora in one language.
    """
    settings = recipe.model.scratch
    assert settings
    directions = recipe.trained_directions
    text = _sample_training_text(recipe, corpora, generated or {})
    tags = list(dict.fromkeys(marian.target_tag(each.target) for each in directions)) if len(directions) > 1 else []
    if any(map(recipe.to_generate, recipe.phases)):
        tags.append(GENERATED_TOKEN)

    def learn(sentences: list[str]) -> bytes:
        on_progress("learning the tokenizer")
        return _learn_pieces(sentences, settings.pieces, tags)

    if settings.vocabulary == "separate":
        (direction,) = directions
        # A teacher may have yet to write the first sentence of a language, and the other then stands in for it.
        source, target = (learn(text[code] or text[other]) for code, other in (direction, direction.reverse))
        vocabulary = _write_tokenizer(source, target, direction, folder)
    else:
        joint = learn([sentence for sentences in text.values() for sentence in sentences])
        vocabulary = _write_tokenizer(joint, joint, None, folder)
    files.write_json(folder / "config.json", _configuration(settings, vocabulary))
    return BaseModel.from_scratch(folder)


def _sample_training_text(
    recipe: Recipe, corpora: Mapping[str, PreparedCorpus], generated: Mapping[str, Part]
) -> dict[str, list[str]]:
    """Returns, by language, the sentences of rows that are spread evenly over each training corpus."""
    text: dict[str, list[str]] = {code: [] for code in (*recipe.trained_directions[0], *recipe.language_codes)}
    for name in recipe.trained_corpora:
        part, languages = corpora[name].parts.get("train"), recipe.stored_languages(recipe.corpora[name])
        if name in generated:
            part, languages = generated[name], recipe.languages_of(name).forward
        for language, sentences in part.sample(_MOST_PAIRS_SAMPLED, languages) if part else ():
            text[language] += sentences
    if not any(text.values()):
        raise InputError("there are no training rows to learn a tokenizer from")
    return text


def _learn_pieces(sentences: list[str], pieces: int, tags: Sequence[str]) -> bytes:
    """Returns a SentencePiece BPE model that changes no character, and spells one that it has not met as bytes."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type="bpe",
            vocab_size=pieces,
            hard_vocab_limit=False,  # A small corpus may not have that many pieces.
            byte_fallback=True,
            character_coverage=0.9999,
            normalization_rule_name="identity",
            max_sentence_length=1 << 16,
            control_symbols=list(tags),
            unk_id=_UNKNOWN_ID,
            pad_id=_PAD_ID,
            eos_id=_END_ID,
            bos_id=-1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise InputError(f"model.scratch.pieces: the text's characters and bytes alone need {needed[1]}") from None
        raise
    return model.getvalue()


def _write_tokenizer(source_model: bytes, target_model: bytes, only_direction: Direction | None, folder: Path) -> int:
    """Writes two SentencePiece models as a Marian tokenizer, and returns the size of its vocabulary.

    Marian's is the one tokenizer in transformers that can have a vocabulary for each side. Such a tokenizer serves
    only one direction, which `only_direction` names. It is None for a joint vocabulary.
    """
    (folder / "source.spm").write_bytes(source_model)
    (folder / "target.spm").write_bytes(target_model)
    source_pieces = _pieces_of(source_model)
    target_pieces = _pieces_of(target_model)
    size = max(len(source_pieces), len(target_pieces))
    _write_vocabulary(folder / "vocab.json", source_pieces, size)
    settings = {"tokenizer_class": marian.TOKENIZER_CLASS, "separate_vocabs": only_direction is not None}
    if only_direction:
        _write_vocabulary(folder / "target_vocab.json", target_pieces, size)
        settings |= {"source_lang": only_direction.source, "target_lang": only_direction.target}
    files.write_json(folder / "tokenizer_config.json", settings | {"clean_up_tokenization_spaces": False})
    return size


def _pieces_of(model: bytes) -> list[str]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    return [processor.id_to_piece(index) for index in range(len(processor))]


def _write_vocabulary(path: Path, pieces: list[str], size: int) -> None:
    """The shorter side is filled with spare pieces, since the model has one size of table for both."""
    spares = [f"<spare{index}>" for index in range(len(pieces), size)]
    files.write_json(path, {piece: index for index, piece in enumerate(pieces + spares)})


def _configuration(settings: Scratch, vocabulary: int) -> dict[str, Any]:
    """Returns the content of config.json. M2M100 is transformers' pre-norm class, and Marian its post-norm one."""
    of_each_side = {"attention_heads": settings.heads, "ffn_dim": settings.feed_forward, "layerdrop": 0.0}
    common = {
        "tokenizer_class": marian.TOKENIZER_CLASS,
        "vocab_size": vocabulary,
        "d_model": settings.width,
        "encoder_layers": settings.encoder_layers,
        "decoder_layers": settings.decoder_layers,
        **{f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in of_each_side.items()},
        "activation_function": "relu",
        "dropout": settings.dropout,
        "attention_dropout": settings.attention_dropout,
        "activation_dropout": 0.0,
        "scale_embedding": True,
        "tie_word_embeddings": settings.tied,
        "max_position_embeddings": 2 * MAX_SOURCE_TOKENS,
        "pad_token_id": _PAD_ID,
        "bos_token_id": _END_ID,
        "eos_token_id": _END_ID,
        "decoder_start_token_id": _END_ID,
    }
    if settings.norm == "pre":
        return common | M2M100.scratch_config()
    shares_embeddings = settings.tied and settings.vocabulary == "joint"
    return common | marian.Marian.scratch_config(vocabulary, shares_embeddings)
