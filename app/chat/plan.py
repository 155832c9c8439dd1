"""Stage two: makes each Fireworks field work on Sarvam. Only the fields named here are ever sent."""

from dataclasses import dataclass

from app.chat.budget import OutputBudget
from app.chat.request import ChatRequest, ResponseFormat
from app.chat.tool_fields import Renamed, tool_fields
from app.fitting.effort import Thinking, fit_effort
from app.fitting.forms import as_chat_messages
from app.fitting.pairing import paired_history
from app.fitting.repair import is_system, repaired
from app.fitting.responses_body import fit_top_p
from app.fitting.tokens import estimate_item
from app.fitting.trimming import cut_at, start_within, turn_starts
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, encode, invalid, read_object, unsupported
from app.protocol.items import Item, Message, Reasoning, Text
from app.protocol.reading.limits import MAX_SCHEMA_BYTES, ContentSize, check_bytes
from app.protocol.request import read_text_format
from app.upstream.catalog import Model
from app.upstream.estimates import estimate_text
lazy from app.chat.grammars.grammar import Grammar

MAX_FAN_OUT_CHARACTERS = 32_000_000  # each choice is a call of its own, with the whole prompt


@dataclass(slots=True)
class Plan:
    request: ChatRequest
    model: Model
    body: Json
    """All but `max_tokens`, which the budget holds."""
    budget: OutputBudget
    withhold_reasoning: bool
    grammar: Grammar | None
    sent_as: dict[str, str]
    """The client's name for each field of the body that it sent under another."""
    renamed_tools: Renamed


def make_plan(
    request: ChatRequest,
    origins: dict[str, str],
    items: list[Item],
    model: Model,
    grammar: Grammar | None,
    adjustments: Adjustments,
) -> Plan:
    sent_as = origins | request.synonyms()
    if request.n > 1:
        _check_fan_out(request.n, items)
    tools, renamed = tool_fields(request, adjustments)
    if renamed:
        items = renamed.in_history(items)
    response_format = _response_format(request.response_format, grammar, adjustments)
    thinking = _thinking(request, sent_as.get("reasoning_effort"), model, response_format, adjustments)
    tool_tokens = estimate_text(encode(tools).decode()) if tools and request.prompt_truncate_len else 0
    history = _history(request, items, model, grammar.instruction() if grammar else None, tool_tokens, adjustments)
    body = {
        "model": model.id,
        "messages": as_chat_messages(history),
        "reasoning_effort": thinking.tier,
        "response_format": response_format,
        "stop": _stop(request, model),
        "user": request.user,
        **tools,
        **_sampling_fields(request, model, adjustments),
        **_logprob_fields(request, model, adjustments),
    }
    if request.stream and not grammar:  # an answer is checked against its grammar before any of it is sent on
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    budget = OutputBudget(request, model, thinking, grammar.quoted_length if grammar else 0, adjustments)
    body = {name: value for name, value in body.items() if value is not None}
    return Plan(request, model, body, budget, thinking.withheld, grammar, sent_as, renamed)


def _check_fan_out(n: int, items: list[Item]) -> None:
    size = ContentSize("messages").add_items(items)
    if n * (size.text + size.media) > MAX_FAN_OUT_CHARACTERS:
        raise invalid("n", f"`n` times the size of `messages` may be at most {MAX_FAN_OUT_CHARACTERS:,} characters")


def _history(
    request: ChatRequest,
    items: list[Item],
    model: Model,
    instruction: str | None,
    tool_tokens: float,
    adjustments: Adjustments,
) -> list[Item]:
    items = _with_wanted_reasoning(items, request)
    history = repaired(paired_history([], items, "messages", adjustments), model, adjustments)
    if not history:
        raise invalid("messages", "there is nothing to answer")
    if instruction:
        history = _with_instruction(history, instruction)
    if request.prompt_truncate_len:
        excess = tool_tokens + sum(map(estimate_item, history)) - request.prompt_truncate_len
        shorter = cut_at(history, start_within(history, 0, turn_starts(history), excess))
        if len(shorter) < len(history):
            adjustments.history("oldest-turns-dropped")
        if tool_tokens + sum(map(estimate_item, shorter)) > request.prompt_truncate_len:
            adjustments.history("over-prompt-truncate-len")
        return shorter
    return history


def _with_wanted_reasoning(items: list[Item], request: ChatRequest) -> list[Item]:
    if request.reasoning_history == "preserved" or (request.thinking and request.thinking.keep):
        return items
    kept_from = len(items)
    if request.reasoning_history == "interleaved":
        questions = [index for index, item in enumerate(items) if isinstance(item, Message) and item.role == "user"]
        kept_from = max(questions, default=0)
    return [item for index, item in enumerate(items) if index >= kept_from or not isinstance(item, Reasoning)]


