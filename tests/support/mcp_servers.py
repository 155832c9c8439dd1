"""A real MCP server on the official SDK, on a loopback port. It has its own thread, so any test can use it."""

import asyncio
import socket
import threading
from base64 import b64decode

import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from starlette.responses import JSONResponse

from tests.support.waiting import eventually

PNG_BASE64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PNG = b64decode(PNG_BASE64)


def tool(name, description, read_only=False, **types_of_arguments):
    properties = {argument: {"type": kind} for argument, kind in types_of_arguments.items()}
    return types.Tool(
        name=name,
        description=description,
        input_schema={"type": "object", "properties": properties, "required": list(properties)},
        annotations=types.ToolAnnotations(read_only_hint=True) if read_only else None,
    )


TOOLS = [
    tool("add", "Add two numbers.", read_only=True, a="number", b="number"),
    tool("search", "Search for something.", query="string"),
    tool("echo", "Say the text back.", text="string"),
    tool("fail", "Always fails."),
    tool("sleep", "Wait for some seconds.", seconds="number"),
    tool("picture", "A tiny picture."),
    tool("structured", "Structured content and no text."),
    tool("big", "A text of the given length.", size="integer"),
]


def text_result(text, **members):
    return types.CallToolResult(content=[types.TextContent(text=text)], **members)


class McpServer:
    """With `legacy`, it knows only the handshake, as servers did before 2026. `tls` is an SSL context."""

    def __init__(self, name="a", page_size=None, legacy=False, stateless=False, tls=None):
        self.name, self.page_size, self.legacy = name, page_size, legacy
        self._stateless, self._tls = stateless, tls
        self.reset()

    def reset(self):
        self.calls = []  # (tool, arguments)
        self.cancelled = []  # the same, for calls that were stopped before their end
        self.requests = []  # the headers of every HTTP request
        self.methods = []  # the method of every HTTP request
        self.sessions = 0
        self.listings = 0
        self.tools = list(TOOLS)
        self.results = {}  # by tool, in place of its own
        self.rewrite = {}  # by method, a function of the params and the result that gives what is sent instead
        self.token = None  # what it requires, if anything
        self.intercept = None  # an ASGI app that answers in the server's place

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.origin = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"
        self.url, self.sse_url = f"{self.origin}/mcp", f"{self.origin}/sse"
        self._server = Server(
            self.name,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            get_tool_input_schema=lambda name: None,  # or the SDK lists the tools itself before each call
        )
        self._server.middleware.append(self._middleware)
        self._streamable = self._server.streamable_http_app(host="any", stateless_http=self._stateless)
        self._sse = SseServerTransport("/messages/")
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, access_log=False, ws="none")
        config.load()
        config.ssl = self._tls
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(listener)), daemon=True)
        self._thread.start()
        eventually(lambda: self._uvicorn.started)
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._uvicorn.should_exit = True
        self._thread.join(10)

    @property
    def connections(self):
        return len(self._uvicorn.server_state.connections)

    def hang_up(self):
        """Cut every open connection."""
        for connection in list(self._uvicorn.server_state.connections):
            self._loop.call_soon_threadsafe(connection.transport.abort)

    async def _run(self, listener):
        self._loop = asyncio.get_running_loop()
        self._uvicorn.config.timeout_graceful_shutdown = 0.2
        await self._uvicorn.serve([listener])

    async def _serve(self, scope, receive, send):
        app = self._route(scope) if scope["type"] == "http" else self._streamable
        await app(scope, receive, send)

    def _route(self, scope):
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        self.requests.append(headers)
        self.methods.append(scope["method"])
        if self.intercept:
            return self.intercept
        if self.token and headers.get("authorization") != f"Bearer {self.token}":
            return JSONResponse({"error": f"{headers.get('authorization')} is not a known token"}, 401)
        if self.legacy and headers.get("mcp-method") == "server/discover":
            error = {"code": types.INVALID_REQUEST, "message": "Bad Request: Missing session ID"}
            return JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)
        if scope["path"] == "/messages/":
            return self._sse.handle_post_message
        if scope["path"].endswith("/mcp"):  # what comes before it may be a test's secret
            scope["path"] = "/mcp"
        return self._serve_sse if scope["path"].endswith("/sse") else self._streamable

    async def _serve_sse(self, scope, receive, send):
        async with self._sse.connect_sse(scope, receive, send) as streams:
            await self._server.run(*streams, self._server.create_initialization_options())

    async def _middleware(self, context, call_next):
        self.sessions += context.method in ("initialize", "server/discover")
        result = await call_next(context)
        rewrite = self.rewrite.get(context.method)
        return rewrite(context.params or {}, result) if rewrite else result

    async def _list_tools(self, context, params):
        start = int(params.cursor) if params and params.cursor else 0
        end = start + (self.page_size or len(self.tools))
        self.listings += start == 0
        return types.ListToolsResult(
            tools=self.tools[start:end], next_cursor=str(end) if end < len(self.tools) else None
        )

    async def _call_tool(self, context, params):
        call = params.name, params.arguments or {}
        self.calls.append(call)
        try:
            result = self.results.get(params.name) or await self._answer(*call)
        except asyncio.CancelledError:
            self.cancelled.append(call)
            raise
        if isinstance(result, Exception):
            raise result
        return result

    async def _answer(self, name, arguments):
        match name, arguments:
            case "add", {"a": int() | float() as a, "b": int() | float() as b}:
                return text_result(str(a + b))
            case "search", {"query": query}:
                return text_result(f"{self.name} found {query}")
            case "echo", {"text": str(text)}:
                return text_result(text)
            case "fail", _:
                return text_result("it broke", is_error=True)
            case "sleep", {"seconds": seconds}:
                await asyncio.sleep(seconds)
                return text_result("slept")
            case "picture", _:
                return types.CallToolResult(content=[types.ImageContent(data=PNG_BASE64, mime_type="image/png")])
            case "structured", _:
                return types.CallToolResult(content=[], structured_content={"answer": 42})
            case "big", {"size": size}:
                return text_result("x" * size)
        raise MCPError(types.INVALID_PARAMS, f"Invalid arguments for {name}")
