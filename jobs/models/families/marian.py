"""Marian, the family of the OPUS-MT models. A post-norm model from scratch is one too."""

from collections.abc import Mapping, Sequence
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.families.bart_layers import BartStyleFamily
from lrmt.jobs.models.families.language_tags import LanguageTags
from lrmt.jobs.models.families.text_base import Prompts
from lrmt.jobs.models.model_files import ModelFiles
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer, PromptTemplate

TOKENIZER_CLASS = "MarianTokenizer"


class Marian(BartStyleFamily):
    model_type = "marian"
    norm_first = False
    # CTranslate2's Marian loader takes the last row to be padding and the first input to be zero. Training makes
    # both untrue.
    ctranslate2_loader = "BartLoader"

    @property
    def prompts(self) -> Prompts:
        return TargetTag(self.files)

    def fixed_parameters(self, model: Any) -> list[Any]:
        """Its positions are sinusoids."""
        return [model.model.encoder.embed_positions.weight, model.model.decoder.embed_positions.weight]

    @classmethod
    def scratch_config(cls, vocabulary: int, shares_embeddings: bool) -> dict[str, Any]:
        """Returns the keys of config.json that make a model from scratch one of this family."""
        return {
            "decoder_vocab_size": vocabulary,
            "share_encoder_decoder_embeddings": shares_embeddings,
            "forced_eos_token_id": None,
            "model_type": cls.model_type,
        }


class TargetTag(LanguageTags):
    """The source begins with the target language's tag. A model with only one target language has no tags."""

    def template(self, tokenizer: PretrainedTokenizer, direction: Direction) -> PromptTemplate:
        tag = tokenizer.tokenizer.get_vocab().get(target_tag(direction.target))
        return PromptTemplate([] if tag is None else [tag], [tokenizer.end], [self.decoder_start(tokenizer)])

    def check_directions(self, directions: Sequence[Direction], new_languages: Mapping[str, str]) -> None:
        settings = self.files.read_json("tokenizer_config.json")
        if settings.get("separate_vocabs"):
            for direction in directions:
                if direction.source == settings.get("target_lang") or direction.target == settings.get("source_lang"):
                    raise InputError(
                        f"languages: this model has a vocabulary for each side, so it cannot learn {direction.name}"
                    )
        if self.known_codes:
            self.require_codes([direction.target for direction in directions], new_languages)

    def source_prefix(self, tokenizer: PretrainedTokenizer, direction: Direction) -> str:
        return "".join(tokenizer.pieces(self.template(tokenizer, direction).before_source))


def target_tag(language: str) -> str:
    """Returns the token that asks for a language, such as `>>twi<<`."""
    return f">>{language}<<"


def has_marian_tokenizer(files: ModelFiles) -> bool:
    """Says whether a model has Marian's tokenizer. It is then prompted as Marian is, whatever its layers are."""
    return files.tokenizer_class == TOKENIZER_CLASS
