"""Passwords and tokens stay out of messages, logs and records."""

import pytest

from lrmt.jobs.core.redaction import redact
from testbed import toy
from testbed.servers import free_port

TOKEN = "hf_" + "aB3" * 12


@pytest.mark.parametrize("password", ["correct-horse", "correct@horse", "correct/horse", "correct%40horse"])
@pytest.mark.parametrize(("variable", "scheme"), [("LRMT_DATABASE_URL", "postgresql"), ("LRMT_BROKER_URL", "redis")])
def test_a_server_that_does_not_answer_is_reported_without_its_password(cli, variable, scheme, password):
    cli.environment = {variable: f"{scheme}://lrmt:{password}@127.0.0.1:{free_port()}/0"}
    status = 2 if scheme == "postgresql" or "@" in password or "/" in password else 0
    done = cli.run("schedule", "add", "nightly", "--recipe", "demo", status=status)
    assert done.stderr
    assert "horse" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "address", ["me:correct-horse@127.0.0.1:1/a.csv", "ghp_1@127.0.0.1:1/a.csv", "127.0.0.1:1/a.csv?private_token=1"]
)
def test_a_corpus_url_with_a_secret_is_not_stored(cli, toy_model, address):
    refusal = cli.run("submit", cli.save(toy.recipe(toy_model, f"http://{address}")), status=2).stderr
    assert "holds a password or token" in refusal
    assert address not in refusal


def test_what_libraries_print_is_redacted(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "an-older-kind")
    assert redact(f"Bearer {TOKEN}, an-older-kind, redis://:pw@host:1/0, password=pw http://host:80/a@b") == (
        "Bearer ***, ***, redis://:***@host:1/0, password=*** http://host:80/a@b"
    )
