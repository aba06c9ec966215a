"""Where sentences end, with nothing learned and after learning from a corpus. The sentences are model-written."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrmt.jobs.languages.long_text import cut_anywhere
from lrmt.jobs.languages.sentence_learning import learn_sentence_rules
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED, SentenceRules, load_sentence_rules, save_sentence_rules
from lrmt.jobs.languages.sentence_splitting import split_sentences

# A ¦ stands wherever a sentence ends.
IN_ANY_RUN = {
    "ethiopic": "ውሃው ቀዝቃዛ ነው።¦ እናቴ ገበያ ሄደች፡፡¦ወንድሜ ተኛ::¦ መቼ መጣህ፧¦ ትናንት መጣሁ።",
    "ethiopic word spaces": "እናቴ፡ገበያ፡ሄደች፡፡¦ ወንድሜ፡ተኛ።",
    "ethiopic abbreviations": "ዶ. አበበ በ1998 ዓ.ም. 12 ኪ.ግ ገዛ።",
    "ethiopic quoted question": 'አባቴ "የት ነበርክ?" ሲል ጠየቀኝ።¦ እኔም "ቤት ነበርኩ።" አልኩት።',
    "khmer": "ខ្ញុំទៅផ្សារ។¦ម្តាយខ្ញុំទិញត្រី សាច់ ។ល។ នៅទីនោះ ។¦ អ្នកទៅណា?¦ខ្ញុំទៅផ្ទះ៕",
    "tibetan": "ང་ཁྲོམ་ལ་ཕྱིན་པ་ཡིན།¦ ཁོ་ནང་ལ་འདུག¦ ཆར་པ་བབས་ན། ང་མི་འགྲོ། །¦ཡོང་གི་ཡིན། ཞེས་བཤད།",
    "armenian": "Ես գնացի շուկա։¦ Ժամը 10:30 էր:¦ Մայրս ասաց. «Արի տուն»:¦ Ես եկա:",
    "danda": "माँ बाज़ार गई।¦ मैं घर पर था |¦ भाई सो गया||¦ रात हो गई॥",
    "bengali": "আমি ভাত খাই৷¦ সে বাড়ি যায়।",
    "devanagari abbreviations": "कल पं. जोशी और के. आर. वर्मा आए थे।¦ वे खुश थे.¦ हम भी खुश थे।",
    "devanagari with periods": "डॉ. पाटील घरी आले.¦ ते आनंदी आहेत.",
    "one-syllable verbs": "આ ઘર મોટું છે.¦ તે નવું છે.",
    "burmese": "သူ စျေးသွားပြီး၊ ငါးဝယ်သည်။¦ ကျွန်တော် အိမ်မှာ နေသည်။",
    "thai abbreviations": "ดร. สมชาย เกิดเมื่อ ค.ศ. 1970 ที่ จ. น่าน",
    "lao": "ຂ້ອຍໄປຕະຫຼາດ.¦ ແມ່ຢູ່ເຮືອນ.",
    "arabic": "وصل د. أحمد أمس.¦ هل رأيته؟¦ نعم.\u200f¦ رأيته.",
    "urdu": "وہ گھر گیا۔¦ میں آیا۔",
    "chinese": "今天很冷。¦“你去哪里？”他问。¦我回家！¦价格是３．５元。",
    "japanese": "彼は「もう帰ります。」と言ってから、駅まで一人で歩いて行きました。¦雨でした。",
    "georgian, which has no capitals": "დღეს ცივა.¦ სად ხარ?¦ სახლში ვარ.",
    "greek": "Πού είσαι;¦ Είμαι στο σπίτι.",
    "clicks": "Tita ge ra mû.¦ ǁÎb ge ra ǃgû.¦ !Gâise ǂhôa re!¦ ǂKhîb ge !Nami !oa ra ī.",
    "apostrophes that are letters": "Mun gan su.¦ 'Ya'yansa sun zo.¦ ’Yar ta tafi.¦ ʻO wai ʻoe?",
    "inside a quotation": 'Bàbá ní "Mo ti dé.¦ Ẹ wá jẹun.¦ Ó ti tó."¦ A sì lọ.',
    "a lower-case start": "Wọ́n ti lọ sílé.¦ ó sì dára.",
    "all in lower case": "wo ho te sɛn?¦ me ho yɛ.¦ mehuu no.¦ ɔbae",
    "titles": "Dkt. Mushi na Bi. Neema walimwona Prof. J. Kimaro.¦ Walifurahi.",
    "numbers and addresses": "1. Pay 3.50 at shop.example.org by 2019.¦ Ask for No. 9 (!) or see p. 12, etc. and go.",
    "a missing space": "They all came.¦Nobody left.",
    "spaced marks": "« Tu viens ? »¦ Oui . . .¦ Bien !¦ Merci.[2]¦ Au revoir. 🙂",
    "reported speech": '"Why?" she asked.¦ "Well... because," he said.',
}


def assert_cut_as_shown(text, language, rules=NOTHING_LEARNED):
    assert split_sentences(text.replace("¦", ""), language, rules) == [each.strip() for each in text.split("¦")]


@pytest.mark.parametrize("language", ["twi_Latn", "eng_Latn", "amh_Ethi"])
@pytest.mark.parametrize("name", IN_ANY_RUN)
def test_sentences_end_rightly_with_nothing_learned_whatever_the_runs_language(name, language):
    assert_cut_as_shown(IN_ANY_RUN[name], language)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("eng_Latn", "She left the U.S.¦ The U.S. Army stayed.¦ Oh.¦ It was Ghana vs. Togo."),
        ("deu_Latn", "Er kam am 3. Oktober.¦ Es gab Brot bzw. Kuchen."),
        ("rus_Cyrl", "Он живёт на ул. Ленина.¦ Мы там были."),
    ],
)
def test_a_language_that_the_library_knows_gets_its_abbreviations(language, text):
    assert_cut_as_shown(text, language)


def test_thai_is_cut_at_the_spaces_between_phrases():
    phrase = "เด็ก ๆ ไปโรงเรียนตอน 8 โมงเช้าทุกวันและกลับบ้านตอนเย็น"
    parts = split_sentences(" ".join([phrase] * 20), "twi_Latn")
    assert " ".join(parts) == " ".join([phrase] * 20)
    assert all(100 < len(part) <= 200 and part.endswith("เย็น") for part in parts)


def test_lao_is_cut_at_spaces_only_where_it_lacks_its_full_stops():
    text = " ".join(["ຂ້ອຍໄປຕະຫຼາດກັບແມ່ທຸກມື້"] * 12)
    assert split_sentences(text + ".", "lao_Laoo") == [text + "."]
    assert [len(part.split()) for part in split_sentences(text, "lao_Laoo")] == [6, 6]


def test_long_text_without_ends_is_cut_at_commas():
    clause = "we walked along the river to the old mill and back again,"
    parts = split_sentences(" ".join([clause] * 30), "eng_Latn")
    assert " ".join(parts) == " ".join([clause] * 30)
    assert all(200 < len(part) <= 600 and part.endswith(",") for part in parts)


def test_a_word_is_cut_only_when_it_must_be_and_its_letters_keep_their_marks():
    assert split_sentences("กิน" * 100, "tha_Thai") == ["กิน" * 100]
    assert cut_anywhere("ẹ̀" * 4, 5) == ["ẹ̀" * 2] * 2
    assert cut_anywhere("ཀ་ཁ་ག་ང་", 5) == ["ཀ་ཁ་", "ག་ང་"]


_TRICKY = st.text(st.sampled_from(list(" .?!:;|,…\"'”«()[]\u200b\u0301aAb1ǃ፡።ነ།ག་។ល।कกա。」と")) | st.characters())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(_TRICKY, st.integers(1, 9))
def test_no_text_is_ever_dropped(text, longest):
    rules = SentenceRules(full_stops=("|", "]"), letters=("?",), lower_case_starts=True)
    pieces = cut_anywhere(text.strip(), longest)
    assert max(map(len, pieces), default=0) <= longest
    for parts in (split_sentences(text, "eng"), split_sentences(text, "twi", rules), pieces):
        assert "".join("".join(parts).split()) == "".join(text.split())


def rows(*patterns):
    """Returns a corpus in which each pattern is filled with twelve pairs of words."""
    pairs = list(itertools.product(["Juma", "Neema", "Baraka", "Zawadi"], ["sokoni", "shuleni", "nyumbani"]))
    return [pattern.format(*pair) for pattern in patterns for pair in pairs]


PLAIN = rows(*(f"{{}} {verb} {{}}." for verb in ["yuko", "alienda", "alifika", "anakaa", "atalala", "alibaki"]))


@pytest.mark.parametrize(
    ("corpus", "learned", "text"),
    [
        (PLAIN + rows("Kwa Dkt. Ali na Opan. {} {}."), {"abbreviations": ("Opan.",)}, "Opan. Ali yuko.¦ Anakula."),
        (PLAIN + rows("{} yuko {} na Li."), {"final_words": ("Li",)}, "Tulimwona Li.¦ Alikuwa nyumbani."),
        (PLAIN + rows("{} ni wa 18. Karne {}."), {"abbreviations": ("#.",)}, "Ni wa 5. Karne ya 1990.¦ Anakula."),
        (rows("{} yuko {} /"), {"full_stops": ("/",)}, "Ali yuko /¦ Anakula /"),
        (rows("{} ma?a ti? ku {}."), {"letters": ("?",)}, "Ali ti? Juma ku.¦ Ma?a."),
        (PLAIN + rows("kwa {} {}."), {"lower_case_starts": True}, "Ali yuko wapi?¦ yuko Dar.¦ anakula."),
        (rows("{} {} กินข้าว."), {}, "ฉันกินข้าว.¦ เขานอน."),
    ],
)
def test_a_corpus_teaches_its_own_habits(corpus, learned, text):
    rules = learn_sentence_rules(corpus, "swh_Latn")
    assert rules == SentenceRules(**{"full_stops": (".",)} | learned)
    assert_cut_as_shown(text, "swh_Latn", rules)
    assert len(split_sentences(text.replace("¦", ""), "swh_Latn")) != len(text.split("¦"))


@pytest.mark.parametrize(
    "corpus",
    [
        pytest.param(
            rows(
                "{} yuko {}. Hataki kuondoka.",
                "Kumekucha sasa. {} yuko {}.",
                "{} yuko {} sasa.",
                "{} {} kuondoka. Sawa kuondoka.",
            ),
            id="two sentences in each row",
        ),
        pytest.param(PLAIN + rows("Ndiyo. {} yuko {}.", "Ndiyo, {} ni {}.", "{} ndiye, Ndiyo {}."), id="an answer"),
        pytest.param(PLAIN + ["Siri. Ali yuko.", "Siri. Juma yuko."] * 9, id="a word of only two rows"),
        pytest.param(PLAIN + rows("{} m+k+ {} t+", "{} n+a {} k+"), id="a symbol that is a letter"),
        pytest.param(PLAIN + rows("{} !gâi kho!na {}!"), id="typed clicks"),
    ],
)
def test_nothing_is_learned_from_what_only_resembles_a_habit(corpus):
    assert learn_sentence_rules(corpus, "swh_Latn") == SentenceRules(full_stops=(".",))


def test_abbreviations_are_learned_from_rows_that_have_no_final_mark():
    corpus = [row.removesuffix(".") for row in PLAIN + rows("Opan. {} yuko {}.")]
    assert learn_sentence_rules(corpus, "swh_Latn") == SentenceRules(abbreviations=("Opan.",))


def test_rules_are_stored_by_language_and_handed_on(tmp_path):
    assert load_sentence_rules(tmp_path, "swh_Latn") == NOTHING_LEARNED
    earlier = SentenceRules(("/",), ("?",), ("Opan.",), ("Li",), True)
    save_sentence_rules({"swh_Latn": earlier}, tmp_path)
    assert load_sentence_rules(tmp_path, "eng_Latn") == NOTHING_LEARNED
    assert learn_sentence_rules([], "swh_Latn", load_sentence_rules(tmp_path, "swh_Latn")) == earlier


@pytest.mark.parametrize("rules", [NOTHING_LEARNED, SentenceRules(full_stops=("।", "።"))])
@pytest.mark.parametrize(
    "text",
    [
        "সে বাড়ি গেল.¦ আমি যাব না.¦ ভাত খাই.",
        "ਉਹ ਘਰ ਗਿਆ.¦ ਪਾਣੀ ਠੰਢਾ ਹੈ.¦ ਮੈਂ ਆਇਆ.",
        "ውሃው ቀዝቃዛ ነው.¦ ዶ. አበበ ሄደ.¦ ወንድሜ ተኛ.",
        "Ես գնացի շուկա.¦ Մայրս տանն էր.",
    ],
)
def test_a_paragraph_that_ends_in_a_period_uses_it_for_its_scripts_full_stop(text, rules):
    assert_cut_as_shown(text, "twi_Latn", rules)


@pytest.mark.parametrize(
    "text",
    [
        "সে বাড়ি গেল.¦ তুমি কোথায়?",
        "মো. করিম বাড়ি গেল.¦ আমি এলাম",
        "สมชายเกิดที่ จ. น่าน เวลา 8 น.",
        "माँ बाज़ार गई l¦ मैं घर पर थाl¦भाई सो गया ll¦ BBC ने बताया l",
        "माँ बाज़ार गई I¦ पं. जोशी घर पर थे I¦ तुम कहाँ थे?",
        "माँ बाज़ार गई।¦ मैं घर पर था I¦ भाई सो गया I",
        "সে বাড়ি গেল l¦ আমি এলাম l",
        "ਉਹ ਘਰ ਗਿਆ I¦ ਮੈਂ ਆਇਆ I",
        "यह भाग I में लिखा है।¦ उसने ५ l दूध लिया।",
        "उसने I-20 में I.P.L. देखकर I love you कहा",
        "وہ گھر گیا-¦ میں خط-کتابت کرتا ہوں -¦ بارش ہوئی-",
        "میرا بھائی - جو ڈاکٹر ہے - گھر گیا۔¦ میں آیا۔",
        "وصل أخي -وهو طبيب- أمس.",
    ],
)
def test_a_typed_full_stop_is_told_from_the_other_uses_of_its_character(text):
    assert_cut_as_shown(text, "twi_Latn")


def test_a_hyphen_is_learned_as_a_full_stop_although_it_also_joins_words():
    rules = learn_sentence_rules(rows("{} yuko-yuko {} pole-pole-"), "swh_Latn")
    assert rules == SentenceRules(full_stops=("-",))
    assert_cut_as_shown("Ali yuko-yuko-¦ Anakula pole-pole-", "swh_Latn", rules)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("bod_Tibt", "ཁྱོད་སུ་ཡིན་པས།¦ ང་བཀྲ་ཤིས་ཡིན།"),
        ("dzo_Tibt", "ང་ཁྲོམ་ཁར་འགྱོ་ནི།¦ ཁྱོད་ག་ཏེ་འགྱོཝ་ཨིན་ན།¦ ང་ཁྱིམ་ནང་ཡོད།"),
        ("twi_Latn", "ང་ཁྲོམ་ཁར་འགྱོ་ནི།¦ ང་ལྟོ་ཟ་ནི།"),
    ],
)
def test_a_final_particle_in_tibetan_script_ends_its_sentence(language, text):
    assert_cut_as_shown(text, language)


def test_a_connective_that_mostly_ends_rows_is_learned_to_end_sentences():
    verbs = ["འགྱོ", "ཟ", "འཐུང", "ལྷབ"]
    corpus = [f"ང་{verb}་ནི།" for verb in verbs] + [f"ཁོ་{verb}་ནས། ང་ཡོད།" for verb in verbs]
    rules = learn_sentence_rules(corpus, "tsj_Tibt")
    assert rules.final_words == ("ནི",)
    text = "ང་འགྱོ་ནི།¦ ཁོ་ཟ་ནས། ང་ཡོད།"
    assert_cut_as_shown(text, "tsj_Tibt", rules)
    assert len(split_sentences(text.replace("¦", ""), "tsj_Tibt")) == 1
