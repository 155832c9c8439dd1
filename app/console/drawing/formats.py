"""How values read on a page."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo

import msgspec

from app.audit.text.printable import unescape_letters

_ONE_LINE = 60  # characters of JSON

# Raster formats only: an SVG is a document, and can carry a script.
_RASTER_DATA_URL = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\s]+", re.ASCII)
_LONG_DATA = re.compile(r"(;base64,[A-Za-z0-9+/]{32})[A-Za-z0-9+/=]{200,}")
_LAKH_BOUNDARY = re.compile(r"(?<=\d)(?=(?:\d\d)*\d{3}$)")


def grouped(number: int) -> str:
    """The Indian way: 12,34,567."""
    return _LAKH_BOUNDARY.sub(",", str(number))


def counted(number: int, noun: str) -> str:
    return f"{grouped(number)} {noun}{'' if number == 1 else 's'}"


def rupees(amount: float | None, places: int = 2, is_estimated: bool = False) -> str:
    """A page gives all its amounts the same places. One call often costs less than a paisa, and needs four."""
    if amount is None:
        return "no price"
    if 0 < amount < (least := 10**-places):
        return f"<{rupees(least, places)}"
    whole, fraction = f"{amount:.{places}f}".split(".")
    return f"{'≈' * is_estimated}₹{grouped(int(whole))}.{fraction}"


def round_rupees(amount: float) -> str:
    """For an axis, whose values need no trailing zeros."""
    return f"₹{grouped(round(amount))}" if amount >= 10 else "₹" + f"{amount:.8f}".rstrip("0").removesuffix(".")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def day(value: date, pattern: str = "%b %Y") -> str:
    return f"{value.day} {value:{pattern}}"


def moment(timestamp: float, pattern: str, zone: tzinfo) -> str:
    return day(datetime.fromtimestamp(timestamp, zone), pattern)


def iso(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")


def indented(text: str) -> str:
    """JSON laid out for reading, with its numbers as they were written and its letters unescaped."""
    text = unescape_letters(text)
    try:
        return msgspec.json.format(text, indent=2 if len(text) > _ONE_LINE else 0)
    except msgspec.DecodeError, RecursionError:
        return text


def as_json(value: object) -> str:
    """Inline media is cut short: it can run to megabytes, and nobody reads it."""
    return _LONG_DATA.sub(r"\1… (shortened here)", indented(msgspec.json.encode(value).decode()))


def is_safe_image(url: str) -> bool:
    return _RASTER_DATA_URL.fullmatch(url) is not None


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (as_json, counted, day, duration, grouped, indented, iso, round_rupees, rupees)
}
