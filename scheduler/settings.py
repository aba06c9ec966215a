"""Where state lives. Everything comes from the environment, and nothing has to be set."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote

import platformdirs
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from lrmt.db.connection import Database, UnknownSchemaError
from lrmt.jobs.core import disk, files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.redaction import keep_secret, redact
from lrmt.scheduler.upgrading import upgrade_run_folders

_SERVER_URL = re.compile(r"(?P<scheme>[\w+]+://)(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?(?P<rest>.*)")
_WEEK_SECONDS = 604_800


@dataclass(frozen=True)
class Settings:
    home: Path
    lock_folder: Path  # It is the same for every home, since they all share the card.
    database_url: str = field(repr=False)
    broker_url: str | None = field(repr=False)  # None stands for the embedded broker.
    hang_seconds: float  # A step that reports nothing for this long is killed.
    lease_seconds: float  # Another machine's step that is silent for this long is taken over.

    @classmethod
    def from_environment(cls) -> Self:
        """Reads the variables, and creates the home and the lock folder. Raises InputError for a bad value."""
        home = _folder("LRMT_HOME", platformdirs.user_data_path("lrmt-jobs"))
        return cls(
            home=home,
            lock_folder=_folder("LRMT_LOCK_DIR", platformdirs.user_state_path("lrmt-jobs") / "locks"),
            database_url=_server_url("LRMT_DATABASE_URL") or _embedded_url(home),
            broker_url=_server_url("LRMT_BROKER_URL"),
            hang_seconds=_seconds("LRMT_HANG_SECONDS", 900),
            lease_seconds=_seconds("LRMT_LEASE_SECONDS", 60),
        )

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def unpacked_bases(self) -> Path:
        """Holds the base models that came in packs."""
        return self.home / "bases"

    @property
    def is_database_in_home(self) -> bool:
        return self.database_url == _embedded_url(self.home)

    def child_environment(self) -> dict[str, str]:
        """Returns a child's environment. It carries the passwords, since other users can list a command line."""
        return os.environ | {
            "LRMT_HOME": str(self.home),
            "LRMT_LOCK_DIR": str(self.lock_folder),
            "LRMT_DATABASE_URL": self.database_url,
            "LRMT_BROKER_URL": self.broker_url or "",
        }

    def open_database(self) -> Database:
        """Opens the database, and upgrades it and the home's runs if they are old. Raises InputError if it cannot."""
        disk.free_reserve_if_full(self.home)  # SQLite cannot even be read on a full disk.
        try:
            database = Database(self.database_url, self.home)
            upgrade_run_folders(database, self.home)
        except (SQLAlchemyError, UnknownSchemaError, OSError, ImportError, ValueError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise InputError(
                f"cannot open the database: {redact(cause)}\nCheck LRMT_DATABASE_URL and LRMT_HOME."
            ) from None
        return database


def _embedded_url(home: Path) -> str:
    return URL.create("sqlite", database=str(home / "runs.sqlite")).render_as_string()


def _folder(variable: str, default: Path) -> Path:
    folder = files.absolute(Path(os.environ.get(variable) or default).expanduser())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {folder}: {error.strerror}. Set {variable} to a folder you can write.") from None
    return folder


def _seconds(variable: str, default: float) -> float:
    given = os.environ.get(variable, "").strip()
    if given and not (given.isdecimal() and 2 <= int(given) <= _WEEK_SECONDS):
        raise InputError(f"{variable} must be a whole number of seconds, from 2 to {_WEEK_SECONDS}")
    return float(given or default)


def _server_url(variable: str) -> str | None:
    """Returns the variable's URL. One that names a server but no password gets that of LRMT_PASSWORD_FILE."""
    url = os.environ.get(variable) or None
    if not url or url.startswith("sqlite") or not (parts := _SERVER_URL.fullmatch(url)):
        return url
    password = parts["password"]
    if password and re.search(r"[@/?#]", password):
        # The parsers would take the rest of it for a host name, and print that in their errors.
        raise InputError(f"{variable}: in a password, write @ as %40, / as %2F, ? as %3F and # as %23")
    if not password and (file := os.environ.get("LRMT_PASSWORD_FILE")):
        try:
            password = quote(Path(file).read_bytes().strip(), safe="")
        except OSError as error:
            raise InputError(f"cannot read LRMT_PASSWORD_FILE, {file}: {error.strerror}") from None
        url = f"{parts['scheme']}{parts['user'] or ''}:{password}@{parts['rest']}"
    keep_secret(password)
    return url
