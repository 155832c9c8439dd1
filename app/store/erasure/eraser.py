"""Carries out a requested erasure, for either facade."""

from collections.abc import Callable
from typing import TypeVarTuple

import sqlalchemy as sa

from app.protocol.usage import Caller
from app.store import access_log
from app.store.db.database import Database
from app.store.erasure.erase import Erased
from app.store.turns.chains import Chains

Ts = TypeVarTuple("Ts")


class Eraser:
    def __init__(self, database: Database, chains: Chains, schedule_checkpoint: Callable[[], None]) -> None:
        self._database, self._chains, self._schedule_checkpoint = database, chains, schedule_checkpoint

    async def run(
        self, caller: Caller, target: str, erase: Callable[[sa.Connection, str, *Ts], Erased], *args: *Ts
    ) -> int:
        """Erases in the caller's project and logs that under `target`, in one transaction. Gives the count of turns."""

        def erase_and_log(connection: sa.Connection) -> Erased:
            erased = erase(connection, caller.project, *args)
            if erased.thread_ids:
                access_log.record(connection, caller.key_id, "erase", caller.project, target, erased.turns)
            return erased

        erased = await self._database.write(erase_and_log)
        for thread_id in erased.thread_ids:
            self._chains.forget(thread_id)
            self._schedule_checkpoint()
        return erased.turns
