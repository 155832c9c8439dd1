"""Gathers the report, with the keys that need attention first."""

import time
from itertools import groupby
from typing import Literal

from msgspec import Struct

from app.report.advice import explain
from app.store.keys import Activity, Keys
from app.upstream.catalog import Catalog

DEFAULT_DAYS = 7
MAX_DAYS = 30

Verdict = Literal["refused", "failed", "changed", "unchanged"]

VERDICTS: dict[Verdict, str] = {
    "refused": "Some calls are refused",
    "failed": "Some calls failed",
    "changed": "Runs, with changes",
    "unchanged": "Runs unchanged",
}
_VERDICT_OF: dict[str, Verdict] = {
    "refused": "refused",
    "failed": "failed",
    "stand_in": "changed",
    "adjusted": "changed",
}
_KINDS = list(_VERDICT_OF)


class Finding(Struct):
    kind: str
    """`refused`, `failed`, `stand_in` or `adjusted`."""
    subject: str
    detail: str
    count: int
    last_seen_at: int
    summary: str
    remedy: str


class KeyReport(Struct):
    project: str
    key_id: str
    label: str
    verdict: Verdict
    calls: int
    last_call_at: int
    findings: list[Finding]


async def migration_report(keys: Keys, catalog: Catalog, project: str | None, days: int) -> list[KeyReport]:
    """Of the keys that called in the last `days`, with what they met in that time."""
    rows = await keys.activity.since(project, int(time.time()) - days * 86400)
    labels = {entry.id: entry.label for entry in await keys.entries()}
    of_calls = sorted((row for row in rows if row.kind != "audit"), key=_key_of)
    reports = [_key_report([*seen], labels, catalog) for _, seen in groupby(of_calls, _key_of)]
    return sorted(reports, key=lambda report: list(VERDICTS).index(report.verdict))


def _key_of(row: Activity) -> tuple[str, str]:
    return row.project, row.key_id


def _key_report(seen: list[Activity], labels: dict[str, str], catalog: Catalog) -> KeyReport:
    met = sorted((row for row in seen if row.kind in _KINDS), key=lambda row: (_KINDS.index(row.kind), -row.times))
    findings = [
        Finding(row.kind, row.subject, row.detail, row.times, row.last_seen_at, *explain(row, catalog)) for row in met
    ]
    verdict = _VERDICT_OF[met[0].kind] if met else "unchanged"
    project, key_id = _key_of(seen[0])
    calls, last_call_at = sum(row.times for row in seen if row.kind == "call"), max(row.last_seen_at for row in seen)
    return KeyReport(project, key_id, labels.get(key_id, ""), verdict, calls, last_call_at, findings)
