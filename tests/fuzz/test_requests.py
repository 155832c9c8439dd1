"""A sound request is read; a damaged one is read or refused with a 4xx. `EXAMPLES=20000` searches further."""

import contextlib
import json

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from app.chat import nim
from app.chat import request as chat
from app.chat.grammars.gbnf import GrammarError
from app.chat.grammars.matcher import compile_gbnf, matches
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
from tests.fuzz.strategies import damaged, fuzz, with_examples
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
SOUND_RULES = ['"a" | [b-c]', '"क"{2}', "[a-c]+"]
RESPONSES_REQUESTS = [{"model": "m", "input": "hi"} | fields for fields in RESPONSE_FIELDS]
CHAT_REQUESTS = [{"model": "m", "messages": HI} | fields for fields in CHAT_FIELDS]


def refusal_allowed(case, sound_cases):
    """Only a damaged case may be refused. They are compared as text, since Python takes `True` for 1."""
    is_sound = repr(case) in map(repr, sound_cases)
    return contextlib.nullcontext() if is_sound else contextlib.suppress(InvalidRequest, GrammarError)


def stored_and_shown(body):
    """The response and the input items that a client sees, after the request has been through the store's form."""
    request = read_request(read_object(encode(body)), Adjustments())
    Choice.of(request.options.tool_choice)
    options = msgspec.json.decode(encode(request.options), type=Options)
    items = msgspec.json.decode(encode(request.input), type=list[Item])
    assert encode(options) == encode(request.options)
    assert encode([item.wire() for item in items]) == encode([item.wire() for item in request.input])
    return json.loads(encode([Response("resp_", 0, options).wire(), [view.wire() for view in shown(items)]]))


def sent_upstream(body):
    adjustments, model = Adjustments(), Model("m", context=1000)
    fields, origins = nim.translate(read_object(encode(body)), adjustments)
    request = chat.read_request(fields, adjustments)
    items = read_messages(request.messages, model, adjustments)
    return json.loads(encode(make_plan(request, origins, items, model, None, adjustments).body))


def standard_reading(data):
    """What Python's own parser reads, if that is an object that UTF-8 and a float can hold. Otherwise None."""
    try:
        value = json.loads(data.decode())
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


@fuzz
@given(
    st.lists(st.sampled_from(JSON_PIECES) | st.binary(max_size=2)), st.sampled_from([b"%b", b'{"a":%b}', b'{"a":"%b"}'])
)
@example([rb"\ud83d", rb"\ude00"], b'{"a":"%b"}')
def test_any_bytes_are_read_as_standard_json_or_refused(pieces, frame):
    data = frame % b"".join(pieces)
    if (expected := standard_reading(data)) is not None:
        assert read_object(data) == expected
    else:
        with contextlib.suppress(InvalidRequest):
            encode(read_object(data))


@fuzz
@given(damaged(RESPONSES_REQUESTS))
@with_examples(RESPONSES_REQUESTS)
def test_a_responses_request_that_is_taken_can_be_stored_and_shown(body):
    with refusal_allowed(body, RESPONSES_REQUESTS):
        response, _ = stored_and_shown(body)
        assert response["model"] == body["model"]


@fuzz
@given(damaged(CHAT_REQUESTS))
@with_examples(CHAT_REQUESTS)
def test_a_chat_request_that_is_taken_can_be_sent(body):
    with refusal_allowed(body, CHAT_REQUESTS):
        sent = sent_upstream(body)
        assert sent["model"] == "m"
        assert sent["messages"]


@fuzz
@given(st.lists(st.sampled_from(RULE_PIECES), max_size=8).map("".join))
@with_examples(SOUND_RULES)
def test_a_grammar_that_is_taken_matches_the_outputs_that_it_lists(rule):
    with refusal_allowed(rule, SOUND_RULES):
        lark, outputs = compile_gbnf(f"root ::= {rule}")
        for text in (outputs or [])[:5]:
            assert matches(lark, [text], was_cut=False) == [text]
