"""Builds a stored call's body again, with the code that built it to send it. Nothing is called."""

from contextlib import AsyncExitStack, suppress
from typing import NoReturn

from msgspec import structs

from app.errors import NotFound
from app.fitting.summarizing import Split
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, read_object
from app.protocol.items import Compaction, Item, ToolListing, ToolRun, summaries_in
from app.protocol.request import Options, ResponseRequest
from app.protocol.response import Chain, Outcome
from app.protocol.tools import McpAccess, McpTool
from app.protocol.usage import CallRecord
from app.responses.compaction.summarizer import summary_body
from app.responses.declared_tools import DeclaredTools
from app.responses.prompt import Prompt
from app.responses.tool_runner import ToolRunner
from app.tools.function import ServerFunction
from app.tools.tool_services import ToolServices
from app.upstream.call import RECORDED
from app.upstream.catalog import Catalog, Model


class Rebuilder:
    def __init__(self, catalog: Catalog, services: ToolServices) -> None:
        self._catalog, self._services = catalog, services

    async def __call__(self, project: str, options: Options, chain: Chain, calls: list[CallRecord]) -> Json:
        """The body of the last of `calls`, which the chain's last turn made."""
        *earlier_turns, turn = chain.turns
        *earlier_calls, call = calls
        settings = read_object(call.settings.encode())
        model, cap = (
            self._model_of(call, options, project),
            settings.get("max_output_tokens", settings.get("max_tokens")),
        )
        history = structs.replace(chain, turns=earlier_turns, last_outcome=Outcome(), memo={})
        prompt = Prompt(options, model, history, turn.input, cap, Adjustments())
        prompt.lay_out(history, turn.output[: call.output_seen])

        tool_fields: Json = {}
        if call.offered_tools:
            runner = await self._runner(project, options, turn.output)
            tool_fields = runner.next_round()
            if any(_ran_tools(turn.output[earlier.output_seen : call.output_seen]) for earlier in earlier_calls):
                tool_fields = runner.next_round()  # all rounds after the first are alike
        if call.summary_end is None:
            prompt.repeat_cut(call.items_cut)
            body = prompt.body(tool_fields, 0)
        else:
            summary = next(iter(summaries_in(turn.output[call.output_seen :])), Compaction())
            split, draft = Split(prompt.items, covers_all=options.compact_only), summary.drafts.get(call.items_cut, "")
            body = summary_body(prompt, split, tool_fields, draft, call.items_cut, call.summary_end)
        # The record says which settings Sarvam refused, and what was left of the output cap.
        return {name: settings.get(name, body[name]) for name in body if name in settings or name not in RECORDED}

    def _model_of(self, call: CallRecord, options: Options, project: str) -> Model:
        """With the effort and the reply form that its alias or its family gave it, unless the name has moved since."""
        with suppress(NotFound):
            resolution = self._catalog.resolution(options.model, project)
            for model in resolution.own + resolution.stand_ins:
                if model.id == call.model and model.route_for_responses == call.route:
                    return model
        return self._catalog.by_id(call.model)

    async def _runner(self, project: str, options: Options, output: list[Item]) -> ToolRunner:
        no_access = {tool.server_label: McpAccess("", {}) for tool in options.tools if isinstance(tool, McpTool)}
        async with AsyncExitStack() as resources:
            declared = _RecalledTools(self._services, project, resources, output)
            await declared.gather(ResponseRequest(options, [], no_access))
        return ToolRunner(declared.by_function, options, self._services)


def _ran_tools(output: list[Item]) -> bool:
    return any(isinstance(item, ToolRun) for item in output)


class _RecalledTools(DeclaredTools):
    """Takes each MCP server's tools from the listing that the turn stored."""

    def __init__(self, services: ToolServices, project: str, resources: AsyncExitStack, output: list[Item]) -> None:
        super().__init__(services, project, resources)
        self._listed = {item.server_label: item.tools for item in output if isinstance(item, ToolListing)}

    async def _connect(self, tool: McpTool, access: McpAccess, param: str) -> list[ServerFunction]:
        return [
            ServerFunction(
                each["name"], each["description"], each["input_schema"], _never_run, each["annotations"]["read_only"]
            )
            for each in self._listed.get(tool.server_label, [])
        ]


async def _never_run(arguments: Json, call_id: str) -> NoReturn:
    raise AssertionError("a rebuild runs no tool")
