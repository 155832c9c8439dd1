"""What agent frameworks send: references, namespaces, custom tools, allowed tools and files."""

import base64
import json
import uuid

import openai
import pytest

from app.simulator import Reply, ToolCall
from tests.support.talk import MODEL, WEATHER, adjusted, heard, output_for, say
from tests.support.waiting import eventually

PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"},
}
NAMESPACE = {"type": "namespace", "name": "crm", "description": "Customer tools.", "tools": [WEATHER, PATCH]}


def references(response):
    return [{"type": "item_reference", "id": item.id} for item in response.output]


@pytest.mark.on_both_databases
@pytest.mark.parametrize("chained", [False, True], ids=["alone", "beside the previous id"])
def test_references_are_expanded_once(client, sarvam, chained):
    sarvam.script(Reply("Looking.", reasoning="Hm.", calls=[ToolCall("weather", call_id="c1")]), Reply("Hot."))
    first = say(client, "Weather?", tools=[WEATHER])
    opening = [] if chained else [{"role": "user", "content": "Weather?"}]
    second = say(client, [*opening, *references(first), output_for("c1", "hot")], first if chained else None)
    say(client, "Thanks", second)

    assert heard(sarvam) == [
        "user: Weather?",
        "reasoning: Hm.",
        "assistant: Looking.",
        "call c1: weather({})",
        "output c1: hot",
        "assistant: Hot.",
        "user: Thanks",
    ]


@pytest.mark.on_both_databases
def test_a_referenced_item_is_private_to_its_project_and_erased_with_its_own_turn(gateway, client, sarvam):
    marker = uuid.uuid4().hex
    sarvam.script(Reply(marker), Reply("Noted."))
    first = say(client, "Tell me")
    second = say(client, [*references(first), {"role": "user", "content": "Note it"}])
    assert marker in str(client.responses.input_items.list(second.id).data)
    with pytest.raises(openai.NotFoundError):
        say(gateway.client(gateway.new_key()), references(first))

    client.responses.delete(first.id)
    say(client, "And?", second)
    assert heard(sarvam) == ["user: Note it", "assistant: Noted.", "user: And?"]
    eventually(lambda: not gateway.database.holds(marker), seconds=15)
    for unknown in (references(first), [{"id": "msg_\0"}]):
        with pytest.raises(openai.NotFoundError):
            say(client, unknown)


@pytest.mark.parametrize("chained", [False, True], ids=["resent", "chained"])
def test_namespaced_and_custom_tools_are_functions_upstream_and_themselves_to_the_client(
    client, sarvam, stream, chained
):
    patch = '*** Begin Patch\n+"नमस्ते"\n'
    as_json = json.dumps({"input": patch}, ensure_ascii=False, separators=(",", ":"))
    names = ["crm__weather", "crm__apply_patch", "apply_patch"]
    sarvam.script(Reply(calls=[ToolCall(name, as_json if "patch" in name else "{}", name) for name in names]))
    first = say(client, "Go", tools=[NAMESPACE, PATCH], stream=stream)
    functions = sarvam.calls[0].body["tools"]

    assert [tool["name"] for tool in functions] == names
    assert "start: X" in functions[2]["description"]
    assert [(item.type, item.namespace, item.name) for item in first.output] == [
        ("function_call", "crm", "weather"),
        ("custom_tool_call", "crm", "apply_patch"),
        ("custom_tool_call", None, "apply_patch"),
    ]
    assert first.output[2].input == patch

    results = [output_for(item, "done") | {"type": f"{item.type}_output"} for item in first.output]
    say(client, results if chained else [*first.output, *results], first if chained else None)
    assert heard(sarvam)[-6:-3] == [f"call {n}: {n}({as_json if 'patch' in n else '{}'})" for n in names]


def test_allowed_tools_narrow_what_is_offered(client, sarvam):
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": n} for n in "ac"]}
    response = say(client, "Go", tools=[WEATHER | {"name": name} for name in "abc"], tool_choice=allowed)
    sent = sarvam.calls[0].body

    assert ([tool["name"] for tool in sent["tools"]], sent["tool_choice"]) == (["a", "c"], "required")
    assert response.tool_choice.to_dict() == allowed


@pytest.mark.parametrize(
    ("tools", "param"),
    [
        ([NAMESPACE, WEATHER | {"name": "crm__weather"}], "tools[1].name"),
        ([NAMESPACE | {"tools": [{"type": "web_search"}]}], "tools[0].tools[0].type"),
    ],
)
def test_a_namespace_that_collides_or_nests_another_type_is_refused(http, tools, param):
    assert (
        http.post("/responses", json={"model": MODEL, "input": "x", "tools": tools}).json()["error"]["param"] == param
    )


def with_file(data, **members):
    part = {
        "type": "input_file",
        "filename": "notes.txt",
        "file_data": f"data:text/plain;base64,{base64.b64encode(data).decode()}",
    }
    return [{"role": "user", "content": [part | members]}]


def test_a_text_file_is_read_and_any_other_is_refused(client, sarvam):
    say(client, with_file("नमस्ते\r\n".encode("utf-8-sig")))
    assert heard(sarvam) == ["user: The file notes.txt:\n\nनमस्ते\r\n"]

    for other in (with_file(b"%PDF-1.7"), with_file("x".encode("utf-16")), with_file(b"", file_data="not base64!")):
        with pytest.raises(openai.BadRequestError, match=r"input\[0\]\.content\[0\]"):
            say(client, other)


SEARCH = {"type": "web_search"}


def only(mode, *tools):
    return {"type": "allowed_tools", "mode": mode, "tools": list(tools)}


@pytest.mark.parametrize(
    ("tools", "choice", "offered"),
    [
        ([SEARCH], "auto", []),
        ([WEATHER, SEARCH], "required", ["weather"]),
        ([WEATHER, SEARCH], only("required", SEARCH, {"type": "function", "name": "weather"}), ["weather"]),
        ([WEATHER, SEARCH], only("auto", SEARCH), []),
    ],
)
def test_web_search_without_a_provider_is_left_out(http, sarvam, tools, choice, offered):
    reply = http.post("/responses", json={"model": MODEL, "input": "x", "tools": tools, "tool_choice": choice})

    assert adjusted(reply) == ["tools.web_search=dropped"]
    assert [tool["name"] for tool in sarvam.calls[0].body.get("tools", [])] == offered


@pytest.mark.parametrize(
    ("tools", "choice"), [([SEARCH], "required"), ([WEATHER, SEARCH], SEARCH), ([SEARCH], only("required", SEARCH))]
)
def test_a_forced_web_search_without_a_provider_is_refused(http, tools, choice):
    reply = http.post("/responses", json={"model": MODEL, "input": "x", "tools": tools, "tool_choice": choice})

    assert (reply.status_code, "no search provider" in reply.text) == (400, True)
