"""The tools of a Messages request, as chat functions."""

from typing import Annotated

from msgspec import Meta, Struct

from app.errors import InvalidRequest
from app.messages.request import MessagesRequest, read
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, encode, present_fields
from app.protocol.reading.limits import check_count
from app.protocol.tools import MAX_TOOLS
from app.tools.function import ServerFunction
from app.tools.search import WebSearch
from app.tools.tool_services import ToolServices

_CLIENTS_TOOL_SEARCH = "ToolSearch"


class ClientTool(Struct):
    name: str
    input_schema: Json
    description: str | None = None
    strict: bool | None = None
    defer_loading: bool = False

    def as_function(self) -> Json:
        function = {"name": self.name, "description": self.description, "parameters": self.input_schema}
        return {name: value for name, value in (function | {"strict": self.strict}).items() if value is not None}


class SearchTool(Struct):
    name: str = "web_search"
    max_uses: Annotated[int, Meta(ge=1)] = 8
    allowed_domains: list[str] = []
    blocked_domains: list[str] = []


class Tools:
    def __init__(self, request: MessagesRequest, services: ToolServices, adjustments: Adjustments) -> None:
        self.timeout = services.timeout
        self.search: ServerFunction | None = None
        self.search_options = SearchTool()
        self._choice = request.tool_choice
        self._declared: dict[str, ClientTool] = {}
        self._loaded: dict[str, ClientTool] = {}
        check_count(len(request.tools), MAX_TOOLS, "tools", "tools")
        for index, value in enumerate(request.tools):
            path = f"tools[{index}]"
            kind = str(present_fields(value, path).get("type", "custom"))
            if kind == "custom":
                tool = read(value, ClientTool, path, adjustments)
                self._declared[tool.name] = tool
            elif kind.startswith("web_search"):
                self.search_options = read(value, SearchTool, path, adjustments)
                self._add_search(services.search, path, len(request.tools) == 1, adjustments)
            else:  # one of Anthropic's own, which only its models know
                adjustments.field(path, "dropped")

    def load(self, name: str) -> str:
        """For a `tool_reference`. Gives the text that takes its place."""
        if name not in self._declared:
            return f"(The tool {name} is not available.)"
        if name in self._loaded:
            return f"(The tool {name} is loaded already.)"
        self._loaded[name] = self._declared[name]
        return encode(self._declared[name].as_function()).decode()

    def chat_fields(self, *, is_first_round: bool = True, may_search: bool = True) -> Json:
        """Loaded tools are declared too, last, since some model servers drop a call to a tool that is not."""
        choice, can_load = self._choice, _CLIENTS_TOOL_SEARCH in self._declared
        offered = {
            name: tool
            for name, tool in self._declared.items()
            if not (can_load and tool.defer_loading) or name == choice.name
        }
        functions = [tool.as_function() for tool in (offered | self._loaded).values()]
        if self.search and may_search:
            name, search = self.search_options.name, self.search
            functions.append(ClientTool(name, search.parameters, search.description).as_function())
        forced = {"type": "function", "function": {"name": choice.name}} if choice.type == "tool" else choice.type
        return {
            "tools": [{"type": "function", "function": function} for function in functions],
            "tool_choice": forced if is_first_round else "auto",  # or the model could never answer
            "parallel_tool_calls": not choice.disable_parallel_tool_use,
        }

    def _add_search(self, provider: WebSearch, path: str, is_only_tool: bool, adjustments: Adjustments) -> None:
        try:
            self.search = provider.function(self.search_options.allowed_domains, path)
        except InvalidRequest:
            if is_only_tool:  # an answer from memory would pass for a search result
                raise
            adjustments.field(path, "dropped")
