"""PO, XLIFF, subtitles, USFM and ELAN."""

import pytest

from lrmt.jobs.core.errors import InputError
from tests.corpus_files import read, saved_again

PO = r"""# A comment, with a comma
msgid ""
msgstr ""
"Language: sw_KE\n"
"Plural-Forms: nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;\n"

#, c-format, fuzzy
msgid "Close"
msgstr "Karibu"

msgctxt "menu"
msgid ""
"Open \"this\", "
"please"
msgstr "Fungua \"hii\",\ntafadhali"

msgid "One goat"
msgid_plural "Many goats"
msgstr[0] "Hakuna mbuzi"
msgstr[1] "Mbuzi mmoja"
msgstr[2] "Mbuzi wengi"

msgid "Not yet"
msgstr ""

#~ msgid "Old"
#~ msgstr "Zamani"
"""
PO_PAIRS = [
    ('Open "this", please', 'Fungua "hii", tafadhali'),
    ("One goat", "Mbuzi mmoja"),
    ("Many goats", "Mbuzi wengi"),
]


@pytest.mark.parametrize("name", ["a.po", "a.po.txt"])
def test_a_catalogue_gives_its_finished_messages(tmp_path, caplog, name):
    for content in saved_again(PO):
        assert read(tmp_path, {name: content}) == PO_PAIRS
    assert "marked fuzzy were left out (1, from line 7)" in caplog.text
    assert read(tmp_path, {name: PO}, ["Swahili", "en"]) == [pair[::-1] for pair in PO_PAIRS]


XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en-GB" target-language="sw"><body>
<trans-unit><source>Open <g id="1">the</g><x ctype="lb"/>door<ph>&lt;/b&gt;</ph></source><target>Fungua mlango</target>
  <note>A button</note><alt-trans><target>Wazi</target></alt-trans></trans-unit>
<trans-unit><source>Close</source><alt-trans><target>Karibu</target></alt-trans></trans-unit>
<trans-unit><source>Save</source><target state="needs-review-translation">Okoa</target></trans-unit>
<group translate="no"><trans-unit><source>Brand</source><target>Chapa</target></trans-unit></group>
<trans-unit><source>Come. Sit.</source>
  <seg-source><mrk mtype="seg" mid="1">Come.</mrk> <mrk mtype="seg" mid="2">Sit.</mrk></seg-source>
  <target><mrk mtype="seg" mid="2">Keti.</mrk> <mrk mtype="seg" mid="1">Njoo.</mrk></target></trans-unit>
</body></file></xliff>"""
XLIFF_2 = """<xliff version="2.0" srcLang="en" trgLang="sw"><file id="f">
<unit id="1"><mtc:matches><mtc:match><source>Open</source><target>Wazi</target></mtc:match></mtc:matches>
  <originalData><data id="d">&lt;b&gt;</data></originalData>
  <segment><source>Open <pc id="1">the</pc> door<ph id="2"/></source><target>Fungua mlango</target></segment></unit>
<unit id="2"><segment state="initial"><source>Save</source><target>Okoa</target></segment></unit>
<unit id="3"><segment><source>Come.</source><target>Njoo.</target></segment><ignorable><source> </source></ignorable>
  <segment state="final"><source>Sit.</source><target>Keti.</target></segment></unit>
