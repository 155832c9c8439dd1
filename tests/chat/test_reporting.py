"""Whatever a request loses, or has changed, is named in `x-smriti-adjusted`."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from app.chat import nim
from app.chat.messages import read_messages
from app.chat.plan import make_plan
from app.chat.request import DROPPED
from app.chat.request import read_request as read_chat_request
from app.config import Config
from app.errors import InvalidRequest
from app.fitting.responses_body import fit_options
from app.messages import request as messages_request
from app.messages.history import HistoryReader, clear_thinking
from app.messages.tools import Tools
from app.protocol.adjustments import Adjustments
from app.protocol.request import read_request
from app.upstream.catalog import Catalog, Model
from tests.support.talk import HI, IMAGE, MODEL, WEATHER, adjusted

MODELS = list(Catalog(Config()).models.values())
SCHEMA = {"type": "object"}
FUNCTION = {"name": "f", "parameters": SCHEMA}
FILE = {"file_data": "YQ==", "filename": "a"}
TEXT = {"type": "text", "text": "a"}
OPAQUE = {"parameters", "schema", "metadata", "headers", "input_schema"}

CHAT = {
    "messages": [
        {
            "role": "user",
            "content": [
                TEXT,
                {"type": "image_url", "image_url": {"url": IMAGE}},
                {"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}},
                {"type": "file", "file": FILE},
            ],
        },
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f"}}]},
        {"role": "tool", "tool_call_id": "c", "content": [TEXT]},
        {"role": "assistant", "function_call": {"name": "f"}},
        {"role": "function", "name": "f", "content": "a"},
    ],
    "tools": [{"type": "function", "function": FUNCTION}],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
    "thinking": {"type": "enabled"},
    "stream_options": {"include_usage": True},
}
RESPONSES = {
    "input": [
        {
            "role": "user",
            "content": [
                TEXT,
                {"type": "input_image", "image_url": IMAGE},
                {"type": "input_audio", "input_audio": {"data": "YQ==", "format": "wav"}},
                {"type": "input_file"} | FILE,
            ],
        },
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}]},
        {"type": "function_call", "call_id": "c", "name": "f"},
        {"type": "function_call_output", "call_id": "c", "output": [TEXT]},
        {"type": "item_reference", "id": "a"},
        {"type": "mcp_call", "name": "f"},
        {"type": "code_interpreter_call", "code": "1"},
        {"type": "mcp_approval_response", "approval_request_id": "a", "approve": False},
    ],
    "tools": [
        WEATHER,
        {"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "g"}]},
        {"type": "mcp", "server_url": "http://127.0.0.1", "headers": {}},
        {"type": "code_interpreter", "container": {"type": "auto"}},
        {"type": "web_search", "filters": {}},
    ],
    "tool_choice": {"type": "allowed_tools", "tools": [{"type": "function", "name": "weather"}]},
    "text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}},
    "reasoning": {"effort": "low"},
    "conversation": {"id": "a"},
}
FORMAT = {"type": "json_schema", "schema": SCHEMA}
MESSAGES = {
    "system": [TEXT],
    "messages": [
        {"role": "user", "content": [TEXT, {"type": "document", "source": {"type": "text", "data": "a"}}]},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "a"}, {"type": "tool_use", "id": "c", "name": "f"}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [TEXT]}]},
    ],
    "tools": [{"name": "f", "input_schema": SCHEMA}],
    "tool_choice": {"type": "tool", "name": "f"},
    "thinking": {"type": "adaptive"},
    "output_config": {"format": FORMAT},
    "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
}


def chat_body(sent, model, adjustments, sent_as=()):
    fields, origins = nim.translate({"model": "m", "messages": HI} | sent, adjustments)
    origins |= sent_as
    request = read_chat_request(fields, adjustments)
    plan = make_plan(request, origins, read_messages(request.messages, model, adjustments), model, None, adjustments)
    plan.budget.report()
    return plan.body | {"max_tokens": plan.budget.cap}


def messages_body(sent, model, adjustments):
    sent = {"model": "m", "messages": HI} | sent
    request = messages_request.read(sent, messages_request.MessagesRequest, "", adjustments)
    tools = Tools(request, SimpleNamespace(timeout=1), adjustments)
    messages = HistoryReader(tools, None, adjustments).read(request)
    clear_thinking(messages, request.thinking_to_keep(adjustments))
    fields = request.chat_options(adjustments) | tools.chat_fields() | {"messages": messages}
    return chat_body(fields, model, adjustments, messages_request.SENT_AS | {"reasoning_effort": request.effort_param})


def responses_body(sent, model, adjustments):
    options = read_request({"model": "m", "input": "hi"} | sent, adjustments).options
    return fit_options(options, model, None, adjustments)[0]


def objects_in(value):
    """Every object of the protocol. Schemas and the like hold the client's own names."""
    if isinstance(value, dict):
        yield value
        value = [member for name, member in value.items() if name not in OPAQUE]
    for member in value if isinstance(value, list) else ():
        yield from objects_in(member)


