"""The real Claude Code, set up by the manual's recipe. Part of `make test-clients`."""

import json
import re

import pytest

from app.simulator import Fault, Reply, ToolCall
from tests.clients.support import ENVIRONMENTS, TRACE, recipe, succeeded


@pytest.fixture
def claude(run, gateway, key):
    settings = recipe("Claude Code", "sh").replace("http://127.0.0.1:8000", gateway.origin).replace("YOUR_KEY", key)
    variables = dict(re.findall(r"^export (\w+)=(\S+)", settings, re.MULTILINE))
    program = ["node", ENVIRONMENTS / "claude-code/node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"]
    return lambda *arguments: succeeded(
        run([*program, "--allowedTools=Read,Edit,Write", "--print", *arguments], variables)
    )


def use(name, **arguments):
    return ToolCall(name, json.dumps(arguments, default=str))


def test_it_reads_files_in_parallel_and_edits_one(claude, sarvam, tmp_path):
    poem, note = tmp_path / "poem.txt", tmp_path / "note.txt"
    poem.write_text("The Ganga flows east.\n")
    note.write_text("नमस्ते\n")
    sarvam.script(
        Reply("Reading.", reasoning=TRACE, calls=[use("Read", file_path=poem), use("Read", file_path=note)]),
        Reply(calls=[use("Edit", file_path=poem, old_string="Ganga", new_string="Kaveri")]),
        Reply("Changed."),
    )

    assert claude("Change the river") == "Changed."
    assert poem.read_text() == "The Kaveri flows east.\n"
    [asked] = [message for message in sarvam.calls[1].body["messages"] if message["role"] == "assistant"]
    assert (asked["reasoning_content"], len(asked["tool_calls"])) == (TRACE, 2)
    results = [turn.text for turn in sarvam.calls[1].prompt.turns if turn.role == "tool"]
    assert ("Ganga" in results[0], "नमस्ते" in results[1]) == (True, True)


def test_each_of_thirty_rounds_extends_the_last_ones_bytes(claude, sarvam, tmp_path):
    writes = [use("Write", file_path=tmp_path / f"{number}.txt", content="x") for number in range(30)]
    sarvam.script(*(Reply(reasoning=TRACE, calls=[write]) for write in writes), Reply("Done."))

    assert claude("Write thirty files") == "Done."
    histories = [json.dumps(call.body["messages"]).removesuffix("]") for call in sarvam.calls]
    assert list(map(str.startswith, histories[1:], histories)) == [True] * 30
    assert all(call.body["tools"] == sarvam.calls[0].body["tools"] for call in sarvam.calls)
    assert len({call.headers["x-session-affinity"] for call in sarvam.calls}) == 1


def test_it_compacts_when_the_window_overflows(claude, sarvam, tmp_path):
    def answer(call):
        text = json.dumps(call.body["messages"])
        if "The story so far" in text:
            return Reply("Done.")
        if "<summary>" in json.dumps(call.body["messages"][-1]):
            return Reply("<summary>The story so far.</summary>")
        if len(written := list(tmp_path.glob("*.txt"))) < 4:
            return Reply(calls=[use("Write", file_path=tmp_path / f"{len(written)}.txt", content="x")])
        return Fault(400, "This model's maximum context length is 1000 tokens.")

    sarvam.default = answer

    assert claude("Write files") == "Done."
    assert 400 in [call.status for call in sarvam.calls]


class TestInAProjectThatRecords:
    @pytest.fixture
    def gateway(self, own_gateway):
        return own_gateway(config="projects.team.record_chat = true")

    @pytest.fixture
    def key(self, gateway):
        return gateway.new_key("team")

    def test_a_run_is_one_thread_that_holds_each_result_once(self, claude, gateway, sarvam, tmp_path):
        (poem := tmp_path / "poem.txt").write_text("0")
        edits = [use("Edit", file_path=poem, old_string=str(n), new_string=str(n + 1)) for n in range(5)]
        calls = [use("Read", file_path=poem), *edits, use("Write", file_path=tmp_path / "new.txt", content="x")]
        sarvam.script(*(Reply(reasoning=TRACE, calls=[call]) for call in calls), Reply("Done."))

        assert claude("Count to five") == "Done."
        turns = [line for line in map(json.loads, gateway.smriti("export").stdout.splitlines()) if "input" in line]
        assert len({turn["thread_id"] for turn in turns}) == 1
        assert sum(item["type"] == "function_call_output" for turn in turns for item in turn["input"]) == len(calls)
