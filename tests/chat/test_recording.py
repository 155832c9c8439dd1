"""What is stored for a project that records its chat calls."""

import contextlib
import itertools
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from app.simulator import Raw, Reply, ToolCall
from tests.support.gateway import Gateway
from tests.support.talk import DEEPSEEK, MODEL
from tests.support.waiting import eventually

PROJECTS = [f"p{number}" for number in range(40)]


class Project:
    """One that records its chat."""

    def __init__(self, gateway, name):
        self.gateway, self.name, self.key = gateway, name, gateway.new_key(name, "admin")
        self.client, self.http = gateway.client(self.key), gateway.http(self.key)

    def ask(self, history, question, **options):
        """Gives the history with the question and its answer."""
        messages = [*history, {"role": "user", "content": question}]
        reply = self.client.chat.completions.create(model=MODEL, messages=messages, **options)
        self.last_id = reply.id
        return [*messages, {"role": "assistant", "content": reply.choices[0].message.content}]

    def erase(self, **selection):
        self.http.post(f"{self.gateway.origin}/audit/erase", json=selection | {"dry_run": False}).raise_for_status()

    def sql(self, query):
        return self.gateway.database.sql(query, project=self.name)

    def turns(self):
        export = self.http.get(f"{self.gateway.origin}/audit/export", params={"project": self.name})
        lines = map(json.loads, export.text.splitlines())
        return sorted((line for line in lines if line.get("options")), key=lambda turn: turn["id"])

    def threads(self):
        """What each turn was asked, by thread."""
        found = {}
        for turn in self.turns():
            found.setdefault(turn["thread_id"], []).append([summary(item) for item in turn["input"]])
        return list(found.values())


def summary(item):
    return item["parts"][0]["text"] if item["type"] == "message" else item["type"]


@pytest.fixture(scope="module")
def recording_gateways():
    gateways = {}
    yield gateways
    for gateway, _ in gateways.values():
        gateway.discard()


@pytest.fixture
def new_project(recording_gateways, database_kind, new_database, sarvam, tmp_path):
    if database_kind not in recording_gateways:
        config = tmp_path / "smriti.toml"
        config.write_text("\n".join(f"projects.{name}.record_chat = true" for name in PROJECTS))
        gateway = Gateway(tmp_path, new_database(database_kind), sarvam, SMRITI_CONFIG=config).start()
        recording_gateways[database_kind] = gateway, iter(PROJECTS)
    gateway, names = recording_gateways[database_kind]
    sarvam.default = Reply("ok")
    return lambda: Project(gateway, next(names))


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.mark.on_both_databases
def test_a_recorded_call_keeps_what_was_said_and_how_it_ended(project, sarvam):
    endings = [
        ("completed", Reply("one")),
        ("incomplete", Reply("one two")),
        ("failed", Reply("one two", fail_after=1)),
        ("cancelled", Reply("one two", pace=0.5)),
    ]
    for status, answer in endings:
        sarvam.script(answer)
        question = [{"role": "user", "content": f"a\0{status}"}]
        chunks = project.client.chat.completions.create(model=DEEPSEEK, messages=question, max_tokens=2, stream=True)
        with chunks, contextlib.suppress(openai.APIError):
            reply_id = next(chunks).id
            list(itertools.islice(chunks, 1 if status == "cancelled" else None))
        [turn] = eventually(lambda reply_id=reply_id: [each for each in project.turns() if each["id"] == reply_id])
        asked, answered = map(summary, turn["input"] + turn["output"])

        assert (turn["status"], asked, answered[:3]) == (status, f"a\0{status}", "one")


@pytest.mark.on_both_databases
@pytest.mark.parametrize("user", [None, "asha"])
def test_a_resent_history_is_one_thread_that_holds_each_message_once(project, sarvam, user):
    sarvam.default, history = Reply("ok", reasoning="The client drops this."), []
    for number in range(12):
        history = project.ask([{"role": "system", "content": f"It is {number}:00."}, *history], f"q{number}", user=user)
        del history[0]
    turns = project.turns()

    assert project.threads() == [[[f"q{number}"] for number in range(12)]]
    assert [turn["parent_id"] for turn in turns] == [None, *(turn["id"] for turn in turns[:-1])]
    assert turns[-1]["options"]["instructions"] == "It is 11:00."


