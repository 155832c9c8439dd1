"""Writes the files beside it with the code of release 0.1.0. They stand for users' data, so they are never edited.

Run it outside this repository, with that release's pinned packages and a checkout of its commit a6b8181:

    PYTHONPATH=CHECKOUT python REPOSITORY/tests/store/released/make.py
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import app
from app.simulator import Reply, Simulator, ToolCall
from tests.support.databases import Database, PostgresServer, postgres_programs
from tests.support.gateway import SARVAM_KEY, Gateway
from tests.support.talk import IMAGE, MODEL, VISION_MODEL, WEATHER, output_for, sse_data
from tests.support.waiting import eventually

HERE = Path(__file__).parent
KEYS = {"shop": "api", "clinic": "api", "admin": "admin", "revoked": "api"}
PYTHON = {"type": "code_interpreter", "container": {"type": "auto"}}
LARGE = {"instructions": "Be brief. " * 60, "tools": [WEATHER | {"description": "The weather. " * 45}]}
SEARCHES = ["q=किताब", "q=pune", "q=umbrella", "q=recorded", "q=&user=asha", "q=&metadata.plan=gold", "q=forgotten"]


class Writer:
    """Fills one database, and notes what to read back and which chains to continue."""

    def __init__(self, gateway, sarvam):
        self.gateway, self.sarvam = gateway, sarvam
        self.reads, self.continuations = [], []

    def send(self, key, method, path, body=None):
        with self.gateway.http(f"released-{key}-key-for-tests") as http:
            return http.request(method, self.gateway.origin + path, json=body)

    def post(self, key, path, body):
        return self.send(key, "POST", path, body).raise_for_status().json()

    def say(self, words, *replies, after=None, key="shop", **options):
        self.sarvam.script(*replies)
        body = {"model": MODEL, "input": words, "previous_response_id": after} | options
        reply = self.send(key, "POST", "/v1/responses", body).raise_for_status()
        made = sse_data(reply.text)[-1]["response"] if options.get("stream") else reply.json()
        self.reads.append((key, f"/v1/responses/{made['id']}"))
        return made["id"]

    def end_chain(self, last, words="And then?", key="shop", **options):
        self.reads += [(key, f"/v1/responses/{last}/input_items"), ("admin", f"/audit/threads/{last}")]
        self.continuations.append((key, {"model": MODEL, "input": words, "previous_response_id": last} | options))

    def add_keys(self):
        for name, role in KEYS.items():
            project = "shop" if name == "revoked" else name
            arguments = ("keys", "create", "--adopt", "--project", project, "--role", role)
            self.gateway.smriti(*arguments, stdin=f"released-{name}-key-for-tests\n").check_returncode()
        self.gateway.smriti("keys", "revoke", "released-revoked-key-for-tests").check_returncode()

    def add_chains(self):
        asha = {"user": "asha", "metadata": {"plan": "gold"}}
        first = self.say("मेरी किताब कहाँ है? lighthouse", Reply("मेज़ पर।", reasoning="सोच रहा हूँ"), **asha)
        self.end_chain(self.say('A "quote", a \\ and a \0', Reply("Streamed."), after=first, stream=True, **asha))
        branch = self.say("A branch", Reply("Branched."), after=first, temperature=0.5, **asha)
        self.continuations.append(("shop", {"model": MODEL, "input": "More", "previous_response_id": branch}))

        weather = ToolCall("weather", '{"city": "Pune"}', "c1")
        asked = self.say("Weather?", Reply(reasoning="Look it up", calls=[weather]), **LARGE)
        again = Reply(calls=[ToolCall("weather", '{"city": "Goa"}', "c2")])
        answered = self.say([output_for("c1", "sunny")], again, after=asked, stream=True, **LARGE)
        self.end_chain(answered, [output_for("c2", "wet")], **LARGE)

        code = Reply(calls=[ToolCall("python", '{"code": "print(6 * 7)"}')])
        self.end_chain(self.say("Compute", code, Reply("42"), tools=[PYTHON]), tools=[PYTHON])

        picture = [{"role": "user", "content": [{"type": "input_image", "image_url": IMAGE}]}]
        seen = self.say(picture, Reply("A dot."), key="clinic", model=VISION_MODEL)
        self.end_chain(seen, key="clinic", model=VISION_MODEL)
        self.reads.append(("shop", f"/v1/responses/{seen}"))

        item = self.send("shop", "GET", f"/v1/responses/{branch}").json()["output"][-1]["id"]
        referring = [{"type": "item_reference", "id": item}, {"role": "user", "content": "Explain"}]
        self.end_chain(self.say(referring, Reply("Explained.")))

        job = self.say("Work", Reply("Done now."), background=True, stream=True)
        self.reads.append(("shop", f"/v1/responses/{job}?stream=true"))
        self.end_chain(job)

    def add_chains_with_gaps(self):
        erased = self.say("forgotten", Reply("Gone."))
        self.end_chain(self.say("Kept", Reply("Still here."), after=erased))
        self.send("shop", "DELETE", f"/v1/responses/{erased}").raise_for_status()

        self.sarvam.windows, last = {"glm5.3": 30}, None
        for number in range(3):
            last = self.say(f"long{number} " * 12, Reply("ok"), after=last, truncation="auto")
        assert b"long0" not in self.sarvam.calls[-1].raw
        self.sarvam.windows = {}
        self.end_chain(last, truncation="auto")

    def add_conversation(self):
        opening = {"items": [{"role": "user", "content": "Opening"}], "metadata": {"topic": "monsoon"}}
        conversation = self.post("clinic", "/v1/conversations", opening)["id"]
        path = f"/v1/conversations/{conversation}"
        self.say("Rain?", Reply("Yes."), key="clinic", conversation=conversation)
        self.post("clinic", f"{path}/items", {"items": [{"role": "user", "content": "Bring an umbrella"}]})
        self.reads += [("clinic", path), ("clinic", f"{path}/items"), ("admin", f"/audit/threads/{conversation}")]
        self.continuations.append(("clinic", {"model": MODEL, "input": "And then?", "conversation": conversation}))

    def add_chat(self):
        self.sarvam.script(Reply("नमस्ते"), Reply("Unstored."))
        body = {"model": MODEL, "messages": [{"role": "user", "content": "A recorded chat"}], "user": "ravi"}
        self.reads.append(("admin", f"/audit/threads/{self.post('clinic', '/v1/chat/completions', body)['id']}"))
        self.post("shop", "/v1/chat/completions", body)

    def wait_for_index_and_usage(self):
        sql = self.gateway.database.sql
        eventually(lambda: sql("SELECT count(*) FROM calls WHERE tallied") == [(len(self.sarvam.calls),)])
        eventually(lambda: not sql("SELECT 1 FROM turns WHERE place IS NULL AND status != 'erased'"))

    def observations(self):
        """What the release says of the data. The access log is first, since reading adds to it."""
        audit = ["log?limit=100", "projects", "threads", "usage", *(f"search?{query}" for query in SEARCHES)]
        for key, path in [*(("admin", f"/audit/{path}") for path in audit), *self.reads]:
            reply = self.send(key, "GET", path)
            body = sse_data(reply.text) if "stream=true" in path else reply.json()
            yield {"key": key, "get": path, "status": reply.status_code, "body": body if reply.is_success else None}
        for reply_id, number in self.gateway.database.sql("SELECT reply_id, number FROM calls ORDER BY started_at"):
            path = f"/audit/responses/{reply_id}/calls/{number}"
            if self.send("admin", "GET", path).json().get("verdict") == "verified":
                yield {"verified": path}
        for key, body in self.continuations:
            self.sarvam.script(Reply("Next."))
            self.post(key, "/v1/responses", body)
            yield {"key": key, "post": body, "upstream": self.sarvam.calls[-1].raw.decode()}


def dump_sqlite(database):
    """`iterdump` cannot read a contentless FTS5 table, so the index is restored through its shadow tables."""
    lines = []
    for kind, name, definition in database.sql("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL"):
        lines.append(f"DELETE FROM {name};" if name.startswith("search_") else f"{definition};")
        if kind == "table" and name != "search":
            rows = database.sql(f"SELECT * FROM {name}")
            lines += [f"INSERT INTO {name} VALUES ({', '.join(map(literal, row))});" for row in rows]
    return "\n".join(["BEGIN;", *lines, "COMMIT;\n"])


def literal(value):
    match value:
        case None:
            return "NULL"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes() if value.startswith((b'{"', b'[{"', b"event:")):
            return f"CAST({literal(value.decode())} AS BLOB)"
        case bytes():
            return f"X'{value.hex()}'"
    return repr(value)


def dump_postgres(database):
    command = [postgres_programs() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", database.url]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Comments, psql's own commands and timeouts are dropped, so that any driver loads it into any version.
    return re.sub(r"(?m)^(--.*|\\.*|SET \w+_timeout .*|)\n", "", text)


def write(kind, database, folder):
    (folder / "smriti.toml").write_text("projects.clinic.record_chat = true")
    with Simulator(api_key=SARVAM_KEY) as sarvam:
        gateway = Gateway(folder, database, sarvam, SMRITI_CONFIG=folder / "smriti.toml", LOGNAME="operator").start()
        try:
            writer = Writer(gateway, sarvam)
            writer.add_keys()
            writer.add_chains()
            writer.add_chains_with_gaps()
            writer.add_conversation()
            writer.add_chat()
            writer.wait_for_index_and_usage()
            if database.is_sqlite:
                gateway.smriti("export", "--output", HERE / "export.jsonl").check_returncode()
            (HERE / f"{kind}.sql").write_text(dump_sqlite(database) if database.is_sqlite else dump_postgres(database))
            lines = [json.dumps(each, ensure_ascii=False, separators=(",", ":")) for each in writer.observations()]
            (HERE / f"{kind}.expected.jsonl").write_text("\n".join(lines) + "\n")
        finally:
            gateway.stop()


if __name__ == "__main__":
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=Path(app.__file__).parent, text=True)
    assert commit.startswith("a6b8181"), f"{app.__file__} is not the release's code"
    with tempfile.TemporaryDirectory() as scratch:
        write("sqlite", Database(f"sqlite:///{scratch}/smriti.db"), Path(scratch))
        server = PostgresServer(postgres_programs())
        try:
            write("postgresql", server.new_database(), Path(scratch))
        finally:
            server.remove()
