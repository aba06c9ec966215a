"""What commands print, and what they do when their output or their working folder fails them."""

import atexit
import gc
import io
import json
import logging
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest

from lrmt import api
from lrmt.db.models import Run
from lrmt.jobs.core.reporting import log_line
from lrmt.scheduler.run_log import log_path
from lrmt.scheduler.settings import Settings
from lrmt.ui.cli import main
from tests import rows

# It would set the window's title, clear the screen in two ways, and hide what follows.
CODES = "\x1b]0;x\x07\x1b[2J\x9b2J\x1b[8m"
SHOWN = r"\x1b]0;x\x07\x1b[2J\u009b2J\x1b[8m"


def on_a_terminal(cli, *arguments):
    ours, theirs = pty.openpty()
    process, seen = cli.start(*arguments, stdout=theirs, stderr=theirs), b""
    os.close(theirs)
    with suppress(OSError):  # This is how Linux reports that the other end has closed.
        while chunk := os.read(ours, 4096):
            seen += chunk
    os.close(ours)
    process.wait()
    return seen.decode().replace("\r\n", "\n")


def controls(text):
    return re.findall(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)


@pytest.fixture
def pairs(tmp_path):
    (tmp_path / "pairs.csv").write_text(f"{CODES},b\nAane{CODES},Yes\n", encoding="utf-8")
    return tmp_path / "pairs.csv"


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(("data", "read", "pairs.csv", "--columns", "twi,english"), id="error"),
        pytest.param(("data", "read", "pairs.csv"), id="warning"),
        pytest.param(("data", "check", "pairs.csv"), id="report"),
        pytest.param(("runs", CODES), id="usage"),
    ],
)
@pytest.mark.slow
def test_escape_codes_are_shown_and_not_obeyed(cli, pairs, arguments):
    printed = on_a_terminal(cli, *arguments)
    assert (controls(printed), r"\x1b]0;x\x07" in printed) == ([], True)


def test_json_keeps_its_meaning(cli, pairs):
    printed = cli.run("data", "read", pairs).stdout
    assert (controls(printed), json.loads(printed)["source"]) == ([], f"Aane{CODES}")


def test_errors_and_log_lines_are_safe_wherever_they_are_printed(pairs):
    with pytest.raises(api.InputError, match=re.escape(SHOWN)):
        list(api.read_pairs([str(pairs)], ["twi", "english"]))
    assert log_line(CODES).endswith(SHOWN)


@pytest.mark.slow
def test_stored_notes_errors_and_logs_are_safe_and_headings_stay_bold(cli, home):
    database = Settings.from_environment().open_database()
    queued = rows.add_run(database, home)
    with database.transaction() as session:
        run = session.get_one(Run, queued.id)
        run.state = run.steps[0].state = "failed"
        run.steps[0].error, run.steps[0].notes = CODES, [CODES]
    log_path(run).parent.mkdir(parents=True, exist_ok=True)
    log_path(run).write_text(f"{CODES}\n", encoding="utf-8")
    assert on_a_terminal(cli, "logs", run.id) == f"{SHOWN}\n"
    page = on_a_terminal(cli, "show", run.id)
    without_bold, headings = re.subn(r"\x1b\[1m(step .*)\x1b\[0m", r"\1", page)
    assert (controls(without_bold), page.count(SHOWN), headings) == ([], 2, 1)
    assert cli.run("show", run.id).stdout == without_bold
    followed = on_a_terminal(cli, "wait", run.id)
    assert ("\x1b[1mstep" in followed, followed.count(SHOWN), "\x07" in followed) == (True, 2, False)


def failure(cli, arguments, **options):
    process = cli.start(*arguments, stderr=subprocess.PIPE, **options)
    return process.communicate()[1], process.returncode


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["--help"], ["runs", "--json"], ["data", "read", "pairs.csv", "--header"]])
@pytest.mark.slow
def test_a_full_disk_is_reported_plainly(cli, pairs, arguments):
    with Path("/dev/full").open("w") as full:
        assert failure(cli, arguments, stdout=full) == (
            "Error: cannot write to standard output: No space left on device. The output is incomplete.\n",
            1,
        )


@pytest.mark.slow
def test_a_closed_pipe_is_reported_plainly(cli):
    reading, writing = os.pipe()
    os.close(reading)
    message, status = failure(cli, ["runs"], stdout=writing)
    os.close(writing)
    assert (status, message.count("\n"), "was reading it has stopped" in message) == (1, 1, True)


@pytest.mark.slow
def test_a_closed_output_is_not_a_success(cli):
    message, status = failure(cli, ["runs"], preexec_fn=lambda: os.close(1))
    assert (status, "cannot write to standard output" in message) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "works"),
    [
        (["recipes"], True),
        (["data", "read", "pairs.csv"], False),
        (["data", "check", "demo"], False),
        (["translate", "run", "text"], False),
        (["submit", "demo"], False),
    ],
)
@pytest.mark.slow
def test_a_removed_working_folder_is_harmless_or_named(cli, tmp_path, arguments, works):
    (folder := tmp_path / "gone").mkdir()
    message, status = failure(cli, arguments, cwd=folder, preexec_fn=folder.rmdir)
    if works:
        assert (message, status) == ("", 0)
    else:
        assert (status, message.count("\n"), "has been removed" in message) == (2, 1, True)


def process_state():
    loggers = [logging.getLogger(name) for name in ("lrmt.api", "lrmt.jobs")]
    return {
        "streams": (sys.stdout, sys.stderr, sys.stdout.encoding, sys.excepthook),
        "loggers": [(logger.level, list(logger.handlers)) for logger in loggers],
        "garbage collection": (gc.get_threshold(), gc.isenabled()),
    }


@pytest.mark.parametrize("arguments", [["recipes"], ["recipes", "no-such-recipe"]])
def test_calling_a_command_leaves_the_process_as_it_was(arguments, monkeypatch):
    exit_hooks = []
    monkeypatch.setattr(atexit, "register", exit_hooks.append)
    # The count of frozen objects would not do. It falls whenever one that conftest.py has frozen is freed.
    monkeypatch.setattr(gc, "freeze", freeze := Mock())
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    before = process_state()
    with pytest.raises(SystemExit):
        main(arguments)
    assert process_state() == before
    freeze.assert_not_called()
    assert freeze not in exit_hooks


# The translator is a stand-in, because loading a model has nothing to do with how the process ends.
TRANSLATING_PROGRAM = """
import sys
from lrmt import api
from lrmt.ui.cli import console_main, main

class Shouting:
    def with_sentences(self, lines):
        return [{"translation": line.strip().upper(), "flags": []} for line in lines]

api.translator = lambda *arguments, **options: Shouting()
sys.argv[1:] = ["translate", "run"]
"""


def run_program(ending, typed):
    done = subprocess.run([sys.executable, "-c", TRANSLATING_PROGRAM + ending], input=typed, capture_output=True)
    return done.returncode, done.stdout


@pytest.mark.slow
def test_a_program_that_translates_keeps_its_own_status_and_input():
    assert run_program("main(standalone_mode=False); sys.stdin.read(); sys.exit(3)", b"fie\n") == (3, b"FIE\n")


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "outcome"), [(b"fie\n", (0, b"FIE\n")), (b"\xff\n", (2, b""))])
def test_the_installed_command_ends_a_translation_with_its_output_and_status(typed, outcome):
    assert run_program("console_main()", typed) == outcome
