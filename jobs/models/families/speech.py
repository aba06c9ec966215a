"""What a speech model is and can do, from its description alone. No torch."""

from dataclasses import dataclass
from typing import Self

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families import Family
from lrmt.jobs.recipes.models import Lora, Model
from lrmt.jobs.recipes.schema import Recipe

FAMILIES = {
    "wav2vec2": Family("tags", ("q_proj", "k_proj", "v_proj", "out_proj", "intermediate_dense", "output_dense")),
    "whisper": Family("tags"),
}
WHISPER_SECONDS = 30
_WHISPER_SIZES = [
    "d_model",
    "encoder_ffn_dim",
    "encoder_attention_heads",
    "encoder_layers",
    "decoder_layers",
    "vocab_size",
]
_WAV2VEC2_SIZES = ["hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers"]
# The nearest of Whisper's languages in spelling, for those that this project was made for.
_USUAL_PROXIES = {"kin": "sw", "run": "sw", "lug": "sw", "twi": "yo", "aka": "yo"}


@dataclass(frozen=True)
class SpeechShape:
    width: int
    feed_forward: int
    heads: int
    encoder_layers: int
    decoder_layers: int = 0  # none under a CTC head
    vocabulary: int = 0

    @classmethod
    def of(cls, base: BaseModel) -> Self:
        return cls(*(base.config[name] for name in (_WHISPER_SIZES if is_whisper(base) else _WAV2VEC2_SIZES)))

    @property
    def encoder_weights(self) -> int:
        return self.encoder_layers * self.width * (4 * self.width + 2 * self.feed_forward)

    @property
    def weights(self) -> int:
        decoder = self.width * (self.decoder_layers * (8 * self.width + 2 * self.feed_forward) + self.vocabulary)
        return self.encoder_weights + decoder + 12 * self.width**2  # the last is near enough for the convolutions


def is_whisper(base: BaseModel) -> bool:
    return base.config.get("model_type") == "whisper"


def can_transcribe(base: BaseModel) -> bool:
    """XLS-R was never taught letters, so it has no score of its own."""
    has_head = any(name.endswith("ForCTC") for name in base.config.get("architectures") or ())
    return is_whisper(base) or (has_head and bool(base.read_json("vocab.json")))


def settle_speech_model(recipe: Recipe, base: BaseModel) -> Model:
    """Refuses what cannot be trained, and records what depends on the base: the baseline, and Whisper's language."""
    model, config = recipe.model, base.config
    if config.get("model_type") not in FAMILIES:
        raise InputError(f"model.base: {base.name} is of type '{config.get('model_type')}'; use wav2vec2 or whisper")
    if config.get("add_adapter") or config.get("adapter_attn_dim"):
        raise InputError(f"model.base: {base.name} has adapters of its own, as MMS has; use a model without")
    if isinstance(model.adapter, Lora):
        FAMILIES[config["model_type"]].lora_targets(model.adapter)
    if is_whisper(base) and model.max_seconds > WHISPER_SECONDS:
        raise InputError(f"model.max_seconds: Whisper hears {WHISPER_SECONDS} seconds at most")
    if model.proxy_language and not is_whisper(base):
        raise InputError("model.proxy_language is for Whisper alone")
    if model.baseline == "base" and not can_transcribe(base):
        raise InputError(f"model.baseline: {base.name} has no head to transcribe with; use `head`")
    if model.baseline == "head" and is_whisper(base):
        raise InputError("model.baseline: Whisper has no separate head; use `base`")
    settled: dict[str, str] = {"baseline": model.baseline or ("base" if can_transcribe(base) else "head")}
    if is_whisper(base) and (code := whisper_language(recipe, base)) != _two_letters(recipe.languages.source):
        settled["proxy_language"] = code
    return model.model_copy(update=settled)


def whisper_language(recipe: Recipe, base: BaseModel) -> str:
    known = [token.strip("<|>") for token in base.read_json("generation_config.json").get("lang_to_id", {})]
    if not known:
        raise InputError(f"model.base: {base.name} has no language tokens; use a multilingual Whisper")
    own, language = _two_letters(recipe.languages.source), recipe.languages.source
    usual = next((proxy for code, proxy in _USUAL_PROXIES.items() if _two_letters(code) == own), None)
    code = recipe.model.proxy_language or (own if own in known else usual)
    if code not in known:
        hint = suggest(code, known) if code else f"It has: {', '.join(known)}."
        raise InputError(f"model.proxy_language: Whisper lacks '{code or language}'; name a related language. {hint}")
    return str(code)


def _two_letters(code: str) -> str:
    from iso639 import Lang, is_language

    written = code.replace("-", "_").partition("_")[0].lower()
    if not is_language(written, ("pt1", "pt3")):
        return written
    language = Lang(written)
    return language.pt1 or (macro.pt1 if (macro := language.macro()) else "") or written
