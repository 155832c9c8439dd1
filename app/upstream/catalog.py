"""The model catalog: which model a name means, and what that model accepts."""

import difflib
import functools
import re
import tomllib
from datetime import date
from importlib import resources
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from app.config import SARVAM, AliasConfig, Config, Tier
from app.errors import NotFound, SetupError
from app.protocol.codec import Json, encode
from app.protocol.items import Medium
from app.protocol.usage import Route, Usage
from app.upstream import fireworks_ids
from app.upstream.aliases import Aliases

Feature = Literal["logprobs", "top_k", "min_p", "prompt_cache_key", "developer_role", "one_call_a_turn"]
_Positive = Annotated[int, Meta(ge=1)]

# What a model on another upstream is taken to be like, until its own [models] table says otherwise.
_ELSEWHERE: Json = {"thinking_allowance": 0, "chat": {"lacks": ["prompt_cache_key", "developer_role"]}}
_NAMES_REMEMBERED = 1024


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
    fallback: str | None = None
    embeds: bool = False
    upstream: str = ""
    """The operator's name for the server that has it, which also begins its id. Empty for Sarvam."""

    @property
    def provider(self) -> str:
        """Who serves it, as a sentence would begin."""
        return f"The upstream {self.upstream!r}" if self.upstream else "Sarvam"

    @property
    def upstream_id(self) -> str:
        """The id that its own server knows it by."""
        return self.id.removeprefix(f"{self.upstream}/") if self.upstream else self.id

    @property
    def route_for_responses(self) -> Route:
        """Every OpenAI-compatible server has chat completions, and think tags are written into chat's deltas."""
        return "chat" if self.upstream or self.think_tags else "responses"

    def rules(self, route: Route) -> RouteRules:
        return self.responses if route == "responses" else self.chat


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    """Some of Fireworks' models, and the model that stands in for them, if any does."""

    name: str
    pattern: str
    reason: str
    model: str | None = None
    effort: Tier | None = None
    think_tags: bool = False


class Resolution(Struct, frozen=True):
    """What may answer for a name. In each tuple, the models after the first are its fallbacks."""

    name: str
    own: tuple[Model, ...]
    """The model that the name means. Empty if Sarvam has none."""
    stand_ins: tuple[Model, ...]
    """For when there is no such model, or Sarvam refuses it."""
    reason: str
    ignores_region: bool = False
    """Whether the name asked for Fireworks' US-only tier, which Sarvam lacks."""

    @property
    def first(self) -> Model:
        return (self.own or self.stand_ins)[0]


