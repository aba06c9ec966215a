"""Documents that are text files, and the rules that hold for every format. The sentences are model-written."""

import codecs
import json

import polib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree, html
from markdown_it import MarkdownIt

from lrmt.api.documents import is_document, translate_document
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.formats import document
from tests.documents import Model, copying, reversing, shouting, translated

# In these samples, the text between « and » is what must be translated.
PAGE = """<!DOCTYPE html>
<html lang="de"><head><title>«Fish» &amp; «chips»</title><meta name=description content="«a shop»">
<script>if (a < b) say("hello")</script></head>
<BODY class='x'><!-- a note --><p>«Read» <a href="/a?b&amp;c" title="«more»">«it»</a> «and run» <code>ls -l</code>.
<p translate="no">Brand <b>name</b><p>«Hello» {% if a > b %}<img src=x.png alt="«a cat»"><br>«bye»
<ul><li class="notranslate">one<li>«two»</ul><pre>keep
 this</pre><input type=submit value="«send»"><input value="data">«the end»"""
MARKDOWN = """---
title: "«my page»"
slug: my-page
---
# «A heading» {#anchor}

«Some» *«light»* «and» __«heavy»__ «words», `code`, <https://a.org> «and» https://example.org/__init__.py «too».[^1]

> - [x] «A» [«link»](<a b> 'title') «and» ![«a picture»](p.png)\x20\x20
>   «after a break», [«named»][ref] «and» $x_1$.

| «Name» | «Use» |
|---|---|
| `a\\|b` | «either» \\| «or» |

```python
print("code")
```

    indented code

<div align="center">«In a box»</div>

[^1]: «A note».

[ref]: https://example.org "Title"
"""
SRT = """1
00:00:01,000 --> 00:00:02,000 X1:10
{\\an8}<i>«Hello there».</i>

2
00:00:03,000 --> 00:00:04,000
- «Who is it»?
- <font color="red">«It is»</font> «me».

3
00:00:05,000 --> 00:00:06,000
1984
"""
VTT = """WEBVTT - a film

NOTE left alone

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.000 line:0 align:start
<v Ama>«Salt» &amp; «pepper».

00:03.000 --> 00:04.000
♪ «A song» ♪
"""
SAMPLES = {"a.html": PAGE, "a.md": MARKDOWN, "a.srt": SRT, "a.vtt": VTT}


def source_of(sample):
    return sample.replace("«", "").replace("»", "")


def shouted(sample):
    first, *rest = sample.split("«")
    return first + "".join(text.upper() + after for text, after in (each.split("»") for each in rest))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("newline", "codec"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_only_the_text_changes(tmp_path, name, newline, codec):
    sample = SAMPLES[name].replace("\n", newline)
    source = source_of(sample).encode(codec)
    assert translated(tmp_path, name, source)[0].decode(codec) == shouted(sample)
    assert translated(tmp_path, name, source)[0][:3] == shouted(sample).encode(codec)[:3]
    assert translated(tmp_path, name, source, copying())[0] == source


def test_a_page_gets_its_new_language_and_keeps_its_encoding(tmp_path):
    page = '<html lang=en><meta charset="iso-8859-1"><p lang="en-GB">café<p lang="fr">12'.encode("latin-1")
    assert translated(tmp_path, "a.htm", page, Model(lambda line: f"{line} ش", "arb_Arab"))[0] == (
        '<html dir="rtl" lang="ar"><meta charset="iso-8859-1"><p lang="ar">café &#1588;<p lang="fr">12'
    ).encode("latin-1")


def test_the_items_of_a_menu_are_not_one_sentence(tmp_path):
    model = shouting()
    translated(tmp_path, "a.html", "<a href=a>Home</a> | <a href=b>About us</a>\n<a href=c>Help</a>", model)
    assert model.seen == ["Home |", "Home", "About us", "Help"]


SYNTAX = [
    "<script>",
    "&amp;",
    '"',
    "*",
    "_",
    "`",
    "[a](b)",
    "# ",
    "1. ",
    "- ",
    "|",
    "\\",
    "!",
    "~~",
    ">",
    "word",
    " ",
    "\n",
]


@given(st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=6).map("".join))
def test_what_a_model_writes_stays_text(tmp_path_factory, output):
    folder = tmp_path_factory.mktemp("syntax")
    markdown = "# Title\n\nPlain **bold** and [link](url) here\n\n| Cell | 2 |\n|---|---|\n\n![alt](p.png)\n"
    render = MarkdownIt().enable(["table", "strikethrough"]).render

    def structure(page):
        return sorted((each.tag, each.keys(), each.get("href")) for each in html.fromstring(page).iter())

    model = Model(lambda line: output)
    assert structure(render(translated(folder, "a.md", markdown, model)[0])) == structure(render(markdown))
    assert structure(translated(folder, "a.html", render(markdown), model)[0]) == structure(render(markdown))


