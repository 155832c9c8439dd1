"""Takes a chat request through both stages, ready to run."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from app.chat import nim
from app.chat.completion import Completion
from app.chat.messages import read_messages
from app.chat.plan import make_plan
from app.chat.request import read_request
from app.config import Config
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.usage import Caller
from app.store.store import Store
from app.tools.tool_services import ToolServices
from app.upstream.catalog import Catalog
from app.upstream.client import Upstream
from app.upstream.meter import Meter

if TYPE_CHECKING:
    from app.chat.grammar import Grammar


class Chat:
    def __init__(self, catalog: Catalog, upstream: Upstream, store: Store, tools: ToolServices, config: Config) -> None:
        self._catalog, self._upstream, self._store, self._tools = catalog, upstream, store, tools
        self._config = config

    async def prepare(
        self,
        caller: Caller,
        body: Json,
        session: str | None,
        adjustments: Adjustments,
        sent_as: Mapping[str, str] | None = None,
    ) -> Completion:
        """`sent_as` has the client's names for fields, if `body` was translated from another API's request."""
        fields, origins = nim.translate(body, adjustments)
        origins |= sent_as or {}
        request = read_request(fields, adjustments)
        model = self._catalog.resolve(request.model)
        items = read_messages(request.messages, model, adjustments)
        await self._tools.inline_images(items, "messages")
        grammar = None
        if request.response_format and request.response_format.type == "grammar":
            param = origins.get("response_format", "response_format.grammar")
            grammar = await asyncio.to_thread(_read_grammar, request.response_format.grammar, param)
        plan = make_plan(request, origins, items, model, grammar, adjustments)
        meter = Meter(self._upstream, caller, adjustments, session or request.prompt_cache_key or request.user)
        return Completion(plan, meter, self._store, items if self._config.project(caller.project).record_chat else None)


def _read_grammar(source: str | None, param: str) -> "Grammar":
    from app.chat.grammar import read_grammar  # large, and most gateways never see a grammar

    return read_grammar(source, param)
