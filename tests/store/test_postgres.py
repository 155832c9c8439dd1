"""PostgreSQL as people get it: behind a pooler, by a host's URL, and analysed by autovacuum."""

import asyncio
import ssl

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from app.errors import SetupError
from app.store.db.connect import MIGRATIONS, open_database
from app.store.db.postgres_url import read_url
from app.store.store import open_store
from tests.store.calls import make
from tests.support.databases import Database, Pooler, pgbouncer_program
from tests.support.waiting import free_port


@pytest.fixture
def database_kind():
    return "postgresql"


@pytest.fixture
def pooler(postgres):
    if not pgbouncer_program():
        pytest.skip("PgBouncer is not installed")
    pooler = Pooler(postgres)
    yield pooler
    pooler.remove()


async def test_a_transaction_pooler_needs_no_setting(pooler, database, caller):
    async def converse(store):
        call = None
        for _ in range(3):
            call = await make(store, caller, after=call, instructions="long " * 200)
        await store.audit.catch_up()
        assert await store.erase(caller, call.id)
        return [turn.status for turn in (await store.chain(caller.project, call.id)).turns]

    async with open_store(pooler.url_of(database)) as one, open_store(pooler.url_of(database)) as other:
        chains = await asyncio.gather(*map(converse, [one, other] * 5))

    assert chains == [["completed", "completed", "erased"]] * 10


async def test_a_backup_through_the_pooler_breaks_no_later_call(pooler, database, caller):
    def begin_backup():
        Database(pooler.url_of(database)).sql("SELECT set_config('search_path', '', false)")  # as pg_dump does

    async with open_store(pooler.url_of(database)) as store:
        begin_backup()
        call = await make(store, caller)
        begin_backup()
        assert await store.response(caller.project, call.id)
    begin_backup()
    async with open_store(pooler.url_of(database)) as store:
        assert await store.erase(caller, call.id)


async def test_the_options_that_hosts_hand_out_work(database):
    options = (
        "sslmode=prefer&channel_binding=prefer&connect_timeout=10&keepalives=1&keepalives_idle=30&gssencmode=disable"
        "&target_session_attrs=read-write&application_name=a+b&options=-c%20work_mem%3D5MB"
    )
    two_hosts = database.url.replace("postgresql://smriti@", f"postgres://smriti:a/b?c%40@127.0.0.1:{free_port()},")
    settings = sa.text("SELECT current_setting('application_name'), current_setting('work_mem')")

    async with open_database(f"{two_hosts}?{options}") as opened:
        assert await opened.read(lambda connection: connection.execute(settings).one()) == ("a+b", "5MB")
        assert "a/b" not in opened.description


@pytest.mark.parametrize("option", ["sslrootcert=system", "sslmode=require&channel_binding=require"])
async def test_an_option_that_asks_who_the_server_is_gets_its_certificate_checked(database, option):
    context = read_url(f"{database.url}?{option}").arguments["ssl"]
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
    with pytest.raises(SetupError, match="rejected SSL"):
        async with open_database(f"{database.url}?{option}"):
            pass


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("u:hunter@127.0.0.1/2secret@127.0.0.1/d", "%40"),
        ("u:hunter@127.0.0.1?2secret=@127.0.0.1/d", "%40"),
        ("u:hunter2secret/d", "port"),
        ("u:hunter2secret@127.0.0.1/d?connect_timeout=soon", "connect_timeout"),
        ("u:hunter2secret@127.0.0.1/d?gssencmode=require", "gssencmode"),
    ],
)
def test_a_url_that_cannot_be_used_is_refused_by_name_and_without_its_password(url, named):
    with pytest.raises(SetupError, match=named) as refusal:
        read_url(f"postgresql://{url}")

    assert "hunter" not in str(refusal.value)
    assert "secret" not in str(refusal.value)


async def test_statistics_hold_no_content_not_even_from_before_the_upgrade(postgres, caller, marker):
    database = postgres.new_database()

    def analysed():
        statistics = repr(database.sql("SELECT pg_stats::text FROM pg_stats WHERE schemaname = 'public'"))
        return marker in statistics or marker.encode().hex() in statistics

    with database.engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
    for _ in range(2):
        database.sql("INSERT INTO contents VALUES (DEFAULT, 'old', :m, :m, :m, :m)", m=marker.encode())
    database.sql("ANALYZE")
    assert analysed()

    async with open_store(database.url) as store:
        assert not analysed()
        for _ in range(3):
            await make(store, caller, marker, user=marker, instructions=marker * 14)
        await store.audit.catch_up()
    database.sql("ANALYZE")
    assert not analysed()
