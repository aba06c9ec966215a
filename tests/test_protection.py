"""Placeholders, tags, addresses and code come back whatever a model writes. The sentences are model-written."""

import random
import re
from collections import Counter
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from lrmt import api
from lrmt.jobs.documents.placeholders import find_placeholders
from lrmt.jobs.documents.protection import translate_protected
from testbed import toy
from tests.documents import Model, copying, reversing, shouting

POSITIONAL = ["%s", "%d", "%5.2f", "{}"]
KEPT = [
    *POSITIONAL,
    *["%(name)s", "%1$s", "%@", "{count}", "{0}", "{{user.name}}", "${total}", "%{who}", "{ $fluent }", "&nbsp;"],
    *["{n, plural, one {# file} other {# files}}", "`git log -p`", "<code>a b</code>", "<br/>", "--dry-run"],
    *["https://example.org/a_(b)?c=71&d#e", "www.example.org/ɛ", "ama@example.org", "/usr/bin/env", "$HOME"],
]
WORDS = [*toy.TWI, "71", "X1", "2024", "नेपाली", "ภาษาไทย", "word,", "end.", "50%"]
JUNK = [
    "71",
    "७२",
    "X1",
    "x2",
    "%",
    "%s",
    "{",
    "}",
    "{x}",
    "<b>",
    "</i>",
    "`",
    "\n",
    "\0",
    "$",
    "www.",
    "é",
    "a",
    " ",
    " ",
]

atoms = st.sampled_from(WORDS) | st.sampled_from(KEPT).map(lambda each: (each,))
phrases = st.recursive(
    st.lists(atoms, min_size=1, max_size=5),
    lambda inner: st.lists(atoms | st.tuples(st.sampled_from(["b", "i", "a"]), inner), min_size=1, max_size=4),
    max_leaves=6,
)


def written(phrase):
    """Returns a line, and whatever in it must survive, in order."""
    texts, kept = [], []
    for each in phrase:
        if isinstance(each, str):
            texts.append(each)
        elif len(each) == 1:
            texts.append(each[0])
            kept.append(each[0])
        else:
            text, inner = written(each[1])
            texts.append(f"<{each[0]}>{text}</{each[0]}>")
            kept += [f"<{each[0]}>", *inner, f"</{each[0]}>"]
    return " ".join(texts), kept


def assert_survived(kept, translation):
    found = re.findall("|".join(map(re.escape, [*KEPT, "<b>", "</b>", "<i>", "</i>", "<a>", "</a>"])), translation)
    assert Counter(found) == Counter(kept)
    assert [each for each in found if each in POSITIONAL] == [each for each in kept if each in POSITIONAL]
    etree.fromstring("<p>" + "".join(each for each in found if each not in KEPT) + "</p>")  # The tags are nested.
    # Nothing was added, and no address has run into the words beside it.
    assert Counter(match[0] for match in find_placeholders(translation)) == Counter(kept)


def scrambled(seed, line):
    generator = random.Random(f"{seed} {line}")
    words = [*line.split(), *generator.choices(JUNK, k=4)]
    return generator.choice([" ", ""]).join(generator.choices(words, k=generator.randint(0, 12)))


HOSTILE = {
    "silent": lambda seed, line: "",
    "constant": lambda seed, line: "ok",
    "drops digits": lambda seed, line: re.sub(r"\d", "", line),
    "changes digits": lambda seed, line: re.sub(r"\d+", str(seed), line),
    "repeats": lambda seed, line: f"{line} {line} {line}",
    "reverses": lambda seed, line: " ".join(line.split()[::-1]),
    "has no spaces": lambda seed, line: line.replace(" ", ""),
    "scrambles": scrambled,
}


@pytest.mark.parametrize("name", HOSTILE)
@given(phrases, st.integers(0, 99))
def test_everything_survives_a_hostile_model(name, phrase, seed):
    line, kept = written([*phrase, ("{count}",)] if seed % 2 else [("%(name)s",), *phrase])
    (result,) = translate_protected([line], Model(partial(HOSTILE[name], seed)).with_sentences)
    assert result["source"] == line
    assert_survived(kept, result["translation"])


def test_everything_survives_a_real_model_that_cannot_copy(studied):
    with studied.in_its_home():
        model = api.translator("long")
    assert not re.search("X1|71", model.unprotected(["dua X1 owia 71 sika"])[0]["translation"])

    @settings(max_examples=12)
    @given(st.lists(phrases, min_size=3, max_size=3))
    def survives(some):
        lines, kept = zip(*(written([("%(name)s",), *phrase]) for phrase in some), strict=True)
        for own, translation in zip(kept, model(lines), strict=True):
            assert_survived(own, translation)

    survives()
    (line,) = model.with_sentences(["kwan {count} dua owia"])
    assert line["translation"].replace("{count} ", "") == "road tree sun"
    assert "placeholder_guessed" in line["flags"]


@given(phrases)
def test_a_model_that_copies_changes_nothing_and_protecting_twice_is_the_same_as_once(phrase):
    line, _ = written(phrase)
    assert translate_protected([line], copying().with_sentences)[0]["translation"] == line
    once = partial(translate_protected, translate=reversing().with_sentences)
    assert translate_protected([line], once) == once([line])


@pytest.mark.parametrize(
    "line",
    [
        "50% of them",
        "I am 100%sure",
        "a < b and c > d",
        "It costs $5 or US$10",
        "ma`a ka`e",
        "he/she/they",
        "R&D; wait--no",
    ],
)
def test_prose_is_not_taken_for_a_placeholder(line):
    model = shouting()
    assert translate_protected([line], model.with_sentences)[0]["translation"] == line.upper()
    assert model.seen == [line]


def test_the_model_reads_whole_sentences_and_marks_follow_their_words():
    model = reversing()
    (line,) = translate_protected(["Send <b>the red file</b> to {user} in %d days."], model.with_sentences)
    assert model.seen == ["Send the red file to X1 in 71 days.", "the red file"]
    assert (line["translation"], line["flags"]) == ("DAYS %d IN {user} TO <b>FILE RED THE</b> SEND.", [])


def test_placeholders_without_names_keep_their_order():
    named, unnamed = translate_protected(["%1$s likes %2$s", "%s has %d"], reversing().with_sentences)
    assert (named["translation"], named["flags"]) == ("%2$s LIKES %1$s", [])
    assert (unnamed["translation"], unnamed["flags"]) == ("%s HAS %d", ["placeholder_guessed"])


def test_a_model_without_latin_letters_is_given_numbers_and_may_write_its_own_digits():
    nepali = {"Welcome home, X1": "एक्स घरमा स्वागत छ", "Welcome home, 71": "७१ घरमा स्वागत छ"}
    (line,) = translate_protected(["Welcome home, {name}"], Model(nepali.get).with_sentences)
    assert (line["translation"], line["flags"]) == ("{name} घरमा स्वागत छ", [])


def test_a_tag_is_found_in_a_script_without_spaces_and_stays_on_its_part_of_a_word():
    chinese = {"I like green tea": "我喜欢绿茶啊", "green tea": "绿茶"}
    (line,) = translate_protected(["I like <b>green tea</b>"], Model(chinese.get).with_sentences)
    assert line["translation"] == "我喜欢<b>绿茶</b>啊"
    (line,) = translate_protected(["drink H<sub>2</sub>O <u>n</u>ow"], reversing().with_sentences)
    assert line["translation"] == "<u>N</u>OW H<sub>2</sub>O DRINK"