</file></xliff>"""
XLIFF_PAIRS = [("Open the door", "Fungua mlango"), ("Come.", "Njoo."), ("Sit.", "Keti.")]


@pytest.mark.parametrize("document", [XLIFF_1, XLIFF_2], ids=["1.2", "2"])
def test_xliff_gives_its_finished_segments_without_markup(tmp_path, document):
    for content in saved_again(document):
        assert read(tmp_path, {"a.xlf": content}) == XLIFF_PAIRS
    assert read(tmp_path, {"a.xml": document}, ["sw", "en"]) == [pair[::-1] for pair in XLIFF_PAIRS]


def test_xliff_with_two_target_languages_needs_one_named(tmp_path):
    unit = "<trans-unit><source>Come.</source><target>Zo.</target></trans-unit>"
    files = {
        "a.xlf": XLIFF_1.replace("</xliff>", f'<file source-language="en" target-language="ha">{unit}</file></xliff>')
    }
    assert read(tmp_path, files, ["en", "ha"]) == [("Come.", "Zo.")]
    with pytest.raises(InputError, match="en-GB,sw or en,ha"):
        read(tmp_path, files)


def srt(*cues, delay=0):
    def time(seconds):
        return f"00:00:{seconds + delay:06.3f}".replace(".", ",")

    blocks = (f"{n}\n{time(start)} --> {time(end)}\n{text}\n\n" for n, (start, end, text) in enumerate(cues, 1))
    return "".join(blocks)


ENGLISH = [(1, 2.5, "<i>Come in,</i>\nmy child."), (4, 5, "{\\an8}Is 2 < 3?"), (9, 12, "We are in room\n12")]
SWAHILI = [(1, 2.5, "Karibu, mwanangu."), (4, 5, "Je, 2 < 3?"), (9, 12, "Tuko chumba\n12")]
SPOKEN = [
    ("Come in, my child.", "Karibu, mwanangu."),
    ("Is 2 < 3?", "Je, 2 < 3?"),
    ("We are in room 12", "Tuko chumba 12"),
]
VTT = """WEBVTT - a film

STYLE
::cue { color: red }

greeting
00:01.000 --> 00:02.500 align:start
<v Mama>Karibu, <00:01.800><c.loud>mwanangu.</c></v>

NOTE check this, please

00:04.100 --> 00:05.000
Je, 2 &lt; 3?

