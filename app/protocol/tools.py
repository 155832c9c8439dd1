"""The tools that a request declares, in the form that is stored and echoed. That form holds no secret."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, structs

from app.errors import InvalidRequest
from app.protocol import names
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, invalid, present_fields, unsupported
from app.protocol.reading.limits import KIB, MAX_NAME_BYTES, MAX_TOOLS_BYTES, check_bytes, check_count

MAX_TOOLS = 1024
MAX_MCP_SERVERS = 32
MAX_DOMAINS = 100
MAX_MCP_TOOL_BYTES = 64 * KIB
MAX_GROUP_DESCRIPTION_BYTES = 8 * KIB  # a namespace's or a server's, which is repeated in each of its functions

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


class _Tool(Struct, omit_defaults=True):
    def wire(self) -> Json:
        return {"type": self.__struct_config__.tag} | structs.asdict(self)


class FunctionTool(_Tool, tag="function"):
    """Encodes as Sarvam's flat form."""

    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def nested(self) -> Json:
        """The form of the chat route."""
        members = {name: value for name, value in structs.asdict(self).items() if value is not None}
        return {"type": "function", "function": members}


class CustomTool(_Tool, tag="custom"):
    """A function whose one argument is free text."""

    name: str
    description: str | None = None
    format: Json | None = None


class Namespace(_Tool, tag="namespace"):
    name: str
    description: str
    tools: list[FunctionTool | CustomTool]


class ToolFilter(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """An unknown field is refused here: a misspelt filter would match every tool, and let it run unasked."""

    tool_names: list[str] | None = None
    read_only: bool | None = None

    def admits(self, name: str, read_only: bool) -> bool:
        return (self.tool_names is None or name in self.tool_names) and self.read_only in (None, read_only)


class ApprovalRules(Struct, omit_defaults=True, forbid_unknown_fields=True):
    always: ToolFilter | None = None
    never: ToolFilter | None = None


class McpTool(_Tool, tag="mcp", kw_only=True):
    server_url: str
    """Only the origin: a secret can be anywhere in the rest."""
    server_label: Annotated[str, Meta(max_length=256)] = ""
    server_description: str | None = None
    allowed_tools: list[str] | ToolFilter | None = None
    require_approval: Literal["always", "never"] | ApprovalRules = "never"
    transport: Literal["mcp", "sse"] = "mcp"
    fireworks_form: bool = False

    def allows(self, name: str, read_only: bool) -> bool:
        allowed = self.allowed_tools
        return (
            allowed.admits(name, read_only) if isinstance(allowed, ToolFilter) else allowed is None or name in allowed
        )

    def needs_approval(self, name: str, read_only: bool) -> bool:
        """Under rules, a tool that neither names is asked about, as on OpenAI."""
        rules = self.require_approval
        if isinstance(rules, str):
            return rules == "always"
        if rules.always and rules.always.admits(name, read_only):
            return True
        return not (rules.never and rules.never.admits(name, read_only))

    def wire(self) -> Json:
        wire = super().wire()
        del wire["fireworks_form"]
        return wire | {"type": wire.pop("transport")}


class PythonTool(_Tool, tag="python"):
    declared_as: str

    def wire(self) -> Json:
        return {"type": self.declared_as, "container": {"type": "auto"}}


class SearchTool(_Tool, tag="web_search"):
    declared_as: str
    allowed_domains: list[str] = []

    def wire(self) -> Json:
        return {"type": self.declared_as, "filters": {"allowed_domains": self.allowed_domains or None}}


Tool = FunctionTool | CustomTool | Namespace | McpTool | PythonTool | SearchTool


@dataclass(frozen=True, slots=True)
class McpAccess:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)


class _McpSecrets(Struct):
    server_url: str
    headers: dict[str, str] = {}
    authorization: str | None = None


class _SearchFilters(Struct):
    allowed_domains: list[str] | None = None


