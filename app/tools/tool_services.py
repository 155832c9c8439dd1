"""The tools of one process, shared by all its responses."""

from contextlib import aclosing

from app.config import Config
from app.protocol.content import is_link
from app.protocol.items import FunctionOutput, Image, Item, Message, Part
from app.settings import Settings
from app.tools.egress import Egress
from app.tools.hosted import HostedFunctions
from app.tools.images import Images
from app.tools.mcp import McpServers
from app.tools.pool import new_session
from app.tools.python import Sandbox
from app.tools.search import WebSearch


class ToolServices:
    def __init__(self, settings: Settings, config: Config) -> None:
        egress = Egress(settings.allowed_hosts)
        self._http = new_session()  # for the operator's own endpoints, which need no guard
        self.mcp, self.images, self.sandbox = McpServers(egress), Images(egress), Sandbox()
        self.search = WebSearch(config.web_search, self._http)
        self.hosted = HostedFunctions(config.functions, self._http)
        self.timeout, self.max_rounds = settings.tool_timeout, settings.max_tool_rounds

    async def aclose(self) -> None:
        async with self._http, aclosing(self.images), self.sandbox:
            self.mcp.close()

    async def inline_images(self, items: list[Item], param: str) -> None:
        """Sarvam refuses links. The bytes replace them in the items, so a stored chain outlives the link."""
        links = [part for item in items for part in _parts_of(item) if type(part) is Image and is_link(part.url)]
        if links:
            await self.images.inline(links, param)


def _parts_of(item: Item) -> list[Part]:
    if type(item) is FunctionOutput and isinstance(item.output, list):
        return item.output
    return item.parts if type(item) is Message else []
