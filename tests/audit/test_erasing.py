import time

import pytest
import sqlalchemy as sa

from app.simulator import Reply
from tests.audit.conftest import Auditor, auditor_of
from tests.support.gateway import SARVAM_KEY
from tests.support.talk import HI, MODEL, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.on_both_databases


def test_every_way_of_erasing_takes_the_words_out_of_the_index(gateway, client, sarvam, auditor, project, marker):
    sarvam.default = Reply("ok")
    deleted, by_id, in_thread = (say(client, marker) for _ in range(3))
    say(client, marker, in_thread)
    shared = say(client, "kept")
    say(client, marker, shared, user=marker)
    conversation = client.conversations.create(items=[{"role": "user", "content": text} for text in (marker, "kept")])
    assert len(auditor.found(marker)) == 6
    say(client, marker, safety_identifier=marker)  # perhaps not indexed yet

    assert auditor.erase(user=marker, dry_run=True) == auditor.erase(user=marker) == (2, 2)
    client.responses.delete(deleted.id)
    assert auditor.erase(response=by_id.id) == (1, 1)
    assert auditor.erase(thread=in_thread.id) == (2, 1)
    item = client.conversations.items.list(conversation.id, order="asc").data[0]
    client.conversations.items.delete(item.id, conversation_id=conversation.id)

    assert (auditor.found(marker), len(auditor.found("kept"))) == ([], 2)
    eventually(lambda: not gateway.database.holds(marker[8:]))  # the index shares the beginnings of words
    assert auditor.http.post("/erase", json={"dry_run": False}).status_code == 400
    assert auditor.erase(project=project, whole_project=True)[0] == 2
    assert auditor.found() == auditor.get("/threads")["data"] == []
    assert sum(row["calls"] for row in auditor.get("/usage")["data"]) == 7


def test_the_log_says_who_did_what_and_cannot_be_changed(gateway, client, auditor, project, marker):
    made = say(client, "hi").id
    auditor.get("/search", q=marker, user=marker)
    auditor.get(f"/threads/{made}")
    auditor.export(format="csv")
    client.responses.delete(made)

    entries = [(entry["action"], entry["target"]) for entry in auditor.get("/log")["data"] if entry["project"]]
    assert entries == [("erase", made), ("export", "csv: all"), ("read", made), ("search", "by user")]
    assert not gateway.database.holds(marker)
    for statement in ("DELETE FROM access_log", "UPDATE access_log SET actor = ''", "DELETE FROM access_subjects"):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"):
            gateway.database.sql(statement)


def test_idle_threads_expire_and_the_file_shrinks(own_gateway, sarvam, marker):
    gateway = own_gateway()
    sarvam.default = Reply("ok")
    old, recent = say(gateway.client(), f"{marker} " * 20_000), say(gateway.client(), "recent")
    gateway.stop()
    gateway.database.sql(
        "UPDATE threads SET last_active_at = :at WHERE id = :id", at=int(time.time()) - 3 * 86_400, id=old.id
    )
    size = gateway.database.size()

    gateway = own_gateway(database=gateway.database, config="projects.default.retention_days = 2")
    eventually(lambda: not gateway.database.holds(marker))
    assert [thread["id"] for thread in Auditor(gateway, SARVAM_KEY).get("/threads")["data"]] == [recent.id]
    eventually(lambda: not gateway.database.is_sqlite or gateway.database.size() < size - 500_000)
    assert say(gateway.client(), "and?", recent).status == "completed"


def test_chat_counts_in_usage_and_leaves_no_content(gateway, client, sarvam, auditor, marker):
    sarvam.script(Reply(marker, usage={"prompt_tokens": 1_000_000, "completion_tokens": 0}))
    client.chat.completions.create(model=MODEL, messages=HI)

    [row] = eventually(lambda: auditor.get("/usage")["data"])
    assert (row["model"], row["calls"], row["cost_inr"]) == ("glm5.3", 1, 126)
    eventually(lambda: not gateway.database.sql("SELECT 1 FROM calls WHERE NOT tallied"))
    assert auditor.get("/usage", model="glm5.3", since=row["day"], until=row["day"])["data"] == [row]
    assert auditor.get("/usage", model="accounts/fireworks/models/glm-5p3")["data"] == [row]
    assert not gateway.database.holds(marker)


def test_a_project_is_erased_only_when_that_is_spelled_out(client, auditor, project):
    made = say(client, "hi").id
    unclear = [{}, {"user": None}, {"user": ""}, {"thread": ""}, {"response": ""}]
    for fields in [*unclear, *({"whole_project": True, "user": user} for user in (None, "", "asha"))]:
        assert auditor.http.post("/erase", json={"project": project, "dry_run": False} | fields).status_code == 400
    assert auditor.found() == [made]


def test_the_log_says_who_touched_a_user_even_once_they_are_erased(gateway, client, auditor, marker):
    first = say(client, "one", user=marker)
    second, other = say(client, "two", first), say(client, "three", user="ravi")
    assert auditor.found("two") == [second.id]
    for thread in (second, other):
        auditor.get(f"/threads/{thread.id}")
    auditor.export(user=marker, format="csv")
    auditor.export(user="ravi")
    auditor.export()

    def log(**filters):
        return auditor.get("/log", user=marker, **filters)["data"]

    assert [(entry["user"], entry["users"]) for entry in log(action="read")] == [(marker, 1)]
    auditor.erase(user=marker)
    assert [(entry["action"], entry["target"], entry["count"]) for entry in log()] == [
        ("erase", "a user's data", 2),
        ("export", "jsonl: all", None),
        ("export", "csv: by user", None),
        ("read", first.id, 2),
        ("search", "all", 1),
    ]
    [erasure] = log(action="erase")
    assert (erasure["user"], erasure["actor_label"].startswith("audit key of")) == (None, True)
    assert log(actor=erasure["actor"], since="2020-01-01") == log()
    assert log(actor="sarvam") == log(until="2020-01-01") == []
    assert auditor_of(gateway, "strangers").get("/log", user=marker, action="read")["data"] == []
    eventually(lambda: not gateway.database.holds(marker))
