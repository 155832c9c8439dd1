"""Checks what an auditor asks for, and confines it to what their key may see."""

import re
from collections.abc import Mapping
from typing import get_args

from msgspec import structs

from app.errors import Forbidden
from app.protocol.codec import invalid
from app.protocol.usage import Caller
from app.store.records import PROJECT_NAME, STORED_ID, Action, Filters, LogFilters

STATUSES = ("completed", "incomplete", "failed", "cancelled")
ACTIONS: tuple[Action, ...] = get_args(Action)


_NUMBER = r"([0-9]{1,18})"


def project_for(auditor: Caller, project: str | None = None) -> str | None:
    """The project to look in. None is every project."""
    if project is not None and not re.fullmatch(PROJECT_NAME, project):
        raise invalid("project", "a name is up to 64 letters, digits, dots, dashes and underscores")
    if auditor.role == "admin":
        return project
    if project not in (None, auditor.project):
        raise Forbidden(f"This key can audit only the project {auditor.project}.")
    return auditor.project


def is_read_only(auditor: Caller) -> bool:
    return auditor.role == "viewer"


def refuse_read_only(auditor: Caller, action: str) -> None:
    if is_read_only(auditor):
        raise Forbidden(f"A key with the role `viewer` cannot {action}. Use one with the role `audit` or `admin`.")


def scoped[AnyFilters: (Filters, LogFilters)](auditor: Caller, filters: AnyFilters) -> AnyFilters:
    refuse_empty(structs.asdict(filters))
    if isinstance(filters, LogFilters):
        if not set(filters.actions) <= set(ACTIONS):
            raise invalid("action", f"expected one of {', '.join(ACTIONS)}")
        if "\0" in (filters.actor or ""):
            raise invalid("actor", "it holds a NUL character")
    elif filters.status not in (None, *STATUSES):
        raise invalid("status", f"expected one of {', '.join(STATUSES)}")
    return structs.replace(filters, project=project_for(auditor, filters.project))


def refuse_empty(values: Mapping[str, object]) -> None:
    """An empty value is most often a script's unset variable, and would widen an export or an erasure."""
    for name, value in values.items():
        if value == "":
            raise invalid(name, "it is empty")


def number_cursor(cursor: str | None) -> int | None:
    return int(_parse_cursor(cursor, _NUMBER)[1]) if cursor else None


def activity_cursor(cursor: str | None) -> tuple[int, str] | None:
    if not cursor:
        return None
    parts = _parse_cursor(cursor, rf"{_NUMBER}\.({STORED_ID})")
    return int(parts[1]), parts[2]


def _parse_cursor(cursor: str, pattern: str) -> re.Match[str]:
    if parts := re.fullmatch(pattern, cursor):
        return parts
    raise invalid("cursor", "expected the `next_cursor` of the page before, with the same filters")
