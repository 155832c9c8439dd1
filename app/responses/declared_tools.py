"""Presents each tool that a request declares as one or more functions, which are all that Sarvam has."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

from msgspec import structs

from app.protocol import names
from app.protocol.codec import Json, invalid
from app.protocol.items import AnyCall, FunctionCall, HostedCall, McpCall, PythonCall, SearchCall, ToolListing
from app.protocol.request import ResponseRequest
from app.protocol.tools import (
    MAX_TOOLS,
    CustomTool,
    FunctionTool,
    McpAccess,
    McpTool,
    Namespace,
    PythonTool,
    SearchTool,
    Tool,
    declared_twice,
)
from app.tools.function import Run, ServerFunction
from app.tools.tool_services import ToolServices

_TEXT_INPUT_SCHEMA: Json = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as raw text."}},
    "required": ["input"],
}


@dataclass(slots=True)
class DeclaredTool:
    definition: FunctionTool
    blank: AnyCall
    """The item that the client sees for a call of this tool, with no arguments yet. Each call gets a copy."""
    family: str
    name: str
    group: str | None = None
    run: Run | None = None
    """None when the client runs it."""
    needs_approval: bool = False


class DeclaredTools:
    def __init__(self, services: ToolServices, project: str, resources: AsyncExitStack) -> None:
        self.by_function: dict[str, DeclaredTool] = {}
        self.listings: list[ToolListing] = []
        self._services, self._project, self._resources = services, project, resources

    def gather_local(self, tools: list[Tool]) -> None:
        declared = [(tool, f"tools[{index}]") for index, tool in enumerate(tools)]
        for tool, param in declared:  # first, so that the client's functions keep their names
            for member in tool.tools if isinstance(tool, Namespace) else [tool]:
                if isinstance(member, FunctionTool | CustomTool):
                    self._add_client_tool(member, tool if isinstance(tool, Namespace) else None, param)
        self._add_built_ins(declared)

    async def gather(self, request: ResponseRequest) -> None:
        self.gather_local(tools := request.options.tools)
        if servers := [(tool, f"tools[{index}]") for index, tool in enumerate(tools) if isinstance(tool, McpTool)]:
            try:
                async with asyncio.TaskGroup() as group:
                    connecting = [
                        group.create_task(self._connect(tool, request.mcp_access[tool.server_label], param))
                        for tool, param in servers
                    ]
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
            for (tool, _), functions in zip(servers, connecting, strict=True):
                self._add_mcp_server(tool, functions.result())

    def _add_client_tool(self, tool: FunctionTool | CustomTool, namespace: Namespace | None, param: str) -> None:
        is_custom = isinstance(tool, CustomTool)
        definition = _as_function(tool) if isinstance(tool, CustomTool) else tool
        blank = FunctionCall(name=tool.name, is_custom=is_custom)
        declared = DeclaredTool(definition, blank, "custom" if is_custom else "function", tool.name)
        if namespace:
            declared.group = blank.namespace = namespace.name
            blank.function = names.namespaced(namespace.name, tool.name)
            description = _joined(namespace.description, definition.description)
            declared.definition = structs.replace(definition, name=blank.function, description=description)
        elif not is_custom and (run := self._services.hosted.find(self._project, tool.name)):
            declared.run, declared.blank = run, HostedCall(function=tool.name)
        if self.by_function.setdefault(declared.definition.name, declared) is not declared:
            raise declared_twice(declared.definition.name, param)

    def _add_built_ins(self, declared: list[tuple[Tool, str]]) -> None:
        """One of each: `python` beside `code_interpreter` is still one tool."""
        if any(isinstance(tool, PythonTool) for tool, _ in declared):
            python = self._services.sandbox.function(self._project)
            self._add_server_function(python, python.name, PythonCall(), "python")
        for tool, param in declared:
            if isinstance(tool, SearchTool):
                search = self._services.search.function(tool.allowed_domains, param)
                self._add_server_function(search, search.name, SearchCall(), "web_search")
                break

    async def _connect(self, tool: McpTool, access: McpAccess, param: str) -> list[ServerFunction]:
        session = self._services.mcp.connect(self._project, tool, access, f"{param}.server_url")
        return await self._resources.enter_async_context(session)

    def _add_mcp_server(self, server: McpTool, functions: list[ServerFunction]) -> None:
        label, listed = server.server_label, []
        for function in functions:
            if not server.allows(function.name, function.read_only):
                continue
            if len(self.by_function) >= MAX_TOOLS:
                raise invalid("tools", f"with those of MCP servers there are over {MAX_TOOLS:,}; use `allowed_tools`")
            blank = McpCall(name=function.name, server_label=label, fireworks_form=server.fireworks_form)
            declared = self._add_server_function(function, names.namespaced(label, function.name), blank, "mcp")
            declared.definition.description = _joined(server.server_description, function.description)
            declared.group, declared.needs_approval = label, server.needs_approval(function.name, function.read_only)
            listed.append(
                {
                    "name": function.name,
                    "description": function.description,
                    "input_schema": function.parameters,
                    "annotations": {"read_only": function.read_only},
                }
            )
        # Fireworks showed no listing. A hidden one is still stored, so that an audit can rebuild the call.
        self.listings.append(ToolListing(label, listed, hidden=server.fireworks_form))

    def _add_server_function(self, function: ServerFunction, name: str, blank: AnyCall, family: str) -> DeclaredTool:
        while name in self.by_function:
            name = names.distinguished(name)
        blank.function = name
        definition = FunctionTool(name, function.description, function.parameters)
        self.by_function[name] = declared = DeclaredTool(definition, blank, family, function.name, run=function.run)
        return declared


def _as_function(tool: CustomTool) -> FunctionTool:
    grammar = None
    if tool.format and tool.format.get("definition"):
        grammar = f"`input` must match this {tool.format.get('syntax', '')} grammar:\n{tool.format['definition']}"
    return FunctionTool(tool.name, _joined(tool.description, grammar), _TEXT_INPUT_SCHEMA)


def _joined(*paragraphs: str | None) -> str | None:
    return "\n\n".join(filter(None, paragraphs)) or None
