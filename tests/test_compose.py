"""compose.yaml as docker-compose reads it, and each service's own command and environment as a local process."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from lrmt.worker.timing import CHECKPOINT_GRACE_SECONDS
from testbed import faults, servers, toy
from testbed.servers import eventually

ROOT = Path(__file__).parent.parent
_FROM_THE_TEST = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "PYTHONPATH", "TEST_QUEUE_SETUP")
OURS = ("secrets", "worker", "scheduler", "dashboard")

pytest_plugins = ["tests.queues"]
pytestmark = pytest.mark.slow


def configuration(*overrides):
    files = [option for name in ("compose.yaml", *overrides) for option in ("-f", name)]
    command = [servers.find_program("docker-compose"), *files, "config", "--format", "json"]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, timeout=60).stdout)[
        "services"
    ]


@pytest.mark.parametrize("on_cpu", [False, True])
def test_the_services_are_confined_checked_and_keep_their_state(on_cpu):
    services = configuration("docker/compose.cpu.yaml") if on_cpu else configuration()
    assert ("nvidia" in json.dumps(services["worker"])) != on_cpu
    assert {services[name]["build"].get("args", {}).get("TORCH_BACKEND") for name in OURS} == {
        "cpu" if on_cpu else "cu129"
    }
    minutes, seconds = map(int, re.fullmatch(r"(\d+)m(\d+)s", services["worker"]["stop_grace_period"]).groups())
    assert 60 * minutes + seconds > CHECKPOINT_GRACE_SECONDS
    assert "\nUSER lrmt\n" in (ROOT / "docker/Dockerfile").read_text()
    for name, service in services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert name == "secrets" or service["healthcheck"]["test"]
        assert name in OURS or service["user"] != "root"
    mounted = {each["target"]: each["type"] for each in services["worker"]["volumes"]}
    folders = [services["worker"]["environment"][name] for name in ("LRMT_HOME", "LRMT_LOCK_DIR", "HF_HOME")]
    assert [mounted[folder] for folder in (*folders, "/corpora")] == ["volume", "volume", "volume", "bind"]


class LocalStack:
    """Stands in for the engine: volumes become folders, and host names and ports become free loopback ports."""

    def __init__(self, folder):
        self.services = configuration()
        self.ports = {"6379": servers.free_port(), "8765": servers.free_port()}
        self.folder = folder
        for name in ("home", "locks", "models", "secrets"):
            (folder / name).mkdir()

    def localised(self, text):
        text = re.sub(r"(?<=[@/])(postgres|redis)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text.replace("$$", "$"))
        text = re.sub(r"\b(5432|6379|8765)\b", lambda port: str(self.ports[port[0]]), text)
        return text.replace("/var/lib/lrmt", str(self.folder)).replace("/opt/lrmt", str(ROOT / "docker"))

    def options(self, name, command=None):
        service = self.services[name]
        environment = {key: self.localised(value) for key, value in service.get("environment", {}).items() if value}
        programs = [Path(sys.executable).parent, Path(servers.find_program("pg_isready")).parent, os.environ["PATH"]]
        environment |= {
            "PATH": os.pathsep.join(map(str, programs)),
            "HOME": str(self.folder),
        }
        environment |= {name: os.environ[name] for name in _FROM_THE_TEST}
        arguments = [self.localised(each) for each in command or service["command"]]
        return {"args": arguments, "env": environment, "cwd": self.folder, "text": True}

    def is_healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        command = ["sh", "-c", *command] if kind == "CMD-SHELL" else command
        return not subprocess.run(**self.options(name, command), capture_output=True, timeout=60).returncode


def test_the_services_run_a_recipe_together_and_no_password_gets_out(toy_corpus, cli, real_queue):
    real_queue.use_default_timing()
    # No other test trains from scratch in a step's own process. So new a model writes on until its output is cut.
    recipe = cli.save(toy.scratch_recipe(toy_corpus, steps=2) | {"decoding": {"max_tokens": 8}})
    with ExitStack() as cleanup:
        stack = LocalStack(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        subprocess.run(**stack.options("secrets"), check=True, timeout=60)
        password_file = Path(stack.localised(stack.services["postgres"]["environment"]["POSTGRES_PASSWORD_FILE"]))
        password, token = (
            password_file.with_name(name).read_text().strip() for name in ("password", "dashboard-token")
        )
        subprocess.run(**stack.options("secrets"), check=True, timeout=60)
        assert password_file.read_text().strip() == password

        postgres = servers.Postgres(password_file)  # with the next line, what the image's entry point does
        cleanup.callback(postgres.remove)
        postgres.new_database(stack.services["postgres"]["environment"]["POSTGRES_USER"], password)
        stack.ports["5432"] = postgres.port
        with (stack.folder / "secrets/redis.conf").open("a") as settings:
            settings.write("bind 127.0.0.1\n")

        log, processes = cleanup.enter_context((stack.folder / "home/services.log").open("w")), {}
        for name in ("redis", "worker", "scheduler", "dashboard"):
            processes[name] = cleanup.enter_context(subprocess.Popen(**stack.options(name), stdout=log, stderr=log))
            cleanup.callback(faults.kill_tree, processes[name].pid)
        for name in ("postgres", *processes):
            eventually(lambda name=name: stack.is_healthy(name))

        command = ["lrmt-jobs", "submit", str(recipe), "--wait", "--json"]
        done = subprocess.run(**stack.options("worker", command), capture_output=True, check=True, timeout=200)
        assert "did not answer" not in done.stderr
        page = f"http://127.0.0.1:{stack.ports['8765']}/runs/{json.loads(done.stdout)['run']}"
        assert httpx.get(page, auth=("me", password), trust_env=False, timeout=60).status_code == 401
        shown = httpx.get(page, auth=("me", token), trust_env=False, timeout=60).text
        assert "chrF++" in shown

        for name in ("worker", "scheduler"):
            processes[name].terminate()
        for name in ("worker", "scheduler"):
            assert processes[name].wait(60) == 0
            assert not stack.is_healthy(name)
        written = b"".join(path.read_bytes() for path in (stack.folder / "home").rglob("*") if path.is_file())
        for secret in (password, token):
            assert secret.encode() not in written
            assert secret not in done.stdout + done.stderr + shown
