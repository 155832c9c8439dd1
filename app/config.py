"""The TOML file that `SMRITI_CONFIG` names."""

import base64
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
from pydantic import AnyHttpUrl
from yarl import URL

from app.errors import SetupError

TEXT_ENCODING = "utf-8-sig"  # Windows editors start a file with a byte-order mark
MAX_RETENTION_DAYS = 36_500


class _Service(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Something that the gateway calls. No repr or error shows its values, since even a URL may hold a token."""

    url: str

    def __post_init__(self) -> None:
        try:
            AnyHttpUrl(self.url)
            usable = bool(URL(self.url).host)
        except ValueError:
            usable = False
        if not usable:
            raise ValueError("`url` must be an http:// or https:// address")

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


class ProjectConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    record_chat: bool = False
    retention_days: Annotated[int, msgspec.Meta(ge=1, le=MAX_RETENTION_DAYS)] | None = None


class Config(msgspec.Struct, forbid_unknown_fields=True):
    aliases: dict[str, str] = {}
    models: dict[str, dict[str, Any]] = {}
    projects: dict[str, ProjectConfig] = {}
    web_search: SearxngConfig | TavilyConfig | None = None
    functions: list[FunctionConfig] = []

    def __post_init__(self) -> None:
        for (project, name), count in Counter((bound.project, bound.name) for bound in self.functions).items():
            if count > 1:
                raise ValueError(f"[[functions]] binds {name!r} more than once for the project {project!r}")

    def project(self, name: str) -> ProjectConfig:
        return self.projects.get(name) or ProjectConfig()


def read_config(path: Path) -> Config:
    try:
        return msgspec.convert(tomllib.loads(path.expanduser().read_text(TEXT_ENCODING)), Config)
    except UnicodeDecodeError:
        raise SetupError(f"SMRITI_CONFIG: {path} is not UTF-8 text. Save it as UTF-8.") from None
    except msgspec.ValidationError as error:
        hint = "A name with a dot or a slash needs quotes; docs/configuration.md has the format."
        raise SetupError(f"SMRITI_CONFIG: cannot use {path}: {error}. {hint}") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SetupError(f"SMRITI_CONFIG: cannot use {path}: {error}") from None
