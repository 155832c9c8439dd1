"""Makes stored text and times safe and plain to print. It imports nothing heavy, so the commands can load it early."""

import re
from datetime import UTC, datetime

# Control characters other than tab and newline, and those that reverse the text around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def escape_controls_in_json(text: str) -> str:
    """Like `escape_controls`, but with JSON's own escapes, so that the JSON keeps its meaning."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
