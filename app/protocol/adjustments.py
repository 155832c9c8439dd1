"""What Smriti changed so that Sarvam would take a call."""

from urllib.parse import quote

from app.errors import InvalidRequest

HEADER = "x-smriti-adjusted"

# Clients choose the names of unknown fields, and proxies refuse large headers.
_MAX_NOTES = 32
_MAX_NAME = 48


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
        if len(self._notes) < _MAX_NOTES:
            self._notes[f"{name}={change}"] = None

    def history(self, repair: str) -> None:
        """Note a repair of the history. Strict mode allows these, since the caller cannot change the past."""
        self._notes[f"history={repair}"] = None

    def include(self, other: "Adjustments") -> None:
        self._notes |= other._notes

    def lenient(self) -> "Adjustments":
        """The same notes without strictness, for changes to values that the gateway itself chose."""
        twin = Adjustments()
        twin._notes = self._notes
        return twin

    def __str__(self) -> str:
        return ", ".join(self._notes)
