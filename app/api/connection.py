"""Guards for what uvicorn's connections lack. `smriti serve` adds them; the app itself runs on any ASGI server."""

import asyncio
from collections.abc import Callable
from typing import cast

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from app.api.websocket.session import DRAIN_HOOK

MAX_HEAD_BYTES = 2**20
MAX_URL_BYTES = 2**16 - 1  # the parser's own limit


class GuardedConnection(HttpToolsProtocol):
    """Limits the size of headers and the time that they take, and keeps the body of a request that offers HTTP/2."""

    _head_bytes = 0  # of headers or trailers

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def data_received(self, data: bytes | memoryview) -> None:
        """Unlike uvicorn's, this leaves the idle timer running until a request's headers are whole."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if self.parser.get_method() == b"GET" and dict(self.headers).get(b"upgrade", b"").lower() == b"websocket":
                self.scope["method"] = "GET"
                self.handle_websocket_upgrade()
            else:
                self._decline_upgrade(bytes(data[upgrade.args[0] :]))
        except httptools.HttpParserError:
            is_long = self.scope and len(self.url) > MAX_URL_BYTES
            self.send_400_response("The URL is over the limit of 64 KiB." if is_long else "This is not valid HTTP/1.1.")
        else:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES // 2**20} MiB.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if self.timeout_keep_alive_task:
            self.timeout_keep_alive_task.cancel()
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java and `curl --http2` offer HTTP/2 unasked. The parser then skips the body, so it gets the request anew."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self.send_400_response("This is not a proxy.")
            return
        headers = [b"%b: %b" % header for header in self.headers if not header[0].endswith(b"connection")]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *headers, b"", rest]))


class DrainingWebSocket(WebSocketsSansIOProtocol):
    """Lets open turns end when the server stops. Uvicorn itself would close the socket at once."""

    def shutdown(self) -> None:
        drain: Callable[[], None] | None = cast(Scope, getattr(self, "scope", {})).get(DRAIN_HOOK)
        (drain or super().shutdown)()
