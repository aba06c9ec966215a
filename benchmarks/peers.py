"""transformers + PEFT, set up as a skilled user would: same precision, same memory cap, no `Trainer` overhead."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
import transformers.models.m2m_100.modeling_m2m_100  # Imported now, so that no timing includes it.
import transformers.models.t5.modeling_t5
from peft import LoraConfig, get_peft_model, prepare_model_for_kbit_training

from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.models.families.t5 import task_prefix
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware, open_device

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Setup:
    """How the peer stores its weights, and how it splits an update into micro-batches."""

    nf4: bool
    micro_batch_size: int = 16
    micro_batch_labels: int = 4096  # This splits only the updates of long sentences, which a batch size cannot do.
    published: bool = False  # Whether to call prepare_model_for_kbit_training, which checkpoints activations.


def _hardware(recipe: Recipe, is_t5: bool = False) -> Hardware:
    device = open_device(recipe.memory.limit)
    return Hardware.of(device, device.precisions(recipe.training.precision, is_t5)[0])


def _forget_loading_peak() -> None:
    """Loading maps the whole weights file. Those pages can be reclaimed, so they do not count against the peer."""
    if sys.platform == "linux" and not torch.cuda.is_available():
        Path("/proc/self/clear_refs").write_text("5")


def train(recipe: Recipe, updates: Sequence[Sequence[Pair]], setup: Setup) -> tuple[float, int] | None:
    """Returns tokens a second and peak bytes, or None if memory runs out. One untimed update comes first."""
    hardware = _hardware(recipe)
    adapter = recipe.model.adapter
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.model.base, src_lang="twi_Latn", tgt_lang="eng_Latn")
    nf4 = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=hardware.dtype,
    )
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        recipe.model.base,
        dtype=hardware.dtype,
        device_map={"": hardware.device},
        quantization_config=nf4 if setup.nf4 else None,
    )
    if setup.published:
        model = prepare_model_for_kbit_training(model)
    lora = LoraConfig(
        r=adapter.rank, lora_alpha=adapter.alpha, lora_dropout=adapter.dropout, target_modules=adapter.targets
    )
    model = get_peft_model(model, lora).train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, 2e-4, fused=True)
    scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

    def collate(pairs: Sequence[Pair]) -> dict[str, torch.Tensor]:
        sources, targets = map(list, zip(*pairs, strict=True))
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        return batch

    def micro_batches(update: Sequence[Pair]) -> list[dict[str, torch.Tensor]]:
        count = math.ceil(collate(update)["labels"].numel() / setup.micro_batch_labels)
        size = min(setup.micro_batch_size, math.ceil(len(update) / count))
        return [collate(update[start : start + size]) for start in range(0, len(update), size)]

    def step(batches: list[dict[str, torch.Tensor]]) -> None:
        for batch in batches:
            with torch.autocast(hardware.device.type, hardware.dtype, enabled=hardware.precision != "fp32"):
                loss = model(**{key: value.to(hardware.device) for key, value in batch.items()}, use_cache=False).loss
            scaler.scale(loss / len(batches)).backward()
        scaler.unscale_(optimizer)
        float(torch.nn.utils.clip_grad_norm_(parameters, 1.0))
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    prepared = [micro_batches(update) for update in updates]
    tokens = sum(
        int(batch["attention_mask"].sum() + (batch["labels"] >= 0).sum()) for each in prepared for batch in each
    )
    _forget_loading_peak()
    try:
        step(prepared[0][:2])
        started = time.perf_counter()
        for batches in prepared:
            step(batches)
    except torch.OutOfMemoryError:
        return None
    return tokens / (time.perf_counter() - started), hardware.peak_memory()


def generate(
    recipe: Recipe, sources: Sequence[str], batch_size: int, cap: Callable[[int, int], int]
) -> tuple[list[str], float, float, int] | None:
    """Translates by batched, length-sorted `generate`. `cap` gives the longest output for a source's length and index.

    Returns the translations, the seconds in all, the seconds of loading and the peak bytes; or None if memory runs out.
    """
    is_t5 = transformers.AutoConfig.from_pretrained(recipe.model.base).model_type == "t5"
    hardware = _hardware(recipe, is_t5)
    direction = recipe.trained_directions[0]
    started = time.perf_counter()
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        recipe.model.base, **{} if is_t5 else {"src_lang": direction.source}
    )
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(recipe.model.base, dtype=hardware.dtype).to(
        hardware.device
    )
    loading = time.perf_counter() - started
    options = {} if is_t5 else {"forced_bos_token_id": tokenizer.convert_tokens_to_ids(direction.target)}
    texts = [f"{task_prefix(direction)} {source}" if is_t5 else source for source in sources]
    lengths = [len(ids) for ids in tokenizer(texts)["input_ids"]]
    order = sorted(range(len(texts)), key=lambda index: -lengths[index])
    outputs = {}
    for start in range(0, len(order), batch_size):
        indexes = order[start : start + batch_size]
        batch = tokenizer([texts[index] for index in indexes], padding=True, return_tensors="pt").to(hardware.device)
        longest = max(cap(lengths[index], index) for index in indexes)
        try:
            written = model.generate(**batch, num_beams=recipe.decoding.beams, max_new_tokens=longest, **options)
        except torch.OutOfMemoryError:
            return None
        outputs.update(zip(indexes, tokenizer.batch_decode(written, skip_special_tokens=True), strict=True))
    return (
        [outputs[index] for index in range(len(texts))],
        time.perf_counter() - started,
        loading,
        hardware.peak_memory(),
    )
