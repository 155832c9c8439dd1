"""The tools of one process, shared by all its responses."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import dataclass

from app.protocol.content import is_link
from app.protocol.items import FunctionOutput, Image, Item, Message, Part
from app.settings import Config, Settings
from app.tools.egress import Egress
from app.tools.hosted import HostedFunctions
from app.tools.images import Images
from app.tools.mcp import McpServers
from app.tools.pool import new_session
from app.tools.python import Sandbox
from app.tools.search import WebSearch


@dataclass(frozen=True, slots=True)
class Toolkit:
    mcp: McpServers
    images: Images
    sandbox: Sandbox
    search: WebSearch
    hosted: HostedFunctions
    timeout: float
    max_rounds: int

    async def inline_images(self, items: list[Item], param: str) -> None:
        """Sarvam refuses links. The bytes replace them in the items, so a stored chain outlives the link."""
        links = [part for item in items for part in _parts_of(item) if type(part) is Image and is_link(part.url)]
        if links:
            await self.images.inline(links, param)


def _parts_of(item: Item) -> list[Part]:
    if type(item) is FunctionOutput and isinstance(item.output, list):
        return item.output
    return item.parts if type(item) is Message else []


@asynccontextmanager
async def open_toolkit(settings: Settings, config: Config) -> AsyncIterator[Toolkit]:
    egress = Egress(settings.allowed_hosts)
    http = new_session()  # for the operator's own endpoints, which need no guard
    async with http, aclosing(Images(egress)) as images, Sandbox() as sandbox:
        search, hosted = WebSearch(config.web_search, http), HostedFunctions(config.functions, http)
        with closing(McpServers(egress)) as mcp:
            yield Toolkit(mcp, images, sandbox, search, hosted, settings.tool_timeout, settings.max_tool_rounds)
