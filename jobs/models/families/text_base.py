"""What a family of translation models supplies: its modules, its prompts and the facts that exporting needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.families.base import Family
from lrmt.jobs.models.model_files import ModelFiles
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer, PromptTemplate

# Marian's position table ends here, and no supported model was trained on longer sources.
MAX_SOURCE_TOKENS = 512
# The keys of config.json that hold a token's id.
_TOKEN_ID_KEYS = ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_eos_token_id")


class Prompts(ABC):
    """How a model is told which language it is reading and which to write."""

    def __init__(self, files: ModelFiles) -> None:
        self.files = files

    @abstractmethod
    def template(self, tokenizer: PretrainedTokenizer, direction: Direction) -> PromptTemplate:
        """Returns the token ids that go around each sentence in this direction."""

    @abstractmethod
    def check_directions(self, directions: Sequence[Direction], new_languages: Mapping[str, str]) -> None:
        """Raises InputError for a direction that the model cannot be asked for, once `new_languages` are added."""

    def check_new_language(self, code: str, relative: str) -> None:
        """Raises InputError unless `code` can be added to the model, starting from the code `relative`."""
        raise InputError("model.new_languages: only NLLB models take new language codes")

    def check_languages(self, directions: Sequence[Direction], new_languages: Mapping[str, str] | None = None) -> None:
        """Checks a recipe's languages. `new_languages` maps each code that it adds to the one that it starts from."""
        new_languages = new_languages or {}
        for code, relative in new_languages.items():
            self.check_new_language(code, relative)
        self.check_directions(directions, new_languages)

    def source_prefix(self, tokenizer: PretrainedTokenizer, direction: Direction) -> str:
        """Returns the text that a user of transformers puts before each sentence, which may be empty."""
        return ""

    def tokenizer_settings(self, direction: Direction) -> dict[str, str]:
        """Returns the attributes that a user of transformers sets on the tokenizer before encoding a sentence."""
        return {}

    def decoder_start(self, tokenizer: PretrainedTokenizer) -> int:
        """Returns the id that config.json names as the decoder's first input."""
        start: int = self.files.config.get("decoder_start_token_id", tokenizer.pad)
        return start


class TextFamily(Family):
    """A family of models that translate."""

    peft_task_type: ClassVar[str | None] = "SEQ_2_SEQ_LM"
    export_formats: ClassVar[Mapping[str, str | None]] = {
        "merged": "transformers",
        "adapter": "peft",
        "ctranslate2": "ctranslate2",
        "argos": "argostranslate",
    }
    pipeline_tag = "translation"
    # The name of the class in `ctranslate2.converters.transformers` that converts the model.
    ctranslate2_loader: ClassVar[str]
    # How the names of the parameters that have a row for each token end.
    embedding_names: ClassVar[tuple[str, ...]] = ("shared.weight", "embed_tokens.weight", "lm_head.weight")
    # The layers that stay unquantised in a 4-bit model, apart from the output layer.
    unquantised_layers: ClassVar[Sequence[str]] = ()

    @property
    def transformers_class(self) -> str:
        return "AutoModelForSeq2SeqLM"

    @property
    @abstractmethod
    def prompts(self) -> Prompts:
        """The way in which this model is told its languages."""

    @abstractmethod
    def describe(self, model: Any) -> Architecture:
        """Returns the model's modules, arranged for our forward pass. Any LoRA layers must already be in place."""

    def check_recipe(self, recipe: Recipe) -> None:
        """Raises InputError if the model cannot be trained with the recipe's languages, precision or adapter."""
        self.prompts.check_languages(recipe.trained_directions, recipe.model.new_languages)
        self.check_precision(recipe.training.precision)
        if recipe.model.lora:
            self.lora_targets(recipe.model.lora)

    def embedding_tables(self, model: Any) -> dict[str, Any]:
        """Returns the parameters [vocabulary, width] by name. Tables that are tied appear once."""
        return {name: table for name, table in model.named_parameters() if name.endswith(self.embedding_names)}

    def fixed_parameters(self, model: Any) -> list[Any]:
        """Returns the parameters that transformers computes and does not save, which must never be trained."""
        return []

    def unused_parameters(self, model: Any) -> list[Any]:
        """Returns the parameters that the forward pass never reads."""
        return []

    def set_vocabulary_size(self, model: Any, size: int) -> None:
        """Brings the rest of the model into line, after its embedding tables have grown to `size` rows."""
        model.config.vocab_size = size

    def keep_tokens(self, model: Any, ids: Sequence[int]) -> None:
        """Drops every token but those with these sorted ids, which are then numbered from 0."""
        for table in self.embedding_tables(model).values():
            table.data = table.data[[index for index in ids if index < len(table)]]
        model.config.vocab_size = len(model.get_encoder().get_input_embeddings().weight)
        new_ids = {old: new for new, old in enumerate(ids)}
        for key in _TOKEN_ID_KEYS:
            if isinstance(old := getattr(model.config, key, None), int):
                setattr(model.config, key, new_ids.get(old))

    def prepare_for_ctranslate2(self, model: Any) -> float:
        """Sets what CTranslate2's loader reads from the model's configuration. Returns the epsilon of its norms."""
        return 1e-5

    def purpose(self, directions: Sequence[Direction]) -> str:
        return "Translation from " + " and ".join(f"{each.source} to {each.target}" for each in directions)
