"""Sends the probes to Sarvam, one at a time and at a steady pace."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Literal, NamedTuple

from app.doctor import evidence
from app.doctor.evidence import Outcome
from app.doctor.probes import Probe
from app.errors import ApiError, NotFound, SetupError
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.usage import Caller, Route
from app.settings import Settings
from app.upstream.call import Call
from app.upstream.catalog import Catalog, Model
from app.upstream.client import Upstream
from app.upstream.faults import NO_RETRY
from app.upstream.meter import Meter

TIMEOUT_SECONDS = 60
_DOCTOR = Caller("default", "sarvam", "sarvam")

Verdict = Literal["agrees", "differs", "could not tell", "for information"]


class Finding(NamedTuple):
    probe: Probe
    outcome: Outcome

    @property
    def verdict(self) -> Verdict:
        if self.outcome.holds is None:
            return "could not tell"
        if self.probe.expected is None:
            return "for information"
        return "agrees" if self.outcome.holds == self.probe.expected else "differs"


class Examiner:
    def __init__(self, settings: Settings, catalog: Catalog, per_minute: int) -> None:
        # No retries: they would break the pace, and the number of calls that the operator agreed to.
        timeout = min(settings.upstream_timeout, TIMEOUT_SECONDS)
        self._settings = settings.model_copy(update={"upstream_retries": 0, "upstream_timeout": timeout})
        self._catalog = catalog
        self._interval = 60 / per_minute
        self._next_call_at = 0.0

    async def check_key(self) -> None:
        """Sends an empty request, which no model can run. Sarvam is reported to look at the key before the body."""
        try:
            await self._send("chat", Model(""), {}, evidence.accepted)
        except ApiError as error:
            _stop_if_hopeless(error)
            if evidence.refusal(error) is None:
                reason = "The answer was 404; check SARVAM_BASE_URL." if isinstance(error, NotFound) else error.message
                raise SetupError(f"Could not check the key. {_printable(reason)}") from None

    async def examine(self, model: Model, probes: list[Probe]) -> AsyncIterator[Finding]:
        given_up: set[Route] = set()
        for probe in probes:
            if probe.route not in given_up:
                holds, reason = await self._try(model, probe)
                yield Finding(probe, Outcome(holds, _printable(reason)))
                if not holds:
                    given_up.update(probe.gates)

    async def _try(self, model: Model, probe: Probe) -> Outcome:
        try:
            return await self._send(probe.route, model, probe.body(model), probe.read_answer)
        except ApiError as error:
            _stop_if_hopeless(error)
            would_drop = error.code == "adjustment_refused"
            reason = f"Sarvam called `{error.param}` an unsupported parameter." if would_drop else error.message
            return Outcome(probe.read_error(error), reason)

    async def _send(self, route: Route, model: Model, body: Json, read: evidence.ReadAnswer) -> Outcome:
        await asyncio.sleep(self._next_call_at - time.monotonic())
        self._next_call_at = time.monotonic() + self._interval
        # The client drops a refused field unless it is strict, and slows down after a 429 unless it is new.
        async with aclosing(Upstream(self._settings, self._catalog)) as upstream:
            meter = Meter(upstream, _DOCTOR, Adjustments(strict=True), None)
            return await meter.call(_OneCall(Call(route, model, model.id, body)), lambda answer: read(answer, route))


class _OneCall(NamedTuple):
    call: Call

    def next_call(self) -> Call:
        return self.call

    def refit(self, refused: Call, error: ApiError) -> bool:
        return False


def _stop_if_hopeless(error: ApiError) -> None:
    if error.code == "upstream_key_rejected":
        raise SetupError("Sarvam rejected the key. Correct SARVAM_API_KEY.") from None
    if NO_RETRY.items() <= error.headers.items() and not evidence.is_missing_route(error):
        raise SetupError(f"The Sarvam account has no credit left. {_printable(error.message)}") from None


def _printable(text: str) -> str:
    """Sarvam's words go to a terminal, which would obey any escape sequence in them."""
    return "".join(character if character.isprintable() else " " for character in text)
