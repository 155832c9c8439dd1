"""The one way to call a model: send, retry, settle the usage, and keep a record of each call."""

import asyncio
import hashlib
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from app import logs, metrics
from app.errors import ApiError
from app.protocol.adjustments import Adjustments
from app.protocol.usage import Caller, CallRecord, Usage
from app.upstream.answer import Answer
from app.upstream.call import DROPPABLE, Call
from app.upstream.client import Upstream
from app.upstream.faults import Fault, Unreachable

T = TypeVar("T")

RETRY_WINDOW_SECONDS = 30
FIRST_BACKOFF_SECONDS = 1

log = logging.getLogger(__name__)


class CallSource(Protocol):
    """What a route knows and the meter does not: how to build a call, and how to make a refused one smaller."""

    def next_call(self) -> Call: ...

    def refit(self, refused: Call, error: ApiError) -> bool:
        """Whether `next_call` now gives one that is worth trying."""


class Meter:
    """The upstream calls behind one reply. Calls of one `session` share a prompt prefix, so Sarvam is told of it."""

    def __init__(self, upstream: Upstream, caller: Caller, adjustments: Adjustments, session: str | None) -> None:
        self.caller, self.adjustments = caller, adjustments
        self.calls: list[Call] = []
        self._upstream = upstream
        self._request_id, self._facts = logs.request_id.get(), logs.request_facts.get() or logs.RequestFacts()
        # Hashed, since a client's text may not be fit for a header.
        self._affinity = session and hashlib.sha256(f"{caller.project}\n{session}".encode()).hexdigest()[:32]

    @property
    def usage(self) -> Usage:
        return sum((call.usage for call in self.calls), Usage())

    def records(self) -> list[CallRecord]:
        """Of the calls that have ended: a record is written once."""
        ids = self._request_id, self._facts.client_request_id
        return [call.record(str(self.adjustments), *ids) for call in self.calls if call.ended_at]

    async def call(self, source: CallSource, read: Callable[[Answer], Awaitable[T]]) -> T:
        while True:
            self.calls.append(call := source.next_call())
            call.affinity = self._affinity
            try:
                return await self._send_with_retries(call, read)
            except ApiError as error:
                if call.http_status == 200 or not source.refit(call, error):
                    raise
            finally:
                call.ended_at = time.time()
                model = call.model.id if call.model.id in self._upstream.catalog.models else "other"  # any may be named
                metrics.sarvam_calls(model, call.http_status or "none").observe(call.ended_at - call.started_at)

    async def _send_with_retries(self, call: Call, read: Callable[[Answer], Awaitable[T]]) -> T:
        retries = 0
        while True:
            for name in sorted(self._upstream.refused_fields.get((call.model.id, call.route), ()) & call.body.keys()):
                self.adjustments.field(name, "dropped")
                del call.body[name]
            try:
                return await self._upstream.send(call, read)
            except Unreachable:
                if not await self._back_off(call, retries, None):
                    raise
            except Fault as fault:
                if refused := fault.unsupported_fields & DROPPABLE & call.body.keys():
                    self._upstream.refused_fields[call.model.id, call.route] |= refused
                    continue
                may_retry = fault.is_transient and call.http_status != 200
                if not (may_retry and await self._back_off(call, retries, fault.retry_after)):
                    raise self._as_error(call, fault) from None
            retries += 1

    async def _back_off(self, call: Call, retries: int, retry_after: float | None) -> bool:
        """Waits for the next try. False if there is not to be one."""
        wait = FIRST_BACKOFF_SECONDS * 2**retries * random.uniform(0.5, 1) if retry_after is None else retry_after
        if retries >= self._upstream.retries or time.time() + wait > call.started_at + RETRY_WINDOW_SECONDS:
            return False
        await asyncio.sleep(wait)
        return True

    def _as_error(self, call: Call, fault: Fault) -> ApiError:
        if fault.blames_model(call.model.id):
            reason = f"Sarvam does not serve {call.model.id!r} to this account; it said: {fault.message.rstrip('.')}."
            return self._upstream.catalog.unavailable(call.requested_model, reason)
        error = fault.as_error()
        if error.status >= 500 or fault.out_of_funds:  # Sarvam's words are not logged: they may quote the prompt
            facts = fault.status, error.code, call.model.id, call.request_id
            log.warning("Sarvam answered %d (%s, %s, request %s)", *facts)
        return error
