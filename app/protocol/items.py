"""The items of a conversation, in the one form that is stored. `wire` gives the form that clients read."""

from typing import ClassVar, Literal, NamedTuple

import msgspec
from msgspec import Struct

from app.protocol.codec import MAX_VALUES, Json, has_more_values

Role = Literal["user", "assistant", "system", "developer"]
Medium = Literal["image", "audio", "video"]
ItemStatus = Literal["in_progress", "completed", "incomplete"]

RESULT_PREFIX = "out_"

_JSON_OBJECT = msgspec.json.Decoder(Json)
_JSON_OBJECTS = msgspec.json.Decoder(list[Json])


class _Stored(Struct, omit_defaults=True, gc=False):
    pass


class Text(_Stored, tag="text"):
    text: str
    logprobs: list[Json] = []

    def wire(self) -> Json:
        return {"type": "input_text", "text": self.text}

    def wire_as_output(self) -> Json:
        return {"type": "output_text", "text": self.text, "annotations": [], "logprobs": self.logprobs}


class Image(_Stored, tag="image"):
    medium: ClassVar[Medium] = "image"

    url: str
    detail: str = "auto"

    def wire(self) -> Json:
        return {"type": "input_image", "image_url": self.url, "detail": self.detail}


class Audio(_Stored, tag="audio"):
    medium: ClassVar[Medium] = "audio"

    data: str
    format: str

    def wire(self) -> Json:
        return {"type": "input_audio", "input_audio": {"data": self.data, "format": self.format}}


class Video(_Stored, tag="video"):
    """Only the chat route takes these."""

    medium: ClassVar[Medium] = "video"

    url: str

    def wire(self) -> Json:
        return {"type": "video_url", "video_url": {"url": self.url}}


Part = Text | Image | Audio | Video


class _Item(_Stored, kw_only=True):
    id_prefix: ClassVar[str]

    id: str = ""
    status: ItemStatus = "completed"
    hidden: bool = False
    """Part of the model's history, but never shown to the client."""

    def _wire(self, **members: object) -> Json:
        return {"id": self.id, "type": self.__struct_config__.tag, "status": self.status, **members}


class Message(_Item, tag="message"):
    id_prefix = "msg_"

    role: Role
    parts: list[Part]

    def wire(self) -> Json:
        if self.role == "assistant":
            content = [part.wire_as_output() for part in self.parts if isinstance(part, Text)]
        else:
            content = [part.wire() for part in self.parts]
        return self._wire(role=self.role, content=content)


class Reasoning(_Item, tag="reasoning"):
    id_prefix = "rs_"

    text: str
    sealed: str = ""
    """The text again, for a client that asked for `reasoning.encrypted_content`."""

    def wire(self) -> Json:
        if not self.text:
            return self._wire(summary=[], content=[])
        # Fireworks clients read the trace from `summary`, Sarvam clients from `content`.
        return self._wire(
            summary=[{"type": "summary_text", "text": self.text}],
            content=[{"type": "reasoning_text", "text": self.text}],
            **({"encrypted_content": self.sealed} if self.sealed else {}),
        )


class ModelCall(_Item, kw_only=True):
    """Whatever it is to the client, to the model it is a call of a function."""

    call_id: str = ""
    arguments: str = ""
    function: str = ""
    """The function's name upstream, where that is not simply the tool's."""

    def parsed_arguments(self) -> Json | None:
        """None unless they are a JSON object: a model can be cut off, or just wrong."""
        if len(self.arguments) > MAX_VALUES and has_more_values(self.arguments.encode(), MAX_VALUES):
            return None
        try:
            return _JSON_OBJECT.decode(self.arguments)
        except msgspec.DecodeError, RecursionError:
            return None

    def argument(self, name: str) -> str:
        """The one text argument of a tool that takes text. Arguments without it stand in for it."""
        value = (self.parsed_arguments() or {}).get(name)
        return value if isinstance(value, str) else self.arguments


class FunctionCall(ModelCall, tag="function_call", kw_only=True):
    """A call for the client to run."""

    id_prefix = "fc_"

    name: str
    namespace: str | None = None
    is_custom: bool = False

    def wire(self) -> Json:
        wire = self._wire(call_id=self.call_id, name=self.name)
        if self.namespace:
            wire["namespace"] = self.namespace
        if self.is_custom:
            return wire | {"type": "custom_tool_call", "input": self.argument("input")}
        return wire | {"arguments": self.arguments}


class FunctionOutput(_Item, tag="function_call_output"):
    id_prefix = "fco_"

    call_id: str
    output: str | list[Part]
    is_custom: bool = False
    call_item_id: str = ""
    """The call that this answered when it was stored. `call_id` alone may be reused by a later call."""

    def wire(self) -> Json:
        output = self.output if isinstance(self.output, str) else [part.wire() for part in self.output]
        wire = self._wire(call_id=self.call_id, output=output)
        return wire | {"type": "custom_tool_call_output"} if self.is_custom else wire


class ToolRun(ModelCall, kw_only=True):
    """A call that the gateway ran, with its result."""

    result: list[Part] = []
    started: bool = False
    failed: bool = False
    closes_round: bool = False
    """The model was asked again after this, so later calls were not made alongside it."""

    def result_text(self) -> str:
        return "\n".join(part.text if isinstance(part, Text) else f"({part.medium})" for part in self.result)

    def result_item(self) -> ResultItem | None:
        return None

    def _run_wire(self, **members: object) -> Json:
        wire = self._wire(**members)
        return wire | {"status": "failed"} if self.failed and self.status == "completed" else wire


