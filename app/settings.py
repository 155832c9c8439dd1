"""What the operator sets in environment variables and `.env`."""

import difflib
import os
import re
from pathlib import Path
from typing import Literal, Self
from zoneinfo import ZoneInfo

import platformdirs
from dotenv import dotenv_values
from dotenv.parser import parse_stream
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

from app.config import MAX_RETENTION_DAYS, TEXT_ENCODING, Config, read_config
from app.errors import SetupError


def _default_database_url() -> str:
    return f"sqlite:///{platformdirs.user_data_path('smriti', appauthor=False) / 'smriti.db'}"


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
    stand_ins: bool = True
    default_max_output_tokens: PositiveInt | None = None
    upstream_timeout: PositiveFloat = 1800
    allowed_hosts: str = ""
    cors_origins: str = ""
    max_tool_rounds: PositiveInt = 25
    tool_timeout: PositiveFloat = 120
    keep_alive_seconds: PositiveFloat = 15
    max_calls: PositiveInt = 10_000
    requests_per_minute: PositiveInt | None = None
    log_level: Literal["info", "warning", "error"] = "warning"
    drain_seconds: PositiveInt = 25
    upstream_retries: NonNegativeInt = 3
    retention_days: int | None = Field(default=None, ge=1, le=MAX_RETENTION_DAYS)
    time_zone: ZoneInfo = ZoneInfo("UTC")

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
            _check_lines(Path(".env"))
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
        return Config() if self.config is None else read_config(self.config)


def _check_lines(env_file: Path) -> None:
    """python-dotenv skips what it cannot read, so a default would silently take the setting's place."""
    if not env_file.is_file():
        return
    with env_file.open(encoding=TEXT_ENCODING) as text:
        for binding in parse_stream(text):
            line, is_name = binding.original.string, re.fullmatch(r"[\w.-]+", binding.key or "_", re.ASCII)
            if binding.error or not is_name or "\0" in line:  # the line itself may hold a secret, so it is not shown
                number = binding.original.line + line[: -len(line.lstrip())].count("\n")
                cause = "is in UTF-16, as PowerShell's >> writes it. Type it again in an editor"
                cause = cause if "\0" in line else "cannot be read. Write it as NAME=value"
                raise SetupError(f"Line {number} of .env {cause}.")


def _variable(field: str) -> str:
    return field if field.isupper() else f"SMRITI_{field.upper()}"
