"""Opens the SQLite file that the study index shares with DBOS, and brings its schema up to date."""

from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa
from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.util import CommandError
from sqlalchemy.orm import Session, sessionmaker

from dicom_io.errors import JawnodeError

Sessions: TypeAlias = sessionmaker[Session]


def database_file(data_dir: Path) -> Path:
    return data_dir / "jawnode.sqlite"


def database_url(data_dir: Path) -> str:
    return sa.URL.create("sqlite", database=str(database_file(data_dir))).render_as_string()


def open_database(data_dir: Path) -> Sessions:
    # Parameters hold patient data, which must not reach the log through an error message.
    engine = sa.create_engine(
        database_url(data_dir), connect_args={"timeout": 30}, hide_parameters=True, max_overflow=-1
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A transaction that reads first cannot wait for the write lock; it fails at once as "locked".
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    migrations = AlembicConfig()
    migrations.set_main_option("script_location", "node:migrations")
    try:
        with engine.begin() as connection:
            migrations.attributes["connection"] = connection
            command.upgrade(migrations, "head")
    except CommandError as error:
        raise JawnodeError(f"{database_file(data_dir)} was written by a newer jawnode ({error}).") from error
    except sa.exc.DatabaseError as error:
        raise JawnodeError(f"{database_file(data_dir)} cannot be opened: {error.orig}.") from error
    return sessionmaker(engine, expire_on_commit=False)
