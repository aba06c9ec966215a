"""Language codes: which ones a model knows, and what to suggest for one it does not."""

import difflib
import re
from collections.abc import Mapping, Sequence

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Direction

# twi_Latn (NLLB) or ne_NP (mBART); __ne__ (M2M-100); >>twi<< (Marian)
_TAG = re.compile(r"([a-z]{2,3}_[A-Z][A-Za-z]{1,3})|__([a-z]{2,3})__|>>([\w-]+)<<")


def check_languages(base: BaseModel, directions: Sequence[Direction], new: Mapping[str, str] | None = None) -> None:
    """`new` gives, for each code to be added, the related one that it starts from."""
    new = new or {}
    _check_new_languages(base, new)
    if base.family.languages == "prefix":
        task_prefix(directions[0])
        return
    settings = base.read_json("tokenizer_config.json")
    for direction in directions if settings.get("separate_vocabs") else ():
        if direction.source == settings.get("target_lang") or direction.target == settings.get("source_lang"):
            raise InputError(
                f"languages: this model has a vocabulary for each side, so it cannot learn {direction.name}"
            )
    known = _tagged_languages(base)
    if base.family.languages == "tags":
        needed = [directions[0].source, directions[0].target]
    else:
        needed = [direction.target for direction in directions] if known else []
    for code in needed:
        if code not in known and code not in new:
            remedy = f" To add it, set model.new_languages.{code} to a related code." * _takes_new_codes(base)
            raise InputError(f"languages: {_lacks(base, code, known)}{remedy}")


def _check_new_languages(base: BaseModel, new: Mapping[str, str]) -> None:
    known = _tagged_languages(base) if new else []
    for code, relative in new.items():
        if not _takes_new_codes(base):
            raise InputError("model.new_languages: only NLLB models take new language codes")
        if code in known or not _TAG.fullmatch(code):
            raise InputError(
                f"model.new_languages: '{code}' must be a code that the model lacks, written like gaa_Latn"
            )
        if relative not in known:
            raise InputError(f"model.new_languages.{code}: {_lacks(base, relative, known)}")


def _takes_new_codes(base: BaseModel) -> bool:
    return str(base.tokenizer_class).startswith("Nllb")


def _lacks(base: BaseModel, code: str, known: list[str]) -> str:
    near = _near_codes(code, known)
    hint = f"Did you mean {' or '.join(near)}?" if near else f"It has: {', '.join(known) or 'none'}."
    return f"{base.name} has no language code '{code}'. {hint}"


def task_prefix(direction: Direction) -> str:
    """T5's instruction, such as `translate English to German:`."""
    return f"translate {_english_name(direction.source)} to {_english_name(direction.target)}:"


def _tagged_languages(base: BaseModel) -> list[str]:
    tokens = [token["content"] for token in base.read_json("tokenizer.json").get("added_tokens", [])]
    tokens += base.read_json("vocab.json")
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        settings = base.read_json(name)
        tokens += settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
    matches = (_TAG.fullmatch(token) for token in tokens if isinstance(token, str))
    return sorted({"".join(match.groups("")) for match in matches if match})


def _language_part(code: str) -> str:
    return re.split(r"[_-]", code)[0].lower()


def _english_name(code: str) -> str:
    from iso639 import Lang, is_language

    if not is_language(_language_part(code), ("pt1", "pt3")):
        raise InputError(f"languages: '{code}' is not an ISO 639 code; write one such as eng_Latn, deu or fr")
    return Lang(_language_part(code)).name.partition(" (")[0]


def _near_codes(code: str, known: list[str]) -> list[str]:
    """Codes for the same language or its relatives (Akan includes Twi), else codes spelled alike."""
    from iso639 import Lang, is_language

    written = _language_part(code)
    related = {written}
    for spelling in (written, written.title()):
        if is_language(spelling):
            language = Lang(spelling)
            for relative in filter(None, [language, language.macro(), *language.individuals()]):
                related |= {relative.pt1, relative.pt3}
    return [other for other in known if _language_part(other) in related] or difflib.get_close_matches(code, known)
