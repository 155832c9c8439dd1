import uuid

import pytest

from app.protocol.usage import Caller
from app.store.store import open_store


@pytest.fixture(scope="session")
def quiet_databases():
    return {}


@pytest.fixture
def database(quiet_databases, new_database, database_kind):
    """One that outlives the test, and on which no gateway runs."""
    if database_kind not in quiet_databases:
        quiet_databases[database_kind] = new_database(database_kind)
    return quiet_databases[database_kind]


@pytest.fixture
async def store(database):
    async with open_store(database.url) as store:
        yield store


@pytest.fixture
def caller():
    return Caller(uuid.uuid4().hex, "key", "admin")


@pytest.fixture
def marker():
    return f"marker{uuid.uuid4().hex}"
