"""A run's model with any adapter merged into it, and with its vocabulary whole or trimmed."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.orthography import RULES_FILE, load_rules
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.merging import copy_text_files, name_tokenizer_class, open_merged
from lrmt.jobs.models.run_vocabulary import kept_tokens
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer
from lrmt.jobs.tokenizers.trimming import save_trimmed


class WholeModel(NamedTuple):
    """A transformers model, and the tokenizer whose ids are the rows of its embedding tables."""

    network: Any
    tokenizer: PretrainedTokenizer


def open_whole_model(model: TrainedModel, trim_vocabulary: bool, folder: Path) -> WholeModel:
    """Loads the model, and writes its tokenizer and its orthography rules to `folder`."""
    tokenizer = tokenizer_of(model)
    if not trim_vocabulary:
        copy_text_files(model.base, model.checkpoint, folder)
        name_tokenizer_class(model.base, folder)
        return WholeModel(open_merged(model.base, model.checkpoint), tokenizer)

    kept = save_trimmed(tokenizer, kept_tokens(model, tokenizer), folder)
    if (model.checkpoint / RULES_FILE).exists():
        shutil.copyfile(model.checkpoint / RULES_FILE, folder / RULES_FILE)
    network = open_merged(model.base, model.checkpoint)
    model.base.text_family.keep_tokens(network, kept)
    # The prompts take the start token's new id from the configuration.
    network.config.save_pretrained(folder)
    trimmed = BaseModel(model.base.name, folder).open_tokenizer()
    (folder / "config.json").unlink()
    # transformers builds some tokenizers anew as it loads them, which could move a token away from its row.
    if trimmed.pieces(range(len(kept))) != tokenizer.pieces(kept):
        raise InputError("this model's tokenizer cannot be trimmed; leave out --trim-vocabulary")
    return WholeModel(network, trimmed)


def tokenizer_of(model: TrainedModel) -> PretrainedTokenizer:
    """Returns the tokenizer that the checkpoint was trained with."""
    return replace(model.base, text_folder=model.checkpoint).open_tokenizer()


def replaced_characters(model: TrainedModel, tokenizer: PretrainedTokenizer, direction: Direction) -> dict[str, str]:
    """Returns the characters that the model never saw in a source, each with what it saw in their place."""
    look_alikes: dict[str, str] = load_rules(model.checkpoint, direction.source).as_json()["look_alikes"]
    return look_alikes | {chr(code): plain for code, plain in tokenizer.punctuation.items()}
