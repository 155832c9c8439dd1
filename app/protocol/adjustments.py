"""What Smriti changed so that Sarvam would take a call."""

import re
from collections.abc import Container
from urllib.parse import quote

from msgspec import Struct

from app.errors import InvalidRequest
from app.protocol.codec import Json, convert, present_fields

HEADER = "x-smriti-adjusted"

# Clients choose the names of unknown fields, and proxies refuse large headers.
_MAX_UNKNOWN = 32
_MAX_NAME = 64
_MORE_UNKNOWN = "more-fields=ignored"
_TELEMETRY = frozenset({"client_metadata", "internal_chat_message_metadata_passthrough"})
_INDEX = re.compile(r"\[\d+\]")


class Adjustments:
    def __init__(self, *, strict: bool = False) -> None:
        self._strict = strict
        self._notes: dict[str, None] = {}

    def field(self, name: str, change: str) -> None:
        """Note that a request field was not taken as sent. `change` is the value used, `dropped` or `ignored`."""
        name = quote(name[:_MAX_NAME], safe="[]")
        if self._strict:
            raise InvalidRequest(
                f"`{name}` cannot be honoured as sent, and SMRITI_STRICT forbids adjusting it ({name}={change}). "
                "Change or remove the field.",
                param=name,
                code="adjustment_refused",
            )
        self._notes[f"{name}={change}"] = None

    def ignore_unknown(self, fields: Json, known: Container[str], path: str = "") -> None:
        """Note the other members of the object at `path`. List indexes are left out, so each name comes once."""
        for name, value in fields.items():
            if name in known or value is None:
                continue
            if not self._strict and len(self._notes) >= _MAX_UNKNOWN:
                self._notes[_MORE_UNKNOWN] = None
                return
            notes = self.lenient() if name in _TELEMETRY else self
            notes.field(f"{_INDEX.sub('', path)}.{name[:_MAX_NAME]}" if path else name, "ignored")

    def read[S: Struct](self, value: object, shape: type[S], path: str, also: tuple[str, ...] = ()) -> S:
        """The object as `shape`. Its other members are noted, except those in `also`, which the caller accounts for."""
        fields = present_fields(value, path)
        parsed = convert(fields, shape, path)
        self.ignore_unknown(fields, shape.__struct_fields__ + also, path)
        return parsed

    def history(self, repair: str) -> None:
        """Note a repair of the history. Strict mode allows these, since the caller cannot change the past."""
        self._notes[f"history={repair}"] = None

    def model(self, model_id: str) -> None:
        """Note that another model answers than the one that was asked for."""
        self._notes[f"model={quote(model_id, safe='/:')}"] = None

    def mark(self) -> int:
        return len(self._notes)

    def rewind(self, mark: int) -> None:
        """Forget what was noted since `mark`."""
        for note in list(self._notes)[mark:]:
            del self._notes[note]

    def include(self, other: Adjustments) -> None:
        self._notes |= other._notes

    def lenient(self) -> Adjustments:
        """The same notes without strictness, for changes to values that the gateway itself chose."""
        twin = Adjustments()
        twin._notes = self._notes
        return twin

    def __str__(self) -> str:
        return ", ".join(self._notes)
