"""Converting a translator with CTranslate2's own loader for its family, but with our vocabulary and start token."""

from pathlib import Path

import torch

from lrmt.jobs.core.private_api import ctranslate2_model_spec
from lrmt.jobs.models.merging import open_merged
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_FORBIDDEN_LOGIT = -1e4


@torch.no_grad()
def write_ctranslate2(trained: TrainedModel, tokenizer: PretrainedTokenizer, folder: Path) -> None:
    """Writes the merged model to `folder` in fp32, with its vocabulary and configuration."""
    family = trained.base.text_family
    model = open_merged(trained.base, trained.checkpoint).float().requires_grad_(False)
    norm_epsilon = family.prepare_for_ctranslate2(model)
    spec = ctranslate2_model_spec(family.ctranslate2_loader, model)

    source_vocabulary = _vocabulary(tokenizer, len(model.get_encoder().get_input_embeddings().weight), as_target=False)
    target_vocabulary = _vocabulary(tokenizer, len(model.get_output_embeddings().weight), as_target=True)
    spec.register_source_vocabulary(source_vocabulary)
    spec.register_target_vocabulary(target_vocabulary)

    # Our beam search never writes padding, so this model must not either.
    projection = spec.decoder.projection
    projection.bias = projection.bias.clone() if projection.has_bias() else torch.zeros(len(target_vocabulary))
    projection.bias[tokenizer.pad] = _FORBIDDEN_LOGIT
    projection.bias[tokenizer.end] -= trained.search_options(trained.directions[0]).length_reward

    start = start_token(tokenizer, tokenizer.prompt_template(trained.directions[0]).decoder_prompt)
    spec.config.decoder_start_token = None if start is None else target_vocabulary[start]
    spec.config.eos_token = target_vocabulary[tokenizer.end]
    spec.config.bos_token = target_vocabulary[tokenizer.end]
    spec.config.unk_token = tokenizer.tokenizer.unk_token
    spec.config.layer_norm_epsilon = norm_epsilon
    spec.validate()
    spec.optimize()
    spec.save(str(folder))


def start_token(tokenizer: PretrainedTokenizer, decoder_prompt: list[int]) -> int | None:
    """Returns the id with which the converted model starts every output by itself.

    It is None for a prompt that starts with a language tag, which the caller must give each time.
    """
    first = decoder_prompt[0]
    return first if first in (tokenizer.end, tokenizer.pad) else None


def _vocabulary(tokenizer: PretrainedTokenizer, rows: int, as_target: bool) -> list[str]:
    return [tokenizer.name(index, as_target) or f"<spare{index}>" for index in range(rows)]
