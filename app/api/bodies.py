"""Reads a request's body within its limits, compressed or not."""

import asyncio
import gzip
import io
import zlib
from concurrent.futures import ThreadPoolExecutor

import zstandard
from fastapi import Request

from app.errors import InvalidRequest, TooLarge

MAX_BODY_BYTES = 48 * 2**20  # above the largest body that Sarvam takes
UPLOAD_SECONDS = 600

_expander = ThreadPoolExecutor(1, "expander")  # one at a time, since a tiny body can swell to the limit


async def read_body(request: Request) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "zstd"):
        raise InvalidRequest("The body may be sent plain, or with the Content-Encoding gzip or zstd.", status=415)
    _check_size(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                _check_size(size := size + len(chunk))
                chunks.append(chunk)
    except TimeoutError:
        raise InvalidRequest(f"The request body took over {UPLOAD_SECONDS} s to arrive.", status=408) from None
    data = b"".join(chunks)
    if encoding == "identity":
        return data
    if (expanded := await asyncio.get_running_loop().run_in_executor(_expander, _expand, data, encoding)) is None:
        raise _too_large()
    return expanded


def _expand(data: bytes, encoding: str) -> bytes | None:
    """None if it is too large. An error's traceback would keep the bytes in memory."""
    try:
        if encoding == "gzip":
            expanded = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BODY_BYTES + 1)
        else:
            reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            expanded = reader.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise InvalidRequest(f"The request body is not valid {encoding} data.") from None
    return expanded if len(expanded) <= MAX_BODY_BYTES else None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _too_large()


def _too_large() -> TooLarge:
    return TooLarge(f"The request body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
