"""Loading an export's files with their own library, and translating with them as the program on its card does.

The card's program takes one sentence at a time. These take a batch, which is several times as quick.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from lrmt.jobs.core.private_api import import_bitsandbytes
from lrmt.jobs.exporting import usage_example
from lrmt.jobs.exporting.ctranslate2_model import target_prefix
from lrmt.jobs.exporting.export_scores import Translate
from lrmt.jobs.exporting.whole_model import replaced_characters
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer


class _Folder:
    """An export's folder, with the tokenizer that transformers finds in it. Our `tokenizer` only gives the prompts."""

    def __init__(self, model: TrainedModel, tokenizer: PretrainedTokenizer, folder: Path) -> None:
        self.model = model
        self.prompter = tokenizer
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def encode(self, sentences: Sequence[str], direction: Direction) -> list[list[int]]:
        prompts = self.model.base.text_family.prompts
        for name, value in prompts.tokenizer_settings(direction).items():
            setattr(self.tokenizer, name, value)
        prefix = prompts.source_prefix(self.prompter, direction)
        table = str.maketrans(replaced_characters(self.model, self.prompter, direction))
        texts = [f"{prefix} {sentence.translate(table)}".lstrip() for sentence in sentences]
        return list(self.tokenizer(texts, truncation=True, max_length=MAX_SOURCE_TOKENS).input_ids)

    def longest_output(self, sources: Sequence[Sequence[int]]) -> int:
        return min(self.model.recipe.decoding.max_tokens, 3 * max(map(len, sources)) + 16)


def with_transformers(model: TrainedModel, tokenizer: PretrainedTokenizer, folder: Path) -> Translate:
    """Loads a merged model."""
    network = getattr(transformers, model.base.family.transformers_class).from_pretrained(folder)
    return _generating(network, _Folder(model, tokenizer, folder))


def with_peft(model: TrainedModel, tokenizer: PretrainedTokenizer, resized_to: int | None, folder: Path) -> Translate:
    """Loads an adapter onto its base model. `resized_to` is the length of any embedding tables that it holds."""
    import_bitsandbytes()
    from peft import PeftModel

    base = getattr(transformers, model.base.family.transformers_class).from_pretrained(model.base.folder)
    if resized_to:
        base.resize_token_embeddings(resized_to, mean_resizing=False)
    return _generating(PeftModel.from_pretrained(base, folder), _Folder(model, tokenizer, folder))


def with_ctranslate2(model: TrainedModel, tokenizer: PretrainedTokenizer, folder: Path) -> Translate:
    """Loads a converted model, in the precision in which it was written."""
    import ctranslate2

    written = _Folder(model, tokenizer, folder)
    network = ctranslate2.Translator(str(folder), intra_threads=torch.get_num_threads())
    names = {index: piece for piece, index in written.tokenizer.get_vocab().items()}
    special = set(written.tokenizer.all_special_tokens)

    def translate(sentences: Sequence[str], direction: Direction) -> list[str]:
        sources = written.encode(sentences, direction)
        results = network.translate_batch(
            [[names[index] for index in source] for source in sources],
            [target_prefix(tokenizer, direction)] * len(sources),
            max_decoding_length=written.longest_output(sources),
            **usage_example.ctranslate2_settings(model, direction),
        )
        outputs = [[piece for piece in each.hypotheses[0] if piece not in special] for each in results]
        return list(map(written.tokenizer.convert_tokens_to_string, outputs))

    return translate


def _generating(network: Any, written: _Folder) -> Translate:
    def translate(sentences: Sequence[str], direction: Direction) -> list[str]:
        sources = written.encode(sentences, direction)
        inputs = written.tokenizer.pad({"input_ids": sources}, return_tensors="pt")
        settings = usage_example.transformers_settings(written.model, written.prompter, direction)
        outputs = network.generate(**inputs, **settings, max_length=written.longest_output(sources) + 1)
        return list(written.tokenizer.batch_decode(outputs, skip_special_tokens=True))

    return translate
