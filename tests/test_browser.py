"""The dashboard and the translation page in Chromium."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from lrmt.db.models import Role
from lrmt.scheduler import queue
from lrmt.scheduler.settings import Settings
from lrmt.worker import presence
from testbed.servers import free_port
from tests import homes
from tests.rows import add_run, claim

pytestmark = pytest.mark.slow

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def page():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_QUIET) as browser:
        page, faults = browser.new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        expect.set_options(timeout=60_000)
        yield page
        # A page finds out that the server has stopped by a request that fails.
        assert [each for each in faults if "ERR_CONNECTION_" not in str(each)] == []


@contextmanager
def dashboard(cli, *options):
    server = cli.start("serve", "--port", free_port(), *options, stdout=subprocess.PIPE)
    try:
        yield server.stdout.readline().split()[-1]
    finally:
        server.terminate()
        server.wait()


def test_a_user_opens_a_run_tries_its_model_and_compares_it_and_nothing_is_written(studied, page):
    def dump():
        return list(sqlite3.connect(Path(studied.environment["LRMT_HOME"], "runs.sqlite")).iterdump())

    runs = {each["recipe"]: each["run"] for each in studied.json("runs") if not each["evaluates"]}
    before = [line for line in dump() if "services" not in line]
    with dashboard(studied) as address:
        page.goto(address)
        expect(page.get_by_role("cell", name="=other<b>").first).to_be_visible()
        page.get_by_role("link", name=runs["long"]).click()
        expect(page.get_by_text("<script>alert(1)</script>").first).to_be_visible()
        assert page.evaluate("[...document.images].filter(each => each.naturalWidth > 300).length") == 8
        page.get_by_role("button", name="ɛ", exact=True).click()
        page.keyboard.type("na dua ")
        page.get_by_role("button", name="ɔ", exact=True).click()
        page.keyboard.type("sram\n")
        expect(page.locator("output")).to_have_text("father tree moon")
        page.get_by_label("Direction").select_option(label="English to Twi")
        page.get_by_label("Text to translate").fill("sun money road")
        page.get_by_role("button", name="Translate").click()
        expect(page.locator("output")).to_have_text("owia sika kwan")

        page.get_by_role("link", name="Compare").click()
        page.locator("[name=first]").select_option(runs["short"])
        page.locator("[name=second]").select_option(runs["long"])
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_text("B is better")).to_have_count(8)
    assert [line for line in dump() if "services" not in line] == before


def test_progress_is_live(cli, database, home, page):
    run = add_run(database, home)
    with dashboard(cli) as address:
        page.goto(address)
        expect(page.get_by_text("waits for a worker")).to_be_visible()
        attempt = claim(database, run.steps[0])
        with database.transaction() as session:
            presence.announce(session, presence.service_machine(Settings.from_environment()), os.getpid(), Role.WORKER)
            step = queue.fenced_step(session, attempt)
            step.progress, step.detail = 0.5, {"activity": "splitting human"}
        expect(page.get_by_text("splitting human")).to_be_visible()
        expect(page.locator("progress").first).to_have_attribute("value", "0.5")


def test_the_translate_endpoint_takes_only_small_json_and_the_token(studied, tmp_path):
    (tmp_path / "token").write_text(token := "a long enough password")
    with dashboard(studied, "--token-file", tmp_path / "token") as address:
        web, path = (
            httpx.Client(base_url=address, trust_env=False, auth=("", token), timeout=120),
            "/api/runs/long/translate",
        )
        assert web.post(path, json={"text": "dua owia sika\n"}).json()["translation"] == "tree sun money\n"
        answers = [
            web.post(path, json={"text": "dua"}, auth=("", "wrong")),
            web.post(path, json={"text": "a" * 5001}),
            web.post(path, json={"text": "a" * 70_000}),
            web.post(path, content=iter([b"{}"])),
            web.post(path, content='{"text": "dua"}', headers={"Content-Type": "text/plain"}),
            web.post(path.replace("long", "other"), json={"text": "dog", "backward": True}),
        ]
        assert [each.status_code for each in answers] == [401, 422, 413, 411, 422, 400]


# It returns the elements that reach past the screen's edge or are squeezed, apart from plots, which scroll.
_UNREADABLE = """() => [...document.querySelectorAll("main td, main p, main h3, main select, main button, main pre")]
    .filter((each) => each.checkVisibility())
    .filter((each) => {
        const box = each.getBoundingClientRect();
        return box.right > innerWidth || (each.textContent.length > 30 && box.width < 150);
    })
    .map((each) => each.textContent)"""


def test_pages_are_readable_on_a_phone_and_the_box_says_what_it_takes(studied, page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    report = studied.json("report", "short", "--output", tmp_path / "report.html")["html"]
    with dashboard(studied) as address:
        for url in (
            Path(report).as_uri(),
            address,
            f"{address}/compare?first=short&second=long",
            f"{address}/runs/long",
        ):
            page.goto(url)
            assert page.evaluate(_UNREADABLE) == []
            assert page.evaluate(
                "[...document.images].every(each => each.getBoundingClientRect().width > 0.4 * each.naturalWidth)"
            )

        box, output = page.get_by_label("Text to translate"), page.locator("output")
        expect(page.locator("[data-letter]:visible")).to_have_text(list("ŋɔɛŊƆƐ"))
        box.fill("dua owia sika")
        box.press("Enter")
        expect(output).to_have_text("tree sun money")
        page.get_by_label("Direction").select_option(label="English to Twi")
        expect(output).to_be_empty()
        expect(page.locator("[data-letter]:visible")).to_have_count(0)
        box.fill("a " * 3500)
        box.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("takes 5,000 characters, and the text has 7,000")
        expect(output).to_be_empty()

        page.goto(f"{address}/compare")
        run = studied.json("show", "long")["run"]
        page.locator("[name=first]").select_option(f"{run}:baseline")
        page.locator("[name=second]").select_option(f"{run}:main")
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_text("B is better")).to_have_count(8)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_open_page_keeps_its_place_follows_a_retry_and_says_when_the_server_has_gone(cli, database, home, page):
    runs = [add_run(database, home) for _ in range(12)]
    attempt = claim(database, runs[0].steps[0])
    with database.transaction() as session:
        queue.fail(queue.fenced_step(session, attempt), "no column <b>twi</b>")
    page.set_viewport_size({"width": 390, "height": 400})
    # Waiting for each refresh would take seconds, so the page's timers run quickly.
    page.add_init_script("const later = setTimeout; setTimeout = (act, delay) => later(act, delay / 20)")
    with dashboard(cli) as address:
        page.goto(address)
        link = page.locator("#runs").get_by_role("link", name=runs[5].id)
        link.focus()
        top = link.bounding_box()["y"]
        newer = add_run(database, home)
        expect(page.locator("#runs")).to_contain_text(newer.id)
        expect(link).to_be_focused()
        assert link.bounding_box()["y"] == pytest.approx(top, abs=1)

        page.goto(f"{address}/runs/{runs[0].id}")
        expect(page.locator("#verdict")).to_contain_text(f"lrmt-jobs retry {runs[0].id}")
        with homes.no_worker():
            cli.run("retry", runs[0].id)
        expect(page.locator("#state")).to_contain_text("queued")
        expect(page.locator("#verdict")).to_have_count(0)
        claim(database, runs[0].steps[0])
        expect(page.get_by_text("has lost its worker")).to_be_visible()
        expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#offline")).to_be_visible()


def test_a_colleague_translates_text_and_a_document_on_a_phone(studied, page, tmp_path):
    (tmp_path / "token").write_text(token := "a-long-enough-password")
    (tmp_path / "notes.txt").write_text("sun money road\n")
    page.set_viewport_size({"width": 390, "height": 800})
    with dashboard(studied, "--model", "long", "--token-file", tmp_path / "token") as address:
        page.goto(address.replace("//", f"//anyone:{token}@"))
        box, output = page.get_by_label("Text to translate"), page.get_by_label("Translation")
        page.get_by_role("button", name="ɛ", exact=True).click()
        page.keyboard.type("na dua )sram\n<b>dua owia sika</b>")
        page.get_by_role("button", name="Translate", exact=True).click()
        expect(output).to_have_text("father tree moon\n<b>tree sun money</b>")
        expect(page.locator("#text-status")).to_contain_text("The model is least sure of line")

        box.fill("שלום עולם dua")
        expect(output).to_be_empty()
        box.press("Control+Enter")
        expect(page.locator("#text-doubts li")).to_contain_text("שלום עולם dua")
        assert box.evaluate("box => getComputedStyle(box).direction") == "rtl"
        box.fill("a " * 3500)
        expect(page.get_by_role("alert")).to_contain_text("takes 5,000 characters, and the text has 7,000")

        page.get_by_label("Languages").select_option(label="English to Twi")
        expect(page.locator("[data-letter]:visible")).to_have_count(0)
        send = page.get_by_role("button", name="Translate the document")
        damaged = {"name": "<i>.docx", "mimeType": "text/plain", "buffer": b"not a zip file"}
        page.get_by_label("Document to translate").set_input_files(damaged)
        send.click()
        expect(page.locator("#document-error")).to_contain_text("<i>.docx")
        page.get_by_label("Document to translate").set_input_files(tmp_path / "notes.txt")
        send.click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.suggested_filename == "notes.tw.txt"
        assert download.value.path().read_text() == "owia sika kwan\n"
        assert page.evaluate(_UNREADABLE) == []
