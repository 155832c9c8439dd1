"""Loading or erasing one chain takes no longer in a large database."""

import re
import sqlite3
from contextlib import closing

import sqlalchemy as sa

from app.protocol.ids import ItemIds, new_id
from app.protocol.items import Compaction, Message, Reference, Text
from app.protocol.request import Options
from app.store.records import StoredTurn, Thread, WholeThread


async def test_sqlite_scans_no_table_to_load_a_chain_or_erase_its_summary(store, database, caller):
    ids = [first := new_id("resp_")]
    for _ in range(3):
        ids.append(new_id("resp_", after=ids[-1]))
    turns = [
        StoredTurn(caller.project, first, turn_id, parent_id, "completed", 1, Options("m"))
        for turn_id, parent_id in zip(ids, [None, *ids], strict=False)
    ]
    turns[0].input = [Message("user", [Text("hi")], id=ItemIds(first).mint("msg_"))]
    turns[1].output = [Compaction("Greeted.", covers=[ids[1]], id="cmp")]
    turns[2].input = [Reference(id=turns[0].input[0].id)]
    await store.audit.import_batch([WholeThread(Thread(caller.project, first, 1, 1), turns)], [], "test")
    statements = []

    def note(connection, cursor, statement, parameters, context, executemany):
        statements.append((statement, parameters[0] if executemany else parameters))

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        await store.whole(caller.project, await store.chain(caller.project, ids[-1]))
        await store.chain(caller.project, ids[-1])
        await store.erase(caller, first)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)

    with closing(sqlite3.connect(database.url.removeprefix("sqlite:///"))) as connection:
        steps = [
            row[3] for sql, values in statements for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}", values)
        ]
    assert any("summaries" in step for step in steps)
    assert [step for step in steps if re.match(r"SCAN (contents|turns|threads|summaries|calls)\b", step)] == []
    assert [step for step in steps if re.match(r"SEARCH (turns|threads|calls) .*\(project=\?\)", step)] == []
