"""Converting a translator with CTranslate2's own loader for its family, but with our vocabulary and start token."""

from pathlib import Path

import torch

from lrmt.jobs.core.private_api import ctranslate2_model_spec
from lrmt.jobs.exporting.whole_model import WholeModel
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_FORBIDDEN_LOGIT = -1e4


@torch.no_grad()
def write_ctranslate2(
    trained: TrainedModel, whole: WholeModel, folder: Path, int8: bool, adds_prompt: bool = False
) -> None:
    """Writes the model to `folder` in fp32 or int8, with its vocabulary and configuration. It uses `whole` up.

    With `adds_prompt`, the converted model itself puts the first direction's tokens around each source.
    """
    family, tokenizer = trained.base.text_family, whole.tokenizer
    model = whole.network.float().requires_grad_(False)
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

    template = tokenizer.prompt_template(trained.directions[0])
    start = _start_token(tokenizer, template.decoder_prompt)
    spec.config.decoder_start_token = None if start is None else target_vocabulary[start]
    spec.config.eos_token = target_vocabulary[tokenizer.end]
    spec.config.bos_token = target_vocabulary[tokenizer.end]
    spec.config.unk_token = tokenizer.tokenizer.unk_token
    spec.config.layer_norm_epsilon = norm_epsilon
    spec.config.add_source_eos = adds_prompt
    if adds_prompt and template.before_source:
        (tag,) = template.before_source
        spec.config.bos_token = source_vocabulary[tag]
        spec.config.add_source_bos = True
    spec.validate()
    spec.optimize("int8" if int8 else None)  # This also stores tables that are tied only once.
    spec.save(str(folder))


def target_prefix(tokenizer: PretrainedTokenizer, direction: Direction) -> list[str]:
    """Returns the pieces that a caller of the converted model must make each output begin with."""
    prompt = tokenizer.prompt_template(direction).decoder_prompt
    return tokenizer.pieces(prompt if _start_token(tokenizer, prompt) is None else prompt[1:])


def _start_token(tokenizer: PretrainedTokenizer, decoder_prompt: list[int]) -> int | None:
    """Returns the id with which the converted model starts every output by itself.

    It is None for a prompt that starts with a language tag, which the caller must give each time.
    """
    first = decoder_prompt[0]
    return first if first in (tokenizer.end, tokenizer.pad) else None


def _vocabulary(tokenizer: PretrainedTokenizer, rows: int, as_target: bool) -> list[str]:
    return [tokenizer.name(index, as_target) or f"<spare{index}>" for index in range(rows)]
