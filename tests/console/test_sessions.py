"""Who gets in, for how long, and from where."""

import time
from contextlib import AsyncExitStack

import pytest

from app.console.sessions import COOKIE, LIFETIME_SECONDS, Sessions
from app.errors import Unauthorized
from app.services import open_services
from app.settings import Settings
from app.store.keys import digest_of
from app.store.store import open_store
from tests.console.support import Reader, words_of
from tests.support.gateway import SARVAM_KEY
from tests.support.talk import say
from tests.support.waiting import eventually


@pytest.mark.parametrize("path", ["/threads/x?turn=y", "/turns/x", "/user", "/access", "/export", "/erase", "/what"])
def test_every_page_asks_for_a_key_and_then_opens(stranger, project, path):
    sign_in = stranger.get(f"/console{path}").headers["location"]

    assert sign_in.startswith("/console/sign-in?")
    assert stranger.post(sign_in, data={"key": project.key()}).headers["location"] == f"/console{path}"


@pytest.mark.parametrize("elsewhere", ["https://example.invalid/console", "//example.invalid", "/console\r\nx: y"])
def test_signing_in_leads_nowhere_but_the_console(stranger, project, elsewhere):
    assert stranger.sign_in(project.key(), params={"next": elsewhere}).headers["location"] == "/console"


def test_a_refused_key_gets_a_reason_and_is_not_echoed(stranger, project):
    for key, status in (("not-a-key-किताब", 401), (project.key("api"), 403)):
        reply = stranger.sign_in(key)

        assert (reply.status_code, 'role="alert"' in reply.text, key in reply.text) == (status, True, False)
        assert not stranger.cookies


def test_the_sarvam_key_opens_the_default_project(stranger):
    stranger.sign_in(SARVAM_KEY)

    assert "default Sign out" in stranger.read()


@pytest.mark.parametrize(("headers", "secure"), [({}, False), ({"x-forwarded-proto": "https"}, True)])
def test_the_cookie_is_guarded_and_does_not_hold_the_key(stranger, project, headers, secure):
    key = project.key()
    cookie = stranger.sign_in(key, headers=headers).headers["set-cookie"]

    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert ("Secure" in cookie, key in cookie, digest_of(key).hex() in cookie) == (secure, False, False)


@pytest.mark.on_both_databases
def test_signing_out_ends_a_copy_of_the_cookie_too(gateway, auditor):
    cookie = auditor.cookies[COOKIE]

    def status_with(value):
        with Reader(gateway, cookies={COOKIE: value}) as reader:
            return reader.get("/console").status_code

    session_id, key_id, expires_at, signature = cookie.split(".")
    altered = [f"{session_id}.sarvam.{expires_at}.{signature}", f"0.{key_id}.{expires_at}.{signature}", cookie[:-1]]
    assert [status_with(value) for value in (cookie, *altered, "...")] == [200, 303, 303, 303, 303]
    auditor.post("/console/sign-out", data=auditor.form())
    assert status_with(cookie) == 303


@pytest.mark.on_both_databases
def test_a_session_ends_when_its_key_is_revoked(gateway, project, auditor):
    auditor.read()
    gateway.database.sql("UPDATE keys SET revoked_at = 1 WHERE project = :name", name=project.name)

    eventually(lambda: auditor.get("/console").status_code == 303, seconds=5)


@pytest.fixture
async def replica(new_database):
    """Makes the sessions of a replica that has this Sarvam key. All share one database."""
    url = new_database("sqlite").url

    async def make(sarvam_key):
        settings = Settings(SARVAM_API_KEY=sarvam_key, database_url=url, _env_file=None)
        return Sessions(await replicas.enter_async_context(open_services(settings)))

    async with AsyncExitStack() as replicas, open_store(url) as store:
        await store.keys.add("key", "shop", "audit")
        yield make


async def test_a_session_holds_on_another_replica_until_it_expires(replica, monkeypatch):
    first, second, foreign = [await replica(key) for key in ("ours", "ours", "theirs")]
    cookie = await first.begin("key")

    assert await second.resume(cookie) == await first.resume(cookie)
    with pytest.raises(Unauthorized):
        await foreign.resume(cookie)
    later = time.time() + LIFETIME_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(Unauthorized):
        await first.resume(cookie)


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://a.invalid"},
        {"origin": "null"},
    ],
)
def test_a_form_from_another_site_does_nothing(stranger, auditor, project, client, headers):
    response = say(client, "keep me")
    erasing = auditor.post("/console/erase", params={"response": response.id}, data=auditor.form(), headers=headers)

    assert (erasing.status_code, stranger.sign_in(project.key(), headers=headers).status_code) == (403, 403)
    assert client.responses.retrieve(response.id)


@pytest.mark.parametrize("form", [{}, {"token": "0" * 64}, {"token": "किताब"}])
def test_a_form_needs_its_sessions_token(auditor, form):
    reply = auditor.post("/console/sign-out", data=form)

    assert (reply.status_code, "nothing was done" in words_of(reply)) == (403, True)


def test_a_huge_form_is_refused(stranger):
    assert stranger.sign_in("k" * 20_000).status_code == 413
