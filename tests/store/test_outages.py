"""A PostgreSQL that is stopped, read-only or hung. Each test has a server of its own."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from app.simulator import Reply
from app.store.db.connect import open_database
from app.store.db.database import Outage
from tests.support.databases import PostgresServer, postgres_programs
from tests.support.summaries import TRIGGER, kinds
from tests.support.talk import MODEL, say
from tests.support.waiting import eventually


@pytest.fixture
def server(postgres):
    server = PostgresServer(postgres_programs())
    yield server
    server.remove()


def health(gateway):
    return [
        httpx.get(f"{gateway.origin}/{path}", timeout=8, verify=False).status_code for path in ("healthz", "readyz")
    ]


def test_an_outage_is_503_costs_nothing_and_heals(server, own_gateway, sarvam):
    gateway = own_gateway(database=server.new_database())
    client = gateway.client()
    first = say(client, "My name is Asha")
    server.stop()
    for previous in (first, None):
        with pytest.raises(openai.InternalServerError) as failure:
            say(client, "What's my name?", previous)
        assert (failure.value.status_code, len(sarvam.calls)) == (503, 1)
    assert health(gateway) == [200, 503]
    unstored = say(client, "hi", store=False)
    server.start()

    assert "Asha" in say(client, "What's my name?", first).output_text
    eventually(lambda: gateway.database.sql("SELECT 1 FROM calls WHERE reply_id = :id", id=unstored.id))


def test_a_summary_that_was_paid_for_outlasts_an_outage(server, own_gateway, sarvam):
    gateway = own_gateway(database=server.new_database())
    client = gateway.client()
    first = say(client, "My name is Asha")
    sarvam.script(Reply("She is Asha", delay=0.5))
    with ThreadPoolExecutor() as pool:
        compacting = pool.submit(say, client, [TRIGGER], first)
        eventually(lambda: len(sarvam.calls) == 2)
        server.stop()
        with contextlib.suppress(TimeoutError):
            compacting.result(timeout=0.8)
        server.start()

    assert (kinds(compacting.result()), len(sarvam.calls)) == (["compaction"], 2)


def test_a_spell_in_read_only_mode_costs_nothing_and_heals(server, own_gateway, sarvam):
    database = server.new_database()
    gateway, name = own_gateway(database=database), database.engine.url.database
    http = gateway.http()

    def create():
        return http.post("/responses", json={"model": MODEL, "input": "hi"}).status_code

    database.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    server.stop()
    server.start()
    eventually(lambda: health(gateway) == [200, 503])
    assert (create(), len(sarvam.calls)) == (503, 0)
    with database.engine.connect() as connection:
        connection.exec_driver_sql("SET default_transaction_read_only = off")
        connection.exec_driver_sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")

    assert create() == 200


def test_a_hung_server_holds_up_neither_the_health_check_nor_a_stop(server, own_gateway):
    gateway = own_gateway(database=server.new_database())
    with server.hung():
        assert health(gateway) == [200, 503]
        gateway.process.terminate()

        assert gateway.process.wait(25) == 0


async def test_a_migration_waits_longer_than_a_statement_may(server, monkeypatch):
    monkeypatch.setattr("app.store.db.postgres.STATEMENT_SECONDS", 0.2)

    def take_long(connection):
        connection.exec_driver_sql("SELECT pg_sleep(0.5)")

    async with open_database(server.new_database().url) as database:
        await database.migrate(take_long)
        with pytest.raises(Outage):
            await database.write(take_long)
