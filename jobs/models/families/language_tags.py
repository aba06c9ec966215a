"""Prompts made of language tags: which tags a model has, and what to suggest for one that it lacks."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.codes import language_subtag, related_subtags
from lrmt.jobs.models.families.text_base import Prompts
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer, PromptTemplate

# A tag looks like twi_Latn (NLLB), ne_NP (mBART), __ne__ (M2M-100) or >>twi<< (Marian). The group is the code.
_TAG = re.compile(r"([a-z]{2,3}_[A-Z][A-Za-z]{1,3})|__([a-z]{2,3})__|>>([\w-]+)<<")


class LanguageTags(Prompts):
    """The prompts of a model that has a token for each of its languages."""

    @cached_property
    def known_codes(self) -> list[str]:
        """The codes of the languages that the tokenizer's files have a tag for, in alphabetical order."""
        tokens = [token["content"] for token in self.files.read_json("tokenizer.json").get("added_tokens", [])]
        tokens += self.files.read_json("vocab.json")
        for name in ("tokenizer_config.json", "special_tokens_map.json"):
            settings = self.files.read_json(name)
            tokens += settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
        matches = (_TAG.fullmatch(token) for token in tokens if isinstance(token, str))
        return sorted({"".join(match.groups("")) for match in matches if match})

    @property
    def takes_new_codes(self) -> bool:
        """Only NLLB's tokenizer accepts a language code that it was not made with."""
        return str(self.files.tokenizer_class).startswith("Nllb")

    def check_new_language(self, code: str, relative: str) -> None:
        if not self.takes_new_codes:
            super().check_new_language(code, relative)
        if code in self.known_codes or not _TAG.fullmatch(code):
            raise InputError(
                f"model.new_languages: '{code}' must be a code that the model lacks, written like gaa_Latn"
            )
        if relative not in self.known_codes:
            raise InputError(f"model.new_languages.{code}: {self._explain_unknown(relative)}")

    def require_codes(self, codes: Iterable[str], new_languages: Mapping[str, str]) -> None:
        """Raises InputError for the first code that the model lacks and the recipe does not add."""
        for code in codes:
            if code in self.known_codes or code in new_languages:
                continue
            message = f"languages: {self._explain_unknown(code)}"
            if self.takes_new_codes:
                message += f" To add it, set model.new_languages.{code} to a related code."
            raise InputError(message)

    def _explain_unknown(self, code: str) -> str:
        if near := _near_codes(code, self.known_codes):
            hint = f"Did you mean {' or '.join(near)}?"
        else:
            hint = f"It has: {', '.join(self.known_codes) or 'none'}."
        return f"{self.files.name} has no language code '{code}'. {hint}"


class TagOnEachSide(LanguageTags):
    """The source and the target each carry their language's tag, placed where the model's tokenizer places it."""

    def template(self, tokenizer: PretrainedTokenizer, direction: Direction) -> PromptTemplate:
        before_target, after_target = _tokens_around(tokenizer, direction.target)
        before_source, after_source = _tokens_around(tokenizer, direction.source)
        if not before_target:
            # The first mBART puts its tag after the sentence, and starts decoding from that tag.
            return PromptTemplate(before_source, after_source, decoder_prompt=after_target[-1:])
        return PromptTemplate(before_source, after_source, decoder_prompt=[tokenizer.end, *before_target])

    def check_directions(self, directions: Sequence[Direction], new_languages: Mapping[str, str]) -> None:
        codes = [code for direction in directions for code in (direction.source, direction.target)]
        self.require_codes(codes, new_languages)

    def tokenizer_settings(self, direction: Direction) -> dict[str, str]:
        return {"src_lang": direction.source}


def _tokens_around(tokenizer: PretrainedTokenizer, language: str) -> tuple[list[int], list[int]]:
    """Returns the ids that transformers' tokenizer puts before and after a sentence in this language."""
    original = tokenizer.tokenizer
    original.src_lang = tokenizer.stand_ins.get(language, language)
    return list(original.prefix_tokens), list(original.suffix_tokens)


def _near_codes(code: str, known: list[str]) -> list[str]:
    """Returns the known codes of the same language or its relatives (Akan includes Twi), or else those spelt alike."""
    related = related_subtags(code)
    return [other for other in known if language_subtag(other) in related] or difflib.get_close_matches(code, known)
