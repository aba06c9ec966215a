"""Running `lrmt-jobs` commands: in the test's own process, which is quick, or as the installed program."""

import io
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from lrmt.api.context import database
from lrmt.ui.cli import main
from tests import homes

# Python and the libraries read these once, as they start, so only a new process can be given other values.
_READ_AT_START = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_", "HF_DATASETS_", "SACREBLEU", "PYTHONPATH", "PYTHONPROFILE")
_ENVIRONMENT_AT_START = dict(os.environ)


class Cli:
    """Runs commands in `folder`, with `environment` added to the test's own.

    `run` and `json` call the command in this process, unless its environment changes a variable that is read only at
    start. `real.run`, `real.json` and `start` always use the installed program.

    A background worker does the work that a command queues, as it does for a user. With `inline_steps`, a command
    that is called in this process does that work itself (see `homes.steps_in_this_process`).
    """

    program = str(Path(sys.executable).with_name("lrmt-jobs"))

    def __init__(self, folder, environment=None, inline_steps=False):
        self.folder = folder
        self.environment = environment or {}
        self.inline_steps = inline_steps
        self.started = []

    @classmethod
    def with_own_home(cls, folder, inline_steps=True):
        """For a fixture that outlives one test. Its home is `folder / "home"`."""
        return cls(folder, homes.environment_for(folder), inline_steps)

    @property
    def real(self):
        """The same commands, run by the installed program."""
        real = _RealCli(self.folder, self.environment)
        real.started = self.started
        return real

    def run(self, *arguments, status=0, input=""):
        """Checks the exit status, and returns a CompletedProcess with the text of `stdout` and `stderr`."""
        done = self._call([str(each) for each in arguments], input)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def prose(self, *arguments):
        """Returns the output on one line, so that a phrase is found wherever it was wrapped."""
        return " ".join(self.run(*arguments).stdout.split())

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def start(self, *arguments, **options):
        """Starts the installed program with these Popen options, and does not wait for it."""
        self.started.append(subprocess.Popen([self.program, *map(str, arguments)], **self._options() | options))
        return self.started[-1]

    def save(self, recipe):
        return homes.save_recipe(recipe, self.folder)

    @contextmanager
    def in_its_home(self):
        """Gives this process the commands' environment, so that `lrmt.api` works on their home."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.environment.items():
                patch.setenv(name, value)
            yield

    def _options(self):
        return {"cwd": self.folder, "text": True, "env": os.environ | self.environment}

    def _call(self, arguments, text):
        if self._needs_a_new_process():
            return self.real._call(arguments, text)
        with ExitStack() as stack:
            stack.enter_context(self.in_its_home())
            if self.inline_steps:
                stack.enter_context(homes.steps_in_this_process())
            return _call_main(arguments, text, self.folder)

    def _needs_a_new_process(self):
        return any(
            name.startswith(_READ_AT_START) and value != _ENVIRONMENT_AT_START.get(name)
            for name, value in (os.environ | self.environment).items()
        )


class _RealCli(Cli):
    def _call(self, arguments, text):
        return subprocess.run([self.program, *arguments], input=text, capture_output=True, **self._options())


def _call_main(arguments, text, folder):
    stdin, stdout, stderr = (io.TextIOWrapper(io.BytesIO(each), "utf-8") for each in (text.encode(), b"", b""))
    database.cache_clear()  # A new process would open the database anew, and the test may have replaced it.
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(sys, "stderr", stderr)
        with pytest.raises(SystemExit) as ending:
            main(arguments, prog_name="lrmt-jobs")
    return subprocess.CompletedProcess(arguments, ending.value.code or 0, _written_to(stdout), _written_to(stderr))


def _written_to(stream):
    stream.flush()
    return stream.buffer.getvalue().decode()
