"""Maps Fireworks' reasoning effort to a tier that the model takes on the route."""

from typing import NamedTuple

from app.config import Tier
from app.protocol.adjustments import Adjustments
from app.protocol.codec import invalid
from app.protocol.request import Effort
from app.protocol.usage import Route
from app.upstream.catalog import Model

_RANKS: dict[Tier, int] = {"none": 0, "minimal": 1, "low": 2, "medium": 3, "high": 4, "max": 5}
_NAMES: dict[str, Tier | None] = {tier: tier for tier in _RANKS} | {"xhigh": "max", "adaptive": None, "auto": None}


class Thinking(NamedTuple):
    tier: Tier | None
    """What to send; None omits the field."""
    active: bool
    withheld: bool = False
    """The caller asked for no thinking from a model that cannot stop, so it must not see or pay the cap for any."""


def fit_effort(
    effort: Effort | None, model: Model, route: Route, param: str, adjustments: Adjustments, *, wants_json: bool = False
) -> Thinking:
    wanted = _tier_of(effort, param)
    if wanted is None and model.effort:  # not the caller's choice, so strict mode lets it be adjusted
        wanted, adjustments = model.effort, adjustments.lenient()
    if wants_json and not model.thinks_with_json:
        if wanted not in (None, "none"):
            adjustments.field(param, "none")
        effort = wanted = "none"
    if wanted is None:
        return Thinking(None, active=model.default_effort != "none")

    accepted = model.rules(route).efforts
    tier = _nearest(wanted, {*accepted, model.default_effort or wanted})
    if tier != wanted or effort == "xhigh" or type(effort) is int:
        adjustments.field(param, tier)
    active = tier != "none"
    # A tier that the route does not take by name is still reached, if it is the default, by omitting the field.
    return Thinking(tier if tier in accepted else None, active, withheld=active and wanted == "none")


def _tier_of(effort: Effort | None, param: str) -> Tier | None:
    match effort:
        case None:
            return None
        case bool():
            return "medium" if effort else "none"
        case int() if effort >= 0:
            return "none" if effort == 0 else "low" if effort < 5_000 else "medium" if effort < 10_000 else "high"
        case str() if effort in _NAMES:
            return _NAMES[effort]
    raise invalid(param, "expected none, low, medium, high, xhigh, max, adaptive, a boolean or a token budget")


def _nearest(wanted: Tier, reachable: set[Tier]) -> Tier:
    if wanted != "none":  # a little thinking is never rounded down to none while there is a choice
        reachable = reachable - {"none"} or reachable
    return min(reachable, key=lambda tier: (abs(_RANKS[tier] - _RANKS[wanted]), -_RANKS[tier]))


def with_thinking_allowance(cap: int, model: Model) -> int:
    """An output cap with room for thinking on top, so that thinking cannot eat a short answer."""
    raised = cap + model.thinking_allowance
    return max(cap, min(raised, model.context // 2)) if model.context else raised
