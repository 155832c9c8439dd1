"""What a Messages request becomes upstream, and how a bad one is refused."""

import base64
import json

import pytest

from app.simulator import Reply
from tests.support.talk import IMAGE, VISION_MODEL, adjusted

CACHED = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "object", "properties": {}}

PDF = base64.b64encode(
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 99]/Contents 4 0 R>>endobj\n"
    b"4 0 obj<<>>stream\nBT /F1 9 Tf 9 50 Td (Rent is due on the first day of each month.) Tj ET\nendstream endobj\n"
    b"trailer<</Root 1 0 R>>"
).decode()


def text(words, **more):
    return {"type": "text", "text": words} | more


def tool(name, **more):
    return {"name": name, "input_schema": SCHEMA} | more


def tool_round(number, content="done", **more):
    use = {"type": "tool_use", "id": f"call_{number}", "name": "Read", "input": {"n": number}}
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": content} | more
    thinking = {"type": "thinking", "thinking": f"Step {number}.", "signature": ""}
    return [{"role": "assistant", "content": [thinking, use]}, {"role": "user", "content": [result]}]


def offered(call):
    return [function.name for function in call.prompt.functions]


def test_options_reach_sarvam_under_chats_names(post, sarvam):
    sarvam.script(Reply("{}"))
    reply = post(
        system="Be brief.",
        temperature=0.5,
        stop_sequences=["END"],
        metadata={"user_id": "asha"},
        thinking={"type": "enabled", "budget_tokens": 1024},
        output_config={"effort": "high", "format": {"type": "json_schema", "schema": SCHEMA}, "speed": "fast"},
        tools=[tool("Read", **CACHED), {"type": "bash_20250124", "name": "bash"}],
        tool_choice={"type": "auto", "disable_parallel_tool_use": True},
        container="c1",
    )

    assert adjusted(reply) == [
        "container=ignored",
        "output_config.speed=ignored",
        "tools[1]=dropped",
        "thinking.budget_tokens=ignored",
    ]
    assert sarvam.calls[0].body == {
        "model": "glm5.3",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}],
        "max_tokens": 4000,
        "temperature": 0.5,
        "stop": ["END"],
        "user": "asha",
        "reasoning_effort": "high",
        "response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": SCHEMA}},
        "tools": [{"type": "function", "function": {"name": "Read", "parameters": SCHEMA}}],
        "parallel_tool_calls": False,
    }


@pytest.mark.parametrize("model", ["glm5.3", "gemma4"])
def test_each_request_of_a_coding_agent_extends_the_last_ones_bytes(post, sarvam, model):
    """The billing line changes, `cache_control` moves, and a late system message is respelled when it is resent."""
    history = [{"role": "user", "content": [text("Fix it.")]}]
    for number in range(30):
        system = [text(f"x-anthropic-billing-header: cch={number};"), text("You are an agent.", **CACHED)]
        newest = [*tool_round(number, **CACHED), {"role": "system", "content": [text(f"Note {number}.", **CACHED)]}]
        assert post(history + newest, model=model, system=system, tools=[tool("Read")]).status_code == 200
        history += [*tool_round(number), {"role": "system", "content": f"Note {number}."}]

    sent = [json.dumps(call.body["messages"]).removesuffix("]") for call in sarvam.calls]
    assert all(map(str.startswith, sent[1:], sent))
    assert ("billing" in sent[-1], sent[-1].count("Note ")) == (False, 30)


def test_a_deferred_tool_is_withheld_until_a_search_finds_it(post, sarvam):
    tools = [tool("Rare", defer_loading=True), tool("ToolSearch"), tool("Rarer", defer_loading=True)]
    found = tool_round(1, [{"type": "tool_reference", "tool_name": "Rare"}])
    post(tools=tools)
    post([{"role": "user", "content": "hi"}, *found], tools=tools)
    post(tools=tools, tool_choice={"type": "tool", "name": "Rarer"})
    post(tools=tools[::2])

    assert list(map(offered, sarvam.calls)) == [
        ["ToolSearch"],
        ["ToolSearch", "Rare"],
        ["ToolSearch", "Rarer"],
        ["Rare", "Rarer"],
    ]
    assert json.loads(sarvam.calls[1].prompt.turns[-1].text) == {"name": "Rare", "parameters": SCHEMA}


