"""Keeps what was used to reach a server out of whatever that server says back."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from yarl import URL

MARK = "[redacted]"
# Anything shorter, such as "/mcp" or "true", keeps no secret, and hiding it would garble ordinary text.
SHORTEST_SECRET = 6
SHORTEST_PLAIN_TOKEN = 20

_CREDENTIAL = re.compile(r"auth|token|key|secret|cookie|pass|signature|session|credential")


class Redactor:
    def __init__(self, secrets: Iterable[str], shortest: int = SHORTEST_SECRET) -> None:
        spellings = {spelling for secret in secrets if len(secret) >= shortest for spelling in _spell(secret)}
        self._longest_first = sorted(spellings, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, MARK)
        return text

    def start(self, text: str, length: int) -> str:
        """The redacted start of a text that may be too long to search whole."""
        longest = max(map(len, self._longest_first), default=0)
        # Each mark stands for at most `longest` characters, so a secret that this cut splits lies past `length`.
        return self.text(text[: (length // len(MARK) + 2) * max(longest, len(MARK))])[:length]

    def schema(self, node: Any) -> Any:
        match node:
            case str():
                return self.text(node)
            case list():
                return [self.schema(member) for member in node]
            case dict():
                return {
                    key: member if _is_structure(key, member) else self.schema(member) for key, member in node.items()
                }
        return node


def _is_structure(key: str, member: object) -> bool:
    """Types and the names of properties are kept, or the model could not call the tool."""
    return key in ("type", "required", "$ref") and not isinstance(member, dict)


def url_secrets(url: str) -> Iterator[str]:
    parts = URL(url.strip(), encoded=True)
    yield from (parts.raw_query_string, parts.raw_user or "", parts.raw_password or "")
    yield from (pair.split("=", 1)[-1] for pair in parts.raw_query_string.split("&"))
    yield from filter(_looks_like_token, parts.raw_parts)


def _looks_like_token(text: str) -> bool:
    """As opposed to a word such as "production", which results and schemas need to keep."""
    is_mixed_case = text[1:] != text[1:].lower() and not text.isupper()
    return len(text) >= SHORTEST_PLAIN_TOKEN or is_mixed_case or any(map(str.isdigit, text))


def header_secrets(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if not (_CREDENTIAL.search(name) or _looks_like_token(value)):
            continue
        yield value
        if name == "cookie":
            yield from (cookie.partition("=")[2] for cookie in value.split(";"))
        else:
            yield value.rpartition(" ")[2]  # the token without its scheme


def _spell(secret: str) -> set[str]:
    """The ways in which a server is likely to write it."""
    plain = unquote(secret)
    return {secret, plain, unquote_plus(secret), quote(plain, safe=""), json.dumps(secret)[1:-1]}
