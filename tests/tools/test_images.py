import asyncio
import gzip
from contextlib import aclosing

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from app.errors import InvalidRequest
from app.protocol.items import Image
from app.tools import images
from app.tools.egress import Egress
from app.tools.images import Images

PNG = b"\x89PNG\r\n\x1a\n"
INLINED = "data:image/png;base64,iVBORw0KGgo="


class Site(RawTestServer):
    def __init__(self):
        super().__init__(self._answer)
        self.seen = []
        self.open = self.most_open = 0

    async def _answer(self, request):
        self.seen.append(request.raw_path)
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            await asyncio.sleep(float(request.query.get("wait", 0)))
        finally:
            self.open -= 1
        body = PNG.ljust(int(request.query.get("size", 0)))
        match request.path:
            case "/redirect":
                return web.Response(status=302, headers={"location": request.query.get("to", request.raw_path)})
            case "/page":
                return web.Response(text="<html>", content_type="image/png")
            case "/gzip":
                return web.Response(body=gzip.compress(body), headers={"content-encoding": "gzip"})
            case "/long-header":
                return web.Response(body=body, headers={"content-security-policy": "a" * 20_000})
            case "/missing":
                return web.Response(status=404)
            case "/cut":
                request.transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n" + body)
                request.transport.close()
        return web.Response(body=body)


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
async def inline(site):
    async def inline(*paths):
        links = [Image(f"http://127.0.0.1:{site.port}{path}") for path in paths]
        await fetcher.inline(links, "input")
        return [image.url for image in links]

    async with aclosing(Images(Egress(f"127.0.0.1:{site.port}"))) as fetcher:
        yield inline


async def test_each_url_is_fetched_once_as_spelled(site, inline):
    assert await inline("/a%2Fb?s=%7E", "/gzip", "/a%2Fb?s=%7E", "/redirect?to=/c") == [INLINED] * 4
    assert sorted(site.seen) == ["/a%2Fb?s=%7E", "/c", "/gzip", "/redirect?to=/c"]


async def test_a_long_header_is_no_obstacle(inline):
    assert await inline("/long-header") == [INLINED]


async def test_fetches_overlap_up_to_a_bound(site, inline):
    await inline(*(f"/{n}?wait=0.1" for n in range(10)))

    assert site.most_open == images.FETCHES_AT_ONCE


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/page?secret", "not a PNG"),
        ("/missing?secret", "answered HTTP 404"),
        ("/cut?secret", "connection was lost"),
        ("/redirect?secret", "redirects more than 5 times"),
        ("/redirect?to=file:///secret", "http or https"),
        ("/redirect?to=http://[secret", "invalid URL"),
        ("/secret?size=20971521", "larger than 20 MiB"),
        ("/gzip?size=20971521", "larger than 20 MiB"),
    ],
)
async def test_a_failure_gives_its_reason_at_once(inline, path, reason):
    with pytest.raises(InvalidRequest, match=reason) as caught:
        await asyncio.wait_for(inline("/slow?wait=30", path), 5)

    assert caught.value.param == "input"
    assert "secret" not in caught.value.message


async def test_a_redirect_meets_the_guard(inline):
    async with Site() as unlisted:
        with pytest.raises(InvalidRequest, match="SMRITI_ALLOWED_HOSTS"):
            await inline(f"/redirect?to=http://127.0.0.1:{unlisted.port}/")

    assert unlisted.seen == []


async def test_the_total_counts_every_use_of_an_image(inline):
    with pytest.raises(InvalidRequest, match="more than 32 MiB"):
        await inline(*["/a?size=1000000"] * 34)


async def test_too_many_images_are_refused_before_any_fetch(site, inline):
    with pytest.raises(InvalidRequest, match="at most 100 images"):
        await inline(*["/a"] * 101)

    assert site.seen == []


async def test_the_deadline(inline, monkeypatch):
    monkeypatch.setattr(images, "DEADLINE_SECONDS", 0.05)

    with pytest.raises(InvalidRequest, match="timed out"):
        await inline("/a?wait=30")


@pytest.mark.parametrize(
    ("start", "kind"),
    [(b"\xff\xd8\xff\xe0", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\n\0\0\0WEBP", "webp"), (b"II*\0", "tiff")],
)
def test_the_bytes_decide_the_type(start, kind):
    assert images.as_data_url(start).startswith(f"data:image/{kind};base64,")
