"""Which models to examine, and what that will take."""

import math

from app.config import Config
from app.doctor.probes import Probe, probes_for
from app.errors import NotFound, SetupError
from app.protocol.usage import Usage
from app.upstream.catalog import Catalog, Model

Plan = dict[Model, list[Probe]]

_PROMPT_TOKENS = 300  # generous: most prompts are a few words, inside the model's own template
_SECONDS_PER_CALL = 1.5


def make_plan(catalog: Catalog, config: Config, names: list[str], *, everything: bool) -> Plan:
    if everything:
        names = [*names, *config.aliases]
    elif not names:
        names = [catalog.fallback_suggestion, *config.aliases]
    try:
        needed = [catalog.resolve(name) for name in names]
    except NotFound as error:
        raise SetupError(error.message) from None
    others = [model for model in catalog.models.values() if everything and not model.withdrawn]
    return {model: probes_for(model, needed=model in needed) for model in needed + others}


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
