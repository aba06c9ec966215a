"""The repairs for ɛ and ɔ, for any language that writes them.

People mistype these two letters in the same ways everywhere, so Twi's file lists the mistakes for all languages.
"""

from lrmt.jobs.languages.alphabets import latin_letters
from lrmt.jobs.languages.builtin import Orthography, data_for

# Languages that mark tone may have a Greek epsilon that has been joined to its accent.
_ACCENTED_LOOK_ALIKES = {"\u03ad": "ɛ\u0301", "\u1f73": "ɛ\u0301", "\u1f72": "ɛ\u0300"}
# In a language of which nothing is known, the tresillo may be a real letter, and a capital epsilon a plain E.
_AMBIGUOUS_LOOK_ALIKES = "\ua72a\ua72b\u0395"
# Twi's exceptions come from English. These are "third" in French, Ewe and Bambara, and three o'clock in French.
_MORE_KEYBOARD_EXCEPTIONS = ("3e", "3è", "3eme", "3ème", "3lia", "3nan", "3h")


def orthography_from_alphabet(language: str) -> Orthography | None:
    """Returns the repairs for those of ɛ and ɔ that the language writes, or None if it writes neither.

    If its alphabet is not on record, each word is its own evidence: a Greek ε among Latin letters stands for ɛ.
    """
    mistakes = Orthography.model_validate(data_for("twi")["orthography"])
    look_alikes = mistakes.look_alikes | _ACCENTED_LOOK_ALIKES
    letters = latin_letters(language)
    if letters is None:
        certain = {typed: meant for typed, meant in look_alikes.items() if typed not in _AMBIGUOUS_LOOK_ALIKES}
        return Orthography(look_alikes_in_words=certain)

    def for_its_letters(replacements: dict[str, str]) -> dict[str, str]:
        return {
            typed: meant
            for typed, meant in replacements.items()
            if meant[0].lower() in letters and typed.lower() not in letters
        }

    if not for_its_letters(look_alikes):
        return None
    return Orthography(
        look_alikes=for_its_letters(look_alikes),
        keyboard=for_its_letters(mistakes.keyboard),
        keyboard_exceptions=[*mistakes.keyboard_exceptions, *_MORE_KEYBOARD_EXCEPTIONS],
    )
