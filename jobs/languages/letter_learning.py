"""Learning from a language's own text which punctuation marks and symbols it spells with, and how it marks words.

Unicode cannot say that `+` is a vowel of Wixarika, and CLDR lacks most such languages. But a letter stands where
punctuation does not: inside words, or at their edges without a partner.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from lrmt.jobs.languages.codes import is_english, shortest_code, two_letter_code
from lrmt.jobs.languages.normalising import LanguageNormaliser, word_set
from lrmt.jobs.languages.word_characters import (
    APOSTROPHE,
    APOSTROPHE_LETTERS,
    IDEOGRAPHIC_SET,
    TYPED_CLICKS,
    UNSPACED_SET,
    WORD_SET,
    compile_pattern,
    plain_apostrophes,
    tidy,
)

# Full stops, commas, hyphens, brackets, quotation marks and each script's own punctuation are never learned, because
# abbreviations, compounds and missing spaces put them inside words in every language.
_CANDIDATE = rf"[[\p{{Sm}}\p{{Sk}}!?:;/\\#@&*_%$·°‡‖]--[<>\p{{Emoji_Modifier}}{WORD_SET}]]"
# Anything can stand between two letters of a script without spaces, and Ethiopic's word space is typed as a colon.
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED_SET}\p{{Tibetan}}\p{{Ethiopic}}]]"
_MORE = rf"[{_CANDIDATE}']{{0,2}}"
_ANY_CANDIDATE = compile_pattern(_CANDIDATE)
_ADDRESS = compile_pattern(r"://|www\.|@[\w-]+\.\w")
# Each of these finds a candidate in a place where a letter is likelier than punctuation. A capital after it means a
# missing space. A slash joins two words, the signs that are left out before a word mark it up, and a bar after a word
# is a typed danda.
_INSIDE = compile_pattern(rf"(?<={_LETTER}{_MORE})[{_CANDIDATE}--[/\\]](?={_MORE}[{_LETTER}--\p{{Lu}}])")
_BEFORE = compile_pattern(rf"(?<!{WORD_SET}\S{{0,2}})[{_CANDIDATE}--[*_@$~°·:;\\]](?={_MORE}{_LETTER})")
_AFTER = compile_pattern(rf"(?<=\p{{Ll}}\p{{M}}{{0,4}})[{_CANDIDATE}&&\p{{S}}--[|$°~]](?!{WORD_SET})")
# Ordinary text has these too, as in `he said: no` and `and/or`, so they are weak evidence. The word at the start of a
# line may be a speaker's name, and a sign that also starts the word is markup.
_WEAK_EVIDENCE = compile_pattern(
    rf"(?<!\S)(?!^\p{{Lu}}|[*~])\S*\p{{Ll}}\p{{M}}{{0,4}}(?P<sign>[:@#*~])(?=[,.]| '?\p{{Ll}})"
    rf"|(?<!\S)\S*{_LETTER}(?P<sign>/)(?=[{_LETTER}--\p{{Lu}}])"
)
_MAY_BE_WEAK_EVIDENCE = compile_pattern(r"[:@#*~/]")
_MARKED_UP = compile_pattern(r"(?<!\S)([*~])[^*~]+\1")
_TYPED_PALATAL_CLICK = compile_pattern(r"#\p{L}")

# Ordinary text never has these before a word or, but for the last three, inside one. So one word is evidence enough.
_TELLING_INSIDE = "+|=^≠"
_TELLING_BEFORE = _TELLING_INSIDE + "!?/"
# Names, hashtags and computer terms hold these, so it takes more words to show that one is a letter.
_COMMON_IN_NAMES = "#@&*_%$"
_MIN_WORDS_IF_COMMON = 3
_MIN_SHARE_OF_WORDS = 0.002
_MIN_SHARE_OF_WORDS_IF_COMMON = 0.02
_MIN_SHARE_OF_WORDS_IF_WEAK = 0.01  # News and Wikipedia have about a tenth of this.
_MIN_SHARE_OF_OCCURRENCES = 0.25
_MIN_SHARE_OF_WORDS_FOR_APOSTROPHE = 0.001
_MAX_WORDS_FOR_ONE_APOSTROPHE = 50  # In a longer text, a single unpaired one is likelier a slip than a letter.
_MIN_UNPAIRED_FOR_EACH_QUOTATION = 0.25
_MIN_SHARE_OF_APOSTROPHES = 0.1
# A click starts a syllable, so this mark after a word is an exclamation even where it is a letter.
_CLICK = "!"

_DOTLESS_I_LANGUAGES = ("az", "tr")  # These are the ones in Unicode's SpecialCasing.txt. Others show it in their text.
_MIN_DOTLESS_SHARE = 0.1
_PASHTO_LETTERS = "ټځڅډړږښڼۍ"

_UNSPACED_RUN = compile_pattern(rf"{UNSPACED_SET}[{UNSPACED_SET}\u200c\u200d]*")
_IDEOGRAPH = compile_pattern(IDEOGRAPHIC_SET)
# Words of Thai or Khmer average about four letters besides their marks, and an ideograph is worth two.
_MAX_MEAN_WORD_LETTERS = 6


def learn_normaliser(
    texts: Iterable[str], language: str | None = None, letters: str | None = None
) -> LanguageNormaliser:
    """Returns the normaliser that suits these transcripts. `letters`, if given, takes the place of the learned ones."""
    lines = [tidy(text) for text in texts]
    joined = "\n".join(lines)
    never_first = never_last = ""
    if letters is not None:
        chosen = _further_letters(letters)
    else:
        chosen = _symbol_letters(lines)
        # Another writer, or another system, may type the clicks that this text has proper letters for.
        chosen |= {typed[0] for click, typed in TYPED_CLICKS.items() if click in joined}
        # Among other clicks, even a rare `#` is one too, and no hashtag.
        if chosen & {"|", _CLICK} and _TYPED_PALATAL_CLICK.search(joined):
            chosen.add("#")
        starts_words, ends_words = _apostrophe_edges(lines, "".join(chosen))
        if starts_words or ends_words:
            chosen.add(APOSTROPHE)
            never_first = "" if starts_words else APOSTROPHE
            never_last = "" if ends_words else APOSTROPHE
    if _CLICK in chosen:
        never_last = _CLICK + never_last
    return LanguageNormaliser(
        letters="".join(sorted(chosen)),
        never_first=never_first,
        never_last=never_last,
        dotless_i=_has_dotless_i(joined, language),
        splits_unspaced=_leaves_words_unmarked(joined),
        apostrophe=_usual_apostrophe(joined),
        two_yehs=any(letter in joined for letter in _PASHTO_LETTERS),
    )


def _further_letters(given: str) -> set[str]:
    """Returns the characters of a user's setting that are not letters already. Any apostrophe stands for them all."""
    letters = {APOSTROPHE if each in APOSTROPHE_LETTERS else each for each in plain_apostrophes(given)}
    return {each for each in letters if each.isprintable() and not each.isspace() and not each.isalnum()}


