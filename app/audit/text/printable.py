"""Makes stored text and times safe and plain to print. It imports nothing heavy, so the commands can load it early."""

import json
import re
from datetime import UTC, datetime, tzinfo

# Control characters other than tab and newline, and those that reverse the text around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ESCAPE = re.compile(r"\\\\|(?:\\u[dD][89abAB][0-9a-fA-F]{2}(?=\\u[dD][c-fC-F]))?\\u[0-9a-fA-F]{4}")
_JOINERS = ("\u200c", "\u200d")


def unescape_letters(text: str) -> str:
    """Shows JSON's `\\u0915` as क. Escapes of ASCII and of invisible characters stay, so JSON keeps its meaning."""
    return _ESCAPE.sub(_as_letter, text) if "\\u" in text else text


def _as_letter(escape: re.Match[str]) -> str:
    if escape[0] == "\\\\":
        return escape[0]
    letter: str = json.loads(f'"{escape[0]}"')
    return letter if not letter.isascii() and (letter.isprintable() or letter in _JOINERS) else escape[0]


def escape_controls(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def escape_controls_in_json(text: str) -> str:
    """Like `escape_controls`, but with JSON's own escapes, so that the JSON keeps its meaning."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def iso_time(seconds: float, zone: tzinfo = UTC) -> str:
    return datetime.fromtimestamp(seconds, zone).isoformat(timespec="seconds").replace("+00:00", "Z")
