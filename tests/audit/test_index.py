"""The index, without a server."""

import asyncio

import pytest

from app.protocol.items import Message, Text
from app.store.audit import importing
from app.store.db.connect import open_database
from app.store.maintenance import Backlog
from app.store.records import Filters, StoredTurn, Thread, WholeThread
from app.store.search import indexing, queries
from app.store.search.terms import Search, Term
from app.store.search.text_index import text_index


def threads(count):
    """Many are made in the same millisecond and end in the same digits, so they want the same doc id."""
    ids = [f"resp_{n % 60:011x}0000{n:09x}{0:08x}" for n in range(count)]
    said = [Message("user", [Text("hello")])]
    return [
        WholeThread(Thread("p", id_, 0, 0), [StoredTurn("p", id_, id_, None, "added", 0, input=said)]) for id_ in ids
    ]


async def matches(database):
    return len((await database.read(queries.matching_turns, Search(Filters(), [(Term("hello"),)]), None, 1000)).entries)


@pytest.mark.on_both_databases
async def test_workers_share_a_backlog_and_index_each_turn_once(new_database, database_kind):
    url = new_database(database_kind).url
    async with open_database(url) as one, open_database(url) as other:
        await one.write(importing.add, threads(600), [])
        await asyncio.gather(Backlog(one).catch_up(), Backlog(other).catch_up())

        assert await matches(one) == 600


async def test_the_index_outlasts_any_number_of_purges(new_database):
    def purge_often(connection):
        index = text_index(connection)
        index.add(connection, {1: " ".join(f"word{n}" for n in range(1500))})  # more than one page
        for _ in range(1100):
            index.add(connection, {2: "gone"})
            index.remove(connection, {2: "gone"})
            while indexing.purge_some(connection):
                pass

    async with open_database(new_database("sqlite").url) as database:
        await database.write(importing.add, threads(3), [])
        await Backlog(database).catch_up()
        await database.write(purge_often)
        await Backlog(database).catch_up()

        assert await matches(database) == 3


async def test_a_turn_that_gained_a_tag_after_it_was_indexed_can_be_removed(new_database):
    def add_and_remove(connection):
        index = text_index(connection)
        index.add(connection, {1: "§ hello"})
        index.remove(connection, {1: "§ §late hello"})
        return index.newest(connection, [Term("hello")], range(9), 9)

    async with open_database(new_database("sqlite").url) as database:
        assert await database.write(add_and_remove) == []
