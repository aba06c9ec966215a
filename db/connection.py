"""Opening the database, and bringing its schema up to date."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError
from sqlalchemy.orm import Session, sessionmaker

from lrmt.db.home_paths import HOMES, HomePaths

# Repeated here so that opening a current database need not import Alembic. A test keeps it right.
SCHEMA_VERSION = "0005"
_MIGRATION_LOCK = 0x6C726D74
_POSTGRES_TIMEOUTS = {"connect_timeout": 10, "tcp_user_timeout": 20_000, "keepalives_idle": 10}

OUTAGES = (OperationalError, InterfaceError, InternalError)  # These errors may pass if one tries again.


class UnknownSchemaError(Exception):
    """The database has a schema version that no migration here leads from."""


class Database:
    """An open database with the current schema. Paths under `home` are stored relative to it."""

    def __init__(self, url: str, home: Path) -> None:
        self.engine = _create_engine(url, home)
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        with self._exclusive_transaction() as connection:
            if _schema_version(connection) != SCHEMA_VERSION:
                _migrate(connection)

    def transaction(self) -> AbstractContextManager[Session]:
        """Returns a session that commits when its block ends, or rolls back if the block raises."""
        return self._sessions.begin()

    @contextmanager
    def _exclusive_transaction(self) -> Iterator[Connection]:
        """Yields a transaction during which any other process that opens the database has to wait."""
        if self.engine.dialect.name != "sqlite":
            with self.engine.begin() as connection:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
                yield connection
            return
        with Path(f"{self.engine.url.database}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self.engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN")  # Otherwise the driver commits each CREATE on its own.
                yield connection


def _create_engine(url: str, home: Path) -> Engine:
    parsed = make_url(url)
    paths = HomePaths(home, home.resolve())
    # psycopg caches JSON functions by their code, so every home would get the first home's methods. It does not cache
    # a partial.
    for_json: dict[str, Any] = {"json_serializer": partial(paths.dumps), "json_deserializer": partial(paths.loads)}
    if parsed.drivername in ("postgres", "postgresql"):
        parsed = parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite":
        engine = create_engine(parsed, pool_pre_ping=True, connect_args=_POSTGRES_TIMEOUTS, **for_json)
        # A host that vanishes in mid-transaction would otherwise keep its rows locked for hours.
        setting = "SET idle_in_transaction_session_timeout = '20s'"
    else:
        engine = create_engine(parsed, connect_args={"timeout": 30}, **for_json)
        setting = "PRAGMA foreign_keys = ON"
    HOMES[engine.dialect] = paths

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(setting)
        connection.commit()

    return engine


def _schema_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return version


def _migrate(connection: Connection) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "lrmt.db:migrations")
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise UnknownSchemaError(f"it was written by a newer lrmt-jobs or by another program ({error})") from None
