"""A chat request's tools, as Sarvam takes them."""

from collections.abc import Sequence

from msgspec import structs

from app.chat.request import ChatRequest
from app.protocol import names
from app.protocol.adjustments import Adjustments
from app.protocol.chat import CallPiece
from app.protocol.codec import Json, invalid
from app.protocol.items import FunctionCall, Item
from app.protocol.tool_choice import read_tool_choice
from app.protocol.tools import declared_twice, read_functions


class Renamed:
    """The tools whose names Sarvam refuses, such as `uber.ride`. The client only ever sees its own names."""

    def __init__(self, declared: list[str], param: str, adjustments: Adjustments) -> None:
        self._upstream = {name: names.distinguished(name) for name in declared if not names.is_valid(name)}
        self._clients = {upstream: name for name, upstream in self._upstream.items()}
        if clashing := self._clients.keys() & declared:
            raise declared_twice(min(clashing), param)
        if self._upstream:
            adjustments.field(f"{param}.name", "renamed")

    def __bool__(self) -> bool:
        return bool(self._upstream)

    def upstream(self, name: str) -> str:
        return self._upstream.get(name, name)

    def in_history(self, items: list[Item]) -> list[Item]:
        return [
            structs.replace(item, name=self.upstream(item.name)) if type(item) is FunctionCall else item
            for item in items
        ]

    def restore(self, pieces: Sequence[CallPiece]) -> None:
        for piece in pieces:
            piece.name = piece.name and self._clients.get(piece.name, piece.name)


def tool_fields(request: ChatRequest, adjustments: Adjustments) -> tuple[Json, Renamed]:
    param = "functions" if request.functions else "tools"
    tools = read_functions(request.functions or request.tools, param, adjustments)
    declared = [tool.name for tool in tools]
    renamed = Renamed(declared, param, adjustments)
    choice = _choice(request, declared, renamed, adjustments)
    if not tools:
        return {}, renamed
    for tool in tools:
        tool.name = renamed.upstream(tool.name)
    return {
        "tools": [tool.nested() for tool in tools],
        "tool_choice": None if choice == "auto" else choice,
        "parallel_tool_calls": None if request.parallel_tool_calls else False,
    }, renamed


def _choice(request: ChatRequest, declared: list[str], renamed: Renamed, adjustments: Adjustments) -> str | Json:
    param = "function_call" if request.tool_choice is None else "tool_choice"
    sent = request.tool_choice or request.function_call or "auto"
    if sent == {"type": "function"}:  # on Fireworks, that means any of them
        sent = "required"
    choice = read_tool_choice(sent, bool(declared), param, adjustments)
    if isinstance(choice, str):
        return choice
    if choice["type"] != "function" or choice["name"] not in declared:
        raise invalid(param, "expected one of the declared functions")
    return {"type": "function", "function": {"name": renamed.upstream(choice["name"])}}
