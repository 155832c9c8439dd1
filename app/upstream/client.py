"""The HTTP client for Sarvam: one pool, with retries, timeouts and memory of the fields that Sarvam refuses."""

import asyncio
import logging
import math
import random
import time
import urllib.request
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import aiohttp
import msgspec
from yarl import URL

from app import metrics
from app.errors import ApiError, TooLarge, UpstreamError
from app.protocol.usage import Route
from app.settings import Settings
from app.upstream.answer import Answer
from app.upstream.call import DROPPABLE, Call
from app.upstream.catalog import Catalog
from app.upstream.faults import Fault

CONNECT_SECONDS = 10
RETRY_WINDOW_SECONDS = 30
FIRST_BACKOFF_SECONDS = 1
# Shorter than any server's idle limit: a call sent on a connection that has gone stale cannot safely be sent again.
IDLE_CONNECTION_SECONDS = 4

_NEVER_BLOCKING_BYTES = 2**15  # aiohttp buffers twice this before it waits
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

log = logging.getLogger(__name__)


class Upstream:
    def __init__(self, settings: Settings, catalog: Catalog, transport: object = None) -> None:
        base = URL(str(settings.sarvam_base_url).rstrip("/"))
        self._urls: dict[Route, URL] = {"responses": base / "responses", "chat": base / "chat/completions"}
        self._catalog = catalog
        self._key = settings.require_sarvam_key()
        self._timeout = settings.upstream_timeout
        self._retries = settings.upstream_retries
        self._open_calls = 0
        self._refused_fields: defaultdict[tuple[str, Route], set[str]] = defaultdict(set)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_CONNECTION_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={
                "authorization": f"Bearer {self._key}",
                "content-type": "application/json",
                "user-agent": "smriti",
            },
            # `sock_connect` is for each address. Only `connect` covers the name's look-up and a proxy's tunnel.
            timeout=aiohttp.ClientTimeout(
                total=None, connect=RETRY_WINDOW_SECONDS, sock_connect=CONNECT_SECONDS, sock_read=self._timeout
            ),
            proxy=_proxy_for(base),
        )

    async def aclose(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def send(self, call: Call) -> AsyncIterator[Answer]:
        """Make the call. Leaving the block before the answer ends hangs up, which tells Sarvam to stop."""
        self._open_calls += 1
        try:
            async with await self._post_until_accepted(call) as response:
                yield Answer(response, lambda: self._open_calls)
        except (aiohttp.ClientError, TimeoutError, *_UNREADABLE) as cause:
            error = self._transport_error(cause)
            log.warning("%s (%s, %s)", error.message, call.model.id, type(cause).__name__)
            raise error from None
        finally:
            self._open_calls -= 1
            call.ended_at = time.time()
            model = call.model.id if call.model.id in self._catalog.models else "other"  # a client may name any
            metrics.sarvam_calls(model, call.http_status or "none").observe(call.ended_at - call.started_at)

    async def _post_until_accepted(self, call: Call) -> aiohttp.ClientResponse:
        self._drop_refused_fields(call)
        retries = 0
        while True:
            try:
                response = await self._post(call)
            except _NEVER_SENT:
                if not await self._back_off(call, retries, None):
                    raise
            else:
                if response.status == 200:
                    return response
                async with response:
                    body = (await response.read()).replace(self._key.encode(), b"[key]")
                fault = Fault.from_http(response.status, body)
                if refused := fault.unsupported_fields & DROPPABLE & call.body.keys():
                    self._refused_fields[call.model.id, call.route] |= refused
                    self._drop_refused_fields(call)
                    continue
                retry_after = _seconds(response.headers.get("retry-after"))
                if not (fault.is_passing and await self._back_off(call, retries, retry_after)):
                    raise self._http_error(call, fault, retry_after)
            retries += 1

    async def _post(self, call: Call) -> aiohttp.ClientResponse:
        data = call.encode_body()
        if call.model.context and len(data) > call.model.max_body_bytes:
            raise TooLarge(
                f"The request, with its history, is {len(data):,} bytes; "
                f"Sarvam takes at most {call.model.max_body_bytes:,} for {call.model.id}."
            )
        headers = {"x-session-affinity": call.affinity} if call.affinity else None
        # The session's read timeout starts only when the upload ends, and a large one can block.
        async with asyncio.timeout(self._timeout) if len(data) > _NEVER_BLOCKING_BYTES else nullcontext():
            response = await self._session.post(
                self._urls[call.route], data=aiohttp.BytesPayload(data), headers=headers, allow_redirects=False
            )
        call.http_status = response.status
        request_id = response.headers.get("x-request-id")
        call.request_id = request_id if request_id and request_id.isascii() else None
        return response

    def _drop_refused_fields(self, call: Call) -> None:
        if refused := self._refused_fields.get((call.model.id, call.route)):
            for name in sorted(refused & call.body.keys()):
                call.adjustments.field(name, "dropped")
                del call.body[name]

    async def _back_off(self, call: Call, retries: int, retry_after: float | None) -> bool:
        """Wait for the next try; false if there is not to be one."""
        if retries >= self._retries:
            return False
        wait = FIRST_BACKOFF_SECONDS * 2**retries * random.uniform(0.5, 1) if retry_after is None else retry_after
        if time.time() + wait > call.started_at + RETRY_WINDOW_SECONDS:
            return False
        await asyncio.sleep(wait)
        return True

    def _http_error(self, call: Call, fault: Fault, retry_after: float | None) -> ApiError:
        if fault.blames_model(call.model.id):
            reason = f"Sarvam does not serve {call.model.id!r} to this account; it said: {fault.message.rstrip('.')}."
            return self._catalog.unavailable(call.requested_model, reason)
        error = fault.as_error()
        if retry_after is not None:
            error.headers["retry-after"] = str(math.ceil(retry_after))
        if error.status >= 500 or fault.out_of_funds:  # Sarvam's words are not logged: they may quote the prompt
            log.warning(
                "Sarvam answered %d (%s, %s, request %s)", fault.status, error.code, call.model.id, call.request_id
            )
        return error

    def _transport_error(self, cause: BaseException) -> UpstreamError:
        if isinstance(cause, _NEVER_SENT):
            return UpstreamError("Sarvam could not be reached.", code="upstream_unreachable")
        if isinstance(cause, TimeoutError):
            return UpstreamError(f"Sarvam sent nothing for {self._timeout:g} s.", code="upstream_timeout", status=504)
        if isinstance(cause, _UNREADABLE):
            return UpstreamError("Sarvam sent a reply that could not be read.", code="upstream_unreadable")
        return broke_off()


def broke_off() -> UpstreamError:
    return UpstreamError("The connection to Sarvam ended before the answer did.", code="upstream_disconnected")


def _seconds(retry_after: str | None) -> float | None:
    return (
        float(retry_after)
        if retry_after and retry_after.replace(".", "", 1).isdecimal() and len(retry_after) < 16
        else None
    )


def _proxy_for(url: URL) -> str | None:
    """Read once: aiohttp's `trust_env` would look at the environment, on a thread, for every call."""
    if url.host in ("127.0.0.1", "::1", "localhost") or urllib.request.proxy_bypass(url.host or ""):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy  # as curl reads it
