"""Takes a chat request through both stages, ready to run."""

from collections.abc import Mapping

from app.chat import nim
from app.chat.completion import Completion
from app.chat.messages import read_messages, require_readable_question
from app.chat.plan import Plan, make_plan
from app.chat.recording import begin_recording
from app.chat.request import read_request, report_store
from app.fitting.dialect import in_dialect
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.offload import offloaded
from app.protocol.usage import Caller
from app.store.store import Store
from app.tools.tool_services import ToolServices
from app.upstream.catalog import Model
from app.upstream.client import Upstream
from app.upstream.meter import Meter
from app.upstream.routing import Routing
lazy from app.chat.grammars.grammar import compile_grammar


class Chat:
    def __init__(self, upstream: Upstream, store: Store, tools: ToolServices) -> None:
        self._upstream, self._store, self._tools = upstream, store, tools

    async def prepare(
        self,
        caller: Caller,
        body: Json,
        session: str | None,
        adjustments: Adjustments,
        sent_as: Mapping[str, str] | None = None,
        will_run: bool = True,
    ) -> Completion:
        """`sent_as` has the client's names for fields, if `body` was translated from another API's request."""
        fields, origins = nim.translate(body, adjustments)
        origins |= sent_as or {}
        request = await offloaded(read_request, fields, adjustments)
        is_recorded = self._upstream.catalog.config.project(caller.project).record_chat
        report_store(request, is_recorded, adjustments)
        resolution = self._upstream.resolve(request.model, caller.project)
        items = await offloaded(read_messages, request.messages, resolution.first, adjustments)
        await self._tools.inline_media(items, "messages", caller.project, resolution.first, adjustments)
        grammar = None
        if request.response_format and request.response_format.type == "grammar":
            param = origins.get("response_format", "response_format.grammar")
            grammar = await compile_grammar(
                request.response_format.grammar, param, caller.project, self._tools.subprocesses
            )

        def fit(model: Model) -> Plan:
            if model is not resolution.first:  # by now, scanned pages are images too
                require_readable_question(items, model)
            return make_plan(request, origins, in_dialect(items, model, "chat"), model, grammar, adjustments)

        routing = await offloaded(Routing, resolution, self._upstream.outages, adjustments, fit)
        recording = None
        if is_recorded and will_run:
            await self._store.require_writable()  # or the model would be paid for an answer that is then lost
            recording = await begin_recording(self._store, caller.project, request.user, items)
        meter = Meter(self._upstream, caller, adjustments, session or request.prompt_cache_key or request.user)
        return Completion(routing, meter, self._store, recording)