def _symbol_letters(lines: Sequence[str]) -> set[str]:
    """Returns the marks and symbols, other than the apostrophe, that enough of the words are spelt with."""
    words = Counter(word for line in lines for word in (line.lower() if line.isupper() else line).split())
    occurrences = Counter[str]()
    uses_as_letter = Counter[str]()
    spelt_with = defaultdict[str, set[str]](set)
    telling = set[str]()
    for word, count in words.items():
        candidates = _ANY_CANDIDATE.findall(word)
        if not candidates or _ADDRESS.search(word):
            continue
        inside, before, after = (pattern.findall(word) for pattern in (_INSIDE, _BEFORE, _AFTER))
        for character in candidates:
            occurrences[character] += count
        for character in inside + before + after:
            uses_as_letter[character] += count
            spelt_with[character].add(word)
        telling |= set(inside) & set(_TELLING_INSIDE) | set(before) & set(_TELLING_BEFORE)

    letters = set()
    for character, uses in uses_as_letter.items():
        if character in _COMMON_IN_NAMES:
            min_words, min_share = _MIN_WORDS_IF_COMMON, _MIN_SHARE_OF_WORDS_IF_COMMON
        else:
            min_words, min_share = 1 if character in telling else 2, _MIN_SHARE_OF_WORDS
        is_frequent = len(spelt_with[character]) >= min_words and uses >= min_share * words.total()
        if is_frequent and uses >= _MIN_SHARE_OF_OCCURRENCES * occurrences[character]:
            letters.add(character)

    for character, weak_uses in _weak_uses(lines).items():
        uses = uses_as_letter[character] + weak_uses.total()
        enough = max(_MIN_SHARE_OF_WORDS_IF_WEAK * words.total(), _MIN_SHARE_OF_OCCURRENCES * occurrences[character])
        if len(weak_uses) >= _MIN_WORDS_IF_COMMON and uses >= enough:
            letters.add(character)
    return letters


