"""A request's `tool_choice`."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, invalid, present_fields
from app.protocol.reading.limits import KIB, check_bytes, check_count
from app.protocol.tools import family_of, flattened

MAX_ALLOWED_TOOLS = 256

Mode = Literal["auto", "none", "required"]
ToolChoice = Mode | Json


class Selector(Struct, omit_defaults=True):
    """Picks out one tool, or all those of a type or of an MCP server."""

    type: str
    name: str | None = None
    server_label: str | None = None

    def selects(self, family: str, name: str, group: str | None) -> bool:
        if self.type == "namespace":
            return family in ("function", "custom") and group == self.name
        return self.name in (None, name) and self.server_label in (None, group) and family_of(self.type) == family


class _Allowed(Struct):
    tools: list[Any]
    mode: Mode = "auto"


class Choice(NamedTuple):
    mode: Mode
    among: list[Selector] | None = None
    lasting: bool = False
    """Whether `among` holds for every round. A forced choice is for the first only."""

    @classmethod
    def of(cls, choice: ToolChoice) -> Choice:
        if isinstance(choice, str):
            return cls(choice)
        if choice["type"] == "allowed_tools":
            return cls(choice["mode"], convert(choice["tools"], list[Selector]), lasting=True)
        return cls("required", [convert(choice, Selector)])


def read_tool_choice(value: object, has_tools: bool, param: str, adjustments: Adjustments) -> ToolChoice:
    if isinstance(value, dict):
        check_bytes(value, 256 * KIB, param)
    match value:
        case "auto":
            return "auto"
        case "none":
            return "none"
        case "required" | "any" | dict() if not has_tools:
            raise invalid(param, "a tool is chosen, but none is declared")
        case "required" | "any":
            return "required"
        case str() if not has_tools:  # Fireworks takes any word when there is nothing to choose from
            adjustments.field(param, "ignored")
            return "auto"
        case {"type": "allowed_tools"}:
            allowed = adjustments.read(value, _Allowed, param, also=("type",))
            check_count(len(allowed.tools), MAX_ALLOWED_TOOLS, "allowed tools", param)
            tools = [_read_selector(tool, f"{param}.tools[{n}]", adjustments) for n, tool in enumerate(allowed.tools)]
            return {"type": "allowed_tools", "mode": allowed.mode, "tools": tools}
        case dict():
            return _read_selector(value, param, adjustments)
    raise invalid(param, "expected `auto`, `none`, `required` or a tool")


def _read_selector(value: object, path: str, adjustments: Adjustments) -> Json:
    fields = flattened(present_fields(value, path), path, adjustments)
    selector = adjustments.read({"type": "function"} | fields, Selector, path)
    if selector.type in ("function", "custom") and selector.name is None:
        raise invalid(f"{path}.name", "this field is required")
    members = {"type": selector.type, "name": selector.name, "server_label": selector.server_label}
    return present_fields(members, path)