class ResultItem(NamedTuple):
    """A run's result, in the forms that show it as an item of its own. It is not stored."""

    run: ToolRun
    members: Json

    @property
    def id(self) -> str:
        return RESULT_PREFIX + self.run.id[-32:]

    def wire(self) -> Json:
        return {"id": self.id, "status": self.run.status, **self.members, "output": self.run.result_text()}


class McpCall(ToolRun, tag="mcp_call", kw_only=True):
    id_prefix = "mcp_"

    name: str
    server_label: str
    fireworks_form: bool = False
    approval_request_id: str | None = None

    def wire(self) -> Json:
        wire = self._run_wire(
            name=self.name,
            server_label=self.server_label,
            arguments=self.arguments,
            approval_request_id=self.approval_request_id,
            output=self.result_text() if self.status == "completed" and not self.failed else None,
            error={"type": "mcp_tool_execution_error", "content": self.result_text()} if self.failed else None,
        )
        if self.fireworks_form:
            wire |= {"function": None, "mcp": {"name": self.name, "arguments": self.parsed_arguments() or {}}}
        return wire

    def result_item(self) -> ResultItem | None:
        return ResultItem(self, {"type": "tool_output", "tool_call_id": self.id}) if self.fireworks_form else None


class PythonCall(ToolRun, tag="code_interpreter_call"):
    id_prefix = "ci_"

    def wire(self) -> Json:
        outputs = [{"type": "logs", "logs": self.result_text()}] if self.result else []
        return self._run_wire(code=self.argument("code"), outputs=outputs, container_id="cntr_smriti")


class SearchCall(ToolRun, tag="web_search_call"):
    id_prefix = "ws_"

    def wire(self) -> Json:
        try:
            hits = _JSON_OBJECTS.decode(self.result_text())
        except msgspec.DecodeError:  # not run yet, or an error
            hits = []
        sources = [{"type": "url", "url": hit.get("url")} for hit in hits]
        action = {"type": "search", "query": self.argument("query"), "sources": sources}
        return self._run_wire(action=action, results=[{"type": "text_result"} | hit for hit in hits])


class HostedCall(ToolRun, tag="hosted_call"):
    """A function that the operator bound to an endpoint."""

    id_prefix = "fc_"

    def wire(self) -> Json:
        return self._wire(type="function_call", call_id=self.call_id, name=self.function, arguments=self.arguments)

    def result_item(self) -> ResultItem:
        return ResultItem(self, {"type": "function_call_output", "call_id": self.call_id})


class ApprovalRequest(ModelCall, tag="mcp_approval_request", kw_only=True):
    id_prefix = "mcpr_"

    name: str
    server_label: str

    def wire(self) -> Json:
        return self._wire(name=self.name, server_label=self.server_label, arguments=self.arguments)


class Approval(_Item, tag="mcp_approval_response"):
    id_prefix = "mcpa_"

    approval_request_id: str
    approve: bool
    reason: str | None = None

    def wire(self) -> Json:
        return self._wire(approval_request_id=self.approval_request_id, approve=self.approve, reason=self.reason)


class ToolListing(_Item, tag="mcp_list_tools"):
    """For the client only: the model is given the tools themselves."""

    id_prefix = "mcpl_"

    server_label: str
    tools: list[Json]

    def wire(self) -> Json:
        return self._wire(server_label=self.server_label, tools=self.tools)


class Reference(_Item, tag="item_reference"):
    """Stands for an item of another turn, so that erasing that turn erases it here too. Resolved on loading."""

    id_prefix = ""

    def wire(self) -> Json:
        return self._wire()


class Compaction(_Item, tag="compaction"):
    """A summary of the history before it. One without text was erased, or never finished, and stands for nothing."""

    id_prefix = "cmp_"

    text: str = ""
    kept: list[Message | Reasoning | FunctionCall | FunctionOutput | ApprovalRequest] = []
    """What goes on whole beside the summary."""
    replaces: bool = True
    """False where the client has chosen what comes before it."""
    covers: list[str] = []
    """It is erased with any of these turns, or of their ancestors."""
    sealed: str = ""
    drafts: dict[int, str] = {}
    """If it was written in parts: the summary so far, by the place at which each later part began."""
    # What a chain would otherwise learn from the turns before it.
    users: list[str] = []
    turns_before: int = 0

    def wire(self) -> Json:
        return self._wire(encrypted_content=self.sealed)


AnyRun = McpCall | PythonCall | SearchCall | HostedCall
AnyCall = FunctionCall | ApprovalRequest | AnyRun
Item = Message | Reasoning | FunctionOutput | AnyCall | Approval | ToolListing | Reference | Compaction


def shown(items: list[Item]) -> list[Item | ResultItem]:
    """The items as the client counts them."""
    views: list[Item | ResultItem] = []
    for item in items:
        if not item.hidden:
            views.append(item)
            if isinstance(item, ToolRun) and (result := item.result_item()):
                views.append(result)
    return views


def summaries_in(items: list[Item]) -> list[Compaction]:
    return [item for item in items if type(item) is Compaction and item.text]


def without_summaries(items: list[Item], covering: set[str] | None = None) -> list[Item]:
    """All, or those that cover any of these turns. Each leaves a blank, so that the other items keep their places."""

    def goes(item: Item) -> bool:
        return type(item) is Compaction and (covering is None or not covering.isdisjoint(item.covers))

    return [Compaction(id=item.id, hidden=True) if goes(item) else item for item in items]


def text_of(parts: list[Part], separator: str = "") -> str:
    return separator.join([part.text for part in parts if isinstance(part, Text)])
