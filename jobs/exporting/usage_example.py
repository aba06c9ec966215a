"""The program on a translator's model card. It translates as `evaluate` did, with the format's own library alone.

Each `for_` function returns that program as a block of Markdown.
"""

from collections.abc import Callable
from typing import Any

from lrmt.jobs.exporting.ctranslate2_model import target_prefix
from lrmt.jobs.exporting.model_card import public_name
from lrmt.jobs.exporting.whole_model import replaced_characters
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_FOLDER_LINE = 'folder = "."'
_TOKENIZER_LINE = "tokenizer = AutoTokenizer.from_pretrained(folder)"

# It returns the lines of a function that turn `sentence` into its translation in one direction.
_Body = Callable[[TrainedModel, PretrainedTokenizer, Direction], list[str]]


def for_transformers(model: TrainedModel, tokenizer: PretrainedTokenizer) -> str:
    model_class = model.base.family.transformers_class
    loading = [
        f"from transformers import {model_class}, AutoTokenizer",
        "",
        _FOLDER_LINE,
        _TOKENIZER_LINE,
        f"model = {model_class}.from_pretrained(folder)",
    ]
    return _program(loading, _generate, model, tokenizer)


def for_peft(model: TrainedModel, tokenizer: PretrainedTokenizer, resized_to: int | None) -> str:
    """`resized_to` is the length of the embedding tables that the adapter holds, if it holds any."""
    model_class = model.base.family.transformers_class
    loading = [
        "from peft import PeftModel",
        f"from transformers import {model_class}, AutoTokenizer",
        "",
        _FOLDER_LINE,
        f"base = {public_name(model)!r}",
        _TOKENIZER_LINE,
        f"model = {model_class}.from_pretrained(base, revision={model.base.commit!r})",
    ]
    if resized_to:
        loading.append(f"model.resize_token_embeddings({resized_to}, mean_resizing=False)")
    loading.append("model = PeftModel.from_pretrained(model, folder)")
    return _program(loading, _generate, model, tokenizer)


def for_ctranslate2(model: TrainedModel, tokenizer: PretrainedTokenizer) -> str:
    loading = [
        "import ctranslate2",
        "from transformers import AutoTokenizer",
        "",
        _FOLDER_LINE,
        _TOKENIZER_LINE,
        "model = ctranslate2.Translator(folder)",
        "names = {index: piece for piece, index in tokenizer.get_vocab().items()}",
    ]
    return _program(loading, _translate_batch, model, tokenizer)


def for_argos(file_name: str, source_code: str, target_code: str) -> str:
    lines = [
        "import argostranslate.package",
        "import argostranslate.translate",
        "",
        f"argostranslate.package.install_from_path({file_name!r})",
        "",
        "",
        "def translate(text):",
        f"    return argostranslate.translate.translate(text, {source_code!r}, {target_code!r})",
    ]
    return "\n".join(["```python", *lines, "```"])


def transformers_settings(model: TrainedModel, tokenizer: PretrainedTokenizer, direction: Direction) -> dict[str, Any]:
    """Returns the arguments of `generate`. The base model's own generation settings were not used for the scores."""
    prompt = tokenizer.prompt_template(direction).decoder_prompt
    settings: dict[str, Any] = {
        "num_beams": model.recipe.decoding.beams,
        "decoder_start_token_id": prompt[0],
        "suppress_tokens": [tokenizer.pad],
    }
    if len(prompt) > 1:
        settings["forced_bos_token_id"] = prompt[1]
    options = model.search_options(direction)
    if options.length_reward:
        settings["sequence_bias"] = [[[tokenizer.end], -float(options.length_reward)]]
    if options.no_repeat:
        settings["no_repeat_ngram_size"] = options.no_repeat
    if options.length_reward or options.no_repeat:
        # transformers changes the scores after the softmax, so it has to take the softmax again.
        settings["renormalize_logits"] = True
    return settings


def ctranslate2_settings(model: TrainedModel, direction: Direction) -> dict[str, Any]:
    """Returns the arguments of `translate_batch`. The length reward is not among them, since it is in the weights."""
    beams = model.recipe.decoding.beams
    # At its default patience, CTranslate2 stops at the first hypotheses to end, which are shorter than those scored.
    settings = {"beam_size": beams, "patience": 3 if beams > 1 else 1}
    if no_repeat := model.search_options(direction).no_repeat:
        settings["no_repeat_ngram_size"] = no_repeat
    return settings


def _program(loading: list[str], body: _Body, model: TrainedModel, tokenizer: PretrainedTokenizer) -> str:
    lines = list(loading)
    for direction in model.directions:
        lines += ["", "", f"def {_function_name(direction, model.directions[0])}(sentence):"]
        lines.append(f'    """One sentence, from {direction.source} to {direction.target}."""')
        lines += [f"    {line}" for line in body(model, tokenizer, direction)]
    return "\n".join(["```python", *lines, "```"])


def _function_name(direction: Direction, first: Direction) -> str:
    if direction == first:
        return "translate"
    if direction == first.reverse:
        return "translate_backward"
    return f"translate_{direction.source}_to_{direction.target}".replace("-", "_")


def _tokenize(model: TrainedModel, tokenizer: PretrainedTokenizer, direction: Direction, tensors: str) -> list[str]:
    """Returns the lines that set `inputs` and `longest`. `tensors` is transformers' name for a kind of tensor."""
    prompts = model.base.text_family.prompts
    lines = []
    if replaced := replaced_characters(model, tokenizer, direction):
        lines.append(f"sentence = sentence.translate(str.maketrans({replaced!r}))")
    for name, value in prompts.tokenizer_settings(direction).items():
        lines.append(f"tokenizer.{name} = {value!r}")
    prefix = prompts.source_prefix(tokenizer, direction)
    text = f"{prefix + ' '!r} + sentence" if prefix else "sentence"
    lines.append(f"inputs = tokenizer({text}, return_tensors={tensors!r})")
    lines.append(f"longest = min({model.recipe.decoding.max_tokens}, 3 * inputs.input_ids.shape[1] + 16)")
    return lines


def _generate(model: TrainedModel, tokenizer: PretrainedTokenizer, direction: Direction) -> list[str]:
    return [
        *_tokenize(model, tokenizer, direction, tensors="pt"),
        *_define_settings(transformers_settings(model, tokenizer, direction)),
        "output = model.generate(**inputs, **settings, max_length=longest + 1)[0]",
        "return tokenizer.decode(output, skip_special_tokens=True)",
    ]


def _translate_batch(model: TrainedModel, tokenizer: PretrainedTokenizer, direction: Direction) -> list[str]:
    prefix = target_prefix(tokenizer, direction)
    return [
        *_tokenize(model, tokenizer, direction, tensors="np"),
        "source = [names[index] for index in inputs.input_ids[0].tolist()]",
        *_define_settings(ctranslate2_settings(model, direction)),
        f"result = model.translate_batch([source], [{prefix!r}], **settings, max_decoding_length=longest)[0]",
        "pieces = [piece for piece in result.hypotheses[0] if piece not in tokenizer.all_special_tokens]",
        "return tokenizer.convert_tokens_to_string(pieces).strip()",
    ]


def _define_settings(settings: dict[str, Any]) -> list[str]:
    return ["settings = dict(", *(f"    {name}={value!r}," for name, value in settings.items()), ")"]
