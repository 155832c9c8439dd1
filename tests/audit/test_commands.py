"""The commands, run in this process on a database that no server has open."""

import csv
import io
import json
import os

import pytest
from typer.testing import CliRunner

from app.cli import cli
from app.errors import InvalidRequest, SetupError
from app.simulator import Reply
from tests.support.talk import HI, MODEL, WEATHER, heard, say
from tests.support.waiting import eventually

HOSTILE = "=cmd|' /C calc'!A0 \x1b[2J\x9b\u202e ``` ![x](http://localhost/x) किताब"


@pytest.fixture
def smriti(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(database, *arguments, stdin=None):
        settings = {"SMRITI_DATABASE_URL": database.url, "SMRITI_CONFIG": None}
        result = CliRunner().invoke(cli, arguments, input=stdin, env=settings, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        run.notes = result.stderr
        return result.stdout

    return run


@pytest.fixture
def exported(client, sarvam, auditor):
    """Some of everything, and the response that ends its chain."""
    sarvam.default = Reply("ok", reasoning="hm")
    first = say(client, HOSTILE, user=HOSTILE, instructions="Be brief. " * 99, tools=[WEATHER], metadata={"a": "b"})
    erased = say(client, "two", first)
    last = say(client, "three", erased, background=True, stream=True)
    client.responses.delete(erased.id)
    say(client, "later", conversation=client.conversations.create(items=HI, metadata={"topic": "books"}).id)
    client.conversations.create()
    client.conversations.delete(client.conversations.create(items=HI).id)
    client.chat.completions.create(model=MODEL, messages=HI)
    return eventually(lambda: b'"type":"call"' in (data := auditor.export()) and data.decode()), last


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_an_import_is_lossless_and_chains_go_on(exported, smriti, new_database, own_gateway, sarvam, project, kind):
    (lines, last), target = exported, new_database(kind)
    for _ in range(2):
        smriti(target, "import", "-", stdin=lines)
        assert smriti(target, "export") == lines
    assert last.id in smriti(target, "search", "three")
    assert smriti(target, "usage", "--by", "project").splitlines()[1].split()[:2] == [project, "5"]

    gateway = own_gateway(database=target)
    client = gateway.client(gateway.new_key(project))
    assert client.responses.retrieve(last.id).output_text == "ok"
    say(client, "four", last)
    assert [line for line in heard(sarvam) if line.startswith("user")] == [
        f"user: {HOSTILE}",
        "user: three",
        "user: four",
    ]

    assert smriti(target, "erase", "--response", last.id, "--dry-run") == "Would erase 1 turn in 1 thread.\n"
    with pytest.raises(SetupError, match="--yes"):
        smriti(target, "erase", "--response", last.id)
    assert smriti(target, "erase", "--response", last.id, "--yes") == "Erased 1 turn in 1 thread.\n"
    smriti(target, "import", "-", stdin=lines)
    assert smriti(target, "search", "three") == ""


def test_a_bad_line_is_named_and_nothing_is_written(exported, smriti, new_database):
    lines, target = exported[0].splitlines(), new_database("sqlite")
    number = next(n for n, line in enumerate(lines, 1) if exported[1].id in line)
    turn = json.loads(lines[number - 1])
    faults = [{"status": "odd"}, {"parent_id": turn["id"]}, {"parent_id": "resp_" + "0" * 32}, {"project": "other"}]
    for bad in ["{", "[]", *(json.dumps(turn | fault) for fault in faults)]:
        with pytest.raises(SetupError, match=f"Line {number}: "):
            smriti(target, "import", "-", stdin="\n".join([*lines[: number - 1], bad, *lines[number:]]))
    assert target.count("threads") == target.count("calls") == 0


def test_stored_text_stays_text(exported, smriti, new_database):
    (lines, last), database = exported, new_database("sqlite")
    smriti(database, "import", "-", stdin=lines)
    table, markdown = (smriti(database, "export", "--format", form) for form in ("csv", "markdown"))

    for text in (table, markdown, smriti(database, "show", last.id), smriti(database, "search", "किताब")):
        assert "किताब" in text
        assert not set(text) & set("\x1b\x9b\u202e")
    cells = [cell for row in csv.reader(io.StringIO(table)) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
    assert any(cell.startswith("'=cmd") for cell in cells)
    assert "````text\n=cmd" in markdown


def test_an_empty_option_is_refused(smriti, new_database):
    database = new_database("sqlite")
    for *command, option in (
        *(("export", name) for name in ("user", "thread", "model", "project", "since")),
        *(("erase", "--yes", "--project", "default", name) for name in ("user", "thread", "response")),
    ):
        with pytest.raises(InvalidRequest, match=option):
            smriti(database, *command, f"--{option}", "")


def export_of(*statuses, project="p"):
    """One chain, with a turn in each of these states."""
    ids = [f"resp_{n:032x}" for n in range(len(statuses))]
    lines = [{"type": "thread", "project": project, "id": ids[0], "created_at": 0, "last_active_at": 0}]
    for turn_id, parent_id, status in zip(ids, [None, *ids], statuses, strict=False):
        turn = {"type": "turn", "project": project, "thread_id": ids[0], "id": turn_id, "parent_id": parent_id}
        options = None if status == "erased" else {"model": MODEL}
        lines.append(turn | {"status": status, "created_at": 0, "options": options})
    return "".join(json.dumps(line) + "\n" for line in [*lines, {"type": "end", "threads": 1, "turns": len(ids)}])


@pytest.mark.on_both_databases
def test_imports_merge_repeats_ended_turns_and_erasures(smriti, new_database, database_kind):
    database = new_database(database_kind)

    def after(*exports):
        smriti(database, "import", "-", stdin="".join(exports))
        after.notes = smriti.notes
        return [json.loads(line)["status"] for line in smriti(database, "export").splitlines()[1:-1]]

    assert after(export_of("queued")) == []
    assert "still running: 1." in after.notes
    assert after(export_of("completed"), export_of("completed", "completed", "in_progress")) == ["completed"] * 2
    assert "imported: 2. Skipped, as present or erased: 1." in after.notes
    assert after(export_of("completed", "erased", "completed")) == ["completed", "erased", "completed"]
    assert "as they are in the file: 1." in after.notes
    with pytest.raises(SetupError, match="has their ids: 2"):
        after(export_of("erased", "completed", project="other"))
    assert after(export_of(*["completed"] * 3)) == ["completed", "erased", "completed"]


def test_an_export_that_was_cut_is_refused(smriti, new_database):
    database, whole = new_database("sqlite"), export_of("completed", "completed")
    cut = "".join(whole.splitlines(keepends=True)[:2])
    for text, cause in (("", "cut short"), (cut, "cut short"), (whole + cut, "cut short"), (cut + whole, "cut or")):
        with pytest.raises(SetupError, match=cause):
            smriti(database, "import", "-", stdin=text)
    assert database.count("threads") == 0


def test_an_export_goes_through_a_link_and_into_a_pipe(smriti, new_database, tmp_path):
    database, link, pipe = new_database("sqlite"), tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("real")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for path in (link, pipe):
            smriti(database, "export", "-o", str(path))
        assert reader.read() == (tmp_path / "real").read_text() == smriti(database, "export")
    assert (link.is_symlink(), pipe.is_fifo()) == (True, True)


def test_an_import_follows_a_conversation_from_running_to_erased(client, auditor, smriti, new_database, marker):
    database, conversation = new_database("sqlite"), client.conversations.create(items=HI, metadata={"a": marker}).id
    made = say(client, marker, conversation=conversation).id
    ended = auditor.export().decode()
    smriti(database, "import", "-", stdin=ended.replace('"status":"completed"', '"status":"in_progress"'))
    assert made not in smriti(database, "export")
    smriti(database, "import", "-", stdin=ended)
    assert smriti(database, "export") == ended

    client.conversations.delete(conversation)
    smriti(database, "import", "-", stdin=auditor.export())
    assert not database.holds(marker)


def test_the_commands_tell_time_in_the_gateways_zone(smriti, new_database):
    database, turn_id = new_database("sqlite"), f"resp_{0:032x}"
    smriti(database, "import", "-", stdin=export_of("completed"))
    database.sql("UPDATE usage_zone SET name = 'Etc/GMT+5'")

    assert all("1969-12-31T19:00:00-05:00" in smriti(database, *command) for command in (["search"], ["show", turn_id]))
    assert "-05:00" in smriti(database, "log")
    smriti(database, "erase", "--response", turn_id, "--dry-run")
    assert "goes:  1 turn, 1969-12-31" in smriti.notes


def test_an_export_of_nothing_says_so(smriti, new_database):
    database = new_database("sqlite")
    smriti(database, "import", "-", stdin=export_of("completed"))

    smriti(database, "export", "--user", "Asha")
    assert "holds no turns" in smriti.notes
    smriti(database, "export")
    assert "holds no turns" not in smriti.notes


@pytest.mark.on_both_databases
def test_an_imported_conversation_is_found_by_its_metadata(exported, smriti, new_database, database_kind):
    database = new_database(database_kind)
    smriti(database, "import", "-", stdin=exported[0])

    assert "user: later" in smriti(database, "search", "--metadata", "topic=books")
