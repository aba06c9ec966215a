"""CTC fine-tuning as transformers' example script does it: `Trainer`, clips grouped by length, no dropout in the base.

It has our adapters, head, batch size, precision and schedule, and is given sound that is already decoded.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.data.prepared import ClipPart
from lrmt.jobs.decoding.ctc import greedy_decode
from lrmt.jobs.languages.letter_learning import learn_normaliser
from lrmt.jobs.models.base_model import find_base_model
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.runtime.hardware import Hardware, open_device
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tasks.speech.ctc_model import new_head
from lrmt.jobs.tokenizers.alphabet import Alphabet

_NO_DROPOUT = ["attention_dropout", "activation_dropout", "feat_proj_dropout", "hidden_dropout", "final_dropout"]


class _Adapted(nn.Module):
    """A feed-forward block followed by a bottleneck adapter."""

    def __init__(self, block: nn.Module, width: int, reduction: int, dropout: float) -> None:
        super().__init__()
        self.block = block
        narrow = width // reduction
        self.adapter = nn.Sequential(nn.Linear(width, narrow), nn.GELU(), nn.Dropout(dropout), nn.Linear(narrow, width))
        for parameter in self.adapter.parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=1e-3)
            else:
                nn.init.zeros_(parameter)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        output = self.block(hidden)
        return output + self.adapter(output)


def fine_tune(document: dict[str, Any], paths: dict[str, str], work: Path) -> dict[str, float]:
    """Trains the recipe in `document` on a run's prepared parts, and returns the seconds, peak bytes and test CER."""
    recipe = parse_recipe(document)
    rows = {side: list(ClipPart(path, 0, "").read()) for side, path in paths.items()}
    phase = recipe.phases[0]
    folder = find_base_model(recipe.model, with_weights=True).folder
    normaliser = learn_normaliser(text for _, text in rows["train"])
    alphabet = Alphabet.of(normaliser.label(text) for _, text in rows["train"])
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(folder)
    data = {
        side: [
            {
                "input_values": extractor(Clip.parse(cell).samples() / 32768, sampling_rate=16_000).input_values[0],
                "labels": alphabet.encode(normaliser.label(text)),
            }
            for cell, text in each
        ]
        for side, each in rows.items()
    }

    def collate(examples: list[dict[str, Any]]) -> Any:
        batch = extractor.pad([{"input_values": each["input_values"]} for each in examples], return_tensors="pt")
        batch["labels"] = nn.utils.rnn.pad_sequence([torch.tensor(each["labels"]) for each in examples], True, -100)
        return batch

    def cer(predictions: np.ndarray, side: str) -> float:
        written = [greedy_decode(logits, alphabet) for logits in torch.from_numpy(predictions)]
        return measure("cer", written, [text for _, text in rows[side]], normaliser=normaliser).value

    # Opening the CPU as a device would shrink its cache of kernels, which is our choice and not the peer's.
    half = None
    if torch.cuda.is_available():
        half = open_device(None).fast_half
    elif torch.cpu.get_capabilities().get("avx512_bf16"):
        half = "bf16"
    arguments = transformers.TrainingArguments(
        work / "speech-peer",
        num_train_epochs=phase.epochs,
        per_device_train_batch_size=phase.batch_size,
        per_device_eval_batch_size=phase.batch_size,
        learning_rate=phase.learning_rate,
        warmup_steps=phase.warmup,
        lr_scheduler_type="cosine",
        train_sampling_strategy="group_by_length",
        eval_strategy="epoch",
        save_strategy="no",
        use_cpu=not torch.cuda.is_available(),
        bf16=half == "bf16",
        fp16=half == "fp16",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = transformers.Trainer(
        _model(recipe, folder, alphabet), arguments, collate, data["train"], data["dev"], extractor
    )
    trainer.remove_callback(transformers.PrinterCallback)
    started = time.perf_counter()
    trainer.train()
    seconds = time.perf_counter() - started
    trainer.args.train_sampling_strategy = "sequential"
    memory = Hardware(trainer.args.device, "fp32").peak_memory()
    return {"seconds": seconds, "memory": memory, "cer": cer(trainer.predict(data["test"]).predictions, "test")}


def _model(recipe: Recipe, folder: Path, alphabet: Alphabet) -> Any:
    settings = dict.fromkeys([*_NO_DROPOUT, "layerdrop"], 0.0) | {"mask_time_prob": recipe.training.masking}
    model = transformers.Wav2Vec2ForCTC.from_pretrained(folder, ctc_loss_reduction="mean", **settings)
    model.requires_grad_(False).freeze_feature_encoder()
    model.wav2vec2.masked_spec_embed.data.zero_()
    width = model.config.hidden_size
    adapter = recipe.model.adapter
    model.lm_head = new_head(width, alphabet, (model.lm_head, Alphabet.load(folder)))
    model.config.vocab_size = len(alphabet.ids)
    for layer in model.wav2vec2.encoder.layers:
        layer.feed_forward = _Adapted(layer.feed_forward, width, adapter.reduction, adapter.dropout)
    return model
