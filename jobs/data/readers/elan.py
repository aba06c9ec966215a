"""The reader of ELAN files, which pairs a tier of transcriptions with a tier of translations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.column_choice import Column, may_be_a_side
from lrmt.jobs.data.readers.columns import HEADER_SEARCH_ROWS, ColumnSpec, MissingColumnError, Row
from lrmt.jobs.data.readers.headings import column_key, heading_words, names_a_language
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.time_alignment import Cue, pair_by_time
from lrmt.jobs.data.readers.xml_stream import XmlStream, root_pattern

# These are the usual names of a tier of translations, among them Toolbox's `ft` and FLEx's `phrase-gls`.
_TRANSLATION = re.compile(r"\b(transla|tradu|übersetz|terjemah|перевод|(ft[a-z]?|tl|free|phrase gls)\b)")
_SUBDIVISIONS = ("Time_Subdivision", "Symbolic_Subdivision")


@dataclass
class _Annotation:
    line: int
    slots: tuple[str, str]  # the ids of its start and end, which are empty if it refers to another annotation
    parent: str  # the id of that other annotation
    text: str = ""


@dataclass(eq=False)
class _Tier:
    name: str
    type: str
    parent: str
    participant: str
    annotations: dict[str, _Annotation] = field(default_factory=dict)

    @property
    def role(self) -> str:
        """Its name without its speaker's, so that `ft@Ana` and `ft@Beto` are one column."""
        role = self.name.partition("@")[0]
        if self.participant:
            role = re.sub(rf"(?<![^\W_]){re.escape(self.participant)}(?![^\W_])", "", role)
        return role.strip(" _-()[]:.") or self.type

    @property
    def speaker(self) -> str:
        return self.participant or self.name.partition("@")[2]


