"""The schemas of the routes that are translated into chat: Messages and text completions."""

from app.api.reference.notation import NULL, array, either, noted, record, ref, sent, word
from app.completions.service import PromptFields
from app.messages.history import Block, SentTurn
from app.messages.request import MessagesRequest
from app.messages.tools import ClientTool, SearchTool
from app.protocol.codec import Json

_Text = str | None


def schemas(others: Json) -> Json:
    return _messages() | _text_completions(others["ChatRequest"], others["ChatCompletion"])


def _messages() -> Json:
    blocks = either(str, array(ref("MessagesBlock")))
    request = sent(
        MessagesRequest,
        max_tokens=noted({"type": "integer", "minimum": 1}, "Required, except for counting tokens."),
        system=blocks,
        messages=array(sent(SentTurn, content=blocks), minItems=1),
        tools=array(either(sent(ClientTool), sent(SearchTool, "type", type=str))),
    )
    counts: Json = dict.fromkeys(("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"), int)
    usage = record("server_tool_use", **counts, output_tokens=int, server_tool_use=dict[str, int])
    block = either(
        record(type=word("text"), text=str),
        record(type=word("thinking"), thinking=str, signature=str),
        record(type=word("tool_use", "server_tool_use"), id=str, name=str, input=Json),
        record(type=word("web_search_tool_result"), tool_use_id=str, content=list[Json] | Json),
    )
    reply = record(
        "context_management",
        id=str,
        type=word("message"),
        role=word("assistant"),
        model=str,
        content=array(block),
        stop_reason=either(word("end_turn", "max_tokens", "stop_sequence", "tool_use", "refusal"), NULL),
        stop_sequence=_Text,
        usage=usage,
        context_management=Json,
    )
    members: Json = {"message": ref("MessagesReply"), "index": int, "content_block": block, "delta": Json}
    members |= {"usage": usage, "context_management": Json}
    return {
        "MessagesRequest": request,
        "MessagesBlock": sent(Block),
        "MessagesReply": reply,
        "MessagesEvent": noted(record(" ".join(members), type=str, **members), "The last is `message_stop`."),
        "MessagesError": record(type=word("error"), error=record(type=str, message=str), request_id=str),
    }


def _text_completions(chat_request: Json, chat_reply: Json) -> Json:
    model = chat_request["properties"]["model"]
    request = sent(PromptFields, "model", model=model, prompt=either(str, array(str, minItems=1)))
    choices = array(record(index=int, text=str, logprobs=Json | None, finish_reason=_Text))
    members = chat_reply["properties"]
    changed = {"object": word("text_completion"), "choices": choices, "usage": either(members["usage"], NULL)}
    return {
        "TextRequest": noted(request, "It also takes the options of `ChatRequest`, but no tools."),
        "TextCompletion": chat_reply | {"properties": members | changed},
    }
