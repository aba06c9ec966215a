"""What `submit` refuses: exit 2, no traceback, nothing queued."""

import pytest

from testbed import servers, toy
from testbed.mock_hub import hub_handler, serving


def assert_refused(cli, recipe, override, words):
    refused = cli.run("submit", cli.save(recipe), "--set", override, status=2)
    assert [word for word in words if word not in refused.stderr] == []
    assert (refused.stdout, cli.json("runs")) == ("", [])


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("phases.main.learning_rte=1", ["learning_rte", "learning_rate"]),
        ("corpora.words.from=gone.csv", ["gone.csv", "does not exist"]),
        ("corpora.words.columns=[text, label]", ["no column 'text'", "twi, english"]),
        ("corpora.words.holdout.test=5000", ["holdout", "Lower"]),
        ("languages.source=aka_GH", ["aka_GH", "twi_Latn"]),
        ("model.adapter.targets=[q_prj]", ["q_prj", "q_proj"]),
        ("corpora.words.from=~gone.csv", ["~gone.csv", "does not exist"]),
        ("model.base=./gone", ["gone", "model.base=FOLDER"]),
    ],
)
def test_bad_input_is_refused_before_anything_is_queued(cli, toy_model, toy_corpus, override, words):
    assert_refused(cli, toy.recipe(toy_model, toy_corpus), override, words)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("model.base=team/gone", ["team/gone", "model.base=FOLDER"]),
        ("corpora.words.from=hub:team/gone", ["team/gone", "local copy"]),
    ],
)
def test_what_the_hub_lacks_is_refused_before_anything_is_queued(cli, toy_model, toy_corpus, override, words):
    with serving(hub_handler({})) as url:
        cli.environment = {"HF_ENDPOINT": url, "HF_HOME": str(cli.folder / "hf")}
        assert_refused(cli, toy.recipe(toy_model, toy_corpus), override, words)


@pytest.mark.slow
def test_without_a_network_the_message_points_to_a_local_copy(cli):
    cli.environment = {"HF_ENDPOINT": f"http://127.0.0.1:{servers.free_port()}", "HF_HOME": str(cli.folder / "hf")}
    assert "model.base=FOLDER" in cli.run("submit", "twi-curriculum", status=2).stderr


def test_an_unknown_recipe_or_run_is_bad_input(cli):
    assert "twi-curriculum" in cli.run("submit", "twi-curiculum", status=2).stderr
    for command in ("show", "logs", "wait", "results"):
        assert "no run 'nothing'" in cli.run(command, "nothing", status=2).stderr


def test_an_unreachable_database_is_reported_without_its_password(cli):
    cli.environment = {"LRMT_DATABASE_URL": f"postgresql://lrmt:hunter2@127.0.0.1:{servers.free_port()}/runs"}
    message = cli.run("runs", status=2).stderr
    assert "LRMT_DATABASE_URL" in message
    assert "hunter2" not in message


def test_a_mistyped_broker_queues_nothing(cli, toy_model, toy_corpus):
    cli.environment = {"LRMT_BROKER_URL": "reddis://127.0.0.1"}
    assert "redis://" in cli.run("submit", cli.save(toy.recipe(toy_model, toy_corpus)), status=2).stderr
    assert cli.json("runs") == []


def test_a_dry_run_queues_nothing(cli, inline_steps, toy_model, toy_corpus):
    checked = cli.json("submit", cli.save(toy.recipe(toy_model, toy_corpus)), "--dry-run")
    assert checked["forecast"]["steps"][0]["updates"] == 12
    assert (checked["recipe"]["phases"][0]["batch_size"], cli.json("runs")) == (16, [])
