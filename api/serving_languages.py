"""The languages on offer, under the short codes by which translators' tools know them."""

from collections import Counter
from collections.abc import Callable, Sequence

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.formats.language_tags import language_tag
from lrmt.jobs.languages import codes
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.names import language_in_words
from lrmt.jobs.languages.scripts import expected_script, mostly_outside
from lrmt.jobs.recipes.directions import Direction

AUTO = "auto"


class UnsupportedDirectionError(InputError):
    pass


class ServedLanguages:
    """Names the languages of some directions, and finds the direction that a request means.

    Attributes:
        public_codes: For each of the runs' codes, such as `twi_Latn`, the one that clients are told, such as `tw`.
        names: For each of the runs' codes, the language's name in English.
    """

    def __init__(self, directions: Sequence[Direction]) -> None:
        self.directions = list(directions)
        languages = list(dict.fromkeys(code for direction in directions for code in direction))
        self.public_codes = _first_distinct(languages, language_tag, _tag_with_variety, str)
        self.names = _first_distinct(languages, lambda code: codes.english_name(code) or code, language_in_words)
        self._related = {code: codes.related_subtags(code) for code in languages}

    def find(self, source: str, target: str, text: str = "") -> Direction:
        """Returns the one direction that fits. With `auto` as the source, the text's script may narrow the choice."""
        targets = self._languages_called(target)
        sources = list(self.names) if source == AUTO else self._languages_called(source)
        fitting = [each for each in self.directions if each.source in sources and each.target in targets]
        if not fitting:
            offered = self._listed(self.directions)
            raise UnsupportedDirectionError(f"{source} to {target} is not supported. This server has {offered}.")
        if source == AUTO:
            fitting = [each for each in fitting if _may_be_in(text, each.source)] or fitting
        if len(fitting) > 1:
            raise InputError(f"that could be {self._listed(fitting)}. Give the codes of one as source and target.")
        return fitting[0]

    def share_of_sources(self, source: str, text: str) -> float:
        """Returns the chance that the text is in this language, if all that is known of it is its script."""
        possible = {each.source for each in self.directions if _may_be_in(text, each.source)}
        return 1 / len(possible) if source in possible else 0.0

    def _languages_called(self, given: str) -> list[str]:
        """Returns the languages with just that code or, if there are none, those of its family: `ak-GH` finds Twi."""
        tag = codes.normalised_tag(given)
        for spelled in (self.public_codes.__getitem__, str):
            if exact := [code for code in self.names if codes.normalised_tag(spelled(code)) == tag]:
                return exact
        script = codes.script_subtag(tag.title().replace("-", "_")) if "-" in tag else None
        return [
            code
            for code, related in self._related.items()
            if codes.language_subtag(given) in related - {""}
            and (not script or codes.script_subtag(code) in (None, script))
        ]

    def _listed(self, directions: Sequence[Direction]) -> str:
        return ", ".join(f"{self.public_codes[source]} to {self.public_codes[target]}" for source, target in directions)


def _tag_with_variety(code: str) -> str:
    """Returns `sr-Cyrl` for `srp_Cyrl`, and `tw-Latn-asante` for `twi_Latn_asante`."""
    return "-".join([codes.shortest_code(code), *code.replace("_", "-").split("-")[1:]])


def _first_distinct(languages: Sequence[str], *ways: Callable[[str], str]) -> dict[str, str]:
    """Labels each language in the first of these ways in which no other language gets the same label."""
    labels = {code: ways[0](code) for code in languages}
    for way in ways[1:]:
        counts = Counter(labels.values())
        labels = {code: way(code) if counts[label] > 1 else label for code, label in labels.items()}
    return labels


def _may_be_in(text: str, language: str) -> bool:
    script = expected_script(language)
    return not script or not mostly_outside(JoinedSentences([" ".join(text.split())]), script)[0]
