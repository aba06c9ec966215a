"""CTranslate2's own loaders, with our vocabulary and start token.

Its Marian loader takes the last row to be padding and the first input to be zero, which training makes untrue.
"""

from pathlib import Path

import torch
from ctranslate2.converters import transformers as loaders

from lrmt.jobs.models.base_model import copy_text_files
from lrmt.jobs.models.loading import open_merged
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_LOADERS = {"t5": "T5Loader", "m2m_100": "M2M100Loader", "mbart": "MBartLoader", "marian": "BartLoader"}


@torch.no_grad()
def write_ctranslate2(trained: TrainedModel, codec: PretrainedTokenizer, folder: Path) -> None:
    model = open_merged(trained.base, trained.checkpoint).float().requires_grad_(False)
    config = model.config
    config.normalize_before, config.normalize_embedding = config.model_type != "marian", config.model_type == "mbart"
    spec = getattr(loaders, _LOADERS[config.model_type])().get_model_spec(model)
    projection, rows = spec.decoder.projection, len(model.lm_head.weight)
    projection.bias = projection.bias.clone() if projection.has_bias() else torch.zeros(rows)
    projection.bias[codec.pad] = -1e4  # as our beam search never writes it
    spec.register_source_vocabulary(_vocabulary(codec, len(model.get_encoder().embed_tokens.weight), as_target=False))
    spec.register_target_vocabulary(target := _vocabulary(codec, rows, as_target=True))
    prompt = codec.frame(trained.directions[0]).decoder_prompt
    spec.config.eos_token = spec.config.bos_token = target[codec.end]
    spec.config.unk_token = codec.tokenizer.unk_token
    # The first mBART starts from a language tag, which the caller gives.
    spec.config.decoder_start_token = target[prompt[0]] if prompt[0] in (codec.end, codec.pad) else None
    spec.config.layer_norm_epsilon = getattr(config, "layer_norm_epsilon", 1e-5)
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
    copy_text_files(trained.base, trained.checkpoint, folder)


def _vocabulary(codec: PretrainedTokenizer, rows: int, as_target: bool) -> list[str]:
    return [codec.name(index, as_target) or f"<spare{index}>" for index in range(rows)]
