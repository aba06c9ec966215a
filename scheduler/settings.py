"""Where state lives. Everything comes from the environment, and nothing has to be set."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from lrmt.db.connection import Database, UnknownSchemaError
from lrmt.jobs.errors import InputError


@dataclass(frozen=True)
class Settings:
    home: Path
    lock_folder: Path  # the same for every home, since they all share the card
    database_url: str
    broker_url: str | None  # None is the embedded broker

    @classmethod
    def from_environment(cls) -> Self:
        home = _folder("LRMT_HOME", platformdirs.user_data_path("lrmt-jobs"))
        embedded = URL.create("sqlite", database=str(home / "runs.sqlite")).render_as_string()
        return cls(
            home,
            _folder("LRMT_LOCK_DIR", platformdirs.user_state_path("lrmt-jobs") / "locks"),
            os.environ.get("LRMT_DATABASE_URL") or embedded,
            os.environ.get("LRMT_BROKER_URL") or None,
        )

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    def child_environment(self) -> dict[str, str]:
        """Passwords travel here, not on a command line that other users can list."""
        return os.environ | {
            "LRMT_HOME": str(self.home),
            "LRMT_LOCK_DIR": str(self.lock_folder),
            "LRMT_DATABASE_URL": self.database_url,
            "LRMT_BROKER_URL": self.broker_url or "",
        }

    def open_database(self) -> Database:
        try:
            return Database(self.database_url)
        except (SQLAlchemyError, UnknownSchemaError, OSError, ImportError, ValueError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise InputError(f"cannot open the database: {cause}\nCheck LRMT_DATABASE_URL and LRMT_HOME.") from None


def _folder(variable: str, default: Path) -> Path:
    folder = Path(os.environ.get(variable) or default).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {folder}: {error.strerror}. Set {variable} to a folder you can write.") from None
    return folder
