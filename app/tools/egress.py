"""The guard on URLs that clients supply: they may reach public addresses, and the hosts that the operator lists."""

import asyncio
import re
import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from string import punctuation
from urllib.parse import quote

from yarl import URL

from app.errors import InvalidRequest, SetupError

Resolve = Callable[[str], Awaitable[Sequence[str]]]
"""Takes a host's name and gives its addresses, or raises OSError."""

RESOLVE_SECONDS = 10
# A slow name server holds a thread. The event loop's few resolver threads also serve Sarvam and the database, so
# clients' names get threads of their own, started on demand and so many that a look-up does not queue.
_RESOLVER_THREADS = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="resolver")

_HOST_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", re.ASCII)
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some releases of Python call these global. The last is the address of Azure's host agent.
_RESERVED = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")]


class UnknownHost(InvalidRequest):
    pass


@dataclass(frozen=True, slots=True)
class Target:
    """A URL that passed the guard. Only its origin may be shown: the rest can hold a secret."""

    origin: str
    addresses: tuple[str, ...]
    resource: str = field(repr=False)
    """The path and query, spelled as they were given, since a signature may cover the spelling."""
    authorization: str | None = field(repr=False)
    """The URL's user and password, as a header's value."""

    @property
    def url(self) -> str:
        return self.origin + self.resource


async def resolve_by_system(host: str) -> list[str]:
    look_up = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    async with asyncio.timeout(RESOLVE_SECONDS):
        found = await asyncio.get_running_loop().run_in_executor(_RESOLVER_THREADS, look_up)
    return [str(address[0]) for *_, address in found]


class Egress:
    def __init__(self, allowed_hosts: str, resolve: Resolve = resolve_by_system) -> None:
        entries = enumerate(map(str.strip, allowed_hosts.split(",")), start=1)
        self._allowed = {_allowed_host(entry, position) for position, entry in entries if entry}
        self._resolve = resolve

    async def check(self, url: str, param: str) -> Target:
        """Connect to the target's addresses and no others: a second look-up of its name could answer differently."""
        try:
            parsed, resource = _parse(url), _resource(url)
        except ValueError:
            raise InvalidRequest(f"`{param}` must lead to a valid http or https URL.", param=param) from None
        origin = parsed.origin()
        addresses = await self._addresses(origin, param)
        if not (self._is_listed(origin) or all(map(is_public, addresses))):
            raise InvalidRequest(
                f"`{param}` leads to {origin}, which is not a public address. "
                f"To allow it, add {origin.host_subcomponent}:{origin.port} to the gateway's SMRITI_ALLOWED_HOSTS.",
                param=param,
            )
        return Target(str(origin), addresses, resource, _basic_authorization(parsed))

    def _is_listed(self, url: URL) -> bool:
        return not self._allowed.isdisjoint({(_host(url), None), (_host(url), url.port)})

    async def _addresses(self, origin: URL, param: str) -> tuple[str, ...]:
        if literal := _literal_address(_host(origin)):
            return (literal,)
        with suppress(OSError, UnicodeError):
            if addresses := await self._resolve(origin.raw_host or ""):
                return tuple(dict.fromkeys(addresses))
        raise UnknownHost(f"`{param}` leads to {origin}, whose name could not be resolved.", param=param)


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if carried := ip.ipv4_mapped or ip.sixtofour or (ip in _NAT64 and IPv4Address(ip.packed[-4:])):
            return is_public(str(carried))
        if ip not in _GLOBAL_UNICAST:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in block for block in _RESERVED)


def _parse(text: str) -> URL:
    """Raises ValueError, whose message may quote the URL."""
    url = URL(text.strip())
    if url.scheme not in ("http", "https") or not url.raw_host or not url.port or "%" in url.raw_host:
        raise ValueError
    if literal := _literal_address(_host(url)):
        return url.with_host(literal)
    if not _HOST_NAME.fullmatch(url.raw_host):
        raise ValueError
    return url


def _host(url: URL) -> str:
    return (url.raw_host or "").removesuffix(".")


def _literal_address(host: str) -> str | None:
    """The usual spelling of an address that may be written as 127.1, 0x7f000001 or 2130706433. None for a name."""
    with suppress(OSError, ValueError):
        return str(IPv6Address(host) if ":" in host else IPv4Address(socket.inet_aton(host)))
    return None


def _resource(url: str) -> str:
    return quote(URL(url.strip(), encoded=True).raw_path_qs, safe=punctuation)


def _basic_authorization(url: URL) -> str | None:
    if not (url.user or url.password):
        return None
    return "Basic " + b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


def _allowed_host(entry: str, position: int) -> tuple[str, int | None]:
    """A host and its one allowed port, or None for every port."""
    with suppress(ValueError):
        if "://" in entry:
            url = _parse(entry)
            return _host(url), url.port
        if not re.search(r"[/@?#\s]", entry.removesuffix("/")):
            is_bare_ipv6 = entry.count(":") > 1 and "[" not in entry
            url = _parse(f"http://[{entry}]" if is_bare_ipv6 else f"http://{entry}")
            return _host(url), url.explicit_port
    # The entry is not quoted: a pasted URL may hold a secret.
    raise SetupError(
        f"Entry {position} of SMRITI_ALLOWED_HOSTS is not a host. Write hosts with commas between them, "
        "such as tools.internal,localhost:8001,[::1]:8001. Wildcards and address ranges are not supported."
    )
