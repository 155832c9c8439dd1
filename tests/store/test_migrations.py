import stat

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

import app.store.store  # noqa: F401  (its parts add their tables to `metadata`)
from app.store.schema import metadata
from tests.support.talk import say


@pytest.mark.on_both_databases
def test_the_migrations_build_the_schema_that_the_code_uses(gateway):
    with gateway.database.engine.connect() as connection:
        shared_by_both = {"include_name": lambda name, kind, parents: not (name or "").startswith("search")}
        assert compare_metadata(MigrationContext.configure(connection, opts=shared_by_both), metadata) == []


@pytest.mark.on_both_databases
def test_several_gateways_may_start_on_an_empty_database_at_once(own_gateway, new_database, database_kind):
    database = new_database(database_kind)
    gateways = [own_gateway(database=database, wait=False) for _ in range(4)]
    response = None
    for gateway in gateways:
        response = say(gateway.wait_until_ready().client(), "hi", response)

    assert database.count("turns") == 4


@pytest.mark.on_both_databases
def test_a_database_from_a_newer_version_is_refused(own_gateway):
    gateway = own_gateway()
    gateway.database.sql("UPDATE alembic_version SET version_num = '9999'")
    result = gateway.smriti("migrate")

    assert result.returncode == 1
    assert "Upgrade Smriti" in result.stderr


def test_only_the_owner_can_read_the_sqlite_files(gateway):
    assert [stat.S_IMODE(path.stat().st_mode) for path in gateway.database.files()] == [0o600] * 3
