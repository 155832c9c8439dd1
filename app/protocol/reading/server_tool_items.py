"""Reads the items of server-run tools, which a client that keeps its own history sends back."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, encode
from app.protocol.items import (
    Approval,
    ApprovalRequest,
    FunctionOutput,
    Item,
    McpCall,
    Part,
    PythonCall,
    SearchCall,
    Text,
    ToolListing,
)
from app.protocol.names import namespaced


class _Sent(Struct, kw_only=True):
    id: Annotated[str, Meta(max_length=512)] = ""
    status: str = "completed"


class _NestedMcp(Struct):
    name: str
    arguments: Json | str | None = None


class _SentMcpCall(_Sent):
    name: str = ""
    server_label: str = "mcp"
    arguments: Json | str = ""
    mcp: _NestedMcp | None = None
    output: str = ""
    error: Json | str = ""
    approval_request_id: str | None = None


class _SentToolOutput(_Sent):
    tool_call_id: str
    output: str


class _SentLogs(Struct):
    logs: str | None = None


class _SentPythonCall(_Sent):
    code: str = ""
    outputs: list[_SentLogs] = []


class _SentSearchCall(_Sent):
    action: Json = {}
    results: list[Json] = []


class _SentApproval(_Sent):
    approval_request_id: str
    approve: bool
    reason: str | None = None


class _SentListing(_Sent):
    server_label: str
    tools: list[Json] = []


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _read_mcp_call(fields: Json, path: str, adjustments: Adjustments) -> McpCall:
    sent = adjustments.read(fields, _SentMcpCall, path, also=("type", "function"))
    nested = sent.mcp or _NestedMcp("")
    name, arguments = sent.name or nested.name, sent.arguments or nested.arguments or {}
    error = sent.error if isinstance(sent.error, str) else sent.error.get("content") or sent.error.get("message") or ""
    return McpCall(
        id=sent.id,
        name=name,
        server_label=sent.server_label,
        function=namespaced(sent.server_label, name),
        arguments=_as_text(arguments),
        result=[Text(_as_text(error or sent.output))],
        failed=bool(error),
        fireworks_form=sent.mcp is not None,
        approval_request_id=sent.approval_request_id,
    )


def _read_tool_output(fields: Json, path: str, adjustments: Adjustments) -> FunctionOutput:
    sent = adjustments.read(fields, _SentToolOutput, path, also=("type",))
    return FunctionOutput(sent.tool_call_id, sent.output, id=sent.id)


def _read_python_call(fields: Json, path: str, adjustments: Adjustments) -> PythonCall:
    sent = adjustments.read(fields, _SentPythonCall, path, also=("type", "container_id"))
    result: list[Part] = [Text(output.logs) for output in sent.outputs if output.logs]
    arguments = _as_text({"code": sent.code})
    return PythonCall(id=sent.id, function="python", arguments=arguments, result=result, failed=sent.status == "failed")


def _read_search_call(fields: Json, path: str, adjustments: Adjustments) -> SearchCall:
    sent = adjustments.read(fields, _SentSearchCall, path, also=("type",))
    hits = [{name: str(hit.get(name) or "") for name in ("title", "url", "snippet")} for hit in sent.results]
    arguments = _as_text({"query": sent.action.get("query") or ""})
    failed = sent.status == "failed"
    return SearchCall(
        id=sent.id, function="web_search", arguments=arguments, result=[Text(_as_text(hits))], failed=failed
    )


def _read_approval_request(fields: Json, path: str, adjustments: Adjustments) -> ApprovalRequest:
    call = _read_mcp_call(fields, path, adjustments)
    return ApprovalRequest(
        id=call.id, name=call.name, server_label=call.server_label, function=call.function, arguments=call.arguments
    )


def _read_approval(fields: Json, path: str, adjustments: Adjustments) -> Approval:
    sent = adjustments.read(fields, _SentApproval, path, also=("type",))
    return Approval(sent.approval_request_id, sent.approve, sent.reason, id=sent.id)


def _read_listing(fields: Json, path: str, adjustments: Adjustments) -> ToolListing:
    sent = adjustments.read(fields, _SentListing, path, also=("type",))
    return ToolListing(sent.server_label, sent.tools, id=sent.id)


SERVER_ITEM_READERS: dict[str, Callable[[Json, str, Adjustments], Item]] = {
    "mcp_call": _read_mcp_call,
    "tool_output": _read_tool_output,
    "mcp_list_tools": _read_listing,
    "mcp_approval_request": _read_approval_request,
    "mcp_approval_response": _read_approval,
    "code_interpreter_call": _read_python_call,
    "web_search_call": _read_search_call,
}
