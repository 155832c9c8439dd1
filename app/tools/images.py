"""Images and files given by URL, which Sarvam refuses, are fetched here and inlined."""

import asyncio
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from urllib.parse import urljoin

import aiohttp

from app.errors import InvalidRequest
from app.protocol.items import Image
from app.protocol.reading.content import File
from app.tools.egress import Egress
from app.tools.pool import NETWORK_ERRORS, REDIRECTS, Pool, plain_reason

MAX_IMAGES = 100
MAX_IMAGE_BYTES = 20 * 2**20
MAX_TOTAL_BYTES = 32 * 2**20
MAX_REDIRECTS = 5
DEADLINE_SECONDS = 30
FETCHES_AT_ONCE = 8

_ACCEPT = {"accept": "image/png, image/jpeg, image/webp, image/gif, */*;q=0.5"}
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)"
    rb"|(?P<bmp>BM.{4}\0{4})|(?P<tiff>II\*\0|MM\0\*)",
    re.DOTALL,
)


def image_type(content: bytes) -> str | None:
    """None if it is not an image. The bytes decide, since servers often declare the wrong type."""
    signature = _SIGNATURE.match(content)
    return signature.lastgroup if signature else None


def as_data_url(content: bytes) -> str | None:
    return f"data:image/{kind};base64,{b64encode(content).decode()}" if (kind := image_type(content)) else None


class Images:
    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        self._pool = Pool()

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def inline(self, images: Sequence[Image | File], param: str) -> None:
        """Give each image or file a data URL in place of its link."""
        if len(images) > MAX_IMAGES:
            raise InvalidRequest(f"A request may link to at most {MAX_IMAGES} images.", param=param)
        batch = _Batch(self._egress, self._pool, Counter(image.url for image in images))
        must_be_images = {image.url for image in images if isinstance(image, Image)}
        fetches = {url: asyncio.create_task(batch.fetch(url, param, url in must_be_images)) for url in batch.uses}
        try:
            await asyncio.gather(*fetches.values())
        finally:
            for fetch in fetches.values():
                fetch.cancel()
        for image in images:
            image.url = fetches[image.url].result()


class _Unusable(Exception):
    """The message is the reason."""


class _Batch:
    """The fetches of one request, and the limits that they share."""

    def __init__(self, egress: Egress, pool: Pool, uses: Counter[str]) -> None:
        self._egress = egress
        self._pool = pool
        self.uses = uses
        self._bytes_left = MAX_TOTAL_BYTES
        self._slots = asyncio.Semaphore(FETCHES_AT_ONCE)
        self._deadline = asyncio.get_running_loop().time() + DEADLINE_SECONDS

    async def fetch(self, url: str, param: str, must_be_image: bool) -> str:
        try:
            async with asyncio.timeout_at(self._deadline), self._slots, await self._follow(url, param) as response:
                content = await self._read(response, self.uses[url])
            if not must_be_image:
                return f"data:;base64,{b64encode(content).decode()}"
            if data_url := as_data_url(content):
                return data_url
            reason = "it is not a PNG, JPEG, GIF, WebP, BMP or TIFF image"
        except _Unusable as unusable:
            reason = str(unusable)
        except NETWORK_ERRORS as error:
            reason = plain_reason(error)
        raise InvalidRequest(
            f"{'An image' if must_be_image else 'A file'} in `{param}` could not be fetched: {reason}.", param=param
        )

    async def _follow(self, url: str, param: str) -> aiohttp.ClientResponse:
        for _ in range(MAX_REDIRECTS + 1):
            target = await self._egress.check(url, param)
            response = await self._pool.send("GET", target, _ACCEPT)
            if response.status == 200:
                return response
            response.release()
            if response.status not in REDIRECTS or "location" not in response.headers:
                raise _Unusable(f"{target.origin} answered HTTP {response.status}")
            try:
                url = urljoin(target.url, response.headers["location"])
            except ValueError:
                raise _Unusable(f"{target.origin} redirects to an invalid URL") from None
        raise _Unusable(f"it redirects more than {MAX_REDIRECTS} times")

    async def _read(self, response: aiohttp.ClientResponse, uses: int) -> bytes:
        content = bytearray()
        async for chunk in response.content.iter_any():
            content += chunk
            self._bytes_left -= len(chunk) * uses  # fetched once, but inlined at every use
            if len(content) > MAX_IMAGE_BYTES:
                raise _Unusable(f"it is larger than {MAX_IMAGE_BYTES / 2**20:g} MiB")
            if self._bytes_left < 0:
                raise _Unusable(f"the request's images come to more than {MAX_TOTAL_BYTES / 2**20:g} MiB")
        return bytes(content)