3
00:00:09.000 --> 00:00:12.000
Tuko chumba
12
"""


@pytest.mark.parametrize("target", [srt(*SWAHILI), srt(*SWAHILI, delay=20), VTT], ids=["srt", "delayed", "vtt"])
def test_subtitles_are_paired_by_cue(tmp_path, target):
    for content in [*saved_again(target), target.replace("\n\n3\n", "\n\n\u200f3\n\u200f").replace(" ", "\xa0")]:
        assert read(tmp_path, {"en.srt": srt(*ENGLISH), "sw.txt": content}) == SPOKEN


@pytest.mark.parametrize(
    ("target", "pairs"),
    [
        ([SWAHILI[0], SWAHILI[2]], [SPOKEN[0], SPOKEN[2]]),
        ([*SWAHILI[:2], (9, 10.5, "Tuko"), (10.5, 12, "chumba 12")], SPOKEN),
        ([*SWAHILI[1:], (20, 22, "Imetafsiriwa na Juma")], SPOKEN[1:]),
    ],
    ids=["missing", "divided", "as many but others"],
)
def test_subtitles_whose_cues_differ_are_paired_by_time(tmp_path, target, pairs):
    assert read(tmp_path, {"en.srt": srt(*ENGLISH), "sw.srt": srt(*target)}) == pairs


def test_aligned_lines_that_only_mention_a_format_are_lines(tmp_path):
    lines = ["Come in.", "00:00:01,000 --> 00:00:02,000 Sit.", "Open the <xliff> or <tmx> file."]
    assert read(tmp_path, dict.fromkeys(["a.en", "a.sw"], "\n".join(lines))) == [(line, line) for line in lines]


USFM = r"""\id MRK A draft, not checked
\h The farm
\ip An introduction.
\c 1
\s1 A heading
\p
\v 1 The \w farmer|lemma="farm"\w* woke.\f + \fr 1:1 \ft A note.\f*
\v 2 He said:
\q1 \wj Come~here.\wj*
\s1 Another heading
\r (Luke 2:1)
\p Nobody came.
\v 3 It rained.
\v 4a It stopped.
\v 4b The sun shone.
\v 5 Only here.
\c 2
\v 1 Night fell.
\id LUK
\c 1
\v 1 Day came.
"""
OTHER_USFM = r"""\id LUK
\c 1 \p \v 1 Kulikucha.
\id MRK
\c 1
\s Kichwa
\v 1 Mkulima aliamka | \x - \xo 1:1 \xt Luka 2:1\x*
\v 2 Alisema: Njoo. Hakuna aliyekuja.
\v 3-4 Mvua ilinyesha, kisha jua.
\v 5
\c 2
\v 1 Usiku uliingia.
"""


def test_bibles_are_paired_by_verse_without_notes_or_headings(tmp_path):
    for content in [*saved_again(OTHER_USFM), OTHER_USFM.replace(" ", "\xa0")]:
        assert read(tmp_path, {"en.usfm": USFM, "sw.SFM": content}) == [
            ("The farmer woke.", "Mkulima aliamka |"),
            ("He said: Come here. Nobody came.", "Alisema: Njoo. Hakuna aliyekuja."),
            ("It rained. It stopped. The sun shone.", "Mvua ilinyesha, kisha jua."),
            ("Night fell.", "Usiku uliingia."),
            ("Day came.", "Kulikucha."),
        ]


@pytest.mark.parametrize(("book", "lengths"), [("JOL", (2, 1, 1)), ("PSA", (2, 3, 1))])
def test_chapters_that_are_numbered_differently_are_left_out(tmp_path, caplog, book, lengths):
    def bible(word, lengths):
        verses = ["".join(f"\\v {verse + 1} {word}\n" for verse in range(length)) for length in lengths]
        return f"\\id {book}\n" + "".join(f"\\c {number}\n{text}" for number, text in enumerate(verses, 1))

    assert read(tmp_path, {"a.sfm": bible("Rain", (1, 2, 1)), "b.sfm": bible("Mvua", lengths)}) == [("Rain", "Mvua")]
    assert f"{book} 1, {book} 2 differently" in caplog.text


def eaf(*tiers):
    """Each tier is (name, parent, type, annotations). An annotation is (id, text, parent's id or (start, end))."""

    def annotation(key, text, place):
        if isinstance(place, str):
            tag, link = "REF_ANNOTATION", f'ANNOTATION_REF="{place}"'
        else:
            tag, link = "ALIGNABLE_ANNOTATION", f'TIME_SLOT_REF1="ts{place[0]}" TIME_SLOT_REF2="ts{place[1]}"'
        value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
        return f'<ANNOTATION>\n<{tag} ANNOTATION_ID="{key}" {link}>\n{value}\n</{tag}>\n</ANNOTATION>'

    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="ts{second}" TIME_VALUE="{second}000"/>' for second in range(9))
    body = "".join(
        f'<TIER TIER_ID="{name}" PARENT_REF="{parent}" LINGUISTIC_TYPE_REF="{kind}">'
        f"{''.join(annotation(*each) for each in annotations)}</TIER>"
        for name, parent, kind, annotations in tiers
    )
    types = '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="parts" CONSTRAINTS="Symbolic_Subdivision"/>'
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{body}{types}</ANNOTATION_DOCUMENT>"


CONVERSATION = eaf(
    ("ref@A", "", "timed", [("a1", "talk.001", (0, 2)), ("a2", "talk.002", (2, 4))]),
    ("tx@A", "ref@A", "linked", [("a3", "Sijui.", "a1"), ("a4", "Njoo hapa.", "a2")]),
    ("word@A", "tx@A", "parts", [("a5", "Njoo", "a4"), ("a6", "hapa", "a4")]),
    ("ft@A", "ref@A", "linked", [("a7", "Come here.", "a2")]),
    ("notes@A", "ref@A", "linked", [("a8", "She laughs.", "a1")]),
    ("tx@B", "", "timed", [("a9", "Nakuja.", (4, 6))]),
    ("ft@B", "tx@B", "linked", [("a10", "I am coming.", "a9")]),
)
SAID = ("Speech", "", "timed", [("a1", "Sijui.", (0, 2)), ("a2", "Njoo hapa.", (2, 4))])


def test_elan_pairs_each_speakers_tier_with_its_translation(tmp_path):
    pairs = [("Njoo hapa.", "Come here."), ("Nakuja.", "I am coming.")]
    for content in saved_again(CONVERSATION):
        assert read(tmp_path, {"a.eaf": content}) == pairs
    assert read(tmp_path, {"a.eaf": CONVERSATION}, ["ft", "tx"]) == [pair[::-1] for pair in pairs]
    assert read(tmp_path, {"a.eaf": CONVERSATION}, ["tx@B", "ft@B"]) == pairs[1:]
    unlinked = eaf(SAID, ("Translation", "", "timed", [("a3", "Come here.", (2, 4))]))
    assert read(tmp_path, {"a.eaf": unlinked}) == pairs[:1]


ENTITY = '<!DOCTYPE a [<!ENTITY b "c">]>'


@pytest.mark.parametrize(
    ("files", "columns", "message"),
    [
        ({"a.po": PO}, ["en", "ha"], "has the columns en,sw_KE"),
        ({"a.po": PO.replace('mmoja"', "mmoja")}, None, "line 20: a closing double quote"),
        ({"a.po": PO + "Close,Funga\n"}, None, "not a sound PO.*line 28"),
        ({"a.po": '#, fuzzy\nmsgid "a"\nmsgstr "b"\n'}, None, "no pair.*marked fuzzy"),
        ({"a.xlf": XLIFF_2}, ["en", "ha"], "Set `columns` to en,sw"),
        ({"a.xlf": XLIFF_1[:-20]}, None, "not valid XML"),
        ({"a.xlf": ENTITY + XLIFF_1}, None, "entities are never expanded"),
        ({"a.eaf": ENTITY + CONVERSATION}, None, "entities are never expanded"),
        ({"a.eaf": eaf(SAID, ("Phonetic", "Speech", "linked", [("a3", "sidʒui", "a1")]))}, None, "Speech, Phonetic"),
        ({"a.eaf": CONVERSATION}, ["word", "ft"], "'word@A' is neither linked"),
        ({"a.eaf": CONVERSATION}, ["tx", "english"], "no tier 'english'.*ref@A, tx@A"),
        ({"a.srt": srt(*ENGLISH)}, None, "subtitles in one language"),
        ({"a.srt": srt(*ENGLISH), "b.txt": "Karibu.\n"}, None, "same format"),
        ({"a.srt": srt(*ENGLISH), "b.srt": srt(*SWAHILI[1:], delay=2)}, None, "3 cues .* has 2.*Synchronise"),
        ({"a.srt": srt(*ENGLISH), "b.srt": srt(*SWAHILI).replace("04,000", "04")}, None, "3 cues, but 2 lines of"),
        ({"a.sfm": USFM}, None, "USFM in one language"),
        ({"a.sfm": USFM, "b.sfm": "\\id GEN\n\\c 1\n\\v 1 Mvua.\n"}, None, "MRK, LUK and .* has GEN"),
        (
            {"a.sfm": USFM, "b.sfm": USFM.replace("\\f*", "").replace("\\q1", "").replace("\\s1", "")},
            None,
            "line 8: .*never closed",
        ),
        ({"a.sfm": USFM, "b.sfm": USFM.replace("\\c 2\n", "")}, None, "line 17: MRK 1:1 comes twice"),
        ({"a.sfm": USFM, "b.sfm": USFM.replace("\\v 1 Day", "\\v 1Day")}, None, "line 21: '1Day' is not"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_be_misread_is_refused_with_its_cause(tmp_path, files, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files, columns)
