"""The program on a model card: it translates as `evaluate` did, with the format's own library alone."""

from lrmt.jobs.exporting.model_card import public_name
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.models.language_tags import task_prefix
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.schema import Direction
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_LOADING = {
    "merged": "model = AutoModelForSeq2SeqLM.from_pretrained(folder)",
    "adapter": "model = AutoModelForSeq2SeqLM.from_pretrained(base, revision={revision!r}){resize}\n"
    "model = PeftModel.from_pretrained(model, folder)",
    "ctranslate2": "model = ctranslate2.Translator(folder)\n"
    "names = {{index: piece for piece, index in tokenizer.get_vocab().items()}}",
}
_IMPORTS = {
    "merged": "from transformers import AutoModelForSeq2SeqLM, AutoTokenizer",
    "adapter": "from peft import PeftModel\nfrom transformers import AutoModelForSeq2SeqLM, AutoTokenizer",
    "ctranslate2": "import ctranslate2\nfrom transformers import AutoTokenizer",
}


def usage(model: TrainedModel, codec: PretrainedTokenizer, kind: str, rows: int | None) -> str:
    resize = f"\nmodel.resize_token_embeddings({rows}, mean_resizing=False)" if rows else ""
    lines = [_IMPORTS[kind], "", 'folder = "."', *[f"base = {public_name(model)!r}"] * (kind == "adapter")]
    lines.append("tokenizer = AutoTokenizer.from_pretrained(folder)")
    lines.append(_LOADING[kind].format(revision=model.base.commit, resize=resize))
    for direction in model.directions:
        name = "translate_backward" if direction != model.directions[0] else "translate"
        body = [f'"""One sentence, from {direction.source} to {direction.target}."""']
        body += _encoding(model, codec, direction, kind) + _decoding(model, codec, direction, kind)
        lines += ["", "", f"def {name}(sentence):", *(f"    {line}" for line in body)]
    return "\n".join(lines)


def _encoding(model: TrainedModel, codec: PretrainedTokenizer, direction: Direction, kind: str) -> list[str]:
    style, before = model.base.family.languages, codec.frame(direction).before_source
    replaced = load_rules(model.checkpoint, direction.source).as_json()["look_alikes"]
    replaced |= {chr(code): plain for code, plain in codec.punctuation.items()}
    prefix = {
        "prefix": task_prefix(direction) if style == "prefix" else "",
        "target-tag": "".join(codec.pieces(before)),
    }
    text = f"{prefix[style] + ' '!r} + sentence" if prefix.get(style) else "sentence"
    return [
        *[f"sentence = sentence.translate(str.maketrans({replaced!r}))"] * bool(replaced),
        *[f"tokenizer.src_lang = {direction.source!r}"] * (style == "tags"),
        f"inputs = tokenizer({text}, return_tensors={'np' if kind == 'ctranslate2' else 'pt'!r})",
        f"longest = min({model.recipe.decoding.max_tokens}, 3 * inputs.input_ids.shape[1] + 16)",
    ]


def _decoding(model: TrainedModel, codec: PretrainedTokenizer, direction: Direction, kind: str) -> list[str]:
    beams, prompt = model.recipe.decoding.beams, codec.frame(direction).decoder_prompt
    if kind != "ctranslate2":
        # Given in full, since the base model's own generation settings were not used for the scores.
        tag = f", forced_bos_token_id={prompt[1]}" if prompt[1:] else ""
        return [
            f"settings = dict(num_beams={beams}, decoder_start_token_id={prompt[0]}{tag})",
            f'settings["suppress_tokens"] = [{codec.pad}]',
            "output = model.generate(**inputs, **settings, max_length=longest + 1)[0]",
            "return tokenizer.decode(output, skip_special_tokens=True)",
        ]
    given = codec.pieces(prompt[1:] if prompt[0] in (codec.end, codec.pad) else prompt)
    return [
        "source = [names[index] for index in inputs.input_ids[0].tolist()]",
        # At its default patience it stops at the first hypotheses to end, which are shorter than those scored.
        f"settings = dict(beam_size={beams}, patience={3 if beams > 1 else 1}, max_decoding_length=longest)",
        f"result = model.translate_batch([source], [{given!r}], **settings)[0]",
        "pieces = [piece for piece in result.hypotheses[0] if piece not in tokenizer.all_special_tokens]",
        "return tokenizer.convert_tokens_to_string(pieces).strip()",
    ]
