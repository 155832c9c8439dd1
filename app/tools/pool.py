"""The HTTP connections of tools."""

import errno
import socket
from collections.abc import Mapping
from contextvars import ContextVar

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from app.tools.egress import Target

CONNECT_SECONDS = 10
# Shorter than any server's idle limit: a call sent on a connection that has gone stale cannot safely be sent again.
IDLE_CONNECTION_SECONDS = 4
MAX_HEADER_BYTES = 2**16  # some sites send a content security policy that is past aiohttp's 8 KB

REDIRECTS = (301, 302, 303, 307, 308)
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_checked_addresses: ContextVar[tuple[str, ...]] = ContextVar("checked_addresses")


class _CheckedResolver(AbstractResolver):
    """Answers with the checked addresses. The URL keeps its host name, which the Host header and TLS need."""

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in _checked_addresses.get()
        ]

    async def close(self) -> None:
        pass


def new_session(resolver: AbstractResolver | None = None) -> aiohttp.ClientSession:
    """Keeps no cookies and reads no proxy or netrc settings. Once connected, only the caller limits the time."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, resolver=resolver, use_dns_cache=False, keepalive_timeout=IDLE_CONNECTION_SECONDS
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"user-agent": "smriti"},
        timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
        max_field_size=MAX_HEADER_BYTES,
    )


class Pool:
    """Connects only to the addresses that the egress guard checked."""

    def __init__(self) -> None:
        self._session = new_session(_CheckedResolver())

    async def send(
        self, method: str, target: Target, headers: Mapping[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        """Send one request. A redirect is returned as it is, for the caller to check."""
        if target.authorization:
            headers = {"authorization": target.authorization, **headers}
        pinned = _checked_addresses.set(target.addresses)
        try:
            url = URL(target.url, encoded=True)
            return await self._session.request(method, url, headers=headers, data=body, allow_redirects=False)
        finally:
            _checked_addresses.reset(pinned)

    async def aclose(self) -> None:
        await self._session.close()


def plain_reason(error: BaseException) -> str:
    """Why a request failed, in our words: aiohttp's own quote the URL."""
    match error:
        case TimeoutError():
            return "it timed out"
        case aiohttp.ClientConnectorCertificateError():
            return "its TLS certificate could not be verified"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorError(errno=errno.ECONNREFUSED):
            return "the connection was refused"
        case aiohttp.ClientConnectorError():
            return "it could not be reached"
        case aiohttp.ClientResponseError():
            return "its answer was not valid HTTP"
    return "the connection was lost"
