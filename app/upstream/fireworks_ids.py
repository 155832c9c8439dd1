"""The forms in which Fireworks names a model. A slug is the last part of an id, such as `glm-5p3`."""

import re

ACCOUNT = "accounts/fireworks/"

_PUBLIC = re.compile(r"(?:accounts/fireworks/(?:models|routers)/|fireworks/)?([^/]+)")
_SERVING_TIERS = re.compile(r"^spot-|(-(fast|ultrafast|us|spot|flex))+$")
# Fireworks writes a dot as `p`, where Sarvam keeps it.
_SHORT_ID = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+|auto|firerouter|inkling")


def slug_of(name: str) -> str | None:
    """None for what cannot be one of Fireworks' own models: another account's, or a deployment."""
    public = _PUBLIC.fullmatch(name.partition("#")[0])
    return public[1] if public else None


def without_tiers(slug: str) -> str:
    """Serving tiers differ in price, speed and region, but run the same weights."""
    return _SERVING_TIERS.sub("", slug)


def is_us_only(name: str) -> bool:
    return any("-us" in tiers[0] for tiers in _SERVING_TIERS.finditer(slug_of(name) or ""))


def is_long_id(name: str) -> bool:
    """Whether the name is surely Fireworks'. A short one could also be a Sarvam id that is newer than the catalog."""
    return name.startswith(("accounts/", "fireworks/")) or "#accounts/" in name


def may_be_public(name: str) -> bool:
    """Whether it may name a model that Fireworks served to everyone."""
    return "#" not in name and bool(slug_of(name) if is_long_id(name) else _SHORT_ID.fullmatch(name))


def forms_of(name: str) -> list[str]:
    """The names that an alias for it may have, the most exact first."""
    model, _, deployment = name.partition("#")
    forms = [name, deployment, model]
    if slug := slug_of(name):
        for each in (slug, without_tiers(slug)):
            forms += [f"{ACCOUNT}models/{each}", f"{ACCOUNT}routers/{each}", each]
    return [form for form in dict.fromkeys(forms) if form]