def test_a_link_whose_text_is_its_reference_still_leads_there(tmp_path):
    markdown = "See [the guide] and\nits index.\n\n[the guide]: guide.md\n"
    expected = "INDEX ITS AND [GUIDE THE][the guide] SEE.\n\n[the guide]: guide.md\n"
    assert translated(tmp_path, "a.md", markdown, reversing())[0] == expected


def test_a_sentence_that_spans_cues_is_translated_whole_and_leaves_none_empty(tmp_path):
    cues = "1\n00:00:01,000 --> 00:00:02,000\n<i>{}</i>\n\n2\n00:00:02,100 --> 00:00:03,000\n{}\n\n"
    cues += "3\n00:00:09,000 --> 00:00:10,000\n{}\n"
    source = cues.format("One two\nsix ten", "red and big old", "far off.")
    model = reversing()
    assert translated(tmp_path, "a.srt", source, model)[0] == cues.format(
        "OLD BIG\nAND RED", "TEN SIX TWO ONE", "OFF FAR."
    )
    assert model.seen == ["One two six ten red and big old", "far off."]
    assert translated(tmp_path, "a.srt", source, Model(lambda line: "Yes"))[0] == cues.format("Yes", "Yes", "Yes")


CATALOGUE = r"""# A comment
msgid ""
msgstr ""
"Language: ru\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;\n"

#: a.c:1
msgid "Save"
msgstr ""
"Сохранить"

#. for the menu
msgctxt "menu"
msgid "Save _As"
msgstr ""

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

msgid ""
"Say \"hi\" to\n"
"your friend.\n"
"  --all  show all\n"
msgstr ""

msgid "translator-credits"
msgstr ""

#~ msgid "Old"
#~ msgstr ""
"""


def test_a_catalogue_gets_fuzzy_translations_and_keeps_those_that_it_has(tmp_path):
    output, summary = translated(tmp_path, "ru.po", CATALOGUE, shouting("rus_Cyrl"))
    assert output.startswith(CATALOGUE[: CATALOGUE.index("#. for")])
    assert output.endswith(CATALOGUE[CATALOGUE.index('msgid "translator') :])
    _, menu, plural, lines, *_ = polib.pofile(output)
    assert (menu.msgstr, menu.flags, menu.comment, menu.msgctxt) == ("S_AVE AS", ["fuzzy"], "for the menu", "menu")
    assert (plural.msgstr_plural, plural.flags) == ({0: "%d FILE", 1: "%d FILES", 2: "%d FILES"}, ["fuzzy", "c-format"])
    assert lines.msgstr == 'SAY "HI" TO\nYOUR FRIEND.\n  --all  SHOW ALL\n'
    assert (summary["segments"], summary["kept"]) == (4, 1)
    assert translated(tmp_path, "ru.po", output, Model(str.lower, "rus_Cyrl"))[0] == output
    with pytest.raises(InputError, match=r"ru.po has translations into Russian \(ru\), and the model writes German"):
        translated(tmp_path, "ru.po", CATALOGUE)


