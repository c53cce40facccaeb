"""Opens the database that the study index shares with DBOS, and brings its schema up to date.

On SQLite and on PostgreSQL alike, `sessions.begin()` holds the one write lock, so no caller needs row locks.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa
from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.util import CommandError
from sqlalchemy.orm import Session, sessionmaker

from dicom_io.errors import JawnodeError
from node.audit.chain import Chain
from node.config.audit import Audit
from node.config.settings import Config

Sessions: TypeAlias = sessionmaker[Session]

# The database is down, full, frozen or out of connections. That passes, and is no series' fault.
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)

_LOCK_KEY = int.from_bytes(b"jawnode")
PATIENCE_SECONDS = 30
# Parameters hold patient data, which must not reach the log through an error message.
_ENGINE_OPTIONS: dict[str, Any] = {"hide_parameters": True}


def database_file(data_dir: Path) -> Path:
    return data_dir / "jawnode.sqlite"


def database_url(data_dir: Path, server: str | None = None) -> str:
    if server:
        return sa.make_url(server).set(drivername="postgresql+psycopg").render_as_string(hide_password=False)
    return sa.URL.create("sqlite", database=str(database_file(data_dir))).render_as_string()


def open_index(config: Config, *, key_is_lost: bool = False) -> Sessions:
    """For commands, which leave it to the service to create a SQLite file."""
    if not config.server and not database_file(config.data_dir).exists():
        raise JawnodeError(f"There is no study index in {config.data_dir} yet. `jawnode serve` creates it.")
    return open_database(config.data_dir, config.server, config.audit, key_is_lost=key_is_lost)


def open_database(
    data_dir: Path, server: str | None = None, audit: Audit | None = None, *, key_is_lost: bool = False
) -> Sessions:
    name = "The database at database_url" if server else database_file(data_dir)
    migrations = AlembicConfig()
    migrations.set_main_option("script_location", "node.index:migrations")
    try:
        engine = (_postgresql if server else _sqlite)(database_url(data_dir, server))
        with engine.begin() as connection:
            migrations.attributes.update(connection=connection, data_dir=data_dir)
            command.upgrade(migrations, "head")
        sessions = sessionmaker(engine, expire_on_commit=False)
        write_ahead_log = None if server else Path(f"{database_file(data_dir)}-wal")
        Chain(data_dir, audit or Audit(), write_ahead_log).attach(sessions, key_is_lost=key_is_lost)
        if server:  # only now: a migration may take long
            from node.index.impatience import give_up_on_silence  # SQLite needs no driver

            give_up_on_silence(engine)
    except CommandError as error:
        raise JawnodeError(f"{name} was written by a newer jawnode ({error}).") from error
    except sa.exc.DatabaseError as error:
        is_barred = not server and not os.access(database_file(data_dir), os.R_OK | os.W_OK)
        cure = " This user must be able to write to it and its folder: check their owner and mode." * is_barred
        raise JawnodeError(f"{name} cannot be opened: {trouble(error)}.{cure}") from error
    return sessions


def trouble(error: Exception) -> str:
    """An outage in the driver's words, which quote no statement."""
    return " ".join(str(getattr(error, "orig", error)).split())


@contextmanager
def reading(sessions: Sessions) -> Iterator[Session]:
    """Takes no lock, and commits nothing."""
    with sessions(autoflush=False) as session:
        session.connection(execution_options={"access": "read"})
        yield session


@contextmanager
def quick_write(sessions: Sessions) -> Iterator[Session]:
    """For what can be done again after a power cut: SQLite syncs it only along with a later transaction.

    On PostgreSQL these run side by side, though never beside `sessions.begin()`, so they must lock their rows.
    """
    with sessions.begin() as session:
        session.connection(execution_options={"access": "quick"})
        yield session


def _sqlite(url: str) -> sa.Engine:
    engine = sa.create_engine(url, connect_args={"timeout": PATIENCE_SECONDS}, max_overflow=-1, **_ENGINE_OPTIONS)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None
        for pragma in ("journal_mode=WAL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        access = connection.get_execution_options().get("access")
        if access != "read":
            connection.exec_driver_sql(f"PRAGMA synchronous={'NORMAL' if access == 'quick' else 'FULL'}")
        # A transaction that reads first cannot wait for the write lock; it fails at once as "locked".
        connection.exec_driver_sql("BEGIN" if access == "read" else "BEGIN IMMEDIATE")

    return engine


def _postgresql(url: str) -> sa.Engine:
    # The server takes the lock back from a host that freezes, and a host notices a server that vanishes.
    settings = f"-c idle_in_transaction_session_timeout={PATIENCE_SECONDS}s -c synchronous_commit=on"
    arguments = {"options": settings, "connect_timeout": 5, "tcp_user_timeout": PATIENCE_SECONDS * 1000}
    engine = sa.create_engine(url, connect_args=arguments, pool_pre_ping=True, pool_size=10, **_ENGINE_OPTIONS)

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        access = connection.get_execution_options().get("access")
        if access != "read":
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock{'_shared' * (access == 'quick')}({_LOCK_KEY})")

    return engine
