"""Short ways to load what the tests of the forward pass and of decoding need."""

from dataclasses import replace

import torch

from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.models.base_model import find_base_model
from lrmt.jobs.models.int8 import output_screen
from lrmt.jobs.models.loading import TrainableModel, load_for_scoring
from lrmt.jobs.recipes.directions import Direction, Languages
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.runtime.decoding_size import DecodingSize
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tokenizers.examples import Examples

CPU = Hardware(torch.device("cpu"), "fp32")
FORWARD = Direction("twi_Latn", "eng_Latn")
BACKWARD = Direction("eng_Latn", "twi_Latn")


def base(folder):
    return find_base_model(Model(base=str(folder)), with_weights=True)


def trainable(folder, hardware=CPU, **settings):
    """With LoRA's second matrices made non-zero, so that the first ones have gradients."""
    torch.manual_seed(0)
    model = TrainableModel(base(folder), Model(base=str(folder), **settings), hardware)
    for parameter in model.parameters:
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.02)
    return model


def languages_of(direction):
    return Languages(source=direction.source, target=direction.target)


def examples(folder, pairs, direction=FORWARD):
    encoded = Examples(pairs, languages_of(direction), base(folder).open_tokenizer(), [direction], 128)
    return [encoded.get(pair, 0) for pair in range(encoded.pairs)]


def translator(folder, beams, max_tokens=64, screened=False, int8=False, kept=None):
    found = base(folder)
    size = DecodingSize(found.shape, "cpu", "fp32", 2**30, beams, max_tokens)
    transformer = load_for_scoring(found, None, CPU, int8=int8)
    if screened:
        architecture = transformer.architecture
        screen = output_screen(architecture.output.weight, architecture.output_bias, kept)
        transformer.architecture = replace(architecture, output_screen=screen)
    return Translator(transformer, found.open_tokenizer(), size)


def first_tries(translated, scored):
    """Returns what `translate` wrote, with the scored output in place of the few that it mended for looping."""
    is_mended = [not {"retried", "looping"}.isdisjoint(line["flags"]) for line in translated]
    assert sum(is_mended) < len(scored) / 2
    rows = zip(translated, scored, is_mended, strict=True)
    return [output if mended else line["translation"] for line, output, mended in rows]


def flat(gradients):
    return torch.cat([gradient.flatten() for gradient in gradients])


def distance(ours, theirs):
    return float((flat(ours) - flat(theirs)).norm() / flat(theirs).norm())
