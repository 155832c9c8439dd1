"""The schemas of request bodies. They come from the Structs that parse them, private ones too, so they cannot drift."""

from typing import Any

from app.api.reference.notation import array, either, noted, ref, schema, sent, word
from app.chat import messages, nim
from app.chat.request import DROPPED, REFUSED, ChatRequest
from app.protocol import names, tool_choice, tools
from app.protocol.codec import Json
from app.protocol.reading import content, limits, server_tool_items
from app.protocol.reading import input as items
from app.protocol.request import DERIVED_FIELDS, ContextManagement, Options, ReasoningOptions, TextFormat

_UNKNOWN_FIELDS = "An unknown field is ignored, and named in `x-smriti-adjusted`."
_ITEMS = array(ref("InputItem"), maxItems=limits.MAX_INPUT_ITEMS)
_PARTS = either(str, array(ref("InputPart")))
_TOOL_NAME = {"type": "string", "pattern": f"^[A-Za-z0-9_-]{{1,{names.MAX_LENGTH}}}$"}
_FUNCTIONS = array(ref("FunctionTool"), maxItems=tools.MAX_TOOLS)


def with_items(struct: type) -> Json:
    body = schema(struct)
    field = body["properties"]["items"]
    next(one for one in field.get("anyOf", [field]) if one["type"] == "array").update(_ITEMS)
    return body


def _kind(types: str, struct: type | None = None, required: str = "", /, **members: Any) -> Json:
    return sent(struct, f"type {required}", type=word(*types.split()), **members)


def _responses() -> Json:
    request = sent(
        Options,
        without=" ".join(DERIVED_FIELDS),
        context_management=array(sent(ContextManagement), maxItems=16),
        input=noted(either(str, _ITEMS), "Required, unless `previous_response_id` or `conversation` is sent."),
        conversation=noted(either(str, sent(None, "id", id=str)), "Not together with `previous_response_id`."),
        tools=array(ref("Tool"), maxItems=tools.MAX_TOOLS),
        tool_choice=ref("ToolChoice"),
        reasoning=sent(ReasoningOptions),
        text=sent(None, format=sent(TextFormat, json_schema=Json)),
    )
    return {
        "ResponseRequest": noted(request, _UNKNOWN_FIELDS),
        "InputItem": either(
            sent(items._SentMessage, type=word("message"), content=_PARTS),
            _kind("reasoning", items._SentReasoning, content=array(items._SentText), summary=array(items._SentText)),
            _kind("function_call custom_tool_call", items._SentCall),
            _kind("function_call_output custom_tool_call_output", items._SentOutput, output=_PARTS),
            _kind("compaction", items._SentCompaction),
            noted(_kind(items.TRIGGER), "Only as the last item. The response is then a summary of the history."),
            sent(None, "id", type=word("item_reference"), id=str),
            _kind("mcp_call mcp_approval_request", server_tool_items._SentMcpCall),
            _kind("tool_output", server_tool_items._SentToolOutput),
            _kind("mcp_list_tools", server_tool_items._SentListing),
            _kind("mcp_approval_response", server_tool_items._SentApproval),
            _kind("code_interpreter_call", server_tool_items._SentPythonCall),
            _kind("web_search_call", server_tool_items._SentSearchCall),
        ),
        "InputPart": either(
            _kind("input_text output_text text", None, "text", text=str),
            _kind("refusal", None, "refusal", refusal=str),
            _kind(
                "input_image image_url",
                content._SentImage,
                image_url=noted(either(str, sent(None, "url", url=str)), "A `data:` URL, or a link to fetch."),
            ),
            _kind("input_audio", None, "input_audio", input_audio=content._SentAudio),
            noted(_kind("input_file", content._SentFile), "A PDF, an image or UTF-8 text, in base64 or by link."),
            _kind("file", None, "file", file=sent(content._SentFile)),
        ),
    }


def _tools() -> Json:
    function = sent(tools.FunctionTool, name=_TOOL_NAME, without="type")
    custom = _kind("custom", tools.CustomTool, name=_TOOL_NAME)
    selector = sent(tool_choice.Selector, without="type")
    selector["properties"] |= sent(None, type=str, function=sent(None, "name", name=str))["properties"]
    return {
        "FunctionTool": either(
            sent(None, "name", type=word("function"), **function["properties"]),
            sent(None, "function", type=word("function"), function=function),
        ),
        "Tool": either(
            ref("FunctionTool"),
            custom,
            _kind("namespace", None, "name tools", name=str, description=str, tools=array(either(function, custom))),
            _kind(
                "mcp sse", tools.McpTool, without="transport fireworks_form", **schema(tools._McpSecrets)["properties"]
            ),
            _kind("python code_interpreter"),
            sent(None, "type", type={"type": "string", "pattern": "^web_search"}, filters=tools._SearchFilters),
        ),
        "ToolChoice": either(
            word("auto", "none", "required", "any"),
            selector,
            _kind("allowed_tools", tool_choice._Allowed, tools=array(selector)),
        ),
    }


def _chat() -> Json:
    others: dict[str, Any] = {
        **{name: noted(field, "As on NVIDIA NIM.") for name, field in schema(nim._NimFields)["properties"].items()},
        **dict.fromkeys(sorted(nim.STRIPPED | DROPPED.keys()), noted(Any, "Accepted, and not sent to Sarvam.")),
        **{name: noted(Any, f"Refused unless empty or false. {way_out}") for name, way_out in REFUSED.items()},
    }
    request = sent(
        ChatRequest,
        messages=array(ref("ChatMessage"), minItems=1, maxItems=limits.MAX_INPUT_ITEMS),
        tools=_FUNCTIONS,
        functions=_FUNCTIONS,
        **others,
    )
    function = sent(messages._Function)
    video = _kind("video_url", None, "video_url", video_url=sent(None, "url", url=str))
    return {
        "ChatRequest": noted(request, _UNKNOWN_FIELDS),
        "ChatMessage": sent(
            messages._SentMessage,
            content=either(str, array(either(ref("InputPart"), video))),
            tool_calls=array(sent(None, "function", id=str, function=function)),
            function_call=function,
        ),
    }


def schemas() -> Json:
    return _responses() | _tools() | _chat()
