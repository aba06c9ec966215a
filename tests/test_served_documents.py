"""What the server makes of uploads and of flags, with a translator whose flags are known."""

import json
import threading

import pytest

from lrmt.api.serving import ServedModel, TranslationService
from lrmt.jobs.documents.flags import FLAG_WORDS
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED
from lrmt.jobs.recipes.directions import Direction
from tests.documents import shouting
from tests.test_office_documents import BODY, word_file
from tests.test_serving import serving

LANGUAGES = {"source": "en", "target": "de"}
UNSEEN, CUT_SHORT = FLAG_WORDS["unseen_words"], FLAG_WORDS["cut_short"]


def translate(lines):
    """Every line has unseen words. The one with a real fault is the most confident."""
    faulty = {"confidence": 0.9, "flags": ["unseen_words", "cut_short"]}
    return [
        line | (faulty if line["source"] == "Faulty" else {"flags": ["unseen_words"]})
        for line in shouting().with_sentences(lines)
    ]


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    model = ServedModel(translate, load_rules(tmp_path_factory.mktemp("no-rules"), "eng_Latn"), NOTHING_LEARNED, [])
    service = TranslationService({Direction("eng_Latn", "deu_Latn"): model})
    threading.Thread(target=service.batcher.run).start()
    try:
        with serving(service) as web:
            yield web
    finally:
        service.batcher.close()


def last_report(web, name, content):
    answer = web.post("/page/document", data=LANGUAGES, files={"file": (name, content)})
    return json.loads(answer.text.splitlines()[-1])


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
def test_unseen_words_do_not_hide_a_document_s_faults(web, name):
    report = last_report(web, name, "\n\n".join([*(f"Line {number}" for number in range(30)), "Faulty", "Faulty"]))
    assert report["flagged"] == 1
    assert [(line["source"], line["warnings"]) for line in report["lines"]] == [("Faulty", [CUT_SHORT])]


def test_unseen_words_are_mentioned_only_for_a_single_line(web):
    def warnings(text):
        return [line["warnings"] for line in web.post("/page/text", json=LANGUAGES | {"q": text}).json()]

    assert warnings("Hello\n") == [[UNSEEN], []]
    assert warnings("Hello\nFaulty") == [[], [CUT_SHORT]]


def test_a_small_upload_that_unpacks_to_much_is_refused(web):
    assert last_report(web, "small.docx", word_file(BODY))["name"] == "small.de.docx"
    report = last_report(web, "large.docx", word_file("<w:p/>" * (4 << 20)))
    assert report["error"].startswith("large.docx is over 24 MiB once unpacked")
