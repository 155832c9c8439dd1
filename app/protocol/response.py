"""The response object, and the turns that a conversation is made of."""

import time
from typing import Self

from msgspec import Struct, field, structs

from app.errors import HUNG_UP, ApiError, ContextOverflow
from app.protocol.codec import Json
from app.protocol.items import Compaction, Item, ToolRun, shown, summaries_in
from app.protocol.request import Options
from app.protocol.status import Status, TurnStatus, next_status
from app.protocol.usage import Usage


class Failure(Struct):
    type: str
    code: str
    message: str

    @classmethod
    def of(cls, error: ApiError) -> Self:
        # OpenAI clients know a closed list of codes here.
        if error.status == 429:
            return cls(error.type, "rate_limit_exceeded", error.message)
        return cls(
            error.type, "invalid_prompt" if isinstance(error, ContextOverflow) else "server_error", error.message
        )


class PromptSize(Struct, frozen=True):
    items: int
    tokens: int
    failed_at: int = 0
    """The tokens at which a summary last failed, if none has been written since."""


class Outcome(Struct, omit_defaults=True):
    usage: Usage | None = None
    completed_at: int | None = None
    incomplete_reason: str | None = None
    error: Failure | None = None
    cut: str | None = None
    """With `truncation: "auto"`, the first item that was still sent. Later turns start from it."""
    context_tokens: int = 0
    """How much of the window the last call filled."""
    stand_in: str | None = None
    """The model that answered, if it is a stand-in or a fallback for the one that was asked for."""
    prompt_size: PromptSize | None = None
    """Of the last call, where compaction is on."""


class Response(Struct):
    id: str
    created_at: int
    options: Options
    status: Status = "in_progress"
    output: list[Item] = []
    outcome: Outcome = field(default_factory=Outcome)

    @property
    def model(self) -> str:
        """The model that a reply names."""
        return self.outcome.stand_in or self.options.model

    def finished(self, incomplete_reason: str | None) -> Response:
        if incomplete_reason:
            return self._ended("incomplete", incomplete_reason=incomplete_reason)
        return self._ended("completed", completed_at=int(time.time()))

    def failed(self, error: ApiError) -> Response:
        return self._ended("failed", error=Failure.of(error))

    def stopped_by(self, cause: BaseException) -> Response:
        if HUNG_UP in cause.args:
            return self._ended("cancelled")
        return self.failed(cause if isinstance(cause, ApiError) else ApiError("The gateway failed or was stopped."))

    def _ended(self, status: Status, **outcome: object) -> Response:
        """A copy, so that the response in progress can still fail if this ending cannot be stored."""
        assert next_status(self.status, status) == status, f"a response cannot go from {self.status} to {status}"
        return structs.replace(self, status=status, outcome=structs.replace(self.outcome, **outcome))

    def wire(self) -> Json:
        """Every key that Fireworks gives, in its order, then the rest of those that Open Responses requires."""
        options, outcome = self.options, self.outcome
        return {
            "id": self.id,
            "object": "response",
            "created_at": self.created_at,
            "status": self.status,
            "model": self.model,
            "output": [item.wire() for item in shown(self.output)],
            "previous_response_id": options.previous_response_id,
            "usage": outcome.usage and outcome.usage.wire(),
            "error": outcome.error,
            "incomplete_details": outcome.incomplete_reason and {"reason": outcome.incomplete_reason},
            "instructions": options.instructions,
            "max_output_tokens": options.max_output_tokens,
            "max_tool_calls": options.max_tool_calls,
            "parallel_tool_calls": options.parallel_tool_calls,
            "reasoning": options.reasoning,
            "store": options.store,
            "temperature": 1.0 if options.temperature is None else options.temperature,
            "text": {"format": options.text_format or {"type": "text"}},
            "tool_choice": options.tool_choice,
            "tools": [tool.wire() for tool in options.tools],
            "top_p": 1.0 if options.top_p is None else options.top_p,
            "top_logprobs": options.top_logprobs or 0,
            "truncation": options.truncation,
            "user": options.user,
            "background": options.background,
            "metadata": options.metadata,
            "completed_at": outcome.completed_at,
            "presence_penalty": options.presence_penalty or 0.0,
            "frequency_penalty": options.frequency_penalty or 0.0,
            "service_tier": "default",
            "safety_identifier": options.safety_identifier,
            "prompt_cache_key": options.prompt_cache_key,
            "conversation": options.conversation and {"id": options.conversation},
        }

    def wire_as_compaction(self) -> Json:
        return {
            "id": self.id,
            "object": "response.compaction",
            "created_at": self.created_at,
            "output": [item.wire() for item in summaries_in(self.output)],
            "usage": (self.outcome.usage or Usage()).wire(),
        }


class Turn(Struct, gc=False):
    """One link of a chain. It owns only its new items; an erased one keeps nothing but its place."""

    id: str
    parent_id: str | None
    status: TurnStatus
    input: list[Item]
    output: list[Item]
    has_references: bool = False

    @property
    def summary(self) -> Compaction | None:
        """If it has one, no earlier turn is needed to go on from it."""
        return next(iter(summaries_in(self.output)), None)

    @property
    def lasting_output(self) -> list[Item]:
        """The output that later turns build on: a turn that broke off gives its finished items, and any
        call that it had begun to run, which the model must not take for one never made."""
        if self.status in ("failed", "cancelled"):
            return [
                item
                for item in self.output
                if item.status == "completed" or (isinstance(item, ToolRun) and item.started)
            ]
        return self.output


class Chain(Struct):
    """A turn and its ancestors, oldest first. It may begin at the newest turn that holds a summary."""

    thread_id: str
    turns: list[Turn]
    last_outcome: Outcome = field(default_factory=Outcome)
    memo: dict[type, object] = {}
    """For what is worked out from the turns. The thread's chains share it, until any of its turns is erased."""
    users: tuple[str, ...] = ()
    """Those named by the newest turn that names any. A new turn that names none is theirs."""
    erasures: int = 0
    """How many the thread had seen when this was read."""

    @property
    def is_whole(self) -> bool:
        return not (self.turns and self.turns[0].parent_id)

    @property
    def length(self) -> int:
        """In turns, with those that a summary stands for."""
        summary = None if self.is_whole else self.turns[0].summary
        return len(self.turns) + (summary.turns_before if summary else 0)

    @property
    def head_id(self) -> str | None:
        return self.turns[-1].id if self.turns else None

    def items(self) -> list[Item]:
        return [item for turn in self.turns for items in (turn.input, turn.lasting_output) for item in items]


class Conversation(Struct):
    id: str
    created_at: int
    metadata: Json
    head_id: str | None = None

    def wire(self) -> Json:
        return {"id": self.id, "object": "conversation", "created_at": self.created_at, "metadata": self.metadata}


def list_page(entries: list[Json], has_more: bool) -> Json:
    first_id, last_id = (entries[0]["id"], entries[-1]["id"]) if entries else (None, None)
    return {"object": "list", "data": entries, "has_more": has_more, "first_id": first_id, "last_id": last_id}
