"""What a column's heading says about it: that it holds a language, one side of a pair, or facts about each pair."""

import re
import unicodedata

from lrmt.jobs.languages.codes import english_name, is_major_language_code, is_major_language_name, language_subtag

# Each item has the words for a source column, and the words for the target column that goes with it.
SIDE_WORDS = [
    ({"source", "src"}, {"target", "tgt", "trg"}),
    ({"msgid"}, {"msgstr"}),
    ({"original"}, {"translation", "translated"}),
    ({"input"}, {"output"}),
    ({"front"}, {"back"}),
]
_TEXT_WORDS = {"text", "sentence", "sentences", "sent", "string", "segment", "phrase"}
_USUAL_WORDS = {"source", "target", "src", "tgt", "trg", "text", "label", "translation", "sentence", "id"}
_USUAL_WORDS |= {"front", "back", "original", "input", "output"}
_METADATA_WORDS = {"id", "no", "nr", "number", "index", "key", "ref", "reference", "location", "context", "fuzzy"}
_METADATA_WORDS |= {"note", "notes", "comment", "comments", "remark", "remarks", "status", "score", "split", "date"}
_METADATA_WORDS |= {"domain", "topic", "category", "genre", "tag", "tags", "pos", "book", "chapter", "page", "from"}
_METADATA_WORDS |= {"speaker", "author", "translator", "reviewer", "licence", "license", "attribution", "url", "audio"}
_METADATA_WORDS |= {"file", "filename", "path", "uid", "uuid", "guid", "hash"}
_WORDS_BEFORE_A_SIDES_LANGUAGE = {"from", "ref", "reference"}  # as in `From English` and `Reference (Hausa)`
_LONGEST_HEADING_WORDS = 3
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}([_-][a-z0-9]{2,4}){0,2}")


def visible(name: str) -> str:
    """Returns a heading as it looks: with single spaces, and without direction marks or other invisible characters."""
    if not name.isascii():
        name = "".join(each for each in name if unicodedata.category(each) != "Cf")
    return " ".join(name.split())


def column_key(name: str) -> str:
    """Returns the form in which headings are compared, which ignores case, Unicode form and what cannot be seen."""
    return unicodedata.normalize("NFC", visible(name).casefold())


def heading_words(heading: str) -> list[str]:
    """Returns the words of a heading in lower case, whether it is written `Source text` or `sourceText`."""
    return re.findall(r"[^\W_]+", column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))


def is_usual_heading(cell: str, trust_codes: bool) -> bool:
    """Returns whether a cell could be the heading of a corpus's column. Language codes count only with `trust_codes`.

    They are weak evidence, since words such as "me" and "my" are codes.
    """
    key = column_key(cell)
    words = re.split(r"[\s_()-]+", key.strip("()"))
    if len(words) > _LONGEST_HEADING_WORDS or not all(map(str.isalnum, words)):
        return False
    if trust_codes and " " not in key and is_major_language_code(words[0]):
        return True
    return any(word in _USUAL_WORDS or is_major_language_name(word) for word in words)


def is_ordinary_heading_word(word: str) -> bool:
    """Returns whether a word is usual in headings. Some, such as `label` and `src`, also name a small language."""
    is_side_word = any(word in sources | targets for sources, targets in SIDE_WORDS)
    return is_side_word or word in _TEXT_WORDS | _USUAL_WORDS | _METADATA_WORDS | {"in", "column", "language"}


def is_language_tag(cell: str) -> bool:
    """Returns whether a cell is the code of any language in ISO 639, such as `pcm`, `pt-BR` or `hch_Latn`."""
    key = column_key(cell)
    return bool(_LANGUAGE_TAG.fullmatch(key) and english_name(language_subtag(key)))


def names_a_language(heading: str) -> bool:
    """Returns whether a heading has the English name of a larger language among its words."""
    return bool(languages_named(heading))


def languages_named(heading: str) -> set[str]:
    """Returns the words of a heading that are the English names of larger languages."""
    return set(filter(is_major_language_name, heading_words(heading)))


def names_only_a_language(heading: str) -> bool:
    """Returns whether a heading is a larger language's name, alone or as in `English text`."""
    words = set(heading_words(heading)) - _TEXT_WORDS
    return bool(words) and words == languages_named(heading)


def names_side(heading: str, side_words: set[str]) -> bool:
    """Returns whether a heading is one of the words, alone or as in `source_text` and `Target (Hausa)`."""
    words = heading_words(heading)
    others = [word for word in words if word not in side_words and word not in _TEXT_WORDS]
    if side_words.isdisjoint(words) or names_metadata(heading):
        return False
    return all(is_major_language_name(word) or is_language_tag(word) for word in others)


def names_metadata(heading: str) -> bool:
    """Returns whether a heading is a usual one for facts about a pair, such as `sentence_id` or `Notes in English`."""
    words = heading_words(heading)
    if not words:
        return False
    if words[-1] in _METADATA_WORDS:
        return True
    is_led_by_metadata = words[0] in _METADATA_WORDS - _WORDS_BEFORE_A_SIDES_LANGUAGE
    return is_led_by_metadata and all(word == "in" or is_major_language_name(word) for word in words[1:])
