"""Opens the database that a URL names and brings its schema up to date."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from app.errors import SetupError, StoreError
from app.store.db.database import Database, reason
from app.store.db.dialects import take_lock
from app.store.db.sqlite import Sqlite
lazy from app.store.db.postgres import Postgres

_URL_FORMS = "SMRITI_DATABASE_URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME."

# The wheel carries the migrations in `app/store`; a source checkout has them at its top.
_PACKAGED = Path(__file__).parents[1] / "migrations"
MIGRATIONS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "migrations"


@asynccontextmanager
async def open_database(url: str) -> AsyncIterator[Database]:
    database = _database_at(url)
    try:
        try:
            await database.migrate(lambda connection: _migrate(database, connection))
        except StoreError as error:
            why = reason(error.__cause__ or error)
            raise SetupError(f"Cannot open the database {database.description}: {why}") from None
        yield database
    finally:
        await database.close()


def _database_at(text: str) -> Database:
    if re.match(r"postgres(ql)?(\+\w+)?://", text):
        return Postgres(text)
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise SetupError(_URL_FORMS) from None
    if url.get_backend_name() != "sqlite" or not url.database or url.database == ":memory:":
        raise SetupError(_URL_FORMS)
    try:
        return Sqlite(Path(url.database).expanduser().absolute())
    except OSError as error:
        raise SetupError(f"Cannot create the database {url.database}: {error.strerror}.") from None
    except RuntimeError:
        raise SetupError(f"Cannot create the database {url.database}: there is no such user.") from None


def _migrate(database: Database, connection: sa.Connection) -> None:
    take_lock(connection, b"smriti")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in known:
        raise SetupError(
            f"The database {database.description} has schema {current}, which this version of Smriti does not know. "
            "A newer Smriti, or another program, wrote it. Upgrade Smriti, or name another database."
        )
    command.upgrade(config, "head")
