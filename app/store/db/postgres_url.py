"""Reads a PostgreSQL URL as hosts hand them out. They are written for libpq, and asyncpg knows fewer options."""

import re
import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

from app.errors import SetupError

CONNECT_SECONDS = 5

_URL = re.compile(
    r"[^:]+://(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_HOST = re.compile(r"(?:\[[^]]+]|[^:]*)(?::(\d{1,5}))?")
_FILE_OPTIONS = ("sslrootcert", "sslcert", "sslkey")
# These tune a client and protect nothing. Statements have a time limit, which finds a dead connection too.
_IGNORED = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("fallback_application_name", "client_encoding", "load_balance_hosts", "sslcompression", "sslsni", "pgbouncer"),
)
# Options that asyncpg lacks, with the values that ask nothing of it.
_LACKING = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    **dict.fromkeys(("hostaddr", "require_auth", "requirepeer", "requiressl", "sslcrldir"), ()),
}


class Address(NamedTuple):
    description: str
    """Without the password or any option."""
    arguments: dict[str, Any]
    """For `asyncpg.connect`."""
    hint: str
    """What to add if the server's certificate is refused."""


def read_url(text: str) -> Address:
    parts = _URL.fullmatch(text)
    if parts is None or "@" in text[parts.start("hosts") :]:  # the host would be part of the password, and be shown
        raise _bad("has an @ in its password, or after it. Write that as %40")
    if not all((host := _HOST.fullmatch(each)) and int(host[1] or 0) < 2**16 for each in parts["hosts"].split(",")):
        raise _bad("has a port that is not a number from 0 to 65535")
    pairs = (pair.partition("=") for pair in (parts["query"] or "").split("&") if pair)
    options = {unquote(name): unquote(value) for name, _, value in pairs if name not in _IGNORED}
    hint = _replace_channel_binding(options)
    _check(options)
    arguments = {"timeout": _connect_seconds(options), "ssl": _system_trust(options)}
    user, password = (quote(unquote(parts[name] or ""), safe="") for name in ("user", "password"))
    place = parts["hosts"] + parts["path"]
    dsn = f"postgresql://{user}:{password}@{place}?{urlencode(options)}"
    return Address(f"postgresql://{user}{'@' * bool(user)}{place}", {"dsn": dsn, **arguments}, hint)


def _replace_channel_binding(options: dict[str, str]) -> str:
    """Channel binding proves that no one sits in between. asyncpg lacks it, and a checked certificate does the same."""
    if options.get("channel_binding") != "require":
        return ""
    del options["channel_binding"]
    options["sslmode"] = "verify-full"
    options.setdefault("sslrootcert", "system")
    return "For channel_binding=require, Smriti checks the server's certificate. Name its authority with sslrootcert."


def _check(options: dict[str, str]) -> None:
    for name, harmless in _LACKING.items():
        if name in options and options.pop(name) not in harmless:
            raise _bad(f"has the option {name}, which Smriti cannot honour. Take it out")
    for name in _FILE_OPTIONS:
        if (file := options.get(name, "system")) != "system" and not Path(file).is_file():
            raise _bad(f"has the {name} {file}, which is not a file")


def _connect_seconds(options: dict[str, str]) -> int:
    if not (seconds := options.pop("connect_timeout", "0")).isdecimal():
        raise _bad("has a connect_timeout that is not a whole number of seconds")
    return int(seconds) or CONNECT_SECONDS


def _system_trust(options: dict[str, str]) -> ssl.SSLContext | None:
    """As in libpq, `sslrootcert=system` checks the host's name too. None leaves TLS to asyncpg."""
    if options.get("sslrootcert") != "system":
        return None
    del options["sslrootcert"]
    context = ssl.create_default_context()
    if certificate := options.get("sslcert"):
        try:
            context.load_cert_chain(certificate, options.get("sslkey"), options.get("sslpassword", ""))
        except OSError:
            raise _bad("has an sslcert or sslkey that cannot be read") from None
    return context


def _bad(problem: str) -> SetupError:
    return SetupError(f"SMRITI_DATABASE_URL {problem}.")