@pytest.mark.parametrize(
    ("build", "sound"), [(chat_body, CHAT), (responses_body, RESPONSES), (messages_body, MESSAGES)]
)
def test_an_unknown_field_at_any_depth_is_reported_or_in_strict_mode_refused(build, sound):
    expected = build(sound, Model("m"), Adjustments(strict=True))
    for place in range(len(list(objects_in(sound)))):
        sent, adjustments = unshared(sound), Adjustments()
        list(objects_in(sent))[place]["surprise"] = 1

        assert build(sent, Model("m"), adjustments) == expected
        assert str(adjustments).endswith("surprise=ignored"), sent
        with pytest.raises(InvalidRequest, match="surprise"):
            build(sent, Model("m"), Adjustments(strict=True))


def unshared(value):
    return json.loads(json.dumps(value))


# Each value asks for something, and no two ask for the same.
SAMPLING = {"temperature": 0.3, "top_p": 0.4, "presence_penalty": 0.5, "frequency_penalty": 0.6, "top_logprobs": 2}
CHAT_WISHES = SAMPLING | {
    **dict.fromkeys([*DROPPED, *nim.STRIPPED, "surprise"], "some"),
    "top_k": 7,
    "min_p": 0.1,
    "min_tokens": 3,
    "repetition_penalty": 1.2,
    "seed": 8,
    "stop": "END",
    "logprobs": True,
    "max_tokens": 9,
    "user": "asha",
    "safety_identifier": "ravi",
    "prompt_cache_key": "k",
    "reasoning_effort": "max",
    "thinking": {"type": "enabled", "budget_tokens": 7000},
    "chat_template_kwargs": {"reasoning_budget": 512},
    "response_format": {"type": "json_object"},
    "guided_json": SCHEMA,
    "guided_choice": ["a"],
}
RESPONSES_WISHES = SAMPLING | {
    **dict.fromkeys(["instructions", "truncation", "service_tier", "tool_choice", "surprise"], "some"),
    "max_output_tokens": 9,
    "reasoning": {"effort": "minimal"},
    "include": ["file_search_call.results"],
    "text": {"format": {"type": "json_object"}, "verbosity": "low"},
}
MESSAGES_WISHES = {
    **dict.fromkeys(["system", "service_tier", "container", "surprise"], "some"),
    "temperature": 0.3,
    "top_p": 0.4,
    "top_k": 7,
    "max_tokens": 9,
    "stop_sequences": ["END"],
    "metadata": {"user_id": "asha"},
    "thinking": {"type": "enabled", "budget_tokens": 7000},
    "output_config": {"effort": "max", "format": FORMAT},
    "output_format": FORMAT | {"schema": {"type": "string"}},
}


@pytest.mark.parametrize(
    ("build", "wishes"),
    [(chat_body, CHAT_WISHES), (responses_body, RESPONSES_WISHES), (messages_body, MESSAGES_WISHES)],
)
@settings(max_examples=200)
@given(st.data(), st.sampled_from(MODELS))
def test_a_field_reaches_sarvam_or_is_named(build, wishes, data, model):
    sent = {
        name: wishes[name] for name in data.draw(st.lists(st.sampled_from(sorted(wishes)), min_size=3, max_size=20))
    }
    assume("logprobs" not in sent or "logprobs" not in model.chat.lacks)
    body = build(sent, model, adjustments := Adjustments())
    named = {note.partition("=")[0].partition(".")[0] for note in str(adjustments).split(", ")}

    for name in sent.keys() - named:
        if name in body and name != "stop":
            assert body[name] == sent[name]
        else:
            assert build({key: sent[key] for key in sent if key != name}, model, Adjustments()) != body, name


@pytest.mark.parametrize("path", ["/chat/completions", "/responses"])
@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({"prompt_cache_max_len": 9}, "prompt_cache_max_len"),
        ({"raw_output": True}, "raw_output"),
        ({"bad_words": ["x"]}, "bad_words"),
        ({"stop_token_ids": [2]}, "stop_token_ids"),
        ({"model": "gemma4", "chat_template_kwargs": {"enable_thinking": True}}, "chat_template_kwargs"),
        ({"model": "accounts/fireworks/routers/glm-5p3-us"}, "model.region"),
        ({"tools": [WEATHER, WEATHER]}, "tools"),
        ({"tools": [WEATHER, {"type": "web_search"}]}, "tools.web_search"),
        ({"history": [HI[0] | {"name": "asha"}]}, ".name"),
        ({"history": [{"role": "user", "content": [TEXT | {"cache_control": {}}]}]}, ".content.cache_control"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_real_clients_send_is_taken_and_reported_on_both_routes(http, path, sent, named):
    body = {"model": MODEL, "history": HI} | sent
    body["input" if path == "/responses" else "messages"] = body.pop("history")
    reply = http.post(path, json=body)
    [note] = adjusted(reply)

    assert (reply.status_code, named in note.partition("=")[0]) == (200, True)


def test_many_unknown_fields_keep_the_header_small_and_crowd_out_no_change(chat):
    notes = adjusted(chat(model=MODEL, top_k=5, **{f"field{number}": 1 for number in range(5000)}))

    assert (len(notes), notes[-2:]) == (34, ["more-fields=ignored", "top_k=dropped"])


def test_strict_mode_takes_telemetry_and_what_fireworks_itself_lost():
    adjustments = Adjustments(strict=True)
    chat_body({"client_metadata": {"a": 1}, "bad_words": ["x"]}, Model("m"), adjustments)

    assert str(adjustments) == "bad_words=dropped, client_metadata=ignored"


def test_store_is_reported_when_the_project_does_not_record_chat(chat):
    assert [adjusted(chat(store=store)) for store in (False, True)] == [[""], ["store=ignored"]]
