"""What the operator sets: environment variables, `.env`, and the TOML file that `SMRITI_CONFIG` names."""

import base64
import difflib
import os
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
import platformdirs
from dotenv import dotenv_values
from pydantic import (
    AnyHttpUrl,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict
from yarl import URL

from app.errors import SetupError

TEXT_ENCODING = "utf-8-sig"  # Windows editors start a file with a byte-order mark
MAX_RETENTION_DAYS = 36_500


def _default_database_url() -> str:
    return f"sqlite:///{platformdirs.user_data_path('smriti', appauthor=False) / 'smriti.db'}"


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


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SMRITI_",
        env_file=".env",
        env_file_encoding=TEXT_ENCODING,
        env_ignore_empty=True,
        extra="ignore",
        str_strip_whitespace=True,
    )

    sarvam_api_key: SecretStr | None = Field(default=None, validation_alias="SARVAM_API_KEY")
    sarvam_base_url: AnyHttpUrl = Field(
        default=AnyHttpUrl("https://api.sarvam.ai/v2"), validation_alias="SARVAM_BASE_URL"
    )
    database_url: str = Field(default_factory=_default_database_url, repr=False)
    config: Path | None = None
    strict: bool = False
    default_max_output_tokens: PositiveInt | None = None
    upstream_timeout: PositiveFloat = 1800
    allowed_hosts: str = ""
    max_tool_rounds: PositiveInt = 25
    tool_timeout: PositiveFloat = 120
    keep_alive_seconds: PositiveFloat = 15
    max_calls: PositiveInt = 10_000
    requests_per_minute: PositiveInt | None = None
    log_level: Literal["info", "warning", "error"] = "warning"
    drain_seconds: PositiveInt = 25
    upstream_retries: NonNegativeInt = 3
    retention_days: int | None = Field(default=None, ge=1, le=MAX_RETENTION_DAYS)

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: str) -> str:
        return level.strip().lower()

    @field_validator("sarvam_base_url")
    @classmethod
    def _without_a_user(cls, url: AnyHttpUrl) -> AnyHttpUrl:
        if url.username or url.password:
            raise ValueError("it cannot hold a user name, as Sarvam is called with SARVAM_API_KEY")
        return url

    @classmethod
    def likely_typos(cls) -> dict[str, str]:
        """Unread variables, each with the setting that it resembles. Others may be Docker's or a script's."""
        known = [_variable(name) for name in cls.model_fields]
        given = {name.upper() for name in (*os.environ, *dotenv_values(".env", encoding=TEXT_ENCODING))}
        unread = sorted(name for name in given.difference(known) if name.startswith("SMRITI_"))
        return {name: close[0] for name in unread if (close := difflib.get_close_matches(name, known, 1, 0.85))}

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except UnicodeDecodeError:
            raise SetupError(".env is not UTF-8 text. Save it as UTF-8.") from None
        except OSError as error:
            raise SetupError(f"Cannot read .env: {error.strerror}.") from None
        except ValidationError as error:
            problems = (f"{_variable(str(problem['loc'][0]))}: {problem['msg']}." for problem in error.errors())
            raise SetupError("\n".join(problems)) from None

    def require_sarvam_key(self) -> str:
        if self.sarvam_api_key is None or not (key := self.sarvam_api_key.get_secret_value().strip()):
            raise SetupError(
                "SARVAM_API_KEY is not set. Put your Sarvam key in the environment or in .env, "
                "or try Smriti without one: `smriti serve --demo` (or `make demo`)."
            )
        if not (key.isascii() and key.isprintable()) or " " in key:
            raise SetupError("SARVAM_API_KEY holds a space or a character that no key has. Paste it again.")
        return key

    def read_config(self) -> Config:
        if self.config is None:
            return Config()
        try:
            return msgspec.convert(tomllib.loads(self.config.expanduser().read_text(TEXT_ENCODING)), Config)
        except UnicodeDecodeError:
            raise SetupError(f"SMRITI_CONFIG: {self.config} is not UTF-8 text. Save it as UTF-8.") from None
        except msgspec.ValidationError as error:
            hint = "A name with a dot or a slash needs quotes; docs/configuration.md has the format."
            raise SetupError(f"SMRITI_CONFIG: cannot use {self.config}: {error}. {hint}") from None
        except (OSError, tomllib.TOMLDecodeError) as error:
            raise SetupError(f"SMRITI_CONFIG: cannot use {self.config}: {error}") from None


def _variable(field: str) -> str:
    return field if field.isupper() else f"SMRITI_{field.upper()}"
