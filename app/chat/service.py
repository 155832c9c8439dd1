"""Takes a chat request through both stages, ready to run."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from app.chat import nim
from app.chat.completion import Completion
from app.chat.messages import read_messages
from app.chat.plan import Plan, make_plan
from app.chat.request import read_request
from app.config import Config
from app.fitting.dialect import in_dialect
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.usage import Caller
from app.store.store import Store
from app.tools.tool_services import ToolServices
from app.upstream.catalog import Catalog, Model
from app.upstream.client import Upstream
from app.upstream.meter import Meter
from app.upstream.routing import Routing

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
        resolution = self._upstream.resolve(request.model, caller.project)
        items = read_messages(request.messages, resolution.first, adjustments)
        await self._tools.inline_images(items, "messages")
        grammar = None
        if request.response_format and request.response_format.type == "grammar":
            param = origins.get("response_format", "response_format.grammar")
            grammar = await asyncio.to_thread(_read_grammar, request.response_format.grammar, param)

        def fit(model: Model) -> Plan:
            if model is not resolution.first:  # only to see that this model reads the same media
                read_messages(request.messages, model, Adjustments())
            return make_plan(request, origins, in_dialect(items, model, "chat"), model, grammar, adjustments)

        routing = Routing(resolution, self._upstream.outages, adjustments, fit)
        if is_recorded := self._config.project(caller.project).record_chat:
            await self._store.require_writable()  # or the model would be paid for an answer that is then lost
        meter = Meter(self._upstream, caller, adjustments, session or request.prompt_cache_key or request.user)
        completion = Completion(routing.fitted, meter, self._store, items if is_recorded else None)
        routing.report_to(completion.response.outcome)
        return completion


def _read_grammar(source: str | None, param: str) -> "Grammar":
    from app.chat.grammar import read_grammar  # large, and most gateways never see a grammar

    return read_grammar(source, param)
