"""`serve --model`: LibreTranslate's API as its clients call it, on a real server with real models."""

import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from itertools import islice

import httpx
import pytest
import uvicorn

from lrmt.api.models import trained_model
from lrmt.api.serving import TranslationService, translation_service
from lrmt.api.serving_glossary import directions_for_glossary
from lrmt.api.serving_languages import ServedLanguages
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.directions import Direction
from lrmt.ui.web.listening import listen
from lrmt.ui.web.translation_server import create_app
from testbed import toy
from testbed.servers import free_port

TOKEN = "a long enough password"
FORWARD = {"source": "tw", "target": "en"}
SENTENCE = FORWARD | {"q": "dua owia sika"}


@pytest.fixture(scope="module")
def service(studied):
    with studied.in_its_home(), translation_service(["long", "short"]) as service:
        yield service


@contextmanager
def serving(service, token=None):
    with listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(service, token), log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        limits = httpx.Limits(max_keepalive_connections=0)
        try:
            with httpx.Client(base_url=address, trust_env=False, verify=False, timeout=60, limits=limits) as web:
                yield web
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def web(service):
    with serving(service) as web:
        yield web


class WatchedModel:
    """Passes batches on to the real model, but only while it is open, and records them."""

    def __init__(self, translate):
        self.translate = translate
        self.batches = []
        self.is_open = threading.Event()

    def __call__(self, lines):
        self.batches.append(list(lines))
        assert self.is_open.wait(60)
        if "fail" in lines:
            raise InputError("cannot read /secret/runs/long")
        return self.translate(lines)


@pytest.fixture
def model(service, monkeypatch):
    direction = Direction("twi_Latn", "eng_Latn")
    watched = WatchedModel(service.models[direction].translate)
    monkeypatch.setitem(service.models, direction, dataclasses.replace(service.models[direction], translate=watched))
    yield watched
    watched.is_open.set()


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


def upload(web, name, content, **fields):
    return web.post("/translate_file", data=FORWARD | fields, files={"file": (name, content)})


def test_it_answers_the_requests_of_real_clients(web):
    assert web.get("/languages").json() == [
        {"code": "tw", "name": "Twi", "targets": ["en"]},
        {"code": "en", "name": "English", "targets": ["tw"]},
    ]
    # Weblate sends JSON with a list, OmegaT a form, and deep-translator an address with no body.
    weblate = FORWARD | {"api_key": "", "q": ["dua owia sika", "", " kwan dua owia\r\n\r\ndua owia sika\n"]}
    assert web.post("/translate", json=weblate).json() == {
        "translatedText": ["tree sun money", "", " road tree sun\r\n\r\ntree sun money\n"]
    }
    multipart = {name: (None, value) for name, value in SENTENCE.items()}
    for how in ({"data": SENTENCE}, {"params": SENTENCE | {"api_key": "any"}}, {"files": multipart}):
        assert web.post("/translate", **how).json() == {"translatedText": "tree sun money"}
    as_curl_sends_it = "source=tw&target=en&q=ɔsram dua owia".encode()
    assert web.post("/translate", content=as_curl_sends_it).json() == {"translatedText": "moon tree sun"}
    assert web.post(
        "/translate", json={"q": "sun money road", "source": "auto", "target": "ak", "alternatives": 2}
    ).json() == {
        "translatedText": "owia sika kwan",
        "detectedLanguage": {"language": "en", "confidence": 50},
        "alternatives": [],
    }
    assert ".docx" in web.get("/frontend/settings").json()["supportedFilesFormat"]


def test_weblate_can_save_its_settings_and_gets_its_marks_back(web):
    check = {"api_key": "", "q": ["test"], "source": "en", "target": "de"}
    assert web.post("/translate", json=check).json() == {"translatedText": [""]}
    assert web.post("/translate", json=check | {"q": ["dog"]}).status_code == 400
    translation = web.post("/translate", json=FORWARD | {"q": "dua [X4X] owia sika {count}"}).json()["translatedText"]
    assert [translation.count(each) for each in ("[X4X]", "{count}", "tree")] == [1, 1, 1]