@pytest.mark.parametrize("header", ["", 'msgid ""\nmsgstr "Content-Type: text/plain; charset=CHARSET\\n"\n\n'])
def test_a_template_gets_a_header_and_a_per_cent_sign_is_no_placeholder(tmp_path, header):
    template = f'{header}#, c-format\nmsgid "A part"\nmsgid_plural "%d parts"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    catalogue = polib.pofile(translated(tmp_path, "a.pot", template, Model(lambda line: f"{line} 5 %"))[0])
    assert catalogue.metadata == {
        "Language": "de",
        "Content-Type": "text/plain; charset=UTF-8",
        "Plural-Forms": "nplurals=2; plural=(n != 1);",
    }
    assert catalogue[0].msgstr_plural == {0: "A part 5 %%", 1: "%d parts 5 %%"}


@pytest.mark.parametrize("codec", ["latin-1", "utf-8"])
def test_a_catalogue_becomes_utf_8_whether_or_not_its_header_was_true(tmp_path, codec):
    header = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=ISO-8859-1\\n"\n\n'
    source = f'{header}msgid "Open"\nmsgstr "Öffnen"\n\nmsgid "Q&A"\nmsgstr ""\n'.encode(codec)
    catalogue = polib.pofile(translated(tmp_path, "a.po", source, Model(lambda line: f"ɛ {line}"))[0].decode())
    assert ([entry.msgstr for entry in catalogue], catalogue.encoding) == (["Öffnen", "ɛ Q&A"], "UTF-8")


def xliff_targets(text):
    targets = etree.fromstring(text.encode()).iter("{*}target")
    return [etree.tostring(each, encoding=str, with_tail=False).split('"', 2)[2].strip() for each in targets]


def test_xliff_1_is_filled_in_for_review(tmp_path):
    xliff = """<?xml version="1.0"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><file source-language="en"><body>
<trans-unit id="1"><source>Open <g id="a">the door</g> for <x id="b"/></source><note>hi</note></trans-unit>
<trans-unit id="2"><source>Yes</source><target state="final">Ja</target></trans-unit>
<trans-unit id="3"><source>a <bpt id="1">&lt;b></bpt>big<ept id="1">&lt;/b></ept> cat</source><target/></trans-unit>
<trans-unit id="4"><source>No</source><target state="new">No</target></trans-unit>
<group translate="no"><trans-unit id="5"><source>Brand</source></trans-unit></group>
</body></file></xliff>
"""
    output, summary = translated(tmp_path, "a.xlf", xliff, reversing())
    review = 'state="needs-review-translation" state-qualifier="mt-suggestion">'
    assert xliff_targets(output) == [
        f'{review}<x id="b"/> FOR <g id="a">DOOR THE</g> OPEN</target>',
        'state="final">Ja</target>',
        f'{review}CAT <bpt id="1">&lt;b&gt;</bpt>BIG<ept id="1">&lt;/b&gt;</ept> A</target>',
        f"{review}NO</target>",
    ]
    assert 'target-language="de"' in output
    assert "OPEN</target><note>hi</note>" in output
    assert (summary["kept"], translated(tmp_path, "a.xlf", output)[0]) == (1, output)


def test_xliff_2_is_filled_in_for_review(tmp_path):
    xliff = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">
