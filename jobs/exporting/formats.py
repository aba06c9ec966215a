"""A run's model as a PEFT adapter, a merged transformers model or a CTranslate2 model."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.lineage import lineage_of_run, run_holding
from lrmt.jobs.data.run_data import DamagedDataError
from lrmt.jobs.exporting.model_card import model_card, public_name
from lrmt.jobs.exporting.usage import usage
from lrmt.jobs.models.added_rows import ROWS_FILE
from lrmt.jobs.models.base_model import copy_text_files, write_merged
from lrmt.jobs.models.loading import ADAPTER_WEIGHTS, open_trained
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.tasks.speech.model import SETTINGS_FILE
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer
from lrmt.jobs.training.checkpoints import CHECKSUMS_FILE, STATE_FILE


def export_model(model: TrainedModel, kind: str, scores: Sequence[Mapping[str, Any]], folder: Path) -> None:
    is_speech = model.recipe.task == "speech"
    if is_speech and kind != "adapter":
        raise InputError("a speech run exports as an adapter only")
    if kind == "adapter" and not model.recipe.model.adapter:
        raise InputError(f"{model.run} trained all its weights, so it has no adapter; use --format merged")
    if kind == "adapter" and (parent := model.recipe.model.parent):
        raise InputError(
            f"this adapter fits only the weights of {parent.run}, so it is of no use alone; use --format merged"
        )
    with files.atomically(folder) as draft:
        example = None
        if is_speech:
            shutil.copytree(model.checkpoint, draft, ignore=shutil.ignore_patterns(STATE_FILE, CHECKSUMS_FILE))
        else:
            draft.mkdir()
            codec = PretrainedTokenizer(replace(model.base, text_folder=model.checkpoint))
            rows = _WRITERS[kind](model, codec, draft)
            example = usage(model, codec, kind, rows)
        for name, key in (("adapter_config.json", "base_model_name_or_path"), (SETTINGS_FILE, "base")):
            if (path := draft / name).exists():
                files.write_json(path, files.read_json(path) | {key: public_name(model)})
        (draft / "README.md").write_text(model_card(model, kind, scores, example), encoding="utf-8")


def _merged(model: TrainedModel, codec: PretrainedTokenizer, folder: Path) -> None:
    """Its generation settings are those that it was scored with, in its first direction."""
    write_merged(model.base, model.checkpoint, folder)
    if run_folder := run_holding(model.checkpoint):
        with suppress(DamagedDataError):  # Without the file, the export is traced by its model card.
            lineage_of_run(run_folder).save(folder)
    decoding = model.recipe.decoding
    start, *tag = codec.frame(model.directions[0]).decoder_prompt
    ids = {"decoder_start_token_id": start, "eos_token_id": codec.end, "pad_token_id": codec.pad}
    search = {"num_beams": decoding.beams, "max_length": decoding.max_tokens + 1, "suppress_tokens": [codec.pad]}
    files.write_json(folder / "generation_config.json", ids | search | ({"forced_bos_token_id": tag[0]} if tag else {}))


def _adapter(model: TrainedModel, _: PretrainedTokenizer, folder: Path) -> int | None:
    """With added tokens it holds whole embedding tables, as PEFT's own does. Gives their length then."""
    shutil.copyfile(model.checkpoint / "adapter_config.json", folder / "adapter_config.json")
    copy_text_files(model.base, model.checkpoint, folder)
    weights, tables = load_file(model.checkpoint / ADAPTER_WEIGHTS), []
    if (model.checkpoint / ROWS_FILE).exists():
        extended = open_trained(model.base, model.checkpoint)[0]
        tables = [(name, extended.get_parameter(name).data) for name in load_file(model.checkpoint / ROWS_FILE)]
    save_file(weights | {f"base_model.model.{name}": table for name, table in tables}, folder / ADAPTER_WEIGHTS)
    return len(tables[0][1]) if tables else None


def _ctranslate2(model: TrainedModel, codec: PretrainedTokenizer, folder: Path) -> None:
    from lrmt.jobs.exporting.ctranslate2_model import write_ctranslate2  # slow to import

    write_ctranslate2(model, codec, folder)


_WRITERS: dict[str, Callable[[TrainedModel, PretrainedTokenizer, Path], int | None]] = {
    "merged": _merged,
    "adapter": _adapter,
    "ctranslate2": _ctranslate2,
}
