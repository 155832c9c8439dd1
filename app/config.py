"""The TOML file that `SMRITI_CONFIG` names."""

import base64
import os
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from dotenv import dotenv_values
from pydantic import AnyHttpUrl
from yarl import URL

from app.errors import SetupError

TEXT_ENCODING = "utf-8-sig"  # Windows editors start a file with a byte-order mark
MAX_RETENTION_DAYS = 36_500
SARVAM = "sarvam"

Tier = Literal["none", "minimal", "low", "medium", "high", "max"]
_Word = Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z", max_length=200)]
_UpstreamName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,40}\Z")]
_Rate = Annotated[int, msgspec.Meta(ge=1)]
_Rupees = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


def _require_address(key: str, url: str) -> None:
    try:
        AnyHttpUrl(url)
        usable = bool(URL(url).host)
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f"`{key}` must be an http:// or https:// address")


class _Service(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Something that the gateway calls. No repr or error shows its values, since even a URL may hold a token."""

    url: str

    def __post_init__(self) -> None:
        _require_address("url", self.url)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class SearxngConfig(_Service, frozen=True, tag_field="provider", tag="searxng"):
    pass


class TavilyConfig(_Service, frozen=True, kw_only=True, tag_field="provider", tag="tavily"):
    api_key: str
    url: str = "https://api.tavily.com"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[!-~]+", self.api_key):
            raise ValueError("`api_key` is empty, or holds a space or a character that no key has")
        if URL(self.url).user is not None:
            raise ValueError("`url` cannot hold a user name: Tavily is called with `api_key`")


class FunctionConfig(_Service, frozen=True):
    MIN_KEY_BYTES: ClassVar = 24  # as Standard Webhooks requires

    project: str
    name: str
    secret: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.signing_key) < self.MIN_KEY_BYTES:
            raise ValueError(f"`secret` must be whsec_ and then at least {self.MIN_KEY_BYTES} random bytes in base64")

    @property
    def signing_key(self) -> bytes:
        try:
            return base64.b64decode(self.secret.removeprefix("whsec_"), validate=True)
        except ValueError:
            return b""


class UpstreamConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An OpenAI-compatible server. `[upstreams.sarvam]` holds only Sarvam's rate limit."""

    base_url: str = ""
    key_env: _Word | None = None
    requests_per_minute: _Rate | None = None

    def __post_init__(self) -> None:
        if self.base_url:
            _require_address("base_url", self.base_url)
            if (url := URL(self.base_url)).user or url.password or url.query or url.fragment:
                raise ValueError("`base_url` cannot hold a user name or a query; name the key's variable in `key_env`")
        if self.key_env and self.key_env.upper() == "SARVAM_API_KEY":
            raise ValueError("`key_env` cannot be SARVAM_API_KEY: that key goes only to Sarvam")

    def read_key(self) -> str | None:
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env) or dotenv_values(".env", encoding=TEXT_ENCODING).get(self.key_env) or ""
        if not re.fullmatch(r"[!-~]+", key.strip()):
            raise SetupError(f"SMRITI_CONFIG: `key_env` names {self.key_env}, which is not set to a key.")
        return key.strip()


class AliasConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    model: _Word
    effort: Tier | None = None
    upstream: str = SARVAM


class BudgetConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    day: _Rupees | None = None
    month: _Rupees | None = None


class ProjectConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    record_chat: bool = False
    retention_days: Annotated[int, msgspec.Meta(ge=1, le=MAX_RETENTION_DAYS)] | None = None
    aliases: dict[str, _Word | AliasConfig] = {}
    stand_ins: bool = True
    compact_threshold: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] | None = None
    budget_inr: BudgetConfig | None = None
    requests_per_minute: _Rate | None = None


class Config(msgspec.Struct, forbid_unknown_fields=True):
    aliases: dict[str, _Word | AliasConfig] = {}
    upstreams: dict[_UpstreamName, UpstreamConfig] = {}
    models: dict[str, dict[str, Any]] = {}
    projects: dict[str, ProjectConfig] = {}
    web_search: SearxngConfig | TavilyConfig | None = None
    functions: list[FunctionConfig] = []

    def __post_init__(self) -> None:
        for (project, name), count in Counter((bound.project, bound.name) for bound in self.functions).items():
            if count > 1:
                raise ValueError(f"[[functions]] binds {name!r} more than once for the project {project!r}")
        for name, upstream in self.upstreams.items():
            if name == SARVAM and (upstream.base_url or upstream.key_env):
                raise ValueError("[upstreams.sarvam] takes only `requests_per_minute`; set SARVAM_BASE_URL instead")
            if name != SARVAM and not upstream.base_url:
                raise ValueError(f"[upstreams.{name}] needs a `base_url`")

    def project(self, name: str) -> ProjectConfig:
        return self.projects.get(name) or ProjectConfig()


def read_config(path: Path) -> Config:
    try:
        config = msgspec.convert(tomllib.loads(path.expanduser().read_text(TEXT_ENCODING)), Config)
    except UnicodeDecodeError:
        raise SetupError(f"SMRITI_CONFIG: {path} is not UTF-8 text. Save it as UTF-8.") from None
    except msgspec.ValidationError as error:
        hint = "A name with a dot or a slash needs quotes; docs/configuration.md has the format."
        raise SetupError(f"SMRITI_CONFIG: cannot use {path}: {error}. {hint}") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SetupError(f"SMRITI_CONFIG: cannot use {path}: {error}") from None
    for upstream in config.upstreams.values():
        upstream.read_key()
    return config