@register_reader(".eaf", pattern=root_pattern("ANNOTATION_DOCUMENT"), needs_whole_file=True)
def read_elan(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields a row for each annotation of the source tier, one speaker after another."""
    if spec.extras or spec.holds_audio:
        raise InputError(f"{file}: an ELAN file gives only a tier and its translation. Export other tiers as a table.")
    document = _Document(file)
    names = spec.pair or _usual_pair(document)
    sources, targets = (_tiers_named(name, document) for name in names)
    if set(sources) & set(targets):
        raise InputError(f"{file}: `columns` must name two different tiers. {_choices(document)}")
    spec.headings[:] = names
    for source in sources:
        linked = [each for each in targets if document.head(each) is document.head(source)]
        if len(sources) > 1 or len(targets) > 1:
            unlinked = [each for each in targets if each.speaker == source.speaker]
        else:
            unlinked = targets
        partners = linked or unlinked
        if len(partners) > 1:
            raise InputError(f"{file}: '{names[1]}' could be {' or '.join(each.name for each in partners)}; name one")
        if not partners:
            yield from ((each.line, each.text, "") for each in source.annotations.values())
        elif linked:
            yield from _pair_by_link(source, partners[0], document)
        else:
            yield from pair_by_time(document.cues(source), document.cues(partners[0]))


def _pair_by_link(source: _Tier, target: _Tier, document: "_Document") -> Iterator[Row]:
    sources, targets = document.by_head(source), document.by_head(target)
    for key in document.head(source).annotations:
        own, other = sources.get(key), targets.get(key)
        if either := own or other:
            yield either.line, own.text if own else "", other.text if other else ""


def _tiers_named(name: str, document: "_Document") -> list[_Tier]:
    """A column is a tier's whole name, or else its name without the speaker's, or else its type."""
    for attribute in ("name", "role", "type"):
        if found := [each for each in document.tiers if column_key(getattr(each, attribute)) == column_key(name)]:
            return found
    raise MissingColumnError(f"{document.file} has no tier '{name}'. {_choices(document)}")


def _usual_pair(document: "_Document") -> list[str]:
    """Returns the roles of the one tier of translations and of the one tier of text that it goes with."""
    tiers = [each for each in document.tiers if each.annotations and not document.is_subdivided(each)]
    translations = [each for each in tiers if _TRANSLATION.search(" ".join(heading_words(f"{each.role} {each.type}")))]
    translations = translations or [each for each in tiers if each.parent and names_a_language(each.role)]
    others = [each for each in tiers if each not in translations and _holds_sentences(each)]
    parents = [each for each in others if any(each.name == translation.parent for translation in translations)]
    roles = [{each.role for each in side} for side in (parents or others, translations)]
    if any(len(side) != 1 for side in roles):
        raise InputError(f"{document.file}: it is not clear that one tier translates another. {_choices(document)}")
    return [side.pop() for side in roles]


def _holds_sentences(tier: _Tier) -> bool:
    texts = [each.text.strip() for each in tier.annotations.values() if each.text.strip()]
    return bool(texts) and may_be_a_side(Column(0, tier.role, texts[:HEADER_SEARCH_ROWS]), [])


def _choices(document: "_Document") -> str:
    names = ", ".join(each.name for each in document.tiers)
    return f"Set `columns` to the source tier and the target tier, from: {names}"


class _Document(XmlStream[_Annotation]):
    """The tiers of one file, and how they depend on each other."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self.file = file
        self.tiers: list[_Tier] = []
        self._times: dict[str, int] = {}  # by slot, for the slots that have been given a time
        self._constraints: dict[str, str] = {}  # by type of tier
        self._annotation: _Annotation | None = None
        for _ in self.units(file.chunks()):
            pass
        self._by_name = {tier.name: tier for tier in self.tiers}

    def head(self, tier: _Tier) -> _Tier:
        """Returns the highest tier whose annotations correspond one to one with this tier's."""
        return self._links(tier)[-1]

    def by_head(self, tier: _Tier) -> dict[str, _Annotation]:
        """Returns the tier's annotations by the ids of their counterparts in its head."""
        found = tier.annotations
        for link in self._links(tier)[:-1]:
            found = {link.annotations[key].parent: each for key, each in found.items() if key in link.annotations}
        return found

    def is_subdivided(self, tier: _Tier) -> bool:
        """Returns whether the tier's annotations are parts of others, as words and their glosses are."""
        return self._constraints.get(self.head(tier).type) in _SUBDIVISIONS

    def cues(self, tier: _Tier) -> list[Cue]:
        """Returns the tier's annotations with their times. Raises InputError if one has none."""
        timed = self.head(tier).annotations
        cues = []
        for key, annotation in self.by_head(tier).items():
            start, end = timed[key].slots if key in timed else ("", "")
            if start not in self._times or end not in self._times:
                raise InputError(
                    f"{self.file}, line {annotation.line}: the tier '{tier.name}' is neither linked one to one with "
                    f"the other nor aligned in time. {_choices(self)}"
                )
            cues.append(Cue(self._times[start], self._times[end], annotation.text, annotation.line))
        return cues

    def _links(self, tier: _Tier) -> list[_Tier]:
        """Returns the tier, and each tier above it to which it is tied one to one."""
        links = [tier]
        while (parent := self._by_name.get(tier.parent)) and parent not in links:
            refers = all(each.parent for each in tier.annotations.values())
            if not refers or self._constraints.get(tier.type) in _SUBDIVISIONS:
                break
            links.append(parent)
            tier = parent
        return links

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        def given(key: str) -> str:
            return attributes.get(key, "")

        if name == "TIME_SLOT" and given("TIME_VALUE"):
            self._times[given("TIME_SLOT_ID")] = int(given("TIME_VALUE"))
        elif name == "TIER":
            tier = _Tier(given("TIER_ID"), given("LINGUISTIC_TYPE_REF"), given("PARENT_REF"), given("PARTICIPANT"))
            self.tiers.append(tier)
        elif name in ("ALIGNABLE_ANNOTATION", "REF_ANNOTATION"):
            slots = (given("TIME_SLOT_REF1"), given("TIME_SLOT_REF2"))
            self._annotation = _Annotation(self.line, slots, given("ANNOTATION_REF"))
            self.tiers[-1].annotations[given("ANNOTATION_ID")] = self._annotation
        elif name == "LINGUISTIC_TYPE":
            self._constraints[given("LINGUISTIC_TYPE_ID")] = given("CONSTRAINTS")

    def end_element(self, name: str) -> None:
        if name == "ANNOTATION" and self._annotation:
            self._annotation.text = self._annotation.text.strip()
            self.finished.append(self._annotation)
            self._annotation = None

    def characters(self, text: str) -> None:
        if self._annotation:
            self._annotation.text += text
