"""Address ranges meet only the classifier and a stub resolver. Sockets go only to the tests' own loopback servers."""

import asyncio
import socket
import ssl
import sys
from contextlib import aclosing

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from app.errors import InvalidRequest, SetupError
from app.tools.egress import Egress, UnknownHost, is_public
from app.tools.pool import Pool, plain_reason

PUBLIC = "93.184.216.34"


def guard(allowed="", *addresses):
    async def resolve(host):
        return addresses or ["10.0.0.1"]

    return Egress(allowed, resolve)


async def refusal(egress, url):
    with pytest.raises(InvalidRequest) as caught:
        await egress.check(url, "tools[0].server_url")
    assert caught.value.param == "tools[0].server_url"
    return caught.value


@pytest.mark.parametrize(
    "addresses",
    [
        "0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 169.254.1.1 198.18.0.1 192.0.0.100",
        "224.0.0.1 233.1.1.1 240.0.0.1 255.255.255.255 192.0.2.1 192.88.99.1",
        ":: ::1 fc00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1 2001:db8::1 3fff::1 2001::1",
        "::ffff:127.0.0.1 ::ffff:100.64.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::",
    ],
    ids=["private", "special", "ipv6", "ipv4 inside ipv6"],
)
def test_addresses_that_are_not_public(addresses):
    assert list(filter(is_public, addresses.split())) == []


def test_addresses_that_are_public():
    assert all(map(is_public, [PUBLIC, "2606:4700::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}", "2002:5db8:d822::"]))


@pytest.mark.parametrize("host", ["127.1", "2130706433", "0x7f.1", "0177.0.0.1", "127.0.0.1.", "１２７.0.0.1", "[::1]"])
async def test_odd_spellings_of_an_address_are_seen_through(host):
    assert "SMRITI_ALLOWED_HOSTS" in (await refusal(guard("", PUBLIC), f"http://{host}/")).message


async def test_one_private_address_among_public_ones_refuses_the_host():
    error = await refusal(guard("", PUBLIC, "10.0.0.1"), "https://me:secret@example.com/secret?secret")

    assert "https://example.com," in error.message
    assert "example.com:443 to the gateway's SMRITI_ALLOWED_HOSTS" in error.message
    assert "secret" not in error.message


async def test_a_target_keeps_the_spelling_of_its_path_and_query():
    target = await guard("", PUBLIC, PUBLIC).check(" HTTPS://me:p%40ss@Bücher.example/a%2Fb/é x?s=%7E%3A+#top", "url")

    assert target.url == "https://xn--bcher-kva.example/a%2Fb/%C3%A9%20x?s=%7E%3A+"
    assert (target.addresses, target.authorization) == ((PUBLIC,), "Basic bWU6cEBzcw==")


@pytest.mark.parametrize(
    "url",
    [
        *["", "secret", "file:///secret", "ftp://a/secret", "//a/secret", "http:///secret", "http://a:secret/"],
        *["http://a:99999/", "http://a:0/", "http://[secret/", "http://a b/", "http://a..b/", "http://a\0b/"],
        *["http://[fe80::1%25eth0]/", "http://a/\ud800", "http://xn--/", "http://[v1.a]/"],
    ],
)
async def test_only_valid_http_urls_pass(url):
    assert "secret" not in (await refusal(guard(), url)).message


async def test_a_name_that_does_not_resolve():
    async def resolve(host):
        raise socket.gaierror

    assert isinstance(await refusal(Egress("", resolve), "http://nowhere.test/"), UnknownHost)


@pytest.mark.parametrize(
    ("listed", "allowed", "refused"),
    [
        (" other , Tools.Internal ,", "http://TOOLS.internal.:81/", "http://sub.tools.internal/"),
        ("tools:8001", "http://tools:8001/", "http://tools:8002/"),
        ("tools:80", "http://tools/", "https://tools/"),
        ("::1", "http://[0:0::1]:81/", "http://[::2]/"),
        ("[::1]:81", "http://[::1]:81/", "http://[::1]/"),
        ("https://me:pw@tools/mcp?a=1", "https://tools/other", "http://tools/"),
        ("10.0.0.1/", "http://10.0.0.1:81/", "http://tools/"),
    ],
)
async def test_listed_hosts(listed, allowed, refused):
    await guard(listed).check(allowed, "url")
    await refusal(guard(listed), refused)


@pytest.mark.parametrize(
    "entry", ["*", "*.corp", "10.0.0.0/8", "a b", "a;b", "a:b", "a:99999", ":80", "ftp://a/secret"]
)
def test_a_wrong_entry_stops_the_gateway(entry):
    with pytest.raises(SetupError, match="Entry 2 of SMRITI_ALLOWED_HOSTS") as caught:
        Egress(f"fine,{entry}")
    assert "secret" not in str(caught.value)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
async def test_connections_go_to_a_checked_address_and_carry_nothing_of_ours(monkeypatch, tmp_path):
    async def answer(request):
        return web.json_response(dict(request.headers), headers={"set-cookie": "a=1"})

    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with RawTestServer(answer) as server, aclosing(Pool()) as pool:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@127.0.0.1:{server.port}")
        with socket.socket() as refusing:
            refusing.bind(("127.0.0.2", server.port))
            target = await guard("tools.test", "127.0.0.2", "127.0.0.1").check(
                f"http://tools.test:{server.port}", "url"
            )
            for _ in range(2):
                seen = await (await pool.send("GET", target, {})).json()

        assert seen["Host"] == f"tools.test:{server.port}"
        assert {name.lower() for name in seen} == {"host", "user-agent", "accept", "accept-encoding"}


async def test_tls_asks_for_the_host_and_not_the_address():
    names = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda connection, name, context: names.append(name)
    async with await asyncio.start_server(print, "127.0.0.1", ssl=context) as server, aclosing(Pool()) as pool:
        url = f"https://tools.test:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(aiohttp.ClientError) as caught:  # the server has no certificate
            await pool.send("GET", await guard("tools.test", "127.0.0.1").check(url, "url"), {})

    assert names == ["tools.test"]
    assert "tools.test" not in plain_reason(caught.value)
