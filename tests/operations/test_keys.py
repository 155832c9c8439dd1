import re
from datetime import datetime

import httpx
import openai
import pytest

from tests.support.gateway import SARVAM_KEY
from tests.support.talk import say
from tests.support.waiting import eventually

FIREWORKS_KEY = "fw_3ZkExampleOnly0123456789"


@pytest.mark.on_both_databases
def test_a_key_is_made_shared_within_its_project_listed_and_revoked(gateway):
    created = gateway.smriti("keys", "create", "--project", "acme")
    key, key_id = created.stdout.removesuffix("\n"), created.stderr.split()[1]
    response = say(gateway.client(key), "hi")

    assert gateway.client(gateway.new_key("acme")).responses.retrieve(response.id) == response
    assert gateway.http().get(f"/responses/{response.id}").status_code == 404
    assert not gateway.database.holds(key)

    assert gateway.smriti("keys", "revoke", key_id).returncode == 0
    eventually(lambda: gateway.http(key).get("/models").status_code == 401, seconds=5)
    row = next(line for line in gateway.smriti("keys", "list").stdout.splitlines() if key_id in line)
    minute = r"20\d\d-\d\d-\d\d \d\d:\d\d"
    assert re.fullmatch(rf"{key_id} acme api {key[-4:]} {minute} {minute} revoked {minute}", " ".join(row.split()))


def test_a_keys_last_day_is_that_of_the_gateways_zone(own_gateway):
    gateway = own_gateway(SMRITI_TIME_ZONE="Asia/Kolkata")
    gateway.smriti("keys", "create", "--project", "till", "--expires", "2099-12-31")

    assert "active until 2100-01-01 00:00" in gateway.smriti("keys", "list").stdout
    [(expires_at,)] = gateway.database.sql("SELECT expires_at FROM keys WHERE project = 'till'")
    assert expires_at == datetime.fromisoformat("2100-01-01T00:00+05:30").timestamp()


def test_an_app_keeps_its_fireworks_key(gateway):
    adopt = ("keys", "create", "--project", "legacy", "--adopt")

    assert gateway.smriti(*adopt, stdin=f"\ufeff{FIREWORKS_KEY}\r\n").returncode == 0
    assert say(gateway.client(FIREWORKS_KEY), "hi").status == "completed"
    assert httpx.get(f"{gateway.base_url}/models", headers={"x-fireworks-api-key": FIREWORKS_KEY}).status_code == 200
    assert "already in use" in gateway.smriti(*adopt, stdin=FIREWORKS_KEY).stderr


@pytest.mark.parametrize(
    ("arguments", "stdin", "complaint"),
    [
        (["create", "--project", "two words"], "", "project's name"),
        (["create", "--project", "p", "--adopt"], "short", "16 to 512"),
        (["create", "--project", "p", "--adopt"], SARVAM_KEY, "Sarvam key"),
        (["create", "--project", "p", "--expires", "2020-01-01"], "", "in the future"),
        (["create", "--project", "p", "--expires", "31/12/2099"], "", "2026-12-31"),
        (["create", "--project", "p", "--label", "a\x1b[2J"], "", "one line"),
        (["revoke", "key_unknown"], "", "No such key"),
    ],
)
def test_a_mistake_gets_one_line(gateway, arguments, stdin, complaint):
    result = gateway.smriti("keys", *arguments, stdin=stdin)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert complaint in result.stderr


def test_an_audit_key_cannot_make_calls(gateway):
    key = gateway.smriti("keys", "create", "--project", "acme", "--role", "audit").stdout.strip()
    with pytest.raises(openai.PermissionDeniedError):
        say(gateway.client(key), "hi")


@pytest.mark.parametrize(
    "authorization", [b"", b"Bearer", b"Bearer wrong", b"Bearer \xff", b"Basic " + SARVAM_KEY.encode()]
)
def test_a_missing_or_wrong_key_is_401(gateway, sarvam, authorization):
    reply = httpx.post(f"{gateway.base_url}/responses", headers={"authorization": authorization}, content=b"not JSON")

    assert (reply.status_code, reply.json()["error"]["code"]) == (401, "invalid_api_key")


def test_rotating_the_sarvam_key_loses_nothing(gateway, own_gateway):
    response = say(gateway.client(), "hi")
    rotated = own_gateway(database=gateway.database, SARVAM_API_KEY="sk_rotated")

    assert rotated.client("sk_rotated").responses.retrieve(response.id) == response
    assert rotated.http(SARVAM_KEY).get("/models").status_code == 401
