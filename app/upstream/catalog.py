"""The model catalog: which Sarvam model a name means, and what that model accepts."""

import re
import tomllib
from datetime import date
from importlib import resources
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from app.config import Config
from app.errors import NotFound, SetupError
from app.protocol.codec import Json, encode
from app.protocol.items import Medium
from app.protocol.usage import Route, Usage

FIREWORKS = "accounts/fireworks/"

Tier = Literal["none", "minimal", "low", "medium", "high", "max"]
Feature = Literal["logprobs", "top_k", "min_p", "prompt_cache_key", "developer_role", "one_call_a_turn"]
_Positive = Annotated[int, Meta(ge=1)]


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    input: float
    cached: float
    output: float

    def of(self, usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cached_tokens
        return (fresh * self.input + usage.cached_tokens * self.cached + usage.output_tokens * self.output) / 1e6


class RouteRules(Struct, frozen=True, forbid_unknown_fields=True):
    efforts: tuple[Tier, ...] = ("none", "low", "medium", "high", "max")
    lacks: frozenset[Feature] = frozenset()


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults describe a model that the catalog does not know: send what was asked and let Sarvam decide."""

    id: str
    fireworks: tuple[str, ...] = ()
    withdrawn: bool = False
    instead: str | None = None
    context: _Positive | None = None
    max_body_bytes: _Positive = 10 * 2**20
    media: frozenset[Medium] = frozenset({"image", "audio", "video"})
    price: Price | None = None
    default_effort: Tier | None = None
    thinking_allowance: Annotated[int, Meta(ge=0)] = 16_384
    thinks_with_json: bool = True
    replay_reasoning: bool = True
    system_first: bool = False
    max_stop_strings: _Positive | None = None
    responses: RouteRules = field(default_factory=RouteRules)
    chat: RouteRules = field(default_factory=RouteRules)
    effort: Tier | None = None
    """What to ask for when the request names no effort."""
    think_tags: bool = False
    upstream: str = ""
    """The operator's name for the server that has it, which also begins its id. Empty for Sarvam."""

    @property
    def provider(self) -> str:
        """Who serves it, as a sentence would begin."""
        return f"The upstream {self.upstream!r}" if self.upstream else "Sarvam"

    def rules(self, route: Route) -> RouteRules:
        return self.responses if route == "responses" else self.chat


class Catalog:
    def __init__(self, config: Config) -> None:
        shipped = tomllib.loads(resources.files(__package__).joinpath("catalog.toml").read_text("utf-8"))
        self._suggestions: dict[str, str] = shipped["suggestions"]
        self.prices_as_of: date = shipped["prices_as_of"]
        self.fallback_suggestion: str = shipped["fallback_suggestion"]
        self.models = {name: _model(name, entry) for name, entry in _merged(shipped["models"], config.models).items()}
        self._names = self.models | {FIREWORKS + name: m for m in self.models.values() for name in m.fireworks}
        for name in config.models:
            meant = self._by_fireworks_id(name)
            if name.startswith("accounts/") or (meant and meant.id != name):  # the two services may use one name
                hint = f'Write [models."{meant.id}"].' if meant else "Give it an alias instead."
                raise SetupError(f"SMRITI_CONFIG: [models] takes Sarvam's ids, and {name!r} is Fireworks'. {hint}")
        self._names |= {
            alias: self._alias_target(alias, target)
            for alias, target in config.aliases.items()
            if isinstance(target, str)
        }

    def _alias_target(self, alias: str, target: str) -> Model:
        try:
            return self.resolve(target)
        except NotFound:
            raise SetupError(f"SMRITI_CONFIG: the alias {alias!r} must name a Sarvam model, not {target!r}.") from None

    def resolve(self, name: str) -> Model:
        """The Sarvam model for an alias, a Fireworks id in any of its forms, or a Sarvam id, known or not."""
        if model := self._find(name):
            return model
        if name.startswith("accounts/"):
            raise self.unavailable(name, f"Sarvam has no counterpart of the Fireworks model {name!r}.")
        return Model(name)

    def recorded_id(self, name: str) -> str:
        """The id under which calls of that model are recorded. Unlike `resolve`, it takes any name."""
        model = self.models.get(name) or self._find(name)
        return model.id if model else name

    def unavailable(self, name: str, reason: str) -> NotFound:
        """The error for a model that cannot be used, with one to try and the line that makes the switch."""
        model = self._find(name)
        matches = (target for pattern, target in self._suggestions.items() if re.search(pattern, name.lower()))
        candidates = [model and model.instead, *matches, self.fallback_suggestion, *self.models]
        suggestion = next(other for other in candidates if other and (model is None or other != model.id))
        return NotFound(
            f"{reason} Try {suggestion!r}: send it as `model`, or add this line under [aliases] in the SMRITI_CONFIG "
            f'file: {encode(name).decode()} = "{suggestion}"',
            param="model",
            code="model_not_found",
        )

    def listing(self) -> list[Json]:
        return [_wire(name, model) for name, model in self._names.items() if not model.withdrawn]

    def describe(self, name: str) -> Json:
        model = self._find(name)
        if model is None or model.withdrawn:
            raise self.unavailable(name, f"The model {name!r} is not among those that Sarvam is known to offer.")
        return _wire(name, model)

    def _by_fireworks_id(self, name: str) -> Model | None:
        slug = name.rpartition("/")[2]
        return self._names.get(f"{FIREWORKS}models/{slug}") or self._names.get(f"{FIREWORKS}routers/{slug}")

    def _find(self, name: str) -> Model | None:
        if model := self._names.get(name):
            return model
        name, _, deployment = name.partition("#")
        forms = (deployment, name, f"{FIREWORKS}models/{name}", f"{FIREWORKS}routers/{name}")
        return next((self._names[form] for form in forms if form in self._names), None)


def _merged(base: Json, overrides: Json) -> Json:
    merged = base | overrides
    for key in base.keys() & overrides.keys():
        if isinstance(base[key], dict) and isinstance(overrides[key], dict):
            merged[key] = _merged(base[key], overrides[key])
    return merged


def _model(name: str, entry: Json) -> Model:
    try:
        return msgspec.convert(entry | {"id": name}, Model)
    except msgspec.ValidationError as error:
        raise SetupError(
            f'SMRITI_CONFIG: [models."{name}"]: {error}. A model id with a dot in it needs quotes around it.'
        ) from None


def _wire(name: str, model: Model) -> Json:
    entry = {
        "id": name,
        "object": "model",
        "owned_by": "sarvam",
        "created": 0,
        "kind": "HF_BASE_MODEL",
        "supports_chat": True,
        "supports_image_input": "image" in model.media,
        "supports_tools": True,
        "sarvam_model": model.id,
    }
    return entry | {"context_length": model.context} if model.context else entry