def family_of(tool_type: object) -> str:
    """Tool types have several spellings each."""
    kind = str(tool_type)
    if kind.startswith("web_search"):
        return "web_search"
    return {"sse": "mcp", "code_interpreter": "python"}.get(kind, kind)


def read_tools(values: list[Any], adjustments: Adjustments) -> tuple[list[Tool], dict[str, McpAccess]]:
    _check_size(values, "tools")
    tools: list[Tool] = []
    access: dict[str, McpAccess] = {}
    for index, value in enumerate(values):
        path = f"tools[{index}]"
        fields = present_fields(value, path)
        kind = fields.get("type", "function")
        match family_of(kind):
            case "function" | "custom":
                _add_once(tools, _read_client_tool(fields, path, adjustments), adjustments)
            case "namespace":
                _add_once(tools, _read_namespace(fields, path, adjustments), adjustments)
            case "mcp":
                tools.append(_read_mcp(fields, path, access, adjustments))
            case "python":
                tools.append(_read_python(fields, path, adjustments))
            case "web_search":
                tools.append(_read_search(fields, path, adjustments))
            case _:
                way_out = "Use function, custom, namespace, mcp, sse, python or web_search."
                raise unsupported(f"{path}.type", f"the tool type {kind!r}", way_out)
    return tools, access


def read_functions(values: list[Any], param: str, adjustments: Adjustments) -> list[FunctionTool]:
    """The chat route's tools, which are functions only. Their names may be ones that Sarvam refuses."""
    _check_size(values, param)
    functions: dict[str, FunctionTool] = {}
    for index, value in enumerate(values):
        path = f"{param}[{index}]"
        fields = present_fields(value, path)
        if family_of(fields.get("type")) == "web_search":
            adjustments.field("tools.web_search", "dropped")
            continue
        tool = _read_client_tool(fields, path, adjustments, may_rename=True)
        if not isinstance(tool, FunctionTool):
            raise unsupported(f"{path}.type", "a custom tool on this route", "Use /responses.")
        if (first := functions.setdefault(tool.name, tool)) is not tool:
            if first != tool:
                raise declared_twice(tool.name, path)
            adjustments.lenient().field(param, "deduplicated")
    return list(functions.values())


def declared_twice(name: str, path: str) -> InvalidRequest:
    return invalid(f"{path}.name", f"two different tools are named {name!r}")


def flattened(fields: Json, path: str, adjustments: Adjustments) -> Json:
    """A function's members may be nested, as on the chat route."""
    if "function" not in fields:
        return fields
    adjustments.ignore_unknown(fields, ("type", "function"), path)
    return present_fields(fields["function"], f"{path}.function")


def _add_once(tools: list[Any], tool: Tool, adjustments: Adjustments) -> None:
    if tool in tools:
        adjustments.lenient().field("tools", "deduplicated")
    else:
        tools.append(tool)


def _check_size(values: list[Any], param: str) -> None:
    check_count(len(values), MAX_TOOLS, "tools", param)
    groups = (value.get("tools") for value in values if isinstance(value, dict))
    check_count(sum(len(group) if isinstance(group, list) else 1 for group in groups), MAX_TOOLS, "tools", param)
    check_bytes(values, MAX_TOOLS_BYTES, param)


def _read_client_tool(
    fields: Json, path: str, adjustments: Adjustments, may_rename: bool = False
) -> FunctionTool | CustomTool:
    if (kind := fields.get("type", "function")) not in ("function", "custom"):
        raise unsupported(f"{path}.type", f"the tool type {kind!r} here", "Use a `function` tool.")
    if "function" in fields:
        fields, path = flattened(fields, path, adjustments), f"{path}.function"
    tool = convert(fields, CustomTool, path) if kind == "custom" else convert(fields, FunctionTool, path)
    adjustments.ignore_unknown(fields, ("type", *tool.__struct_fields__), path.partition("[")[0])
    if may_rename and tool.name:
        check_bytes(tool.name, MAX_NAME_BYTES, f"{path}.name")
    elif not names.is_valid(tool.name):
        raise invalid(f"{path}.name", "a name is 1 to 64 letters, digits, underscores or dashes")
    return tool


