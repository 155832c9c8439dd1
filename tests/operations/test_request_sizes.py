"""Every size that a client sets has a limit, and large requests take turns."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.api.bodies import MAX_BODY_BYTES, BodyBudget, BodyShare
from app.protocol import codec
from app.protocol.reading.limits import MAX_TEXT_CHARACTERS, MIB
from tests.support.talk import HI, MODEL, WEATHER

LONG = "x" * 70_000
TOO_MUCH_TEXT = "x" * (MAX_TEXT_CHARACTERS + 1)
SERVER = {"type": "mcp", "server_url": "http://127.0.0.1:1"}


def namespace(name, count=1, **members):
    return {"type": "namespace", "name": name, "tools": [{"name": f"f{n}"} for n in range(count)]} | members


def said(*parts):
    return [{"role": "user", "content": list(parts)}]


OVER = {
    "/responses": [
        ({"metadata": {"a": LONG}}, "metadata"),
        *(({name: LONG}, name) for name in ("user", "safety_identifier", "prompt_cache_key")),
        ({"include": [LONG]}, "include"),
        ({"instructions": TOO_MUCH_TEXT}, "instructions"),
        ({"input": [{"type": "mcp_list_tools", "server_label": TOO_MUCH_TEXT}]}, "input"),
        ({"input": said(*[{"type": "input_file", "file_data": "YQ=="}] * 101)}, "input"),
        ({"input": said(*[{"type": "text", "text": ""}] * 10_001)}, "input[0].content"),
        ({"text": {"format": {"type": "json_schema", "schema": {"title": "x" * MIB}}}}, "text.format"),
        ({"tools": [WEATHER | {"description": "x" * 4 * MIB}]}, "tools"),
        ({"tools": [namespace("a", 600), namespace("b", 600)]}, "tools"),
        ({"tools": [namespace("a", description=LONG)]}, "tools[0].description"),
        ({"tools": [SERVER | {"allowed_tools": [LONG]}]}, "tools[0]"),
        ({"tools": [{"type": "web_search", "filters": {"allowed_domains": ["a.in"] * 101}}]}, "tools[0].filters"),
        ({"tools": [WEATHER], "tool_choice": {"type": "allowed_tools", "tools": [{"name": "a"}] * 257}}, "tool_choice"),
        ({"input": [{"type": LONG}]}, "input[0].type"),
        ({f"field{n}": 1 for n in range(codec.MAX_VALUES)}, None),
    ],
    "/chat/completions": [
        ({"user": LONG}, "user"),
        ({"stop": [LONG]}, "stop"),
        ({"messages": said({"type": "text", "text": TOO_MUCH_TEXT})}, "messages"),
        ({"messages": said({"type": "text", "text": LONG * 4}), "n": 128}, "n"),
        ({"guided_choice": ["x" * MIB]}, "guided_choice"),
    ],
    "/conversations": [({"metadata": {"a": LONG}}, "metadata")],
}
CASES = [(path, fields, param) for path, cases in OVER.items() for fields, param in cases]


@pytest.mark.parametrize(("path", "fields", "param"), CASES, ids=[f"{path} {param}" for path, _, param in CASES])
def test_a_field_over_its_limit_gets_a_short_refusal(http, sarvam, path, fields, param):
    reply = http.post(path, json={"model": MODEL, "input": HI, "messages": HI} | fields)

    assert (reply.is_client_error, reply.json()["error"]["param"], sarvam.calls) == (True, param, [])
    assert len(reply.content) < 3000


def test_commas_in_text_are_not_json_values(http):
    assert http.post("/responses/input_tokens", json={"model": MODEL, "input": "," * 2 * codec.MAX_VALUES}).is_success


texts = st.text('\\",[{a', max_size=6)
values = st.recursive(texts, lambda inner: st.lists(inner, min_size=1) | st.dictionaries(texts, inner, min_size=1))


def count_of(value):
    members = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return len(members) + sum(map(count_of, members))


@given(values, st.integers(1, 9))
def test_values_are_counted_exactly_wherever_the_slices_end(value, slice_bytes):
    data, count = json.dumps(value).encode(), count_of(value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_SCAN_BYTES", slice_bytes)

        assert (codec.has_more_values(data, count - 1), codec.has_more_values(data, count)) == (True, False)


def test_a_page_of_large_items_ends_early_and_says_so(http):
    conversation = http.post("/conversations", json={}).json()["id"]
    picture = said({"type": "input_image", "image_url": "data:image/png;base64," + "A" * 3 * MIB})
    http.post(f"/conversations/{conversation}/items", json={"items": picture * 3})
    page = http.get(f"/conversations/{conversation}/items").json()

    assert (len(page["data"]), page["has_more"]) == (2, True)


async def test_a_projects_large_bodies_wait_for_each_other_and_for_no_one_elses():
    budget = BodyBudget()
    first, second, other = (BodyShare(budget, project) for project in "aab")
    await first.reserve(MAX_BODY_BYTES)
    waiting = asyncio.create_task(second.reserve(MAX_BODY_BYTES))
    await asyncio.wait_for(other.reserve(MAX_BODY_BYTES), 5)
    assert not (await asyncio.wait([waiting], timeout=0.01))[0]
    first.release()
    await asyncio.wait_for(waiting, 5)
    second.release()
    other.release()

    assert budget.used.total() == 0
