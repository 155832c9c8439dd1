"""JSON in and out, and the turning of a client's JSON into typed values."""

import codecs
import re
from typing import Any

import msgspec

from app.errors import InvalidRequest, TooLarge

Json = dict[str, Any]

MAX_DEPTH = 100
MAX_VALUES = 250_000
_SCAN_BYTES = 2**17
_MOST_ESCAPES_MENDED = 500_000

encode = msgspec.json.Encoder().encode
_ANY_JSON = msgspec.json.Decoder()

_LONE_SURROGATE = re.compile(
    rb"\\ud(?:[89ab][0-9a-f]{2}(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f][0-9a-f]{2})", re.IGNORECASE
)
_COMPLAINT = re.compile(r"(?P<problem>.*?)(?: - at (?:`key` in )?`\$(?P<path>.*)`)?", re.DOTALL)
_NAMED_FIELD = re.compile(r"Object (?P<fault>missing required|contains unknown) field `(?P<name>.*)`", re.DOTALL)


def decode[T](data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Parse JSON, forgiving the two faults that real senders have: a byte-order mark and half a surrogate pair."""
    try:
        return decoder.decode(data)
    except msgspec.DecodeError:
        if data.count(b"\\") > _MOST_ESCAPES_MENDED:  # mending them is one step, which would stall the server
            raise
        return decoder.decode(without_lone_surrogates(data.removeprefix(codecs.BOM_UTF8)))


def without_lone_surrogates(data: bytes) -> bytes:
    if rb"\ud" not in data and rb"\uD" not in data:
        return data
    # An escaped backslash is respelled first, so that what follows it cannot pass for an escape.
    return _LONE_SURROGATE.sub(rb"\\ufffd", data.replace(rb"\\", rb"\u005c"))


def read_object(data: bytes, what: str = "The request body", param: str | None = None) -> Json:
    """Parse a JSON object that a client sent."""
    # Counted before parsing, since each tiny value costs many times its size in memory and time.
    if has_more_values(data, MAX_VALUES):
        raise TooLarge(f"{what} has more than {MAX_VALUES:,} JSON values.", param=param)
    try:
        value = decode(data, _ANY_JSON)
        _check_depth(value)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"{what} is not valid JSON in UTF-8: {error}", param=param) from None
    except RecursionError:
        raise InvalidRequest(f"{what} is nested more than {MAX_DEPTH} levels deep.", param=param) from None
    if not isinstance(value, dict):
        raise InvalidRequest(f"{what} must be a JSON object.", param=param)
    return value


def has_more_values(data: bytes, limit: int) -> bool:
    """Counts commas and opening brackets outside strings, a slice at a time so that other threads can run."""
    if len(data) <= limit:
        return False
    count, in_string, open_escape = 0, 0, b""
    for start in range(0, len(data), _SCAN_BYTES):
        piece = open_escape + data[start : start + _SCAN_BYTES]
        if b'"' in piece or piece.endswith(b"\\"):
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if piece.endswith(b"\\") else b""
        stretches = piece.split(b'"')
        count += sum(map(b"".join(stretches[in_string::2]).count, (b",", b"[", b"{")))
        in_string = (in_string + len(stretches) - 1) % 2
        if count > limit:
            return True
    return False


def _check_depth(value: object) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise RecursionError


def present_fields(value: object, path: str) -> Json:
    """An object without its nulls: a null protocol field is an absent one."""
    if not isinstance(value, dict):
        raise invalid(path, "expected an object")
    return {name: member for name, member in value.items() if member is not None}


def convert[T](value: object, shape: type[T], path: str = "") -> T:
    """Check `value` against `shape`; the error names the field by its place in the request."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        complaint = _COMPLAINT.fullmatch(_shortened(str(error)))
        assert complaint
        problem, path = complaint["problem"], path + (complaint["path"] or "")
        if named := _NAMED_FIELD.fullmatch(problem):
            path = f"{path}.{named['name']}"
            problem = (
                "this field is required" if named["fault"] == "missing required" else "extra inputs are not permitted"
            )
        raise invalid(path.removeprefix("."), problem[0].lower() + problem[1:]) from None


def invalid(param: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"Invalid `{param}`: {_shortened(problem)}.", param=param)


def unsupported(param: str, what: str, way_out: str) -> InvalidRequest:
    message = f"`{param}`: {_shortened(what)} is not supported. {way_out}"
    return InvalidRequest(message, param=param, code="unsupported_parameter")


def _shortened(message: str) -> str:
    """A message may quote the client's value, which can be megabytes long."""
    return message if len(message) <= 600 else f"{message[:300]}…{message[-300:]}"