def _read_namespace(fields: Json, path: str, adjustments: Adjustments) -> Namespace:
    namespace = adjustments.read({"description": ""} | fields | {"tools": []}, Namespace, path, also=("type",))
    check_bytes(namespace.name, MAX_NAME_BYTES, f"{path}.name")
    check_bytes(namespace.description, MAX_GROUP_DESCRIPTION_BYTES, f"{path}.description")
    members = convert(fields.get("tools"), list[Any], f"{path}.tools")
    for index, value in enumerate(members):
        at = f"{path}.tools[{index}]"
        _add_once(namespace.tools, _read_client_tool(present_fields(value, at), at, adjustments), adjustments)
    return namespace


def _read_python(fields: Json, path: str, adjustments: Adjustments) -> PythonTool:
    if isinstance(container := fields.get("container"), dict):
        if container.get("file_ids"):
            raise unsupported(f"{path}.container", "a container with files", "Put the data in the prompt.")
        adjustments.ignore_unknown(container, ("type", "file_ids"), f"{path}.container")
    adjustments.ignore_unknown(fields, ("type", "container"), path)
    return PythonTool(fields["type"])


def _read_search(fields: Json, path: str, adjustments: Adjustments) -> SearchTool:
    adjustments.ignore_unknown(fields, ("type", "filters"), path)
    domains = adjustments.read(fields.get("filters", {}), _SearchFilters, f"{path}.filters").allowed_domains or []
    check_count(len(domains), MAX_DOMAINS, "domains", f"{path}.filters")
    check_bytes(domains, 32 * KIB, f"{path}.filters")
    return SearchTool(fields["type"], domains)


def _read_mcp(fields: Json, path: str, access: dict[str, McpAccess], adjustments: Adjustments) -> McpTool:
    if len(access) == MAX_MCP_SERVERS:
        raise invalid("tools", f"a request may declare at most {MAX_MCP_SERVERS} MCP servers")
    check_bytes(fields, MAX_MCP_TOOL_BYTES, path)
    check_bytes(fields.get("server_description"), MAX_GROUP_DESCRIPTION_BYTES, f"{path}.server_description")
    adjustments.ignore_unknown(fields, ("type", *McpTool.__struct_fields__, *_McpSecrets.__struct_fields__), path)
    secrets = convert(fields, _McpSecrets, path)
    origin, host = _origin_and_host(secrets.server_url, f"{path}.server_url")
    # Only a Fireworks client leaves the label out or says `sse`, and it expects Fireworks' items.
    fireworks_form = fields["type"] == "sse" or not fields.get("server_label")
    ours = {"type": "mcp", "server_url": origin, "transport": fields["type"], "fireworks_form": fireworks_form}
    tool = convert(fields | ours, McpTool, path)
    if not tool.server_label:
        labels = (names.plain(host) + (f"_{n}" if n > 1 else "") for n in range(1, MAX_MCP_SERVERS + 1))
        tool.server_label = next(label for label in labels if label not in access)
    if tool.server_label in access:
        raise invalid(f"{path}.server_label", f"{tool.server_label!r} is declared twice")
    access[tool.server_label] = McpAccess(secrets.server_url, _headers(secrets, path))
    return tool


def _origin_and_host(url: str, param: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", parts.hostname
    except ValueError:
        pass
    raise invalid(param, "expected an http or https URL")


def _headers(secrets: _McpSecrets, path: str) -> dict[str, str]:
    headers = {name.lower(): value.strip() for name, value in secrets.headers.items()}
    if secrets.authorization:
        headers["authorization"] = f"Bearer {secrets.authorization.strip().removeprefix('Bearer ')}"
    if not all(_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value) for name, value in headers.items()):
        raise invalid(f"{path}.headers", "a header, or `authorization`, holds a character that HTTP does not allow")
    return headers
