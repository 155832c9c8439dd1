import html
import json
import re
import subprocess
import sys

import httpx
import pytest
from jsonschema import Draft202012Validator

from app.api.reference.document import document
from app.api.reference.notation import ref
from app.main import create_app
from app.protocol.items import shown
from app.protocol.reading.input import _ITEM_READERS, read_input
from app.settings import Settings
from app.simulator import Reply, ToolCall
from tests.reference.links import pinned
from tests.support.gateway import SARVAM_KEY, environment
from tests.support.talk import HI, IMAGE, MODEL, WEATHER, sse_data

DOCUMENT = document(create_app(Settings()))
JSON = "application/json"


def check(value, schema):
    Draft202012Validator(schema | {"components": DOCUMENT["components"]}).validate(value)


@pytest.fixture
def call(gateway):
    """Makes a call, and holds both its body and its reply to the document."""

    def call(route, body=None, status=200, query=None, **ids):
        method, path = route.split()
        operation = DOCUMENT["paths"][path][method.lower()]
        if body is not None and status == 200:
            check(body, operation["requestBody"]["content"][JSON]["schema"])
        reply = http.request(method, path.format(**ids), json=body, params=query)
        assert reply.status_code == status, reply.text
        content = operation["responses"]["200" if status == 200 else "default"]["content"]
        form = content[reply.headers["content-type"].partition(";")[0]]
        for event in sse_data(reply.text) if "x-itemSchema" in form else ():
            check(event, form["x-itemSchema"])
        if "schema" in form:
            check(reply.json(), form["schema"])
        return reply.json() if "schema" in form else None

    with httpx.Client(base_url=gateway.origin, headers={"authorization": f"Bearer {SARVAM_KEY}"}, verify=False) as http:
        yield call


def test_every_operation_says_what_it_does_and_gives():
    operations = [operation for by_method in DOCUMENT["paths"].values() for operation in by_method.values()]

    assert len({operation["operationId"] for operation in operations}) == len(operations) > 40
    for operation in operations:
        assert operation["description"]
        assert operation["tags"] == ["Not supported"] or operation["responses"]["200"]["content"]


def test_the_requests_on_the_page_run_as_they_are_copied(gateway):
    page = gateway.http().get(f"{gateway.origin}/docs").text
    programs = {"python": sys.executable, "shell": "sh"}
    printed = [
        subprocess.check_output(
            [programs[kind], "-c", html.unescape(code)],
            env=environment(SMRITI_KEY=SARVAM_KEY),
            stderr=subprocess.DEVNULL,
        )
        for kind, code in re.findall(r'<pre class="(\w+)">(.*?)</pre>', page, re.DOTALL)
    ]

    assert printed[0] == b"[simulated] Your name is Asha.\n"
    assert {"response", "chat.completion"} <= {json.loads(reply).get("object") for reply in printed[1:]}
    assert [error for reply in printed[1:] if (error := json.loads(reply).get("error"))] == []


def test_every_schema_is_valid():
    for schema in DOCUMENT["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


def test_the_reference_needs_no_key_and_no_other_host(gateway):
    with httpx.Client(base_url=gateway.origin, verify=False) as http:
        assert http.get("/openapi.json").json() == DOCUMENT
        page = http.get("/docs").text
        links = set(re.findall(r'(?:href|src)="(.*?)"', page))
        anchors = {f"#{name}" for name in re.findall(r'id="(.*?)"', page)}

        assert "<code>/inference/v1</code>" in page
        assert all(path in page for path in DOCUMENT["paths"])
        assert all(re.match(r"/\w", link) and http.get(link).is_success for link in links - anchors)


@pytest.mark.parametrize("kind", _ITEM_READERS)
def test_every_kind_of_item_is_described(kind):
    parts = [{"type": "input_text", "text": "hi"}, {"type": "input_image", "image_url": IMAGE}]
    item = dict.fromkeys(
        ("id", "call_id", "tool_call_id", "name", "output", "server_label", "approval_request_id"), "x"
    )
    item |= {"type": kind, "approve": True, "encrypted_content": "x"}
    item |= {"role": "user", "content": parts} if kind == "message" else {}

    check(item, ref("InputItem"))
    for view in shown(read_input([item])) if kind != "item_reference" else ():
        check(view.wire(), ref("Item"))


@pytest.mark.parametrize(
    ("route", "body"),
    [("POST /v1/responses", {"input": HI}), ("POST /v1/chat/completions", {"messages": HI, "top_k": None})],
)
def test_answers_fit(call, sarvam, stream, route, body):
    sarvam.script(Reply("Let me look.", reasoning="Hm.", calls=[ToolCall("weather")]))

    call(route, body | {"model": MODEL, "tools": [WEATHER], "stream": stream})
    call(route, body | {"model": "accounts/none"}, 404)


def test_stored_responses_and_their_audit_fit(call):
    request = {"model": MODEL, "input": "hello", "reasoning": {"effort": "low"}, "metadata": {"a": "b"}}
    made = call("POST /v1/responses", request)["id"]
    call("POST /v1/responses", {"model": MODEL}, 422)
    call("POST /v1/responses/input_tokens", request)
    call("GET /v1/responses", query={"limit": 2})
    call("GET /v1/responses/{response_id}", response_id=made)
    call("GET /v1/responses/{response_id}/input_items", response_id=made)
    for path in ("projects", "threads", "threads/{id}", "responses/{id}/calls/{number}", "usage", "export", "log"):
        call(f"GET /audit/{path}", id=made, number=0)
    call("GET /audit/search", query={"q": "hello"})
    call("POST /audit/erase", {"response": made, "dry_run": True})
    call("DELETE /v1/responses/{response_id}", response_id=made)
    queued = call("POST /v1/responses", request | {"background": True})["id"]
    call("POST /v1/responses/{response_id}/cancel", response_id=queued)


def test_conversations_fit(call):
    one = "/v1/conversations/{conversation_id}"
    ids = {"conversation_id": call("POST /v1/conversations", {"items": HI})["id"]}
    call(f"POST {one}", {"metadata": {"a": "b"}}, **ids)
    ids["item_id"] = call(f"POST {one}/items", {"items": HI}, **ids)["first_id"]
    for method, rest in (("GET", ""), ("GET", "/items"), ("GET", "/items/{item_id}"), ("DELETE", "/items/{item_id}")):
        call(f"{method} {one}{rest}", **ids)
    call(f"DELETE {one}", **ids)


def test_the_other_replies_fit(call):
    for path in ("/v1/models", "/v1/models/{model}", "/healthz", "/readyz", "/metrics"):
        call(f"GET {path}", model=MODEL)
    call("POST /v1/embeddings", status=400)


def test_a_line_break_in_a_path_gets_the_usual_error(call):
    assert call("GET /v1/models/{model}", status=404, model="a%0Ab")["error"]["code"] == "unknown_route"


def test_generated_requests_keep_no_link_of_their_own():
    body = {"tools": [{"server_url": "h\tttp://a"}], "input": [{"image_url": {"url": "HTTPS://b"}}, "text", 1]}

    assert pinned(body, "U") == {"tools": [{"server_url": "U"}], "input": [{"image_url": {"url": "U"}}, "text", 1]}
    assert b"http" not in pinned(b'{"server_url": "http://a"}', "U")
