"""Uvicorn's connection, with limits that it lacks, and two facts that ASGI tells only at the cost of a task."""

import asyncio
from collections.abc import Callable
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_HEAD_BYTES = 2**20
MAX_URL_BYTES = 2**16 - 1  # the parser's own limit


class Connection(HttpToolsProtocol):
    """Each of its requests finds it in `scope["state"]["connection"]`."""

    is_lost = False
    _when_lost: Callable[[], object] | None = None
    _head_bytes = 0  # of headers or trailers
    _answering: RequestResponseCycle | None = None
    _open: ClassVar[set["Connection"]] = set()

    @classmethod
    def break_all(cls) -> None:
        for connection in list(cls._open):
            connection.transport.abort()

    @property
    def is_receiving(self) -> bool:
        """Whether some of the request's body is still to come."""
        return self.cycle.more_body

    def when_lost(self, act: Callable[[], object] | None) -> None:
        self._when_lost = act
        if act and self.is_lost:
            act()
        elif act:
            self.flow.resume_reading()  # a large body pauses it, and a hang-up is seen only by reading

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._open.add(self)
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._open.discard(self)
        self.is_lost = True
        if self._answering:  # uvicorn tells only the newest of pipelined requests
            self._answering.disconnected = True
        if self._when_lost:
            self._when_lost()

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        """Unlike uvicorn's, this leaves the idle timer running until a request's headers are whole."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            is_long = self.scope and len(self.url) > MAX_URL_BYTES
            self.send_400_response("The URL is over the limit of 64 KiB." if is_long else "This is not valid HTTP/1.1.")
        else:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES // 2**20} MiB.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["connection"] = self
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._head_bytes = 0
            self._unset_keepalive_if_required()
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java and `curl --http2` offer HTTP/2 unasked. The parser then skips the body, so it gets the request anew."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self.send_400_response("This is not a proxy.")
            return
        headers = [b"%b: %b" % header for header in self.headers if not header[0].endswith(b"connection")]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *headers, b"", rest]))