def _with_instruction(history: list[Item], instruction: str) -> list[Item]:
    """Added to the opening system message, if there is one: some chat templates allow only one."""
    first = history[0]
    if isinstance(first, Message) and is_system(first) and len(first.parts) == 1 and isinstance(first.parts[0], Text):
        return [Message(first.role, [Text(f"{first.parts[0].text}\n\n{instruction}")]), *history[1:]]
    return [Message("system", [Text(instruction)]), *history]


def _thinking(
    request: ChatRequest, sent_as: str | None, model: Model, response_format: Json | None, adjustments: Adjustments
) -> Thinking:
    effort = request.effort()
    if request.thinking and request.thinking.budget_end_str:
        adjustments.field("thinking.budget_end_str", "dropped")
    has_grammar = request.response_format and request.response_format.type == "grammar"
    has_schema = response_format and response_format["type"] == "json_schema" and not model.think_tags
    if effort is None and (has_grammar or has_schema):
        effort, adjustments = "none", adjustments.lenient()  # as on Fireworks, constrained output means no thinking
    param = sent_as or "reasoning_effort"
    thinking = fit_effort(effort, model, "chat", param, adjustments, wants_json=response_format is not None)
    if sent_as == "chat_template_kwargs" and request.effort() is None and (thinking.withheld or not thinking.active):
        adjustments.lenient().field("chat_template_kwargs.enable_thinking", "ignored")
    return thinking


def _response_format(sent: ResponseFormat | None, grammar: Grammar | None, adjustments: Adjustments) -> Json | None:
    if sent is None:
        return None
    if sent.schema is not None and (grammar or sent.json_schema is not None):
        adjustments.field("response_format.schema", "ignored")
    if grammar:
        if sent.json_schema is not None:
            adjustments.field("response_format.json_schema", "ignored")
        return grammar.as_schema()
    if sent.grammar is not None:
        adjustments.field("response_format.grammar", "ignored")
    param = "response_format"
    fields: Json = {"type": sent.type, "schema": _as_object(sent.schema, f"{param}.schema")}
    if sent.json_schema is not None or (sent.type == "json_schema" and sent.schema is None):
        param = "response_format.json_schema"
    if (named := _as_object(sent.json_schema, param)) is not None:
        if "schema" in named or "name" in named:
            fields |= named | {"type": sent.type, "schema": _as_object(named.get("schema"), f"{param}.schema")}
        else:  # Fireworks also takes the schema itself here
            fields["schema"] = named
    wanted = read_text_format(fields, param, adjustments)
    if wanted.schema is None:
        return None if wanted.type == "text" else {"type": wanted.type}
    members = {"name": wanted.name, "description": wanted.description, "schema": wanted.schema, "strict": wanted.strict}
    return {"type": "json_schema", "json_schema": {name: value for name, value in members.items() if value is not None}}


def _as_object(value: Json | str | None, param: str) -> Json | None:
    check_bytes(value, MAX_SCHEMA_BYTES, param)
    return read_object(value.encode(), f"`{param}`", param) if isinstance(value, str) else value


def _sampling_fields(request: ChatRequest, model: Model, adjustments: Adjustments) -> Json:
    fields: Json = {
        "temperature": request.temperature,
        "top_p": fit_top_p(request.top_p, adjustments),
        "frequency_penalty": request.frequency_penalty,
        "presence_penalty": request.presence_penalty,
        "repetition_penalty": request.repetition_penalty or None,
        "seed": request.seed,
        "prompt_cache_key": request.prompt_cache_key,
        # For these, nothing says the same as zero, which Sarvam may refuse.
        "top_k": request.top_k if request.top_k and request.top_k > 0 else None,
        "min_p": request.min_p or None,
        "min_tokens": request.min_tokens or None,
    }
    if request.repetition_penalty == 0:
        adjustments.field("repetition_penalty", "dropped")
    for name, value in fields.items():
        if value is not None and name in model.chat.lacks:
            adjustments.field(name, "dropped")
            fields[name] = None
    return fields


def _logprob_fields(request: ChatRequest, model: Model, adjustments: Adjustments) -> Json:
    if request.logprobs is False:
        if request.top_logprobs:
            adjustments.field("top_logprobs", "dropped")
        return {}
    if "logprobs" in model.chat.lacks:
        raise unsupported("logprobs", f"logprobs on {model.id}", "Remove it, or use a model that gives them.")
    return {"logprobs": True, "top_logprobs": request.top_logprobs if request.logprobs is True else request.logprobs}


def _stop(request: ChatRequest, model: Model) -> list[str] | None:
    strings = [text for text in ([request.stop] if isinstance(request.stop, str) else request.stop) if text]
    if model.max_stop_strings and len(strings) > model.max_stop_strings:
        raise invalid("stop", f"{model.id} takes at most {model.max_stop_strings} strings")
    return strings or None