def test_images_documents_and_failures_in_results_reach_the_model(post, sarvam):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE.partition(",")[2]}}
    note = {"type": "document", "title": "Note", "source": {"type": "text", "media_type": "text/plain", "data": "Pay."}}
    history = [{"role": "user", "content": [image, note]}, *tool_round(1, "No file.", is_error=True)]
    post([*history, *tool_round(2, [image])], model=VISION_MODEL, tools=[tool("Read")])

    messages = sarvam.calls[0].body["messages"]
    assert messages[0]["content"] == [{"type": "image_url", "image_url": {"url": IMAGE}}, text("Note\n\nPay.")]
    assert messages[2]["content"] == "The tool failed.\nNo file."
    assert messages[-1]["content"][-1] == messages[0]["content"][0]


@pytest.mark.parametrize(
    ("keep", "kept"),
    [("all", [1, 2, 3]), ("none", []), ("interleaved", [2, 3]), ({"type": "thinking_turns", "value": 1}, [3])],
)
def test_old_thinking_is_cleared_as_asked(post, sarvam, keep, kept):
    question = {"role": "user", "content": "hi"}
    history = [question, *tool_round(1), question, *tool_round(2), *tool_round(3)]
    reply = post(history, context_management={"edits": [{"type": "clear_thinking_20251015", "keep": keep}]})

    traces = [sent["reasoning_content"] for sent in sarvam.calls[0].body["messages"] if "reasoning_content" in sent]
    assert traces == [f"Step {number}." for number in kept]
    edits = reply.json()["context_management"]["applied_edits"]
    assert sum(edit["cleared_thinking_turns"] for edit in edits) == 3 - len(kept)


def test_tokens_are_counted_without_a_call(post, sarvam):
    counts = [post("word " * size, "/messages/count_tokens", max_tokens=None).json() for size in (100, 1000)]

    assert 100 < counts[0]["input_tokens"] < 200 < 1000 < counts[1]["input_tokens"] < 2000
    assert sarvam.calls == []


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"max_tokens": None}, "`max_tokens`"),
        ({"messages": []}, "`messages`"),
        ({"messages": [{"role": "robot", "content": "hi"}]}, "`messages[0].role`"),
        ({"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "`messages[0].content[0].text`"),
        ({"messages": [{"role": "user", "content": [{"type": "song"}]}]}, "`messages[0].content[0].type`"),
        ({"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "file"}}]}]}, "file id"),
        ({"thinking": {"type": "enabled"}}, "`thinking.budget_tokens`"),
        ({"output_config": {"effort": "vast"}}, "`output_config.effort`"),
        ({"temperature": 9}, "`temperature`"),
        ({"tools": [{"name": "Read"}]}, "`tools[0].input_schema`"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "no search provider"),
    ],
)
def test_bad_input_gets_anthropics_error_shape(post, sarvam, fields, named):
    reply = post(**fields)

    assert (reply.status_code, reply.json()["type"], sarvam.calls) == (400, "error", [])
    assert reply.json()["error"]["type"] == "invalid_request_error"
    assert named in reply.json()["error"]["message"]


def test_a_pdf_in_a_tool_result_is_read(post, sarvam):
    source = {"type": "base64", "media_type": "application/pdf", "data": PDF}
    post([{"role": "user", "content": "hi"}, *tool_round(1, [text("Read:"), {"type": "document", "source": source}])])

    assert "The attached file:\n\n[Page 1]\nRent is due" in sarvam.calls[0].prompt.turns[-1].text


def test_any_header_that_holds_a_valid_key_will_do(http, key):
    def listed(**headers):
        return http.post("/messages/count_tokens", headers=headers, json={}).json()["error"]["type"]

    login = {"authorization": "Bearer sk-ant-their-own-login"}
    assert listed(**login) == "authentication_error"
    assert listed(**login, **{"x-api-key": key}) == listed(**login, **{"x-fireworks-api-key": key}) != listed(**login)