def test_html_and_files_come_back_in_their_format(web):
    pieces = ['<p class="a">dua owia sika</p><code>dua</code>', '<meta charset="latin1"><b>ɔsram dua owia</b>']
    assert web.post("/translate", json=FORWARD | {"q": pieces, "format": "html"}).json()["translatedText"] == [
        '<p class="a">tree sun money</p><code>dua</code>',
        '<meta charset="latin1"><b>moon tree sun</b>',
    ]
    subtitles = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n"
    download = web.get(upload(web, "../ɛ.SRT", subtitles.format("dua owia sika")).json()["translatedFileUrl"])
    assert download.text.strip() == subtitles.format("tree sun money").strip()
    assert download.headers["content-disposition"] == "attachment; filename*=UTF-8''%C9%9B.en.SRT"
    from_notepad = "ɔsram dua owia\r\n\r\ndua owia sika".encode("utf-16")
    address = upload(web, "notes.txt", from_notepad).json()["translatedFileUrl"]
    assert web.get(address).text == "moon tree sun\n\ntree sun money\n"


def test_bad_requests_are_explained_and_nothing_else_is_shown(web, studied):
    json_type = {"Content-Type": "application/json"}
    answers = [
        (400, "missing q", web.post("/translate", json=FORWARD)),
        (400, "q: give text", web.post("/translate", json=FORWARD | {"q": [["dua"]]})),
        (400, "5,000 characters", web.post("/translate", json=FORWARD | {"q": "a" * 5001})),
        (400, "has tw to en, en to tw", web.post("/translate", json=SENTENCE | {"target": "fr"})),
        (400, "format: give", web.post("/translate", json=SENTENCE | {"format": "pdf"})),
        (400, "Invalid JSON", web.post("/translate", content="[]", headers=json_type)),
        (400, "Invalid JSON", web.post("/translate", content='{"q": "\\ud800"}', headers=json_type)),
        (400, "UTF-8", web.post("/translate", content="q=%E9")),
        (413, "65,536 bytes", web.post("/translate", json=FORWARD | {"q": ["a" * 4000] * 20})),
        (411, "Content-Length", web.post("/translate", content=iter([b"{}"]))),
        (400, "missing file", web.post("/translate_file", data=FORWARD)),
        (400, "not supported", upload(web, "a.pdf", b"%PDF")),
        (400, "notes.txt, line 1: not valid", upload(web, "notes.txt", b"caf\xe9 au lait")),
        (400, "notes.docx", upload(web, "notes.docx", b"not a zip file")),
        (400, "500,000 characters", upload(web, "a.txt", "".join(f"{'dua ' * 250}{n}\n" for n in range(501)))),
        (413, "bytes at most", upload(web, "a.txt", b"a" * (11 << 20))),
        (404, "30 minutes", web.get("/download_file/guess")),
        *((404, "Not Found", web.get(path)) for path in ("/runs/long", "/api/runs", "/compare", "/openapi.json")),
    ]
    for status, words, answer in answers:
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    shown = web.get("/").text + "".join(answer.text for *_, answer in answers)
    for private in (studied.json("show", "long")["run"], str(studied.folder), "lrmt-serve-"):
        assert private not in shown


