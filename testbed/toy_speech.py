"""A toy language whose letters are tones, and miniature speech models with random weights."""

import csv
import io
import random

import av
import numpy as np
import torch
import transformers
from tokenizers import pre_tokenizers

from testbed import miniature

TONES = {"m": 300, "a": 600, "ɛ": 1100, "n": 1900, "'": 2900, " ": 4200}
WORDS = ["mma", "ɛna", "maa", "n'ama", "nɛm", "an"]
CODECS = {"wav": "pcm_s24le", "flac": "flac", "mp3": "libmp3lame", "ogg": "libopus", "webm": "libopus", "m4a": "aac"}


def speak(text, rate=16_000, seed=0):
    """Floats: a tenth of a second for each letter, half of it a pause."""
    time = np.arange(rate // 20) / rate
    sound = np.concatenate([each for letter in text for each in (np.sin(2 * np.pi * TONES[letter] * time), 0 * time)])
    return (0.4 * sound + np.random.default_rng(seed).normal(0, 0.003, len(sound))).astype(np.float32)


def encoded(sound, suffix="wav", rate=16_000, channels=1):
    output, layout = io.BytesIO(), "mono" if channels == 1 else "stereo"
    with av.open(output, "w", {"m4a": "ipod"}.get(suffix, suffix)) as container:
        stream = container.add_stream(CODECS[suffix], rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.tile(np.float32(sound), (channels, 1)), "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return output.getvalue()


def sentences(count, seed):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS, k=generator.randint(1, 3))) for _ in range(count)]


def record(folder, count, seed=0, speakers=6):
    """Gives (file, transcript, speaker) for each clip that it writes."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for index, text in enumerate(sentences(count, seed)):
        (folder / (name := f"{seed}-{index}.wav")).write_bytes(encoded(speak(text, seed=(seed, index))))
        rows.append((name, f"{text.capitalize()}.", f"speaker-{seed}-{index % speakers}"))
    return rows


def write_manifest(path, rows, header=("path", "sentence", "client_id")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows([header, *rows])
    return path


def save_model(name, folder):
    torch.manual_seed(0)
    if name == "whisper":
        return _save_whisper(folder)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    sizes |= {"conv_dim": [32] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 4}
    if name == "xls-r":
        return miniature.save_xls_r(folder, **sizes)
    # As base-960h: group norm, post-norm layers, an upper-case head, and no mask vector in its weights.
    symbols = ["<pad>", "<s>", "</s>", "<unk>", "|", "N", "A", "M", "X"]
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(vocab_size=len(symbols), **sizes))
    model.save_pretrained(folder, state_dict={k: v for k, v in model.state_dict().items() if "masked_spec" not in k})
    (folder / "vocab.json").write_text(str(dict(zip(symbols, range(9), strict=True))).replace("'", '"'))
    return folder


def _save_whisper(folder):
    """It hears two seconds, where the real one hears thirty, and has learned to write m for n and n for m."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    controls = [f"<|{name}|>" for name in ("startoftranscript", "en", "sw", "yo", "transcribe", "notimestamps")]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|endoftext|>"])}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[], extra_special_tokens=controls)
    tokenizer.save_pretrained(folder)
    (extractor := transformers.WhisperFeatureExtractor(chunk_length=2)).save_pretrained(folder)
    ends = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 256) | {"decoder_start_token_id": 257}
    sizes = {"vocab_size": len(tokenizer), "max_source_positions": 100, "max_target_positions": 40, "init_std": 0.1}
    model = transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(**miniature.shape(64, 2, 2, 128), **sizes, **ends, begin_suppress_tokens=None)
    )
    texts, optimizer = sentences(128, 99), torch.optim.AdamW(model.parameters(), 2e-3)
    mels = extractor(list(map(speak, texts)), sampling_rate=16_000, return_tensors="pt").input_features
    spelled = (f" {text.translate(str.maketrans('mn', 'nm')).capitalize()}." for text in texts)
    rows = [torch.tensor([260, 261, 262, *tokenizer.encode(each, add_special_tokens=False), 256]) for each in spelled]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    for chosen in torch.randint(len(texts), (300, 16)):
        model(mels[chosen], labels=labels[chosen]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.generation_config._from_model_config = False
    model.generation_config.lang_to_id = {token: tokenizer.convert_tokens_to_ids(token) for token in controls[1:4]}
    model.save_pretrained(folder)
    return folder


def recipe(model, manifest, **phase):
    return {
        "task": "speech",
        "languages": "twi_Latn",
        "model": {"base": str(model), "adapter": {"reduction": 4}},
        "corpora": {"clips": {"from": str(manifest), "holdout": {"dev": 10, "test": 10}}},
        "phases": [{"name": "main", "corpus": "clips", "epochs": 2, "learning_rate": 1e-2} | phase],
    }
