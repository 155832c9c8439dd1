"""Reads a request's body within its limits, compressed or not."""

import asyncio
import gzip
import io
import zlib
from contextlib import nullcontext

import zstandard
from starlette.requests import ClientDisconnect, Request

from app.api.connection import Connection
from app.errors import InvalidRequest, TooLarge

MAX_BODY_BYTES = 48 * 2**20  # above the largest body that Sarvam takes
UPLOAD_SECONDS = 600


async def read_body(request: Request, connection: Connection) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "zstd"):
        raise InvalidRequest("The body may be sent plain, or with the Content-Encoding gzip or zstd.", status=415)
    _check_size(int(request.headers.get("content-length", 0)))
    chunks, size, has_more = [], 0, True
    try:
        async with asyncio.timeout(UPLOAD_SECONDS) if connection.is_receiving else nullcontext():
            while has_more:
                if (message := await request.receive())["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunks.append(message["body"])
                _check_size(size := size + len(chunks[-1]))
                has_more = message["more_body"]
    except TimeoutError:
        raise InvalidRequest(f"The request body took over {UPLOAD_SECONDS} s to arrive.", status=408) from None
    data = b"".join(chunks)
    return data if encoding == "identity" else await asyncio.to_thread(_expand, data, encoding)


def _expand(data: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            expanded = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BODY_BYTES + 1)
        else:
            expanded = (
                zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(MAX_BODY_BYTES + 1)
            )
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise InvalidRequest(f"The request body is not valid {encoding} data.") from None
    _check_size(len(expanded))
    return expanded


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"The request body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
