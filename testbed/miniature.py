"""Models with NLLB's architecture and kind of tokenizer but random weights, for where NLLB cannot be downloaded."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import (
    M2M100Config,
    M2M100ForConditionalGeneration,
    NllbTokenizer,
    Wav2Vec2Config,
    Wav2Vec2ForPreTraining,
    logging,
)
from transformers.convert_slow_tokenizer import import_protobuf
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

logging.disable_progress_bar()

# NLLB's vocabulary has none of these.
_LEFT_OUT = dict.fromkeys(map(ord, "‘’“”–—"), " ")


def shape(width: int, layers: int, heads: int, feed_forward: int) -> dict[str, Any]:
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": feed_forward, "layerdrop": 0.0}
    return {"d_model": width} | {
        f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()
    }


NLLB_600M = shape(1024, 12, 16, 4096) | {"vocab_size": 256206}
NLLB_SHAPES = {
    "600M": NLLB_600M,
    "1.3B": NLLB_600M | shape(1024, 24, 16, 8192),
    "3.3B": NLLB_600M | shape(2048, 24, 16, 8192),
}


def train_tokenizer(sentences: Iterable[str], pieces: int) -> NllbTokenizer:
    bpe = Tokenizer(models.BPE(unk_token="<unk>"))
    bpe.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(
        vocab_size=pieces, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False
    )
    bpe.train_from_iterator((sentence.translate(_LEFT_OUT) for sentence in sentences), trainer)
    trained = json.loads(bpe.to_str())["model"]
    vocabulary = trained["vocab"]
    for token in [*FAIRSEQ_LANGUAGE_CODES, "<mask>"]:
        vocabulary[token] = len(vocabulary)
    merges = [tuple(merge) for merge in trained["merges"]]
    return NllbTokenizer(vocab=vocabulary, merges=merges, _spm_precompiled_charsmap=_nfkc_character_map())


def save_random_model(folder: Path, tokenizer: NllbTokenizer, half: bool = False, **settings: Any) -> None:
    torch.manual_seed(0)
    config = M2M100Config(**{"vocab_size": len(tokenizer) + 2} | settings)  # NLLB has two spare rows
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        M2M100ForConditionalGeneration(config).to(torch.float16 if half else torch.float32).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _nfkc_character_map() -> bytes:
    """SentencePiece's default normaliser, which NLLB uses."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a b c"]), model_writer=model, model_type="char", minloglevel=2
    )
    return import_protobuf().ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap


def save_xls_r(folder: Path, **sizes: Any) -> Path:
    """Random weights as wav2vec2-xls-r-300m stores them: for pretraining, with no head or tokenizer."""
    full = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    kind = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True, "mask_time_prob": 0.075}
    Wav2Vec2ForPreTraining(Wav2Vec2Config(**full | sizes, **kind)).save_pretrained(folder)
    return folder
