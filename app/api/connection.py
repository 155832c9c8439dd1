"""Uvicorn's connection, with a limit that it lacks and two facts that ASGI tells only at the cost of a task."""

from collections.abc import Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**20


class Connection(HttpToolsProtocol):
    """Each of its requests finds it in `scope["state"]["connection"]`."""

    is_lost = False
    _when_lost: Callable[[], object] | None = None
    _head_bytes: int | None = None  # while a request's line and headers are arriving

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

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["connection"] = self
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The URL and headers are over the limit of {MAX_HEAD_BYTES // 2**20} MiB.")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.is_lost = True
        if self._when_lost:
            self._when_lost()
