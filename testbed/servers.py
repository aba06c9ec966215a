"""Real Redis and PostgreSQL servers on free loopback ports."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import redis

_reservations = []


def free_port():
    """Returns a loopback port on which nothing listens, for a server that sets SO_REUSEADDR, as all of ours do.

    On Linux the port stays bound, so that no other process is given it before the server starts or while it is down.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    port = reservation.getsockname()[1]
    if sys.platform == "linux":
        _reservations.append(reservation)
    else:
        reservation.close()
    return port


def eventually(condition, seconds=90):
    """Returns the first true value of `condition()`, or fails once the time is up."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"timed out after {seconds} seconds"
        time.sleep(0.05 if waited < 2 else 0.2)  # Asking often would slow down whatever is taking so long.
    return value


def find_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if found := str(debian[-1]) if debian else shutil.which(name):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [find_program("redis-server"), "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        try:
            eventually(self._answers)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self.process.kill()
        self.process.wait()

    def flush(self):
        redis.from_url(self.url, socket_timeout=30).flushall()

    def _answers(self):
        try:
            return redis.from_url(self.url, socket_timeout=5).ping()
        except (redis.ConnectionError, redis.TimeoutError):
            return False


class Postgres:
    def __init__(self, password_file=None):
        find_program("initdb")
        self.port = free_port()
        self.folder = tempfile.mkdtemp(prefix="lrmt-postgres-")
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        access = ["--auth=trust"]
        if password_file:
            copy = shutil.copy(password_file, f"{self.folder}.password")  # where its user can read it
            access = ["--auth=scram-sha-256", f"--pwfile={copy}"]
        self._run("initdb", *access, "--username=lrmt", "--encoding=UTF8", "--no-locale", "--no-sync")
        Path(f"{self.folder}.password").unlink(missing_ok=True)
        self.start()
        self.schemas = 0

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -F"
        self._run("pg_ctl", "start", "--wait", "--log", f"{self.folder}/server.log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    @contextmanager
    def stopped(self):
        """The server comes back even if the block fails, since later tests share it."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self, name=None, password=None):
        """Returns the URL of an empty database.

        Without a name it is only a new schema, since a whole database is 300 files to copy and later to delete.
        """
        server = f"postgresql://lrmt@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True, password=password) as connection:
            if name:
                connection.execute(f"CREATE DATABASE {name}")
                return f"{server}/{name}"
            self.schemas += 1
            connection.execute(f"CREATE SCHEMA test{self.schemas}")
            return f"{server}/postgres?options=-csearch_path%3Dtest{self.schemas}"

    def _run(self, program, *arguments):
        command = [find_program(program), "-D", self.folder, *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, timeout=120)
