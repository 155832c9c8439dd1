"""The search form's fields, as typed and as the audit service takes them."""

from dataclasses import asdict, dataclass, fields
from datetime import date, datetime, time
from typing import Self
from zoneinfo import ZoneInfo

from app.audit.scope import STATUSES
from app.console.page_context import PageContext
from app.errors import InvalidRequest
from app.store.records import Filters

_FIRST_YEAR = 1970


@dataclass(frozen=True, slots=True)
class Criteria:
    project: str = ""
    model: str = ""
    status: str = ""
    user: str = ""
    metadata: str = ""
    since: str = ""
    until: str = ""
    """Included, as a person means it."""

    @classmethod
    def of(cls, context: PageContext) -> Self:
        return cls(**{field.name: context.query(field.name) for field in fields(cls)})

    @property
    def given(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    def days(self) -> tuple[date | None, date | None]:
        first, last = _read_day(self.since, "From"), _read_day(self.until, "To")
        if first and last and first > last:
            raise InvalidRequest("The “From” date is after the “To” date.")
        return first, last

    def filters(self, zone: ZoneInfo) -> Filters:
        if self.status and self.status not in STATUSES:
            raise InvalidRequest(f"The status must be one of: {', '.join(STATUSES)}.")
        first, last = self.days()
        return Filters(
            project=self.project or None,
            model=self.model.strip() or None,
            status=self.status or None,
            user=self.user or None,
            metadata=_read_pair(self.metadata),
            since=_second_of(first, time.min, zone) if first else None,
            until=_second_of(last, time(23, 59, 59, fold=1), zone) + 1 if last else None,
        )


def _read_day(text: str, label: str) -> date | None:
    if not text:
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise InvalidRequest(f"Write the “{label}” date as year-month-day, like 2027-01-31.") from None
    if day.year < _FIRST_YEAR:
        raise InvalidRequest(f"The “{label}” date is before {_FIRST_YEAR}. Write the year in full.")
    return day


def _read_pair(text: str) -> dict[str, str]:
    if not text:
        return {}
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise InvalidRequest("Write the metadata filter as name=value, like plan=gold.")
    return {name.strip(): value.strip()}


def _second_of(day: date, clock: time, zone: ZoneInfo) -> int:
    return int(datetime.combine(day, clock, zone).timestamp())
