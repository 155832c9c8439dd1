"""Compares what the clients were told with what the cluster now holds."""

import re
import time

import sqlalchemy as sa

from tests.faults.leaks import leaks
from tests.faults.turns import MARK


def problems(load, held_before, patience):
    """What is wrong, by kind. Leases, erasure from the log and clean-up get `patience` seconds in all."""
    deadline = time.monotonic() + patience

    def lasting(check, *arguments):
        while (found := check(*arguments)) and time.monotonic() < deadline:
            time.sleep(0.2)
        return found

    found = {
        "unfinished": lasting(_unfinished, load.cluster.database),
        "erased text": lasting(_erased_text, load),
        "leaks": lasting(leaks, load.cluster, held_before),
        "reads": _wrong_reads(load),
        "order": [turn.id for turn in load.turns if turn.id and turn.parent and turn.id < turn.parent.id],
        "histories": load.upstream.wrong_histories,
        "log": re.findall(rf".*(?:[Tt]raceback|{MARK}).*", load.cluster.log()),
    }
    return {kind: cases[:10] for kind, cases in found.items() if cases}


def _unfinished(database):
    found = database.sql("SELECT id, status FROM turns WHERE status IN ('queued', 'in_progress', 'cancelling')")
    if not database.is_sqlite:
        stuck = "state LIKE 'idle in transaction%' AND state_change < now() - interval '1 second'"
        found += database.sql(f"SELECT query FROM pg_stat_activity WHERE {stuck}")
    return found


def _erased_text(load):
    """On SQLite, in any byte of the files; on PostgreSQL, in any row."""
    database = load.cluster.database
    if database.is_sqlite:
        stored = "".join(path.read_text("latin-1") for path in database.files())
    else:
        tables = sa.inspect(database.engine).get_table_names()
        stored = repr([tuple(row) for table in tables for row in database.sql(f"SELECT * FROM {table}")])
    return sorted(set(re.findall(MARK, stored)) & {turn.mark for turn in load.turns if turn.erased})


def _wrong_reads(load):
    with load.cluster.gateways[-1].http() as http:

        def read(turn):
            return http.get(f"/responses/{turn.id}", headers={"authorization": f"Bearer {turn.key}"})

        replies = ((turn, read(turn)) for turn in load.turns if turn.id)
        return [f"{turn.id}: {reply.text}" for turn, reply in replies if not _reads_right(turn, reply)]


def _reads_right(turn, reply):
    if turn.erased:
        return reply.status_code == 404
    if turn.acknowledged:
        return reply.json() == turn.acknowledged
    # Its client saw the id but no success, so it may have ended either way.
    return reply.status_code == 200 and (reply.json()["status"] != "completed" or turn.is_whole_in(reply.json()))
