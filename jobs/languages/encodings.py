"""Double encodings: different sequences of characters that show the same text, and that NFC does not make equal.

Most of the sequences come from DoNotEmit.txt in the Unicode Character Database, which no Python library carries. Those
of scripts that are no longer in daily use are left out. The rest are common slips on each script's keyboards.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import combinations, product
from operator import add

# Each entry is what is typed, an equals sign, and the form that Unicode prefers, in hexadecimal code points.
_BY_SCRIPT = {
    "Devanagari": """
        905+946=904 905+93E=906 930+94D+907=908 909+941=90A 90F+945=90D 90F+946=90E 90F+947=910 905+949=911 906+945=911
        905+94A=912 906+946=912 905+94B=913 906+947=913 905+94C=914 906+948=914 905+945=972 905+93A=973 905+93B=974
        906+93A=974 905+94F=975 905+956=976 905+957=977
        93E+945=949 93E+946=94A 93E+947=94B 93E+948=94C 947+93E=94B 948+93E=94C 945+902=901
    """,
    "Bengali": "985+9BE=986 98B+9C3=9E0 98C+9E2=9E1 9A4+9CD+200D=9CE",
    "Gurmukhi": """
        A05+A3E=A06 A72+A3F=A07 A72+A40=A08 A73+A41=A09 A73+A42=A0A A72+A47=A0F A05+A48=A10 A73+A4B=A13 A05+A4C=A14
    """,
    "Gujarati": """
        A85+ABE=A86 A85+AC5=A8D A85+AC7=A8F A85+AC8=A90 A85+AC9=A91 A85+ACB=A93 A85+ACC=A94 AC5+ABE=AC9
        A86+AC7=A93 A86+AC8=A94 ABE+AC7=ACB ABE+AC8=ACC
    """,
    "Odia": "B05+B3E=B06 B0F+B57=B10 B13+B57=B14",
    "Tamil": "B85+BC2=B86 BB8+BCD+BB0+BC0=BB6+BCD+BB0+BC0",
    "Telugu": "C12+C55=C13 C12+C4C=C14 C3F+C55=C40 C46+C55=C47 C4A+C55=C4B",
    "Kannada": "C89+CBE=C8A C92+CCC=C94 C8B+CBE=CE0",
    "Malayalam": """
        D07+D57=D08 D09+D57=D0A D0E+D46=D10 D12+D3E=D13 D12+D57=D14 D46+D46=D48
        D23+D4D+200D=D7A D28+D4D+200D=D7B D30+D4D+200D=D7C D32+D4D+200D=D7D D33+D4D+200D=D7E D15+D4D+200D=D7F
        D7B+D4D+D31=D28+D4D+D31
    """,
    "Sinhala": """
        D85+DCF=D86 D85+DD0=D87 D85+DD1=D88 D8B+DDF=D8C D8D+DD8=D8E D8F+DDF=D90 D91+DCA=D92 D91+DD9=D93 D94+DDF=D96
        DD9+DD9=DDB
    """,
    "Thai": "E40+E40=E41 E4D+E32=E33",
    "Lao": "EC0+EC0=EC1 ECD+EB2=EB3 EAB+E99=EDC EAB+EA1=EDD",
    "Tibetan": "F00=F68+F7C+F7E F77=FB2+F71+F80 F79=FB3+F71+F80 F7A+F7A=F7B F7C+F7C=F7D",
    "Myanmar": "101E+103C=1029 1005+103B=1008 102F+102D=102D+102F 1030+102D=102D+1030 1036+102F=102F+1036",
    "Khmer": "17A3=17A2 17A4=17A2+17B6 17C1+17B8=17BE 17C1+17B6=17C4",
    "Arabic": "649+654=626 6CC+654=626 673=627+65F 675=674+627 676=674+648 677=674+6C7 678=674+649",
    "Latin": "140=6C+B7 13F=4C+B7 149=2019+6E 6C+334=26B 4C+334=2C62 64+322=256 72+322=27D 74+322=288",
}
# Ligatures and the positional forms of Arabic letters, which text copied from a PDF has in place of the letters.
_PRESENTATION_FORMS = (range(0xFB00, 0xFDF0), range(0xFE70, 0xFF00))

# For Thai and then Lao: the tone marks, the vowel signs that must come before them, the ring of AM, AA, and AM.
_TONE_MARKS_AND_VOWELS = (
    ("\u0e48\u0e49\u0e4a\u0e4b", "\u0e31\u0e34\u0e35\u0e36\u0e37", "\u0e4d", "\u0e32", "\u0e33"),
    ("\u0ec8\u0ec9\u0eca\u0ecb", "\u0eb1\u0eb4\u0eb5\u0eb6\u0eb7\u0ebb\u0ebc\u0ecd", "\u0ecd", "\u0eb2", "\u0eb3"),
)

# A Khmer syllable looks the same in whatever order its marks are typed. The proper order is: subscript consonants, with
# RO last; a register shifter; a vowel sign; and other signs. A subscript is COENG followed by the consonant.
_COENG = "\u17d2"
_SUBSCRIPT_RO = _COENG + "\u179a"
_KHMER_MARKS_IN_ORDER = (
    [_COENG + chr(code) for code in range(0x1780, 0x17A3) if _COENG + chr(code) != _SUBSCRIPT_RO],
    [_SUBSCRIPT_RO],
    list("\u17c9\u17ca"),
    list(map(chr, range(0x17B6, 0x17C6))),
    list("\u17c6\u17cb\u17cd\u17ce\u17cf\u17d0\u17d1"),
    list("\u17c7\u17c8"),
)


def unify_encodings(text: str) -> str:
    """Returns the text in NFC, with each script's double encodings in one form.

    It needs no language. Case, punctuation and apostrophes stay, and so does any joiner that is not part of such an
    encoding. Call it before removing joiners, since Malayalam's older chillu letters end in one.
    """
    text = unicodedata.normalize("NFC", text)
    while not text.isascii():  # One change can make another possible, as when a vowel letter was typed in three parts.
        signs = forms_by_sign().keys() & {*text, *map(add, text, text[1:])}
        unified = replace_other_forms(text, signs)
        if unified == text:
            break
        text = unified
    return text


def replace_other_forms(text: str, signs: Iterable[str]) -> str:
    """Makes one round of `unify_encodings` on NFC text, given those keys of `forms_by_sign` that the text has."""
    for sign in sorted(signs):
        for typed, preferred in forms_by_sign()[sign].items():
            text = text.replace(typed, preferred)
    return unicodedata.normalize("NFC", text)


@cache
def forms_by_sign() -> dict[str, dict[str, str]]:
    """Returns the preferred forms, grouped by a sign: one or two of the typed characters, quick to look for."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for typed, preferred in _preferred_forms().items():
        # Subscripts are everywhere in Khmer, so the sign of one that is out of place is what stands before it.
        sign = typed[-3:-1] if typed[:-1].endswith(_COENG) else typed[-2:]
        groups[sign][typed] = preferred
    return dict(groups)


def _preferred_forms() -> dict[str, str]:
    """Returns the preferred form of every sequence that has one."""
    forms = {}
    for entry in " ".join(_BY_SCRIPT.values()).split():
        typed, preferred = ("".join(chr(int(code, 16)) for code in side.split("+")) for side in entry.split("="))
        forms[typed] = preferred
    for tones, vowels, ring, aa, am in _TONE_MARKS_AND_VOWELS:
        forms |= {tone + vowel: vowel + tone for tone, vowel in product(tones, vowels)}
        for tone in tones:
            forms[ring + tone + aa] = tone + am
            forms[am + tone] = tone + am
    for earlier, later in combinations(_KHMER_MARKS_IN_ORDER, 2):
        forms |= {second + first: first + second for first, second in product(earlier, later)}
    for block in _PRESENTATION_FORMS:
        for form in filter(str.isalpha, map(chr, block)):
            letters = unicodedata.normalize("NFKC", form).lstrip()  # A vowel mark's isolated form begins with a space.
            if letters != form:
                forms[form] = letters
    return forms
