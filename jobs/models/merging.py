"""Turning a translation checkpoint, which may hold only an adapter, into a whole transformers model."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import is_intact
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.orthography import RULES_FILE
from lrmt.jobs.models.added_rows import put_rows
from lrmt.jobs.models.families import text_family
from lrmt.jobs.models.lora import merge_lora
from lrmt.jobs.models.model_files import ADAPTER_WEIGHTS, ADDED_ROWS_FILE, ModelFiles
from lrmt.jobs.models.pretrained import open_pretrained

_TEXT_FILES = ["*token*.json", "*vocab.json", "*.model", "*.spm", RULES_FILE]


def open_trained(base: ModelFiles, checkpoint: Path | None) -> tuple[Any, Path | None]:
    """Returns the transformers model, and the folder of any adapter that is still to be merged into it.

    With no checkpoint, the model is the base model as it was published.
    """
    family = text_family(base)
    if checkpoint is None:
        return open_pretrained(family, base.folder), None
    if not (checkpoint / ADAPTER_WEIGHTS).exists():
        return open_pretrained(family, checkpoint), None
    model = open_pretrained(family, base.folder)
    if additions := replace(base, text_folder=checkpoint).additions:
        put_rows(model, family, additions.first_id, load_file(checkpoint / ADDED_ROWS_FILE))
    return model, checkpoint


def open_merged(base: ModelFiles, checkpoint: Path) -> Any:
    """Returns a checkpoint as a plain transformers model on the CPU."""
    if not is_intact(checkpoint):
        raise InputError(f"{checkpoint} is damaged or gone")
    model, adapter = open_trained(base, checkpoint)
    if adapter:
        merge_lora(model, adapter, lambda _: torch.device("cpu"), torch.float32)
    return model


def write_merged(base: ModelFiles, checkpoint: Path, folder: Path) -> None:
    """Writes a checkpoint to `folder` as a plain transformers model, with its tokenizer and orthography rules."""
    save_whole_model(open_merged(base, checkpoint), folder)
    copy_text_files(base, checkpoint, folder)


def save_whole_model(model: Any, folder: Path) -> None:
    """Saves a model whose tensors may differ in precision, so that loading it rounds none of them."""
    model.save_pretrained(folder)
    # transformers records the first tensor's precision, and would load the fp32 ones in that.
    files.write_json(folder / "config.json", files.read_json(folder / "config.json") | {"dtype": "float32"})


def copy_text_files(base: ModelFiles, checkpoint: Path, folder: Path) -> None:
    """Copies the tokenizer and the orthography rules that a checkpoint is used with to `folder`."""
    for source in (replace(base, text_folder=checkpoint).tokenizer_folder, checkpoint):
        for pattern in _TEXT_FILES:
            for path in source.glob(pattern):
                shutil.copyfile(path, folder / path.name)


def name_tokenizer_class(base: ModelFiles, folder: Path) -> None:
    """Makes the tokenizer in `folder` loadable without the model's config.json.

    Some tokenizers' files name no class, and transformers then infers one from that file.
    """
    path = folder / "tokenizer_config.json"
    settings = files.read_json(path) if path.exists() else {}
    if "tokenizer_class" not in settings:
        tokenizer = AutoTokenizer.from_pretrained(base.folder)
        files.write_json(path, settings | {"tokenizer_class": type(tokenizer).__name__})
