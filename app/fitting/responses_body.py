"""Builds the body of Sarvam's `POST /responses`. Only the fields named here are ever sent."""

from app.fitting.effort import Thinking, fit_effort, with_thinking_allowance
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, unsupported
from app.protocol.request import LOGPROBS, Options
from app.upstream.catalog import Model

SMALLEST_TOP_P = 0.000001


def fit_options(
    options: Options, model: Model, default_cap: int | None, adjustments: Adjustments
) -> tuple[Json, Thinking]:
    """Everything in the body but `input` and the tools."""
    text_format = options.text_format if options.text_format and options.text_format.type != "text" else None
    effort = options.reasoning.effort if options.reasoning else None
    route = model.route_for_responses
    thinking = fit_effort(effort, model, route, "reasoning.effort", adjustments, wants_json=bool(text_format))

    cap = options.max_output_tokens or default_cap
    if cap and thinking.withheld:
        cap = with_thinking_allowance(cap, model)
        adjustments.field("max_output_tokens", str(cap))

    body: Json = {
        "model": model.upstream_id,
        "instructions": options.instructions or None,
        "stream": options.stream or None,
        "max_output_tokens": cap,
        "temperature": options.temperature,
        "top_p": fit_top_p(options.top_p, adjustments),
        "presence_penalty": options.presence_penalty,
        "frequency_penalty": options.frequency_penalty,
        "reasoning": thinking.tier and {"effort": thinking.tier},
        "text": text_format and {"format": text_format},
    }
    if options.tools and not options.parallel_tool_calls and "one_call_a_turn" in model.rules(route).lacks:
        adjustments.field("parallel_tool_calls", "ignored")
    if LOGPROBS in options.include:
        if "logprobs" in model.rules(route).lacks:
            raise unsupported("include", f"logprobs on {model.id}", "Remove it, or use a model that gives them.")
        body["include"] = [LOGPROBS]
        body["top_logprobs"] = options.top_logprobs or 0
    return {name: value for name, value in body.items() if value is not None}, thinking


def fit_top_p(top_p: float | None, adjustments: Adjustments) -> float | None:
    if top_p == 0:  # Sarvam wants more than 0; a tiny value also leaves only the likeliest token
        adjustments.field("top_p", f"{SMALLEST_TOP_P:f}")
        return SMALLEST_TOP_P
    return top_p
