"""Which model a first recipe can start from, and under which codes it knows the user's languages."""

from collections.abc import Sequence

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.column_languages import are_alike
from lrmt.jobs.languages.codes import language_subtag, script_subtag, three_letter_code
from lrmt.jobs.languages.names import language_in_words
from lrmt.jobs.models.base_model import find_base_model
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.first_recipe import StartingPoint
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.steps.language_check import tagged_codes

USUAL_BASE = "facebook/nllb-200-distilled-600M"
# Where NLLB has several members of a macrolanguage, people who name that mean its standard form.
_STANDARD_MEMBERS = {"ara": "arb", "fas": "pes", "msa": "zsm", "aze": "azj", "kur": "kmr", "orm": "gaz", "uzb": "uzn"}
_SMALLEST_WORTH_QUANTISING = 400_000_000


def from_scratch(languages: Sequence[str], why: str) -> StartingPoint:
    return StartingPoint({"scratch": True}, languages, f"The model is trained from scratch, {why}.")


def from_base(base: str, languages: Sequence[str], has_card: bool) -> StartingPoint:
    """Raises InputError if the model cannot be had, or has tags for languages but none for one of these."""
    model = Model(base=base)
    found = find_base_model(model, with_weights=False)
    known = tagged_codes(model)
    codes = [_tag_for(language, known) or language for language in languages]
    prompts = found.text_family.prompts
    forward = Direction(*codes)
    prompts.check_directions([forward], {})
    try:
        prompts.check_directions([forward, forward.reverse], {})
        directions = "both" if known else "forward"
    except InputError:
        directions = "forward"
    settings = {"base": base}
    reason = "A small adapter is trained beside this pretrained model."
    if has_card and found.shape.weights >= _SMALLEST_WORTH_QUANTISING:
        settings["quantization"] = "nf4"
        reason += " nf4 stores that model in 4 bits, to fit the card."
    if base == USUAL_BASE:
        reason += " NLLB's licence forbids commercial use, and `scratch: true` has no such limit."
    return StartingPoint(settings, codes, reason, directions)


def usual_start(languages: Sequence[str], has_card: bool) -> StartingPoint:
    """Returns the usual base model if it can be had and knows both languages, and otherwise a model from scratch."""
    known = tagged_codes(Model(base=USUAL_BASE))
    if not known:
        return from_scratch(languages, f"because {USUAL_BASE} could not be downloaded")
    if lacking := [language for language in languages if not _tag_for(language, known)]:
        return from_scratch(languages, f"because NLLB does not know {language_in_words(lacking[0])}")
    return from_base(USUAL_BASE, languages, has_card)


def _tag_for(language: str, known: Sequence[str]) -> str | None:
    """Returns the model's code for a language: `npi_Deva` for `nep_Deva` in NLLB, or `ne` in M2M-100."""
    if language in known:
        return language
    code, script = three_letter_code(language) or language_subtag(language), script_subtag(language)
    in_script = [each for each in known if not script or script_subtag(each) in (None, script)]
    same = [each for each in in_script if three_letter_code(each) in (code, _STANDARD_MEMBERS.get(code, code))]
    related = same or [each for each in in_script if are_alike(each, language) and _is_family(each, language)]
    return related[0] if len(related) == 1 else None


def _is_family(first: str, second: str) -> bool:
    """Two members of one macrolanguage are not the same language, but each may stand for the whole."""
    from iso639 import Lang

    codes = [three_letter_code(each) for each in (first, second)]
    return any(code and Lang(code).scope() == "Macrolanguage" for code in codes)
