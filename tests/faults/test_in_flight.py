"""Erasures that come while a call is waiting: for the model, or for its next try."""

import uuid

import openai
import pytest

from app.simulator import Fault, Reply
from tests.support.talk import heard, say

pytestmark = pytest.mark.on_both_databases

BUSY = Fault(429, headers={"retry-after": "0.05"})


@pytest.mark.parametrize(("erased", "stream"), [("user", False), ("user", True), ("thread", False), ("project", True)])
def test_nothing_is_kept_of_a_call_that_an_erasure_overtakes(gateway, sarvam, erased, stream):
    project, secret = uuid.uuid4().hex, uuid.uuid4().hex
    key = gateway.new_key(project, "admin")
    client, first = gateway.client(key), say(gateway.client(key), "hi", user="asha")
    selection = {"user": {"user": "asha"}, "thread": {"thread": first.id}, "project": {"whole_project": True}}[erased]

    def erase_first(call):
        sarvam.default, body = Reply(secret), selection | {"project": project, "dry_run": False}
        gateway.http(key).post(f"{gateway.origin}/audit/erase", json=body).raise_for_status()
        return BUSY if stream else Reply(secret)

    sarvam.default = erase_first
    if erased == "user":
        assert say(client, secret, first, stream=stream).output_text == secret
    else:
        with pytest.raises(openai.NotFoundError):
            say(client, secret, first, stream=stream)
        assert len(sarvam.calls) == 2  # no try after the erasure

    assert gateway.http(key).get("/responses").json()["data"] == []
    assert not gateway.database.holds(secret)


@pytest.mark.parametrize("by_reference", [False, True], ids=["parent", "reference"])
def test_a_retry_leaves_out_what_was_deleted_meanwhile(client, sarvam, by_reference):
    sarvam.script(Reply("A secret"))
    first = say(client, "Tell me")
    question = [{"role": "user", "content": "Go on"}]

    def delete_first(call):
        sarvam.default = Reply("ok")
        client.responses.delete(first.id)
        return BUSY

    sarvam.default = delete_first
    if by_reference:
        say(client, [{"type": "item_reference", "id": first.output[-1].id}, *question])
    else:
        say(client, question, first)

    assert ("A secret" in str(sarvam.calls[-2].body), heard(sarvam)) == (True, ["user: Go on"])
