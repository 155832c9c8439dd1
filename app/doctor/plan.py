"""Which models to examine, and what that will take."""

import math

from app.doctor.probes import Probe, probes_for, stand_in_probe
from app.errors import NotFound, SetupError
from app.protocol.usage import Usage
from app.upstream.catalog import Catalog, Model

Plan = dict[Model, list[Probe]]

USUAL_MODEL = "glm5.3"

_PROMPT_TOKENS = 300  # generous: most prompts are a few words, inside the model's own template
_SECONDS_PER_CALL = 1.5


def make_plan(catalog: Catalog, names: list[str], *, everything: bool, stand_ins: bool) -> Plan:
    """With no names, it covers what the gateway may use unasked: the aliases, the fallbacks and the stand-ins."""
    try:
        needed = [catalog.resolution(name, None, stand_ins).first for name in names]
    except NotFound as error:
        raise SetupError(error.message) from None
    if elsewhere := [model.id for model in needed if not _is_sarvams_chat_model(model)]:
        raise SetupError(f"Only Sarvam's chat models can be checked, and {elsewhere[0]} is not one.")
    if not (names or everything):
        needed = [catalog.resolve(USUAL_MODEL)]
    if everything or not names:
        fallbacks = [catalog.resolve(model.fallback) for model in catalog.models.values() if model.fallback]
        needed += catalog.alias_targets() + fallbacks
    needed = [catalog.by_id(model.id) for model in needed if _is_sarvams_chat_model(model)]
    others = [model for model in catalog.models.values() if everything and not model.withdrawn]
    plan = {model: probes_for(model, needed=model in needed) for model in needed + others}
    if stand_ins and (everything or not names):
        _add_stand_ins(plan, catalog)
    return plan


def _add_stand_ins(plan: Plan, catalog: Catalog) -> None:
    for model in map(catalog.stand_in_for, catalog.families):
        if model and _is_sarvams_chat_model(model):
            probes, probe = plan.setdefault(catalog.by_id(model.id), []), stand_in_probe(model)
            if probe not in probes:
                probes.append(probe)


def _is_sarvams_chat_model(model: Model) -> bool:
    return not (model.upstream or model.embeds)


def estimate(plan: Plan, catalog: Catalog, per_minute: int) -> str:
    calls = [(model, Usage(_PROMPT_TOKENS, output_tokens=probe.cap)) for model in plan for probe in plan[model]]
    minutes = len(calls) * max(1 / per_minute, _SECONDS_PER_CALL / 60)
    rupees = sum(_cost(model, usage, catalog) for model, usage in calls)
    return (
        f"Checking {', '.join(model.id for model in plan)} takes up to {len(calls)} small paid calls: "
        f"about {math.ceil(minutes)} min, and roughly Rs {math.ceil(rupees)} at most."
    )


def _cost(model: Model, usage: Usage, catalog: Catalog) -> float:
    """A model with no known price is taken to be as dear as any."""
    return max(
        priced.price.of(usage) for priced in ([model] if model.price else catalog.models.values()) if priced.price
    )