<file id="f"><unit id="1">
<segment><source><pc id="1">Call</pc> <ph id="2"/> at <mrk id="3" translate="no">Acme</mrk></source></segment>
<segment state="final"><source>Yes</source><target>Ja</target></segment></unit></file></xliff>"""
    output, _ = translated(tmp_path, "a.xliff", xliff, reversing())
    expected = '><mrk id="3" translate="no">Acme</mrk> AT <ph id="2"/> <pc id="1">CALL</pc></target>'
    assert xliff_targets(output) == [expected, ">Ja</target>"]
    assert 'trgLang="de"' in output
    assert '<segment state="initial" subState="lrmt:needs-review">' in output


def test_a_repeated_segment_is_translated_once_and_keeps_its_own_marks(tmp_path):
    model = Model(lambda line: "" if line == "Bye" else line.upper())
    page = "<p>Go <a href=1>home</a><p>Go <a href=2>home</a><p>Bye"
    output, summary = translated(tmp_path, "a.html", page, model)
    assert output == "<p>GO <a href=1>HOME</a><p>GO <a href=2>HOME</a><p>Bye"
    assert model.seen == ["Go home", "home", "Bye"]
    doubtful = {"source": "Bye", "translation": "Bye", "confidence": 0.5, "flags": ["empty"], "sentences": []}
    counts = {"segments": 3, "kept": 0, "flagged": 1, "doubtful": [doubtful]}
    assert json.loads(json.dumps(summary)) == {"path": str(tmp_path / "out-a.html"), "format": "html", **counts}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.md", "café".encode("cp1252"), "^a.md, line 1: not valid utf-8"),
        ("a.md", "text".encode("utf-16-le"), "^a.md holds NUL bytes"),
        ("a.srt", "Only prose\n", "^a.srt has no line of times"),
        ("a.srt", "1\n00:00:01,000 --> soon\nHello\n", "^a.srt, line 2: these times cannot be read"),
        ("a.po", 'msgid "Hello\nmsgstr ""\n', "^a.po, line 1: a closing double quote is missing"),
        ("a.xlf", "<xliff><file>", "^a.xlf is not valid XML"),
        ("a.xlf", "<html/>", "^a.xlf is not XLIFF"),
        ("a.xlf", '<!DOCTYPE x [<!ENTITY e SYSTEM "other.txt">]><xliff>&e;</xliff>', "^a.xlf uses XML entities"),
        ("a.xlf", '<!DOCTYPE x [<!ENTITY e "text">]><xliff version="&e;"/>', "^a.xlf uses XML entities"),
        ("a.docx", "Only prose", "^a.docx cannot be read"),
        ("a.txt", "Only prose", "^a.txt is not a document"),
    ],
)
def test_a_faulty_file_is_refused_before_the_model_is_used(tmp_path, name, content, message):
    model = shouting()
    with pytest.raises(InputError, match=message):
        translated(tmp_path, name, content, model)
    assert (model.seen, [path.name for path in tmp_path.iterdir()]) == ([], [name])


def test_no_file_is_replaced_or_left_half_written(tmp_path, monkeypatch):
    source, link, corrected = tmp_path / "a.md", tmp_path / "link.md", tmp_path / "corrected.md"
    source.write_text("Hello")
    link.symlink_to(source)
    corrected.write_text("Hallo")
    refusals = {link: "would be replaced", corrected: "already exists", tmp_path / "a.html": "must end in .md"}
    for output, message in (refusals | {source / "b.md": "cannot write b.md"}).items():
        with pytest.raises(InputError, match=message):
            translate_document(shouting(), source, output)
    with pytest.raises(ZeroDivisionError):
        translate_document(Model(lambda line: 1 / 0), source, tmp_path / "b.md")
    monkeypatch.setattr(document, "MOST_TEXT_BYTES", 4)
    with pytest.raises(InputError, match="the limit for its format"):
        translate_document(shouting(), source, tmp_path / "b.md")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["Hallo", "Hello", "Hello"]


def test_a_named_encoding_is_read_and_utf_8_is_written(tmp_path):
    assert translated(tmp_path, "a.md", "café".encode("cp1252"), encoding="cp1252")[0] == "CAFÉ".encode()
    table = translated(tmp_path, "a.csv", "text\ncafé".encode("cp1252"), encoding="cp1252")[0]
    assert table == codecs.BOM_UTF8 + "text,text (deu_Latn)\ncafé,CAFÉ".encode()


def test_a_document_is_known_by_its_name():
    assert [is_document(name) for name in ("A.DOCX", "a.po", "a.txt", "train.en", "-")] == [True] * 2 + [False] * 3