def test_without_a_token_other_sites_and_names_are_refused(web):
    for headers in ({"Origin": "https://example.org"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
        assert web.post("/translate", data=SENTENCE | {"api_key": "any"}, headers=headers).status_code == 403
    assert web.post("/translate", data=SENTENCE, headers={"Origin": str(web.base_url).rstrip("/")}).status_code == 200
    for path in ("/", "/languages", "/frontend/settings"):
        assert web.get(path, headers={"Host": "example.org"}).status_code == 400
    assert web.post("/translate", data=SENTENCE, headers={"Host": "example.org"}).status_code == 400


def test_the_token_is_a_password_or_an_api_key(service):
    with serving(service, TOKEN.encode()) as web:
        answers = [
            (200, web.get("/languages")),  # Weblate sends no key with this.
            (401, web.get("/")),
            (200, web.get("/", auth=("", TOKEN))),
            (200, web.post("/translate", json=SENTENCE | {"api_key": TOKEN})),
            (200, web.post("/translate", data=SENTENCE, params={"api_key": TOKEN})),
            (200, web.post("/translate", json=SENTENCE, auth=("", TOKEN))),
            (403, web.post("/translate", json=SENTENCE | {"api_key": "ɛ"})),
            (403, web.post("/translate", json=SENTENCE | {"api_key": 7})),
            (401, web.post("/translate", json=SENTENCE, auth=("", "wrong"))),
            (403, web.post("/translate", data=SENTENCE, auth=("", TOKEN), headers={"Origin": "https://example.org"})),
            (200, upload(web, "a.txt", "dua", api_key=TOKEN)),
            *((401, web.post(path)) for path in ("/translate", "/translate_file", "/page/text", "/page/document")),
        ]
    assert [answer.status_code for _, answer in answers] == [status for status, _ in answers]


def test_waiting_requests_share_a_batch_and_those_beyond_the_places_are_refused_at_once(web, service, model):
    sentences = [source for source, _ in toy.pairs(70, seed=1000)]
    with ThreadPoolExecutor(70) as pool:
        asked = {pool.submit(web.post, "/translate", json=FORWARD | {"q": each}): each for each in sentences}
        refused = [each.result() for each in islice(as_completed(asked), 6)]
        model.is_open.set()
    assert {(each.status_code, each.headers["Retry-After"]) for each in refused} == {(429, "5")}
    answered = {q: each.result().json()["translatedText"] for each, q in asked.items() if each.result().is_success}
    assert list(answered.values()) == [line["translation"] for line in model.translate(list(answered))]
    assert len(answered) == 64
    assert len(model.batches) <= 4
    assert web.post("/translate", json=SENTENCE).is_success


def test_a_failure_spoils_no_other_request_and_its_cause_is_only_logged(web, service, model, caplog):
    with ThreadPoolExecutor(3) as pool:
        pool.submit(web.post, "/translate", json=SENTENCE)
        wait_until(lambda: model.batches)
        bad, good = (pool.submit(web.post, "/translate", json=FORWARD | {"q": q}) for q in ("fail", "kwan dua owia"))
        wait_until(lambda: len(service.batcher._short) == 2)
        model.is_open.set()
    assert good.result().json() == {"translatedText": "road tree sun"}
    assert (bad.result().status_code, "secret" in bad.result().text, "secret" in caplog.text) == (500, False, True)


def test_a_sentence_waits_for_one_part_of_a_document_even_if_that_is_one_line(web, service, model):
    paragraph = " ".join(f"{source.capitalize()}." for source, _ in toy.pairs(210, seed=1000))
    with ThreadPoolExecutor(2) as pool:
        document = pool.submit(upload, web, "a.txt", paragraph)
        wait_until(lambda: model.batches)
        pool.submit(web.post, "/translate", json=SENTENCE)
        wait_until(lambda: service.batcher._short)
        model.is_open.set()
    assert model.batches[1] == [SENTENCE["q"]]
    assert sum(map(len, model.batches)) == 211
    assert web.get(document.result().json()["translatedFileUrl"]).text.count("\n") == 1


@pytest.mark.parametrize("path", ["/translate_file", "/page/document"])
def test_a_document_is_dropped_when_its_sender_hangs_up(service, model, path):
    lines = "\n".join(source for source, _ in toy.pairs(600, seed=1000))
    with serving(service) as web, pytest.raises(httpx.ReadTimeout):
        web.post(path, data=FORWARD, files={"file": ("a.txt", lines)}, timeout=httpx.Timeout(60, read=0.3))
    # The server has stopped, which it does only once it has seen that the sender is gone.
    model.is_open.set()
    with serving(service) as web:
        assert [web.post("/translate", json=SENTENCE).status_code for _ in range(3)] == [200] * 3
    assert len([batch for batch in model.batches if len(batch) > 1]) == 1


@pytest.mark.parametrize(
    ("headings", "expected"), [("", ["twi_Latn"]), ("English,Twi\n", ["twi_Latn", "eng_Latn"])], ids=["bare", "headed"]
)
def test_a_glossary_is_used_only_in_the_directions_that_it_is_for(studied, tmp_path, headings, expected):
    (glossary := tmp_path / "terms.csv").write_text(f"{headings}dua,dog\nowia,moon\n")
    with studied.in_its_home():
        model = trained_model("long")
    chosen = directions_for_glossary(glossary, dict.fromkeys(model.run_directions, model))
    assert [direction.source for direction in chosen] == expected


def test_translations_use_the_glossary_and_one_for_other_languages_is_refused(studied, tmp_path):
    (glossary := tmp_path / "terms.csv").write_text("English,Twi\ndog,dua\n")
    with studied.in_its_home(), translation_service(["long"], glossary) as service, serving(service) as web:
        assert "dog" in web.post("/translate", json=SENTENCE).json()["translatedText"]
    glossary.write_text("English,French\ndog,chien\n")
    refusal = studied.run("serve", "--model", "long", "--glossary", glossary, "--port", free_port(), status=2)
    assert "headed English and French" in refusal.stderr


def test_stopping_ends_a_document_after_the_part_in_hand(service, model):
    stopping = TranslationService(service.models)
    lines = "\n".join(source for source, _ in toy.pairs(600, seed=1000))
    with serving(stopping) as web, ThreadPoolExecutor(2) as pool:
        pool.submit(stopping.batcher.run)
        document = pool.submit(upload, web, "a.txt", lines)
        wait_until(lambda: model.batches)
        stopping.batcher.close()
        model.is_open.set()
    assert (document.result().status_code, len(model.batches)) == (503, 1)


def test_the_command_refuses_what_it_cannot_serve(cli, tmp_path):
    (tmp_path / "terms.csv").write_text("dua,tree\n")
    assert "give --token-file" in cli.run("serve", "--model", "any", "--host", "0.0.0.0", status=2).stderr
    assert "no run" in cli.run("serve", "--model", "absent", "--port", free_port(), status=2).stderr
    assert "needs --model" in cli.run("serve", "--glossary", tmp_path / "terms.csv", status=2).stderr


def test_languages_get_the_shortest_codes_that_tell_them_apart():
    others = [
        "npi_Deva",
        "min_Latn",
        "zho_Hant",
        "srp_Latn",
        "srp_Cyrl",
        "twi_Latn_asante",
        "twi_Latn_akuapem",
        "Wixarika",
    ]
    languages = ServedLanguages([Direction(code, "eng_Latn") for code in others])
    codes = ["ne", "min", "zh-Hant", "sr-Latn", "sr-Cyrl", "tw-Latn-asante", "tw-Latn-akuapem", "wixarika"]
    assert [languages.public_codes[code] for code in others] == codes
    assert [languages.find(code, "en-GB").source for code in codes] == others
    assert languages.names["srp_Cyrl"] == "Serbian (srp_Cyrl)"
    with pytest.raises(InputError, match="could be sr-Latn to en, sr-Cyrl to en"):
        languages.find("sr", "en")
    with pytest.raises(InputError, match="not supported"):
        languages.find("zh-Hans", "en")


def test_auto_chooses_by_script_and_does_not_guess_within_one():
    languages = ServedLanguages([Direction(code, "eng_Latn") for code in ("npi_Deva", "twi_Latn", "ewe_Latn")])
    assert languages.find("auto", "en", "नमस्ते").source == "npi_Deva"
    for text in ("Me ho yɛ", ""):
        with pytest.raises(InputError, match="tw to en, ee to en"):
            languages.find("auto", "en", text)
