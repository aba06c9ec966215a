"""A tiny random model, with a real tokenizer class, of each supported family."""

import io
import json

import sentencepiece
import torch
import transformers as hf
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

from lrmt.jobs.recipes.directions import Direction
from testbed import miniature, toy

NAMES = ["nllb", "nllb-untied", "mbart", "mbart-50", "marian", "t5", "t5-gated"]
_TEXT = [side for pair in toy.pairs(100, 0) for side in pair] + ["translate Twi to English: < / s > p a d"]
_SHAPE = miniature.shape(64, 2, 4, 128) | {"dropout": 0.0, "attention_dropout": 0.0, "init_std": 0.15}


def direction(name):
    return Direction("ne_NP", "en_XX") if name.startswith("mbart") else Direction("twi_Latn", "eng_Latn")


def save(name, folder):
    torch.manual_seed(0)
    if name == "m2m-100":
        return _save_m2m_100(folder)
    if name.startswith("nllb"):
        tokenizer = miniature.train_tokenizer(_TEXT, 120)
        config = hf.M2M100Config(vocab_size=len(tokenizer) + 2, tie_word_embeddings=name == "nllb", **_SHAPE)
    elif name.startswith("mbart"):
        vocabulary = _unigrams("<s>", "<pad>", "</s>", "<unk>")
        tokenizer = (hf.MBart50Tokenizer if name == "mbart-50" else hf.MBartTokenizer)(vocab=vocabulary)
        ids = {"decoder_start_token_id": 2 if name == "mbart-50" else None, "forced_eos_token_id": None}
        config = hf.MBartConfig(vocab_size=len(tokenizer), scale_embedding=True, **ids, **_SHAPE)
    elif name == "marian":
        (folder / "both.spm").write_bytes(_sentencepiece().serialized_model_proto())
        pieces = [piece for piece, _ in _unigrams("</s>", "<unk>", ">>eng_Latn<<")] + ["<pad>"]
        (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
        tokenizer = hf.MarianTokenizer(*(str(folder / file) for file in ("both.spm", "both.spm", "vocab.json")))
        ids = {"pad_token_id": len(pieces) - 1, "decoder_start_token_id": len(pieces) - 1, "forced_eos_token_id": None}
        config = hf.MarianConfig(vocab_size=len(pieces), activation_function="swish", **ids, **_SHAPE)
    else:
        tokenizer = hf.T5Tokenizer(vocab=_unigrams("<pad>", "</s>", "<unk>"), extra_ids=0)
        sizes = {"d_model": 64, "d_kv": 8, "d_ff": 128, "num_layers": 2, "num_heads": 4, "dropout_rate": 0.0}
        gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False} if name == "t5-gated" else {}
        config = hf.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes, **gated)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    with torch.no_grad():
        for key, tensor in model.state_dict().items():
            if key.endswith("bias") or "norm" in key:
                tensor += 0.1 * torch.randn_like(tensor)  # zeros and ones would hide a forgotten one
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _save_m2m_100(folder):
    """Laid out as facebook/m2m100_418M is: no file names the tokenizer's class, and the codes are in no vocabulary."""
    pieces = [piece for piece, _ in _unigrams("<s>", "<pad>", "</s>", "<unk>")]
    codes = [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]
    specials = {
        "bos_token": "<s>",
        "eos_token": "</s>",
        "sep_token": "</s>",
        "unk_token": "<unk>",
        "pad_token": "<pad>",
    }
    descriptions = {
        "vocab.json": {piece: index for index, piece in enumerate(pieces)},
        "tokenizer_config.json": {"src_lang": None, "tgt_lang": None, "tokenizer_file": None} | specials,
        "special_tokens_map.json": specials | {"additional_special_tokens": codes},
    }
    for file, content in descriptions.items():
        (folder / file).write_text(json.dumps(content))
    (folder / "sentencepiece.bpe.model").write_bytes(_sentencepiece().serialized_model_proto())
    config = hf.M2M100Config(vocab_size=len(pieces) + len(codes) + 8, **_SHAPE)
    config.save_pretrained(folder)
    torch.save(hf.M2M100ForConditionalGeneration(config).state_dict(), folder / "pytorch_model.bin")
    return folder


def _sentencepiece():
    model = io.BytesIO()
    options = {"vocab_size": 70, "hard_vocab_limit": False, "character_coverage": 1.0, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(_TEXT), model_writer=model, **options)
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def _unigrams(*specials):
    trained = _sentencepiece()
    return [(token, 0.0) for token in specials] + [
        (trained.id_to_piece(i), trained.get_score(i)) for i in range(3, len(trained))
    ]


def reference_batch(name, folder, pairs):
    """The batch that transformers' documentation would have a user build."""
    way = direction(name)
    tags = {"src_lang": way.source, "tgt_lang": way.target} if name.startswith(("nllb", "mbart")) else {}
    tokenizer = hf.AutoTokenizer.from_pretrained(folder, **tags)
    prefix = "" if tags else ">>eng_Latn<< " if name == "marian" else "translate Twi to English: "
    sources, targets = [prefix + pair[0] for pair in pairs], [pair[1] for pair in pairs]
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    return batch


def reference_loss(name, model, folder, pairs):
    batch = reference_batch(name, folder, pairs)
    if name == "mbart":  # transformers also predicts the trailing tag, which decoding never uses
        batch["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(batch["labels"])
        batch["labels"][torch.arange(len(pairs)), (batch["labels"] >= 0).sum(1) - 1] = -100
    return model(**batch).loss
