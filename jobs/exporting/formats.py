"""Writing a run's model in one of the formats, scoring what was written, and giving it a model card."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file, save_file

from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import CHECKSUMS_FILE, STATE_FILE
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.lineage import lineage_of_run, run_holding
from lrmt.jobs.data.run_data import DamagedDataError
from lrmt.jobs.exporting import usage_example, written_models
from lrmt.jobs.exporting.ctranslate2_model import write_ctranslate2
from lrmt.jobs.exporting.export_scores import ExportScore, Translate, score_export
from lrmt.jobs.exporting.model_card import model_card, public_name
from lrmt.jobs.exporting.options import DEFAULT_OPTIONS, ExportOptions
from lrmt.jobs.exporting.whole_model import open_whole_model, tokenizer_of
from lrmt.jobs.models.lora import PEFT_PREFIX
from lrmt.jobs.models.merging import copy_text_files, name_tokenizer_class, open_trained, save_whole_model
from lrmt.jobs.models.model_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS, ADDED_ROWS_FILE, SPEECH_SETTINGS_FILE
from lrmt.jobs.models.trained_model import TrainedModel

# The files that may name the base model by a path on this machine, each with the key that does.
_BASE_NAME_KEYS = {ADAPTER_CONFIG: "base_model_name_or_path", SPEECH_SETTINGS_FILE: "base"}


class _Written(NamedTuple):
    """What a writer has put into a folder."""

    usage: str  # The card's text on using it.
    load: Callable[[], Translate] | None = None  # Only a translator can be loaded again and scored.
    # A format that is one file has this function, which replaces the finished folder by that file.
    pack: Callable[[Path], None] | None = None


def export_model(
    model: TrainedModel,
    kind: str,
    scores: Sequence[Mapping[str, Any]],
    path: Path,
    verdict: Sequence[str] = (),
    options: ExportOptions = DEFAULT_OPTIONS,
) -> list[ExportScore]:
    """Writes the model to a new path in the format `kind`, and returns the scores of what it wrote.

    `scores` are the checkpoint's and its baseline's, and `verdict` is on them. The export is scored on their test sets.
    Raises InputError if the model cannot take that format or the options. The path appears whole or not at all.
    """
    family = model.base.family
    family.check_export_format(kind)
    options.check(kind)
    if kind == "adapter":
        _require_usable_adapter(model)
    library = family.export_formats[kind]
    with files.atomically(path) as draft:
        draft.mkdir()
        written = _WRITERS[library](model, options, draft)
        for name, key in _BASE_NAME_KEYS.items():
            if (draft / name).exists():
                files.write_json(draft / name, files.read_json(draft / name) | {key: public_name(model)})
        own_scores = score_export(written.load, model.directions, scores, options.score_rows) if written.load else []
        card = model_card(model, library, options, own_scores, scores, verdict, written.usage)
        (draft / "README.md").write_text(card, encoding="utf-8")
        if written.pack:
            written.pack(draft)
    return own_scores


def _require_usable_adapter(model: TrainedModel) -> None:
    if not model.recipe.model.adapter:
        raise InputError(f"{model.run} trained all its weights, so it has no adapter; use --format merged")
    if parent := model.recipe.model.parent:
        raise InputError(
            f"this adapter fits only the weights of {parent.run}, so it is of no use alone; use --format merged"
        )


def _write_for_transformers(model: TrainedModel, options: ExportOptions, folder: Path) -> _Written:
    """The generation settings are those that the model was scored with, in its first direction."""
    network, tokenizer = open_whole_model(model, options.trim_vocabulary, folder)
    save_whole_model(network, folder)
    if run_folder := run_holding(model.checkpoint):
        with suppress(DamagedDataError):  # Without the file, the export is traced by its model card.
            lineage_of_run(run_folder).save(folder)
    generation = {
        "eos_token_id": tokenizer.end,
        "pad_token_id": tokenizer.pad,
        "max_length": model.recipe.decoding.max_tokens + 1,
        **usage_example.transformers_settings(model, tokenizer, model.directions[0]),
    }
    files.write_json(folder / "generation_config.json", generation)
    load = partial(written_models.with_transformers, model, tokenizer, folder)
    return _Written(usage_example.for_transformers(model, tokenizer), load)


def _write_for_peft(model: TrainedModel, options: ExportOptions, folder: Path) -> _Written:
    """If the run added tokens, the adapter holds whole embedding tables, as one that PEFT itself has saved does."""
    tokenizer = tokenizer_of(model)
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
    load = partial(written_models.with_peft, model, tokenizer, resized_to, folder)
    return _Written(usage_example.for_peft(model, tokenizer, resized_to), load)


def _write_for_ctranslate2(model: TrainedModel, options: ExportOptions, folder: Path) -> _Written:
    whole = open_whole_model(model, options.trim_vocabulary, folder)
    write_ctranslate2(model, whole, folder, options.int8)
    load = partial(written_models.with_ctranslate2, model, whole.tokenizer, folder)
    return _Written(usage_example.for_ctranslate2(model, whole.tokenizer), load)


def _write_for_argos(model: TrainedModel, options: ExportOptions, folder: Path) -> _Written:
    from lrmt.jobs.exporting import argos_package  # No other format needs ONNX.

    direction = model.directions[0]
    argos_package.write_package(model, options.trim_vocabulary, folder)
    return _Written(
        usage_example.for_argos(folder.name, *argos_package.language_codes(direction)),
        load=partial(argos_package.PackageTranslator, model, folder),
        pack=partial(argos_package.zip_package, direction),
    )


def _copy_checkpoint(model: TrainedModel, options: ExportOptions, folder: Path) -> _Written:
    """This serves a model that no other library loads."""
    only_for_training = shutil.ignore_patterns(STATE_FILE, CHECKSUMS_FILE)
    shutil.copytree(model.checkpoint, folder, ignore=only_for_training, dirs_exist_ok=True)
    return _Written(f"`{SPEECH_SETTINGS_FILE}` names the base model; see the lrmt-jobs manual.")


# These are keyed by the library that loads the result. Each fills a folder.
_WRITERS: dict[str | None, Callable[[TrainedModel, ExportOptions, Path], _Written]] = {
    "transformers": _write_for_transformers,
    "peft": _write_for_peft,
    "ctranslate2": _write_for_ctranslate2,
    "argostranslate": _write_for_argos,
    None: _copy_checkpoint,
}