def test_an_agent_on_messages_is_one_thread(project, sarvam, stream):
    claude = anthropic.Anthropic(base_url=f"{project.gateway.origin}/inference", api_key=project.key, max_retries=0)
    request = {"model": MODEL, "system": "Be brief.", "tools": [{"name": "read", "input_schema": {"type": "object"}}]}
    calls = [ToolCall("read", '{ "path": "अ", "lines": 2 }'), ToolCall("read", "{}")]
    sarvam.default, messages = Reply("Looking.\n", reasoning="Hm.", calls=calls), [{"role": "user", "content": "Go"}]
    for _ in range(3):
        claude.messages.count_tokens(messages=messages, **request)
        if stream:
            with claude.messages.stream(messages=messages, max_tokens=999, **request) as events:
                said = events.get_final_message().content
        else:
            said = claude.messages.create(messages=messages, max_tokens=999, **request).content
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": "x"} for use in said[-2:]]
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": results}]

    assert project.threads() == [[["Go"], *[["function_call_output"] * 2] * 2]]


@pytest.mark.parametrize("prefill", ["", "Well,"])
def test_text_completions_in_a_chat_template_are_one_thread(project, sarvam, prefill):
    prompt, sarvam.default = "", Reply(f"{prefill} ok")
    for question in ("one", "two", "three"):
        prompt += f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{prefill}"
        reply = project.http.post("/completions", json={"model": MODEL, "prompt": prompt})
        prompt += reply.json()["choices"][0]["text"] + "<|im_end|>\n"

    assert project.threads() == [[["one"], ["two"], ["three"]]]
    assert summary(project.turns()[-1]["output"][0]) == f"{prefill} ok"


def test_a_retry_follows_the_call_that_failed(project, sarvam):
    history = project.ask([], "one")
    sarvam.script(Raw({"error": {"message": "No."}}, 400))
    with pytest.raises(openai.BadRequestError):
        project.ask(history, "two")
    eventually(lambda: len(project.turns()) == 2)
    project.ask(project.ask(history, "two"), "three")

    assert project.threads() == [[["one"], ["two"], [], ["three"]]]


def test_an_edited_question_is_a_branch_and_an_edited_answer_is_kept(project):
    opening = project.ask([], "one", user="asha")
    project.ask(opening, "two", user="asha")
    edited = project.ask(opening, "2", user="asha")
    edited[-1]["content"] = "not what was said"
    project.ask(edited, "three", user="asha")

    assert project.threads() == [[["one"], ["two"], ["2"], ["2", "not what was said", "three"]]]


def test_equal_histories_of_other_users_or_projects_are_not_joined(project, new_project):
    opening, other = project.ask([], "hi", user="asha"), new_project()
    project.ask(opening, "Ravi's", user="ravi")
    project.ask(opening, "nobody's")
    other.ask(opening, "another Asha's", user="asha")

    assert project.threads() == [[["hi"]], [["hi", "ok", "Ravi's"]], [["hi", "ok", "nobody's"]]]
    assert other.threads() == [[["hi", "ok", "another Asha's"]]]


@pytest.mark.on_both_databases
def test_people_who_name_no_user_never_share_a_thread(project):
    opening = project.ask([], "hi")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: project.ask(opening, f"I am {number}"), range(6)))

    assert sorted(len(thread) for thread in project.threads()) == [1, 1, 1, 1, 1, 2]


@pytest.mark.on_both_databases
@pytest.mark.parametrize("what", ["user", "thread"])
def test_erasure_clears_the_digests_and_covers_a_call_in_flight(project, sarvam, what):
    user, secret = uuid.uuid4().hex, uuid.uuid4().hex
    history = project.ask([], secret, user=user)
    sarvam.script(Reply("ok", delay=0.4))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(project.ask, history, secret, user=user)
        eventually(lambda: len(sarvam.calls) == 2)
        project.erase(**{what: user if what == "user" else project.last_id})
        history = call.result()

    assert project.sql("SELECT id FROM turns WHERE project = :project AND history_digest IS NOT NULL") == []
    eventually(lambda: not project.gateway.database.holds(secret))
    project.ask(history, "again", user=user)
    assert project.threads() == [[[secret, "ok", secret, "ok", "again"]]]


@pytest.mark.on_both_databases
def test_an_idle_thread_cannot_expire_under_the_call_that_continues_it(project, sarvam):
    history = project.ask([], "one", user="asha")
    project.sql("UPDATE threads SET last_active_at = 1 WHERE project = :project")
    idle = "SELECT 1 FROM threads WHERE project = :project AND last_active_at = 1"
    sarvam.default = lambda call: Reply(f"{len(project.sql(idle))} idle")

    assert project.ask(history, "two", user="asha")[-1]["content"] == "0 idle"
