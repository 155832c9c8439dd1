"""What each route takes and gives, by section."""

from typing import NamedTuple

from app.api import audit, conversations, responses
from app.api.reference.notation import array, noted, record, ref, schema, word
from app.api.reference.replies import audit_page, page
from app.api.reference.requests import ITEMS
from app.audit.formats import FORMATS
from app.protocol.codec import Json
from app.responses.paging import ItemsPage, ResponsesPage


class Operation(NamedTuple):
    summary: str
    reply: Json | None = None
    """The JSON of a success."""
    body: Json | None = None
    query: Json | None = None
    """By parameter."""
    event: str | None = None
    """The schema of each event, if the reply can be a stream."""
    text_types: tuple[str, ...] = ()
    needs_body: bool = True
    needs_key: bool = True


def _fields(struct: type, names: str = "") -> Json:
    fields: Json = schema(struct)["properties"]
    return {name: fields[name] for name in names.split() or fields}


def _with_items(struct: type) -> Json:
    body = schema(struct)
    items = body["properties"]["items"]
    next(one for one in items.get("anyOf", [items]) if one["type"] == "array").update(ITEMS)
    return body


def _filters(more: str) -> Json:
    metadata = {"metadata.KEY": noted(str, "Any number of these: the turn's metadata has this value for `KEY`.")}
    return _fields(audit._Query, f"{more} project model status user since until") | metadata


def _refused(*routes: str) -> dict[str, Operation]:
    return dict.fromkeys(routes, Operation("Always a 400 that says what to do instead."))


_RESPONSE, _CONVERSATION, _OK = ref("Response"), ref("Conversation"), record(status=word("ok"))
_ONE_RESPONSE, _ONE_CONVERSATION = "/v1/responses/{response_id}", "/v1/conversations/{conversation_id}"

SECTIONS: dict[str, dict[str, Operation]] = {
    "Responses": {
        "POST /v1/responses": Operation("Create a response.", _RESPONSE, ref("ResponseRequest"), event="ResponseEvent"),
        "GET /v1/responses": Operation("List responses, newest first.", page("Response"), query=_fields(ResponsesPage)),
        "POST /v1/responses/input_tokens": Operation(
            "Estimate a request's input tokens.",
            record(object=word("response.input_tokens"), input_tokens=int),
            ref("ResponseRequest"),
        ),
        f"GET {_ONE_RESPONSE}": Operation(
            "Read a response, or resume the stream of a background one.",
            _RESPONSE,
            query=_fields(responses._Retrieval),
            event="ResponseEvent",
        ),
        f"DELETE {_ONE_RESPONSE}": Operation(
            "Erase a response.", record(id=str, object=word("response"), deleted=bool, message=str)
        ),
        f"GET {_ONE_RESPONSE}/input_items": Operation(
            "List the whole history that a response was built on.", page("Item"), query=_fields(ItemsPage)
        ),
        f"POST {_ONE_RESPONSE}/cancel": Operation("Cancel a background response.", _RESPONSE),
    },
    "Chat": {
        "POST /v1/chat/completions": Operation(
            "Create a chat completion. Its content is stored only if the project sets `record_chat`.",
            ref("ChatCompletion"),
            ref("ChatRequest"),
            event="ChatChunk",
        )
    },
    "Conversations": {
        "POST /v1/conversations": Operation(
            "Create a conversation.", _CONVERSATION, _with_items(conversations._Creation), needs_body=False
        ),
        f"GET {_ONE_CONVERSATION}": Operation("Read a conversation.", _CONVERSATION),
        f"POST {_ONE_CONVERSATION}": Operation("Replace its metadata.", _CONVERSATION, schema(conversations._Update)),
        f"DELETE {_ONE_CONVERSATION}": Operation(
            "Erase it, with all its turns.", record(id=str, object=word("conversation.deleted"), deleted=bool)
        ),
        f"POST {_ONE_CONVERSATION}/items": Operation("Add items.", page("Item"), _with_items(conversations._Addition)),
        f"GET {_ONE_CONVERSATION}/items": Operation("List its items.", page("Item"), query=_fields(ItemsPage)),
        f"GET {_ONE_CONVERSATION}/items/{{item_id}}": Operation("Read an item.", ref("Item")),
        f"DELETE {_ONE_CONVERSATION}/items/{{item_id}}": Operation("Erase an item.", _CONVERSATION),
    },
    "Models": {
        "GET /v1/models": Operation("List the catalog.", record(object=word("list"), data=array(ref("Model")))),
        "GET /v1/models/{model}": Operation("Describe a model. Its name may hold slashes.", ref("Model")),
    },
    "Audit": {
        "GET /audit/projects": Operation("List the projects that the key may audit.", audit_page(str)),
        "GET /audit/threads": Operation(
            "List threads, last active first.", audit_page(ref("AuditThreadSummary")), query=_filters("cursor limit")
        ),
        "GET /audit/threads/{id}": Operation("Read a thread, by its id or a turn's.", ref("AuditTranscript")),
        "GET /audit/search": Operation(
            "Find the turns that hold every word.", audit_page(ref("AuditHit")), query=_filters("q cursor limit")
        ),
        "GET /audit/responses/{id}/calls/{number}": Operation(
            "Rebuild a call to Sarvam, counted from 0, and check it against its hash.", ref("AuditSentRequest")
        ),
        "GET /audit/usage": Operation(
            "Tokens and cost by day, project and model.",
            audit_page(ref("AuditUsageRow")),
            query=_fields(audit._Query, "project model since until"),
        ),
        "GET /audit/export": Operation(
            "Download whole threads.",
            query=_filters("format thread"),
            text_types=tuple(form.media_type.partition(";")[0] for form in FORMATS.values()),
        ),
        "POST /audit/erase": Operation(
            "Erase a response, a thread or a user's turns, or with `whole_project` all of `project`.",
            ref("AuditErasure"),
            schema(audit._Erasure),
        ),
        "GET /audit/log": Operation(
            "Read the access log, newest first.",
            audit_page(ref("AuditAccess")),
            query=_fields(audit._Query, "project cursor limit"),
        ),
    },
    "Operations": {
        "GET /healthz": Operation("Whether the process runs.", _OK, needs_key=False),
        "GET /readyz": Operation("Whether the database answers too.", _OK, needs_key=False),
        "GET /metrics": Operation("Prometheus metrics, for an `admin` key or Sarvam's.", text_types=("text/plain",)),
        "GET /openapi.json": Operation("This reference, as OpenAPI 3.1.", schema(Json), needs_key=False),
        "GET /docs": Operation("This reference, as a page.", text_types=("text/html",), needs_key=False),
    },
    "Not supported": _refused(
        *(f"POST /v1/{path}" for path in ("responses/compact", "completions", "messages", "embeddings", "rerank")),
        *(f"POST /v1/{path}/{{rest}}" for path in ("audio", "workflows", "image_generation")),
        *(f"{method} /v1/accounts/{{rest}}" for method in ("GET", "POST", "PATCH", "DELETE")),
    ),
}
