"""The dashboard in Chromium."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from lrmt.scheduler import queue
from testbed.servers import free_port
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
        assert faults == []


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
        page.get_by_label("Direction").select_option(label="eng_Latn → twi_Latn")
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
