"""A request is read, or refused with a 4xx. Nothing here makes a call. `EXAMPLES=20000` searches further."""

import contextlib

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from app.chat import nim
from app.chat import request as chat
from app.chat.grammar import read_grammar
from app.chat.messages import read_messages
from app.chat.plan import make_plan
from app.errors import InvalidRequest
from app.protocol.adjustments import Adjustments
from app.protocol.codec import encode, read_object
from app.protocol.items import Item, shown
from app.protocol.request import Options, read_request
from app.protocol.response import Response
from app.protocol.tool_choice import Choice
from app.upstream.catalog import Model
from tests.fuzz.strategies import damaged, fuzz
from tests.support.talk import HI, IMAGE, WEATHER

SCHEMA = {"name": "a", "schema": {"type": "object"}, "strict": True}
FUNCTION = {"name": "weather", "arguments": "{}"}
PARTS = [
    {"type": "input_text", "text": "a"},
    {"type": "refusal", "refusal": "a"},
    {"type": "image_url", "image_url": {"url": IMAGE, "detail": "low"}},
    {"type": "input_audio", "input_audio": {"data": "YQ==", "format": "wav"}},
    {"type": "input_file", "file_data": "YQ==", "filename": "a"},
]
ITEMS = [
    *({"role": "user", "content": [part]} for part in PARTS),
    {"type": "reasoning", "summary": [{"text": "a"}]},
    {"type": "custom_tool_call", "call_id": "c", "name": "a", "namespace": "n", "input": "a"},
    {"type": "function_call_output", "call_id": "c", "output": PARTS[:1]},
    {"type": "item_reference", "id": "a"},
    {"type": "mcp_call", "mcp": FUNCTION, "error": {"content": "a"}},
    {"type": "mcp_approval_request", "server_label": "a", **FUNCTION},
    {"type": "mcp_approval_response", "approval_request_id": "a", "approve": True},
    {"type": "mcp_list_tools", "server_label": "a", "tools": [{"name": "a"}]},
    {"type": "tool_output", "tool_call_id": "a", "output": "a"},
    {"type": "code_interpreter_call", "code": "1", "outputs": [{"logs": "1"}]},
    {"type": "web_search_call", "action": {"query": "a"}, "results": [{"url": "a"}]},
]
TOOLS = [
    {"type": "function", "function": {"name": "a", "parameters": {}}},
    {"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "a", "format": {}}]},
    {"type": "mcp", "server_url": "http://127.0.0.1/a", "headers": {"a": "b"}, "authorization": "a"},
    {"type": "sse", "server_url": "http://127.0.0.1", "require_approval": {"never": {"tool_names": ["a"]}}},
    {"type": "code_interpreter", "container": {"file_ids": []}},
    {"type": "web_search", "filters": {"allowed_domains": ["a"]}},
]
RESPONSE_FIELDS = [
    *({"input": [item]} for item in ITEMS),
    *({"tools": [tool]} for tool in TOOLS),
    {"tools": [{"name": "a"}], "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"name": "a"}]}},
    {"tools": [{"name": "a"}], "tool_choice": {"type": "function", "function": {"name": "a"}}},
    {"text": {"format": {"type": "json_schema", "json_schema": SCHEMA}}, "reasoning": {"effort": "low"}},
    {"conversation": {"id": "a"}, "metadata": {"a": "b"}, "temperature": 1, "max_output_tokens": 5, "store": True},
]
CHAT_FIELDS = [
    {"messages": [{"role": "user", "content": [PARTS[2], {"type": "video_url", "video_url": {"url": "data:video/"}}]}]},
    {
        "messages": [
            {"role": "assistant", "tool_calls": [{"id": "c", "function": FUNCTION}]},
            {"role": "tool", "tool_call_id": "c"},
        ]
    },
    {"messages": [{"role": "assistant", "function_call": FUNCTION}, {"role": "function", "name": "weather"}]},
    {"tools": [WEATHER], "tool_choice": {"type": "function", "function": {"name": "weather"}}},
    {"functions": [{"name": "a"}], "function_call": {"name": "a"}},
    {"response_format": {"type": "json_schema", "json_schema": SCHEMA}},
    {"chat_template_kwargs": {"enable_thinking": True, "reasoning_budget": 5}, "truncate_prompt_tokens": 9},
    {"guided_json": "{}", "guided_choice": ["a"], "guided_regex": "a"},
    {"thinking": {"type": "enabled", "budget_tokens": 2000}, "max_tokens": 9, "min_tokens": 1},
    {"reasoning_effort": 5, "stop": ["a"], "logprobs": 1, "seed": 1, "top_p": 1, "typical_p": 1, "echo": False},
]
JSON_PIECES = rb'{ } [ ] " : , \ \\ \ud83d \ude00 \uD800 \u 1 -0 1e999 null'.split()
RULE_PIECES = [*'a|()[]-"\\*+?{}.#क \n', "root", "\na ::= ", "[^", '"a"', '""', "[a-c]", "{2}", "{0}", "{3,1}", "{1,}"]
RULE_PIECES += [r"\x", r"\x41", r"\u0915", r"\ud800", r"\U", r'"\n"', r"[\]]", "[\ue000-\ue001]"]


@fuzz
@given(
    st.lists(st.sampled_from(JSON_PIECES) | st.binary(max_size=2)), st.sampled_from([b"%b", b'{"a":%b}', b'{"a":"%b"}'])
)
def test_any_bytes(pieces, frame):
    with contextlib.suppress(InvalidRequest):
        encode(read_object(frame % b"".join(pieces)))


@fuzz
@given(damaged([{"model": "m", "input": "hi"} | fields for fields in RESPONSE_FIELDS]))
def test_a_responses_request_that_is_taken_can_be_stored_and_shown(body):
    with contextlib.suppress(InvalidRequest):
        request = read_request(read_object(encode(body)), Adjustments())
        Choice.of(request.options.tool_choice)
        options = msgspec.json.decode(encode(request.options), type=Options)
        items = msgspec.json.decode(encode(request.input), type=list[Item])
        encode([Response("resp_", 0, options).wire(), *(view.wire() for view in shown(items))])


@fuzz
@given(damaged([{"model": "m", "messages": HI} | fields for fields in CHAT_FIELDS]))
def test_a_chat_request_that_is_taken_can_be_sent(body):
    adjustments, model = Adjustments(), Model("m", context=1000)
    with contextlib.suppress(InvalidRequest):
        fields, origins = nim.translate(read_object(encode(body)), adjustments)
        request = chat.read_request(fields, adjustments)
        items = read_messages(request.messages, model, adjustments)
        encode(make_plan(request, origins, items, model, None, adjustments).body)


@fuzz
@given(st.lists(st.sampled_from(RULE_PIECES), max_size=8))
def test_a_grammar_that_is_taken_matches_the_outputs_that_it_lists(pieces):
    with contextlib.suppress(InvalidRequest):
        grammar = read_grammar("root ::= " + "".join(pieces))
        listed = grammar.as_schema()
        for text in listed["json_schema"]["schema"]["enum"][:5] if listed else ():
            assert grammar.conforming(encode(text).decode(), was_cut=False) == text
