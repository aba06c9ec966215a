"""Languages and directions as people name them."""

from functools import cache

from lrmt.jobs.languages.codes import english_name


def language_in_words(code: str) -> str:
    """Returns the name beside the code, as in `Twi (twi_Latn)`, or the code alone if it has no name."""
    name = english_name(code)
    return f"{name} ({code})" if name and name != code else code


@cache
def direction_in_words(direction: str, with_codes: bool = False) -> str:
    """Returns `English to Twi` for `eng_Latn-twi_Latn`. A speech run's direction gives its one language."""
    # A code such as pt-BR has a hyphen of its own, but only a language's part of a code is all in lower case.
    parts = direction.split("-")
    cuts = [cut for cut in range(1, len(parts)) if len(parts) == 2 or parts[cut][:3].islower()]
    if len(cuts) != 1:
        return direction
    codes = dict.fromkeys(("-".join(parts[: cuts[0]]), "-".join(parts[cuts[0] :])))
    names = [english_name(code) or code for code in codes]
    if with_codes or len(set(names)) < len(names):  # Two scripts or dialects of one language share its name.
        names = list(map(language_in_words, codes))
    return " to ".join(names)
