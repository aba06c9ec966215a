"""The program on a translator's model card. It translates as `evaluate` did, with the format's own library alone.

Each `for_` function returns that program as a block of Markdown.
"""

from collections.abc import Callable
from typing import Any

from lrmt.jobs.exporting.ctranslate2_model import start_token
from lrmt.jobs.exporting.model_card import public_name
from lrmt.jobs.languages.orthography import load_rules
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


def generation_settings(model: TrainedModel, tokenizer: PretrainedTokenizer) -> dict[str, Any]:
    """Returns transformers' settings for the model's search options, which all its directions share."""
    options = model.search_options(model.directions[0])
    settings: dict[str, Any] = {}
    if options.length_reward:
        settings["sequence_bias"] = [[[tokenizer.end], -float(options.length_reward)]]
    if options.no_repeat:
        settings["no_repeat_ngram_size"] = options.no_repeat
    # transformers changes the scores after the softmax, so it has to take the softmax again.
    return settings | {"renormalize_logits": True} if settings else {}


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
    replaced = load_rules(model.checkpoint, direction.source).as_json()["look_alikes"]
    replaced |= {chr(code): plain for code, plain in tokenizer.punctuation.items()}
    if replaced:
        lines.append(f"sentence = sentence.translate(str.maketrans({replaced!r}))")
    for name, value in prompts.tokenizer_settings(direction).items():
        lines.append(f"tokenizer.{name} = {value!r}")
    prefix = prompts.source_prefix(tokenizer, direction)
    text = f"{prefix + ' '!r} + sentence" if prefix else "sentence"
    lines.append(f"inputs = tokenizer({text}, return_tensors={tensors!r})")
    lines.append(f"longest = min({model.recipe.decoding.max_tokens}, 3 * inputs.input_ids.shape[1] + 16)")
    return lines


def _generate(model: TrainedModel, tokenizer: PretrainedTokenizer, direction: Direction) -> list[str]:
    """Every setting is written out, since the base model's own generation settings were not used for the scores."""
    prompt = tokenizer.prompt_template(direction).decoder_prompt
    settings = f"num_beams={model.recipe.decoding.beams}, decoder_start_token_id={prompt[0]}"
    if len(prompt) > 1:
        settings += f", forced_bos_token_id={prompt[1]}"
    return [
        *_tokenize(model, tokenizer, direction, tensors="pt"),
        f"settings = dict({settings})",
        f'settings["suppress_tokens"] = [{tokenizer.pad}]',
        *(f'settings["{name}"] = {value!r}' for name, value in generation_settings(model, tokenizer).items()),
        "output = model.generate(**inputs, **settings, max_length=longest + 1)[0]",
        "return tokenizer.decode(output, skip_special_tokens=True)",
    ]


def _translate_batch(model: TrainedModel, tokenizer: PretrainedTokenizer, direction: Direction) -> list[str]:
    beams = model.recipe.decoding.beams
    # At its default patience, CTranslate2 stops at the first hypotheses to end, which are shorter than those scored.
    patience = 3 if beams > 1 else 1
    no_repeat = model.search_options(direction).no_repeat  # The length reward is in the model's weights.
    prompt = tokenizer.prompt_template(direction).decoder_prompt
    target_prefix = prompt if start_token(tokenizer, prompt) is None else prompt[1:]
    return [
        *_tokenize(model, tokenizer, direction, tensors="np"),
        "source = [names[index] for index in inputs.input_ids[0].tolist()]",
        f"settings = dict(beam_size={beams}, patience={patience}, max_decoding_length=longest)",
        *([f'settings["no_repeat_ngram_size"] = {no_repeat}'] if no_repeat else []),
        f"result = model.translate_batch([source], [{tokenizer.pieces(target_prefix)!r}], **settings)[0]",
        "pieces = [piece for piece in result.hypotheses[0] if piece not in tokenizer.all_special_tokens]",
        "return tokenizer.convert_tokens_to_string(pieces).strip()",
    ]