def _weak_uses(lines: Sequence[str]) -> dict[str, Counter[str]]:
    """Counts, for each sign, the words that have it where either a letter or punctuation could stand."""
    uses = defaultdict[str, Counter[str]](Counter)
    for line in filter(_MAY_BE_WEAK_EVIDENCE.search, lines):
        for found in _WEAK_EVIDENCE.finditer(_MARKED_UP.sub(" ", line.lower() if line.isupper() else line)):
            if not _ADDRESS.search(found[0]):
                uses[found["sign"]][found[0]] += 1
    return uses


def _apostrophe_edges(lines: Sequence[str], symbol_letters: str) -> tuple[bool, bool]:
    """Tells whether the apostrophe is a letter at the start of words, and whether it is one at their end.

    Quotation marks come in pairs, so the evidence is the apostrophes that have no partner in their line.
    """
    letter = word_set(symbol_letters.replace(_CLICK, ""))
    at_an_edge = compile_pattern(
        rf"(?<!{letter})(?:(?P<opens>')|(?P<starts>[{APOSTROPHE_LETTERS}]))(?={letter})"
        rf"|(?<={letter})(?:(?P<possessive>(?<=s)')|(?P<closes>')|(?P<ends>[{APOSTROPHE_LETTERS}]))(?!{letter})"
        rf"|(?<=[\p{{Terminal_Punctuation}}…])(?P<after_punctuation>')(?!{letter})"
    )
    unpaired = Counter[str | None]()
    quotations = 0
    for line in lines:
        still_open = 0
        for found in at_an_edge.finditer(line):
            if found.lastgroup == "opens":
                still_open += 1
            elif still_open and found[0] == APOSTROPHE:
                still_open -= 1
                quotations += 1
            else:
                unpaired[found.lastgroup] += 1
        unpaired["opens"] += still_open

    # A quotation that runs over several lines closes after punctuation, where no letter stands. The possessive of
    # English plurals is no evidence, since a language that ends words in an apostrophe does so after other letters too.
    at_start = unpaired["starts"] + max(0, unpaired["opens"] - unpaired["after_punctuation"])
    at_end = unpaired["ends"] + unpaired["closes"]
    words = sum(len(line.split()) for line in lines)
    least = 1 if words <= _MAX_WORDS_FOR_ONE_APOSTROPHE else 2
    enough = max(least, _MIN_SHARE_OF_WORDS_FOR_APOSTROPHE * words, _MIN_UNPAIRED_FOR_EACH_QUOTATION * quotations)
    return at_start >= enough, at_end >= enough


def _usual_apostrophe(text: str) -> str:
    """Returns the letter that the text has for its apostrophe, such as the okina, or `'` if it hardly has one."""
    commonest = max(APOSTROPHE_LETTERS, key=text.count)
    if text.count(commonest) > _MIN_SHARE_OF_APOSTROPHES * text.count(APOSTROPHE):
        return commonest.lower()
    return APOSTROPHE


def _has_dotless_i(text: str, language: str | None) -> bool:
    if language and two_letter_code(shortest_code(language)) in _DOTLESS_I_LANGUAGES:
        return True
    if language and is_english(shortest_code(language)):
        return False
    return text.count("ı") + text.count("İ") > _MIN_DOTLESS_SHARE * text.count("i")


def _leaves_words_unmarked(text: str) -> bool:
    """Tells whether the text is mostly in a script without spaces, in stretches that are too long to be words."""
    runs = _UNSPACED_RUN.findall(text)
    unspaced = "".join(runs)
    if 2 * len(unspaced) < sum(map(str.isalpha, text)):
        return False
    letters = sum(map(str.isalpha, unspaced)) + len(_IDEOGRAPH.findall(unspaced))
    return letters > _MAX_MEAN_WORD_LETTERS * len(runs)
