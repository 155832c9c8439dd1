"""What the two routes have in common: shared request fields, and the one form both are read into."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from app.simulator.errors import Refusal
from app.simulator.models import Model

Json = dict[str, Any]
Route = Literal["responses", "chat", "embeddings"]
ToolMode = Literal["auto", "none", "required"]
Positive = Annotated[int, Meta(ge=1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
FunctionName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]


class Function(Struct, kw_only=True):
    name: FunctionName
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class Call(Struct):
    name: FunctionName
    arguments: str


class NamedSchema(Struct):
    name: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+\Z")]
    schema: Json
    strict: bool | None = None


class PlainFormat(Struct, tag="text"):
    def wanted_schema(self) -> Json | None:
        return None


class ObjectFormat(Struct, tag="json_object"):
    def wanted_schema(self) -> Json:
        return {"type": "object", "properties": {"simulated": {"const": True}}}


class Media(Struct):
    kind: Literal["image", "video"]
    url: str


class Turn(Struct):
    """A message, a model's function calls (role `assistant`), a call's output (`tool`) or a trace (`reasoning`)."""

    role: str
    text: str = ""
    media: Sequence[Media] = ()
    calls: Sequence[tuple[str, Call]] = ()
    call_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Prompt:
    model: Model
    turns: Sequence[Turn]
    instructions: str = ""
    functions: Sequence[Function]
    tool_mode: ToolMode
    forced_function: str | None
    schema: Json | None
    effort: str | None
    thinking_disabled: bool = False
    shows_reasoning: bool = True
    cap: int | None
    default_cap: int | None = None
    logprobs: int | None  # alternatives per token; None when not asked for
    stream: bool

    @property
    def thinks(self) -> bool:
        if self.thinking_disabled or self.effort == "none":
            return False
        return self.model.thinks_on_request if self.effort else self.model.thinks_by_default


class Request(Struct, kw_only=True):
    """The fields both routes accept. No top-level field admits null, so optional ones default to UNSET."""

    model: str
    stream: bool = False
    temperature: Annotated[float, Meta(ge=0, le=2)] = 1.0
    top_p: Annotated[float, Meta(gt=0, le=1)] = 0.95
    top_k: Annotated[int, Meta(ge=-1)] = -1
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] | UnsetType = UNSET
    frequency_penalty: Penalty = 0.0
    presence_penalty: Penalty = 0.0
    seed: int = 0
    parallel_tool_calls: bool = True
    user: str = ""
    prompt_cache_key: str = ""
    extra_body: Json = {}

    def __post_init__(self) -> None:
        if self.top_k == 0:
            raise Refusal("top_k must be -1 or at least 1.")
