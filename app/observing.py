"""What is told of each request: a log line and a metric."""

import logging
from collections.abc import Mapping
from typing import Any

from app import logs, metrics
from app.errors import Overloaded

MAX_CLIENT_ID = 200
MAX_CODES = 100

_METHODS = ("GET", "POST", "DELETE", "WEBSOCKET")

log = logging.getLogger(__name__)
_codes: set[str] = set()


def start_request(headers: Mapping[str, str]) -> None:
    logs.request_facts.set(logs.RequestFacts(headers, headers.get("x-request-id", "")[:MAX_CLIENT_ID] or None))


def note_caller(project: str, key_id: str) -> None:
    if facts := logs.request_facts.get():
        facts.project, facts.key_id = project, key_id


def route_of(scope: Mapping[str, Any]) -> str:
    """The route's pattern, never the path: that is the client's text."""
    return str(scope["route"].path).removeprefix("/v1") if "route" in scope else "unknown"


def record_request(method: str, route: str, status: int, code: str | None, seconds: float) -> None:
    method = method if method in _METHODS else "other"
    metrics.requests(method, route, status).observe(seconds)
    if code and (status < 500 or code == Overloaded.code):
        _count_refusal(status, code)
    if log.isEnabledFor(level := _level_of(status)):
        facts = {"method": method, "route": route, "status": status, "code": code, "seconds": round(seconds, 4)}
        log.log(level, "request", extra={"facts": facts})


def record_failed_response(response_id: str, status: int, code: str) -> None:
    """For a stream or a background response, whose request has had its 200. `status` is what a plain call would get."""
    metrics.failed_responses.labels(status).inc()
    facts = {"response_id": response_id, "status": status, "code": code}
    log.log(_level_of(status), "response failed", extra={"facts": facts})


def _count_refusal(status: int, code: str) -> None:
    """An upstream chooses some of the codes, so only so many get a series."""
    if len(_codes) < MAX_CODES and code.isidentifier():
        _codes.add(code)
    facts = logs.request_facts.get()
    metrics.refusals.labels((facts and facts.project) or "", status, code if code in _codes else "other").inc()


def _level_of(status: int) -> int:
    return logging.WARNING if status >= 500 else logging.INFO
