"""Chains of `store: false` responses, which a WebSocket may continue. They live only in this worker's memory."""

from collections import defaultdict
from dataclasses import dataclass, replace

import sqlalchemy as sa
from cachetools import LRUCache
from msgspec import structs

from app.protocol.arrival import arrived_at
from app.protocol.codec import encode
from app.protocol.items import Item
from app.protocol.response import Chain, Outcome, Response, Turn
from app.store import payloads
from app.store.db.database import Database
from app.store.erasure import ordering
from app.store.turns import references
from app.store.turns.chains import Chains, size_in_memory

PROJECT_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True)
class UnstoredChain:
    project: str
    thread_id: str
    stored_head_id: str | None
    """The stored turn that it continues. That part is loaded for each turn, as some of it may have been erased."""
    turns: list[Turn]
    outcome: Outcome
    memo: dict[type, object]
    users: tuple[str, ...]
    origins: dict[tuple[str, ...], ordering.Origin]
    """The first call of each of its users."""
    references: list[Item]
    size: int
    summarized_at: int | None = None
    """If it goes on from a summary: how many erasures the stored part had seen when that was written."""


class UnstoredChains:
    """A project that fills its share loses its least recently used chains, and clients then send them again."""

    def __init__(self, database: Database, chains: Chains) -> None:
        self._database, self._chains = database, chains
        self._by_project: defaultdict[str, LRUCache[str, UnstoredChain]] = defaultdict(
            lambda: LRUCache(PROJECT_BYTES, getsizeof=lambda chain: chain.size)
        )

    def find(self, project: str, response_id: str) -> UnstoredChain | None:
        return self._by_project[project].get(response_id)

    def forget(self, project: str, response_id: str) -> None:
        self._by_project[project].pop(response_id, None)

    def keep(
        self,
        project: str,
        parent: UnstoredChain | None,
        chain: Chain,
        new_input: list[Item],
        new_references: list[Item],
        response: Response,
    ) -> None:
        """`chain` is what the response was built on, and `new_input` has `new_references` resolved."""
        start = parent or UnstoredChain(project, chain.thread_id, chain.head_id, [], Outcome(), {}, (), {}, [], 0)
        users = payloads.users_in(response.options) or chain.users
        payload_bytes = len(encode(new_input)) + len(encode(response.output))
        turn = Turn(response.id, chain.head_id, response.status, new_input, response.output)
        if turn.summary:
            start = replace(start, turns=[], size=0, summarized_at=chain.erasures)
        kept = UnstoredChain(
            project,
            start.thread_id,
            start.stored_head_id,
            [*start.turns, turn],
            response.outcome,
            start.memo,
            users,
            {users: ordering.Origin(project, start.thread_id, users, arrived_at())} | start.origins,
            start.references + new_references,
            start.size + size_in_memory(payload_bytes),
            start.summarized_at,
        )
        if kept.size <= PROJECT_BYTES:
            self._by_project[project][response.id] = kept

    async def load(self, kept: UnstoredChain) -> Chain | None:
        """None once its project, its thread, one of its users, or what it refers to or summarises is erased."""
        if await self._database.look_up(_is_erased, kept):
            return None
        if kept.stored_head_id is None:
            return Chain(kept.thread_id, kept.turns, kept.outcome, kept.memo, kept.users)
        if (stored := await self._chains.load(kept.project, kept.stored_head_id, whole=False)) is None:
            return None
        if kept.summarized_at is None:
            return structs.replace(stored, turns=stored.turns + kept.turns, last_outcome=kept.outcome, users=kept.users)
        chain = Chain(kept.thread_id, kept.turns, kept.outcome, kept.memo, kept.users, stored.erasures)
        return chain if stored.erasures == kept.summarized_at else None


def _is_erased(connection: sa.Connection, kept: UnstoredChain) -> bool:
    _, covered = ordering.begin_save(connection, [*kept.origins.values()])
    found = references.find(connection, kept.project, kept.references)
    return bool(covered) or any(reference.id not in found for reference in kept.references)
