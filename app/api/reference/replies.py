"""The schemas of replies. Those that `wire` methods build are written here, and tests hold real replies to them."""

from typing import Any

import msgspec

from app.api.reference.notation import COMPONENTS, NULL, array, either, noted, portable, record, ref, word
from app.audit.results import Erasure, Hit, SentRequest, ThreadSummary, Trace, Transcript
from app.protocol.codec import Json
from app.protocol.items import Role
from app.protocol.request import ReasoningOptions, TextFormat
from app.protocol.response import Failure
from app.protocol.status import Status
from app.report.service import KeyReport
from app.store.records import Access, UsageRow

_Text = str | None
_PARTS = array(ref("Part"))


def _item(kind: str, optional: str = "", /, **members: object) -> Json:
    status = word("in_progress", "completed", "incomplete", "failed")
    return record(optional, type=word(kind), id=str, status=status, **members)


def _items() -> Json:
    call: Json = {"call_id": str, "name": str, "namespace": str}
    mcp: Json = {"name": str, "server_label": str, "arguments": str}
    return {
        "Item": either(
            _item("message", role=Role, content=_PARTS),
            _item("reasoning", "encrypted_content", summary=_PARTS, content=_PARTS, encrypted_content=str),
            _item("compaction", encrypted_content=str),
            _item("function_call", "namespace", **call, arguments=str),
            _item("custom_tool_call", "namespace", **call, input=str),
            _item("function_call_output", call_id=str, output=either(str, _PARTS)),
            _item("custom_tool_call_output", call_id=str, output=either(str, _PARTS)),
            _item(
                "mcp_call",
                "function mcp",
                **mcp,
                approval_request_id=_Text,
                output=_Text,
                error=either(record(type=str, content=str), NULL),
                function=NULL,
                mcp=noted(record(name=str, arguments=Json), "Fireworks' form, for a server declared in its way."),
            ),
            _item("tool_output", tool_call_id=str, output=str),
            _item("mcp_list_tools", server_label=str, tools=list[Json]),
            _item("mcp_approval_request", **mcp),
            _item("mcp_approval_response", approval_request_id=str, approve=bool, reason=_Text),
            _item("code_interpreter_call", code=str, outputs=array(record(type=str, logs=str)), container_id=str),
            _item("web_search_call", action=record(type=str, query=str, sources=list[Json]), results=list[Json]),
        ),
        "Part": either(
            record(type=word("output_text"), text=str, annotations=list[Json], logprobs=list[Json]),
            record(type=word("input_text", "summary_text", "reasoning_text"), text=str),
            record(type=word("input_image"), image_url=str, detail=str),
            record(type=word("input_audio"), input_audio=record(data=str, format=str)),
        ),
    }


def _responses() -> Json:
    counts: Json = dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), int)
    usage = record(
        **counts,
        input_tokens_details=record(cached_tokens=int, cache_write_tokens=int),
        output_tokens_details=record(reasoning_tokens=int),
        prompt_tokens=int,
        completion_tokens=int,
    )
    response = record(
        id=str,
        object=word("response"),
        created_at=int,
        completed_at=int | None,
        status=Status,
        model=str,
        output=array(ref("Item")),
        usage=either(usage, NULL),
        error=Failure | None,
        incomplete_details=either(record(reason=str), NULL),
        conversation=either(record(id=str), NULL),
        reasoning=ReasoningOptions | None,
        text=record(format=TextFormat),
        tools=noted(list[Json], "As declared, less secrets: an MCP server's URL is cut to its origin."),
        tool_choice=ref("ToolChoice"),
        truncation=word("auto", "disabled"),
        metadata=Json,
        service_tier=word("default"),
        top_logprobs=int,
        **dict.fromkeys(
            ("previous_response_id", "instructions", "user", "safety_identifier", "prompt_cache_key"), _Text
        ),
        **dict.fromkeys(("max_output_tokens", "max_tool_calls"), int | None),
        **dict.fromkeys(("temperature", "top_p", "presence_penalty", "frequency_penalty"), float),
        **dict.fromkeys(("parallel_tool_calls", "store", "background"), bool),
    )
    by_type: Json = {
        "response": ref("Response"),
        "item": ref("Item"),
        "part": ref("Part"),
        "logprobs": list[Json],
        **dict.fromkeys(("output_index", "content_index", "summary_index"), int),
        **dict.fromkeys(("item_id", "delta", "text", "name", "arguments", "code", "input"), str),
    }
    event = record(
        " ".join(by_type), type={"type": "string", "pattern": r"^response\."}, sequence_number=int, **by_type
    )
    return {
        "Response": response,
        "ResponseEvent": noted(event, "The last is `response.completed`, `response.incomplete` or `response.failed`."),
        "Conversation": record(id=str, object=word("conversation"), created_at=int, metadata=Json),
    }


def _chat() -> Json:
    function = record("name arguments", name=str, arguments=str)
    message = record(
        "role content reasoning_content tool_calls",
        role=word("assistant"),
        content=_Text,
        reasoning_content=str,
        tool_calls=array(record("id", index=int, id=str, type=word("function"), function=function)),
    )
    usage = record(
        prompt_tokens=int,
        completion_tokens=int,
        total_tokens=int,
        prompt_tokens_details=record(cached_tokens=int),
        completion_tokens_details=record(reasoning_tokens=int),
    )

    def completion(kind: str, member: str, usage: Json) -> Json:
        choices = array(record(index=int, **{member: message}, logprobs=Json | None, finish_reason=_Text))
        head: Json = {"id": str, "object": word(kind), "created": int, "model": str}
        return record("perf_metrics", **head, choices=choices, usage=usage, perf_metrics=dict[str, float])

    return {
        "ChatCompletion": completion("chat.completion", "message", usage),
        "ChatChunk": completion("chat.completion.chunk", "delta", either(usage, NULL)),
    }


def _audit() -> Json:
    """These are Structs, encoded as they are."""
    roots = [KeyReport, ThreadSummary, Hit, Transcript, SentRequest, Trace, UsageRow, Erasure, Access]
    _, found = msgspec.json.schema_components(roots, ref_template=COMPONENTS + "Audit{name}")
    return {f"Audit{name}": portable(definition, {}) for name, definition in found.items()}


_MODEL = record(
    "context_length",
    id=str,
    object=word("model"),
    owned_by=str,
    created=int,
    kind=str,
    sarvam_model=str,
    context_length=int,
    **dict.fromkeys(("supports_chat", "supports_image_input", "supports_tools"), bool),
)
_ERROR = record(
    error=record(message=str, type=str, code=str, param=_Text),
    detail=noted(either(str, list[dict[str, Any]]), "For Fireworks' clients."),
    request_id=str,
)


def schemas() -> Json:
    return _responses() | _items() | _chat() | {"Model": _MODEL, "Error": _ERROR} | _audit()
