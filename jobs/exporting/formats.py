"""Writing a run's model as an adapter, a merged transformers model or a CTranslate2 model, with its model card."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import CHECKSUMS_FILE, STATE_FILE
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.lineage import lineage_of_run, run_holding
from lrmt.jobs.data.run_data import DamagedDataError
from lrmt.jobs.exporting import usage_example
from lrmt.jobs.exporting.ctranslate2_model import write_ctranslate2
from lrmt.jobs.exporting.model_card import model_card, public_name
from lrmt.jobs.models.lora import PEFT_PREFIX
from lrmt.jobs.models.merging import copy_text_files, name_tokenizer_class, open_trained, write_merged
from lrmt.jobs.models.model_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS, ADDED_ROWS_FILE, SPEECH_SETTINGS_FILE
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

# The files that may name the base model by a path on this machine, each with the key that does.
_BASE_NAME_KEYS = {ADAPTER_CONFIG: "base_model_name_or_path", SPEECH_SETTINGS_FILE: "base"}


def export_model(
    model: TrainedModel, kind: str, scores: Sequence[Mapping[str, Any]], folder: Path, verdict: Sequence[str] = ()
) -> None:
    """Writes the model to a new folder in the format `kind`, with a card that shows `scores` and the `verdict` on them.

    Raises InputError if the model cannot take that format. The folder appears whole or not at all.
    """
    family = model.base.family
    family.check_export_format(kind)
    if kind == "adapter":
        _require_usable_adapter(model)
    library = family.export_formats[kind]
    with files.atomically(folder) as draft:
        draft.mkdir()
        usage = _WRITERS[library](model, draft)
        for name, key in _BASE_NAME_KEYS.items():
            if (draft / name).exists():
                files.write_json(draft / name, files.read_json(draft / name) | {key: public_name(model)})
        (draft / "README.md").write_text(model_card(model, library, scores, verdict, usage), encoding="utf-8")


def _require_usable_adapter(model: TrainedModel) -> None:
    if not model.recipe.model.adapter:
        raise InputError(f"{model.run} trained all its weights, so it has no adapter; use --format merged")
    if parent := model.recipe.model.parent:
        raise InputError(
            f"this adapter fits only the weights of {parent.run}, so it is of no use alone; use --format merged"
        )


def _write_for_transformers(model: TrainedModel, folder: Path) -> str:
    """The generation settings are those that the model was scored with, in its first direction."""
    tokenizer = _tokenizer_of(model)
    write_merged(model.base, model.checkpoint, folder)
    if run_folder := run_holding(model.checkpoint):
        with suppress(DamagedDataError):  # Without the file, the export is traced by its model card.
            lineage_of_run(run_folder).save(folder)
    prompt = tokenizer.prompt_template(model.directions[0]).decoder_prompt
    generation = {
        "decoder_start_token_id": prompt[0],
        "eos_token_id": tokenizer.end,
        "pad_token_id": tokenizer.pad,
        "num_beams": model.recipe.decoding.beams,
        "max_length": model.recipe.decoding.max_tokens + 1,
        "suppress_tokens": [tokenizer.pad],
        **usage_example.generation_settings(model, tokenizer),
    }
    if len(prompt) > 1:
        generation["forced_bos_token_id"] = prompt[1]
    files.write_json(folder / "generation_config.json", generation)
    return usage_example.for_transformers(model, tokenizer)


def _write_for_peft(model: TrainedModel, folder: Path) -> str:
    """If the run added tokens, the adapter holds whole embedding tables, as one that PEFT itself has saved does."""
    tokenizer = _tokenizer_of(model)
    shutil.copyfile(model.checkpoint / ADAPTER_CONFIG, folder / ADAPTER_CONFIG)
    copy_text_files(model.base, model.checkpoint, folder)
    name_tokenizer_class(model.base, folder)
    tables = {}
    if (model.checkpoint / ADDED_ROWS_FILE).exists():
        extended, _ = open_trained(model.base, model.checkpoint)
        names = load_file(model.checkpoint / ADDED_ROWS_FILE)
        tables = {PEFT_PREFIX + name: extended.get_parameter(name).data for name in names}
    save_file(load_file(model.checkpoint / ADAPTER_WEIGHTS) | tables, folder / ADAPTER_WEIGHTS)
    resized_to = next((len(table) for table in tables.values()), None)
    return usage_example.for_peft(model, tokenizer, resized_to)


def _write_for_ctranslate2(model: TrainedModel, folder: Path) -> str:
    tokenizer = _tokenizer_of(model)
    write_ctranslate2(model, tokenizer, folder)
    copy_text_files(model.base, model.checkpoint, folder)
    name_tokenizer_class(model.base, folder)
    return usage_example.for_ctranslate2(model, tokenizer)


def _copy_checkpoint(model: TrainedModel, folder: Path) -> str:
    """This serves a model that no other library loads."""
    only_for_training = shutil.ignore_patterns(STATE_FILE, CHECKSUMS_FILE)
    shutil.copytree(model.checkpoint, folder, ignore=only_for_training, dirs_exist_ok=True)
    return f"`{SPEECH_SETTINGS_FILE}` names the base model; see the lrmt-jobs manual."


def _tokenizer_of(model: TrainedModel) -> PretrainedTokenizer:
    return replace(model.base, text_folder=model.checkpoint).open_tokenizer()


# These are keyed by the library that loads the result. Each fills a folder, and returns the card's text on using it.
_WRITERS: dict[str | None, Callable[[TrainedModel, Path], str]] = {
    "transformers": _write_for_transformers,
    "peft": _write_for_peft,
    "ctranslate2": _write_for_ctranslate2,
    None: _copy_checkpoint,
}
