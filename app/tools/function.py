"""What every server-run tool looks like to the loop that runs it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from app.protocol.codec import Json
from app.protocol.items import Part

Run = Callable[[Json, str], Awaitable[list[Part]]]
"""Takes the arguments and the call's id. Several may run at once, and any may be cancelled."""


class ToolError(Exception):
    """The tool failed. The message goes to the model and the client, so it must hold no secret."""


@dataclass(frozen=True, slots=True)
class ServerFunction:
    name: str
    description: str | None
    parameters: Json
    run: Run
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class StringParameter:
    """The only parameter of a built-in tool."""

    name: str
    description: str

    def schema(self) -> Json:
        properties = {self.name: {"type": "string", "description": self.description}}
        return {"type": "object", "properties": properties, "required": [self.name], "additionalProperties": False}

    def read(self, arguments: Json) -> str:
        value = arguments.get(self.name)
        if not isinstance(value, str) or not value.strip():
            raise ToolError(f"Give `{self.name}` as a string that is not empty.")
        return value
