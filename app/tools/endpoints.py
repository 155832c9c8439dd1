"""One HTTP exchange with a service that the operator named: a search provider or a hosted function."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import aiohttp
from yarl import URL

from app.tools.function import ToolError
from app.tools.redaction import Redactor, url_secrets

MAX_REPLY_BYTES = 2**20
MAX_EXCERPT_CHARACTERS = 500

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Endpoint:
    http: aiohttp.ClientSession
    title: str
    """What errors and the log call it, in place of a URL that may hold a token."""
    url: URL
    secret: str = ""

    def __repr__(self) -> str:
        return f"Endpoint({self.title!r})"

    async def post(self, body: bytes, headers: Mapping[str, str], hints: Mapping[int, str] = {}) -> str:
        """The text of a 2xx reply. A status that has a hint is reported with that in place of the body."""
        try:
            async with self.http.post(
                self.url, data=body, headers=headers, allow_redirects=False, raise_for_status=False
            ) as response:
                reply = await _read_past_limit(response)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as cause:
            raise self.failure(f"could not be reached ({type(cause).__name__}).") from None
        except (aiohttp.ClientError, TimeoutError) as cause:  # aiohttp's own words may quote the URL
            raise self.failure(f"was called, but gave no whole answer ({type(cause).__name__}).") from None
        text = _as_text(reply, response.charset)
        if not 200 <= response.status < 300:
            raise self.failure(f"answered HTTP {response.status}.", hints.get(response.status) or self._excerpt(text))
        if len(reply) > MAX_REPLY_BYTES:
            raise self.failure(f"answered with more than {MAX_REPLY_BYTES:,} bytes.")
        return text

    def failure(self, problem: str, detail: str = "") -> ToolError:
        log.warning("%s %s", self.title, problem)  # the detail is not logged: it may quote the conversation
        return ToolError(f"{self.title} {problem} {detail}".rstrip())

    def _excerpt(self, text: str) -> str:
        """Error pages often repeat the request, so its private parts are taken out."""
        redactor = Redactor([self.secret, self.url.raw_path, *url_secrets(str(self.url))], shortest=2)
        return redactor.start(text, MAX_EXCERPT_CHARACTERS)


async def _read_past_limit(response: aiohttp.ClientResponse) -> bytearray:
    """The whole body, or just enough to show that it is too long."""
    reply = bytearray()
    while len(reply) <= MAX_REPLY_BYTES and (chunk := await response.content.read(2**16)):
        reply += chunk
    return reply


def _as_text(reply: bytearray, charset: str | None) -> str:
    try:
        return reply.decode(charset or "utf-8", "replace")
    except LookupError, UnicodeError:
        return reply.decode("utf-8", "replace")
