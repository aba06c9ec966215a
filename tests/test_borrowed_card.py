"""Lending the card to `translate`. A CPU stands in for the card."""

import os
import threading

import pytest

from lrmt import api
from lrmt.api import on_the_card
from lrmt.jobs.core.errors import LrmtError
from lrmt.scheduler.settings import Settings
from lrmt.worker.borrowed_card import BorrowedCard
from lrmt.worker.devices import ask_for, try_lock
from testbed import toy
from testbed.servers import eventually

pytestmark = pytest.mark.slow


def is_free(lock_folder, device):
    with try_lock(lock_folder, device) as lock:
        return lock is not None


def test_the_card_is_used_only_while_nobody_else_has_it_or_wants_it(tmp_path):
    card = BorrowedCard(tmp_path, "card", "operator:methodcaller", ["upper"])
    with try_lock(tmp_path, "card"):
        assert card.call("ɛna") is None
    assert (card.call("ɛna"), card.call("a\nb"), is_free(tmp_path, "card")) == ("ƐNA", "A\nB", False)
    ask_for(tmp_path, "card")
    eventually(lambda: is_free(tmp_path, "card"))
    assert card.call("ɛna") is None
    os.utime(tmp_path / "card.wanted", (0, 0))
    assert card.call("fie") == "FIE"
    with pytest.raises(LrmtError, match="no attribute 'upper'"):
        card.call(5)
    assert is_free(tmp_path, "card")


def test_a_queued_step_takes_the_card_back_in_the_middle_of_the_work(cli, toy_corpus):
    card = BorrowedCard(Settings.from_environment().lock_folder, "cpu", "pkgutil:resolve_name", ["time:sleep"])
    answers = []
    borrower = threading.Thread(target=lambda: answers.append(card.call(200)), daemon=True)
    borrower.start()
    eventually(lambda: card.is_held)
    run = cli.real.json("submit", cli.save(toy.scratch_recipe(toy_corpus)))["run"]
    eventually(lambda: api.show(run)["steps"][0]["state"] != "queued")
    borrower.join(10)
    assert answers == [None]


def test_many_lines_go_to_the_card_and_come_back_as_the_cpu_would_write_them(studied, monkeypatch, caplog):
    lines = [source for source, _ in toy.pairs(20, seed=3)]
    monkeypatch.setattr(on_the_card, "find_device", lambda: "card")
    with studied.in_its_home():
        model = api.translator("long", backward=False)
        on_cpu = model(lines)
        assert "_card" not in vars(model.helper)
        monkeypatch.setattr(on_the_card, "LEAST_WORK", 0)
        try:
            assert model(lines) == on_cpu
            assert model.helper._card.is_held
        finally:
            model.helper._card.give_back()

        model = api.translator("long")
        model.helper._opener = "json:no_such_function"
        assert model(lines) == on_cpu
        assert "Translating on the CPU" in caplog.text
