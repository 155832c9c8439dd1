"""The manual's commands for backup and restore, run as they stand."""

import contextlib
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.gateway import environment
from tests.support.talk import heard, say
from tests.support.waiting import eventually
from tests.test_manual import page


@contextlib.contextmanager
def writing(client):
    """Makes responses meanwhile, none of which may fail."""
    acknowledged, stop = [], threading.Event()

    def write():
        while not stop.is_set() and len(acknowledged) < 5000:
            acknowledged.append(say(client, "hi", stream=len(acknowledged) % 2 == 0))

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield acknowledged
        finally:
            stop.set()
            writer.result()


@pytest.mark.on_both_databases
def test_a_backup_taken_under_load_restores_all_that_was_acknowledged_before_it(own_gateway, sarvam, tmp_path):
    gateway = own_gateway()
    database, client = gateway.database, gateway.client(gateway.new_key())
    section = page("docs/operations.md").partition("### SQLite" if database.is_sqlite else "### PostgreSQL")[2]
    back_up, restore = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    names = environment(DB=database.engine.url.database, SMRITI_DATABASE_URL=database.url)

    def run(commands):
        subprocess.run(["sh", "-ec", commands], env=names, cwd=tmp_path, check=True)

    first, erased, erased_later = (say(client, text) for text in ("My name is Asha", "A secret", "A regret"))
    client.responses.delete(erased.id)
    items = [{"role": "user", "content": text} for text in ("A regret", "Fine")]
    deleted = client.conversations.create(metadata={"a": "A regret"}, items=items)
    edited, revoked = client.conversations.create(items=items), gateway.new_key()
    with writing(client) as acknowledged:
        eventually(lambda: len(acknowledged) >= 10)
        before = [first, *acknowledged]
        run(back_up)
    later = say(client, "After the backup")
    client.responses.delete(erased_later.id)
    client.conversations.delete(deleted.id)
    regret, fine = client.conversations.items.list(edited.id, order="asc")
    client.conversations.items.delete(regret.id, conversation_id=edited.id)
    gateway.smriti("keys", "revoke", revoked)
    erasures = gateway.smriti("export", "--erasures").stdout
    gateway.kill()  # which leaves SQLite's log behind
    run(restore)
    cut_short = gateway.smriti("import", "-", stdin=erasures[: erasures.rindex("{")])
    assert (cut_short.returncode, database.holds("A regret")) == (1, True)
    assert "in part: 3. Keys revoked: 1." in gateway.smriti("import", "-", stdin=erasures).stderr
    gateway.start()

    assert [client.responses.retrieve(response.id) for response in before] == before
    for absent in (erased, erased_later, later):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(absent.id)
    assert (database.holds("A regret"), "regret" in erasures) == (False, False)
    assert list(client.conversations.items.list(edited.id)) == [fine]
    assert gateway.http(revoked).get("/responses").status_code == 401
    say(client, "What's my name?", first)
    assert heard(sarvam)[0] == "user: My name is Asha"
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("backup.*")] == [0o600]


def test_the_backup_of_a_mistyped_path_fails_and_writes_nothing(tmp_path):
    back_up = re.search(r"```sh\n(.*?)```", page("docs/operations.md"), re.DOTALL)[1]
    for path in ("", "mistyped.db"):
        result = subprocess.run(["sh", "-ec", back_up], env=environment(DB=path), cwd=tmp_path, capture_output=True)

        assert (result.returncode > 0, list(tmp_path.iterdir())) == (True, [])