class Catalog:
    """It never changes once built, so a new config file takes a new catalog."""

    def __init__(self, config: Config) -> None:
        shipped = tomllib.loads(resources.files(__package__).joinpath("catalog.toml").read_text("utf-8"))
        self.config = config
        self.prices_as_of: date = shipped["prices_as_of"]
        self.fallback_suggestion: str = shipped["fallback_suggestion"]
        self.families = msgspec.convert(shipped["families"], list[Family])
        entries = _merged(shipped["models"], config.models)
        self._sarvam = {name: _model(name, entry) for name, entry in entries.items() if not self._upstream_of(name)}
        self.models = {name: model for name, model in self._sarvam.items() if not model.embeds}
        """Sarvam's chat models."""
        self._by_slug = {name.rpartition("/")[2]: model for model in self._sarvam.values() for name in model.fireworks}
        self.warnings: list[str] = []
        """Of what is probably a mistake in the config file."""
        self._aliases = self._read_aliases(config.aliases)
        self._project_aliases = {name: self._read_aliases(each.aliases) for name, each in config.projects.items()}
        self._check_model_tables()
        self.resolution = functools.lru_cache(_NAMES_REMEMBERED)(self._resolution)

    def resolve(self, name: str, project: str | None = None) -> Model:
        """The first model to try for an alias, a Fireworks id in any of its forms, or a Sarvam id, known or not."""
        return self.resolution(name, project).first

    def aliased(self, name: str, project: str | None) -> tuple[str, Model] | None:
        """The alias that covers the name, and its target."""
        same = self._same_model(name)
        forms = fireworks_ids.forms_of(name) + ([same.id] if same else [])
        for aliases in self._alias_tables(project):
            if alias := aliases.match(forms):
                return alias, aliases.targets[alias]
        return None

    def sarvam_models(self) -> list[Model]:
        return [*self._sarvam.values()]

    def aliases(self, project: str | None) -> dict[str, Model]:
        return {name: model for table in self._alias_tables(project)[::-1] for name, model in table.targets.items()}

    def alias_targets(self) -> list[Model]:
        tables = (self._aliases, *self._project_aliases.values())
        return [model for aliases in tables for model in aliases.targets.values()]

    def named(self, name: str, project: str | None = None) -> Model | None:
        """The model that an alias or the catalog gives the name. Never a stand-in."""
        alias = self.aliased(name, project)
        return alias[1] if alias else self._same_model(name)

    def by_id(self, model_id: str) -> Model:
        """The model that calls are recorded under that id."""
        if upstream := self._upstream_of(model_id):
            return _model(model_id, _merged(_ELSEWHERE, self.config.models.get(model_id, {})), upstream)
        return self._sarvam.get(model_id) or Model(model_id)

    def recorded_id(self, name: str) -> str:
        """The id under which calls of that model are recorded. Unlike `resolve`, it takes any name."""
        model = self._sarvam.get(name) or self.named(name)
        return model.id if model else name

    def stand_in_for(self, family: Family, project: str | None = None) -> Model | None:
        if family.model is None:
            return None
        model = self.named(family.model, project) or self.by_id(family.model)
        return structs.replace(model, effort=family.effort or model.effort, think_tags=family.think_tags)

    def unavailable(self, name: str, reason: str) -> NotFound:
        """The error for a model that cannot be used, with one to try and the line that makes the switch."""
        is_private = name.startswith("accounts/") and not fireworks_ids.may_be_public(name)
        model, family = self._same_model(name), None if is_private else self._family(name)
        if is_private:
            reason += " A deployment or an account's own model gets no stand-in."
        if family and not family.model:
            return needs_upstream(name, f"{reason} {family.name} get no stand-in. {family.reason}.")
        candidates = [model and model.instead, family and family.model, self.fallback_suggestion, *self.models]
        suggestion = next(other for other in candidates if other and (model is None or other != model.id))
        return _not_found(f"{reason} Try {suggestion!r}: send it as `model`, or add", name, f'"{suggestion}"')

    def names(self, project: str | None) -> dict[str, Model]:
        """Those to list: Sarvam's ids, Fireworks' ids of the same models, and the aliases that are not patterns."""
        names = [*self._sarvam]
        names += [fireworks_ids.ACCOUNT + name for model in self._sarvam.values() for name in model.fireworks]
        names += [name for name in self.aliases(project) if "*" not in name]
        return {name: model for name in names if (model := self.named(name, project)) and not model.withdrawn}

    def _resolution(self, name: str, project: str | None, stand_ins: bool = True) -> Resolution:
        if alias := self.aliased(name, project):
            return Resolution(name, self._with_fallbacks(alias[1], project), (), f"The alias {alias[0]!r}.")
        same = self._same_model(name)
        own = same or (None if fireworks_ids.is_long_id(name) else Model(name))
        reason = "The same model." if same else "Not in the catalog, so Sarvam decides." if own else ""
        is_only_sarvams = name in self._sarvam and name not in self._by_slug
        is_allowed = stand_ins and self.config.project(project or "").stand_ins and not is_only_sarvams
        family = self._family(name) if is_allowed and fireworks_ids.may_be_public(name) else None
        stand_in = family and self.stand_in_for(family, project)
        if family and stand_in and (own is None or own.id != stand_in.id):
            reason += f" {'If Sarvam refuses it, a' if own else 'A'} stand-in for: {family.name}. {family.reason}."
        elif own:
            stand_in = None
            if not same and (kind := self._family(name)) and not kind.model:
                reason += f" {kind.name} get no stand-in. {kind.reason}."
        else:
            raise self.unavailable(name, f"Sarvam has no counterpart of the Fireworks model {name!r}.")
        own_models, others = (self._with_fallbacks(model, project) if model else () for model in (own, stand_in))
        return Resolution(name, own_models, others, reason.strip(), fireworks_ids.is_us_only(name))

    def _with_fallbacks(self, model: Model, project: str | None) -> tuple[Model, ...]:
        """A fallback thinks, or does not, like the model that it replaces."""
        effort = model.effort or ("none" if model.default_effort == "none" else None)
        chain, last = {model.id: model}, model
        while last.fallback and (last := self.named(last.fallback, project) or Model(last.fallback)).id not in chain:
            chain[last.id] = structs.replace(last, effort=effort or last.effort, think_tags=model.think_tags)
        return tuple(chain.values())

    def _same_model(self, name: str) -> Model | None:
        slug = fireworks_ids.slug_of(name) or ""
        return self._sarvam.get(name) or self._by_slug.get(slug) or self._by_slug.get(fireworks_ids.without_tiers(slug))

    def _family(self, name: str) -> Family | None:
        slug = fireworks_ids.without_tiers(name.partition("#")[0].rpartition("/")[2].lower())
        return next((family for family in self.families if re.search(family.pattern, slug)), None)

    def _upstream_of(self, model_id: str) -> str:
        upstream, slash, _ = model_id.partition("/")
        return upstream if slash and upstream != SARVAM and upstream in self.config.upstreams else ""

    def _alias_tables(self, project: str | None) -> list[Aliases[Model]]:
        own = self._project_aliases.get(project or "")
        return [own, self._aliases] if own else [self._aliases]

    def _read_aliases(self, table: dict[str, str | AliasConfig]) -> Aliases[Model]:
        entries = {name: AliasConfig(entry) if isinstance(entry, str) else entry for name, entry in table.items()}
        return Aliases({name: self._alias_target(name, entry) for name, entry in entries.items()})

    def _alias_target(self, alias: str, entry: AliasConfig) -> Model:
        if entry.upstream == SARVAM:
            model = self._sarvam_target(f"the alias {alias!r}", entry.model)
        elif entry.upstream in self.config.upstreams:
            model = self.by_id(f"{entry.upstream}/{entry.model}")
        else:
            raise SetupError(f"SMRITI_CONFIG: the alias {alias!r} needs a table [upstreams.{entry.upstream}].")
        return structs.replace(model, effort=entry.effort or model.effort)

    def _sarvam_target(self, subject: str, target: str) -> Model:
        if model := self._same_model(target):
            return model
        if fireworks_ids.is_long_id(target):
            raise SetupError(f"SMRITI_CONFIG: {subject} must name a Sarvam model, not {target!r}.")
        close = difflib.get_close_matches(target, self._sarvam, 1)
        hint = f"Did you mean {close[0]!r}?" if close else "It is sent to Sarvam as it is."
        self.warnings.append(f"SMRITI_CONFIG: {subject} names {target!r}, which is not in the catalog. {hint}")
        return Model(target)

    def _check_model_tables(self) -> None:
        for name in self.config.models:
            model, meant = self.by_id(name), self._by_slug.get(name.rpartition("/")[2])
            is_fireworks_id = name.startswith("accounts/") or (meant and meant.id != name)  # both may use one name
            if is_fireworks_id and not model.upstream:
                hint = f'Write [models."{meant.id}"].' if meant else "Give it an alias instead."
                raise SetupError(f"SMRITI_CONFIG: [models] takes Sarvam's ids, and {name!r} is Fireworks'. {hint}")
            if model.fallback and model.embeds:
                raise SetupError(f"SMRITI_CONFIG: {name!r} cannot have a fallback: other vectors would spoil an index.")
            if model.fallback and not self.aliased(model.fallback, None):
                self._sarvam_target(f"the fallback of {name!r}", model.fallback)


def needs_upstream(name: str, reason: str) -> NotFound:
    """The error for a model whose work no model of Sarvam's can take over."""
    advice = "Run it on an OpenAI-compatible server, give that server's `base_url` under [upstreams.own], and add"
    return _not_found(f"{reason} {advice}", name, '{ upstream = "own", model = "ITS_ID_THERE" }')


def _not_found(lead: str, name: str, target: str) -> NotFound:
    message = f"{lead} this line under [aliases] in the SMRITI_CONFIG file: {encode(name).decode()} = {target}"
    return NotFound(message, param="model", code="model_not_found")


def _merged(base: Json, overrides: Json) -> Json:
    merged = base | overrides
    for key in base.keys() & overrides.keys():
        if isinstance(base[key], dict) and isinstance(overrides[key], dict):
            merged[key] = _merged(base[key], overrides[key])
    return merged


def _model(name: str, entry: Json, upstream: str = "") -> Model:
    try:
        return msgspec.convert(entry | {"id": name, "upstream": upstream}, Model)
    except msgspec.ValidationError as error:
        raise SetupError(
            f'SMRITI_CONFIG: [models."{name}"]: {error}. A model id with a dot in it needs quotes around it.'
        ) from None
