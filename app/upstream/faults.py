"""Translates Sarvam's errors into those that a Fireworks client expects."""

import math
import re

import msgspec

from app.errors import ApiError, ContextOverflow, TooLarge, UpstreamError
from app.protocol.codec import decode
from app.upstream.replies import ErrorBody

NO_RETRY = {"x-should-retry": "false"}

_TRANSIENT_STATUSES = {429, 500, 502, 503}
_OUT_OF_FUNDS = {"insufficient_quota_error", "seat_budget_exhausted_error"}
_KEY_REJECTED = {"invalid_api_key_error", "authentication_error"}
_OVERFLOW = re.compile(r"context (window|length)|prompt is too long|maximum model length", re.IGNORECASE)
_NOT_PROVISIONED = re.compile(r"provisioned throughput|provisioning", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"Unsupported parameter(.*?)(?:\.\s|;|\n|$)")  # to the end of its sentence
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?")
_MAX_QUOTED = 1000


class _Envelope(msgspec.Struct):
    error: ErrorBody | str


_ENVELOPE = msgspec.json.Decoder(_Envelope)


class Unreachable(UpstreamError):
    """The call never left, so it is safe to send again."""

    code = "upstream_unreachable"


def broke_off() -> UpstreamError:
    return UpstreamError("The connection to Sarvam ended before the answer did.", code="upstream_disconnected")


class Fault(Exception):
    """An error that Sarvam reported, by HTTP status or inside a reply that had begun."""

    def __init__(self, status: int, error: ErrorBody | str | None, retry_after: str | None = None) -> None:
        body = error if isinstance(error, ErrorBody) else ErrorBody(error)
        self.status = status
        self.message = (body.message or "no reason given")[:_MAX_QUOTED]
        self.code = str(body.code or "")
        self.param = body.param
        self.retry_after = float(retry_after) if retry_after and _SECONDS.fullmatch(retry_after) else None

    @classmethod
    def from_http(cls, status: int, body: bytes, retry_after: str | None) -> "Fault":
        try:
            return cls(status, decode(body, _ENVELOPE).error, retry_after)
        except (msgspec.DecodeError, UnicodeDecodeError):  # a proxy's page, say
            return cls(status, body[:_MAX_QUOTED].decode(errors="replace").strip(), retry_after)

    @classmethod
    def in_reply(cls, error: ErrorBody | str | None) -> "Fault":
        rate_limited = isinstance(error, ErrorBody) and "rate_limit" in str(error.code)
        return cls(429 if rate_limited else 502, error)

    @property
    def out_of_funds(self) -> bool:
        return self.status == 402 or self.code in _OUT_OF_FUNDS

    @property
    def is_transient(self) -> bool:
        return self.status in _TRANSIENT_STATUSES and not self.out_of_funds

    def blames_model(self, model_id: str) -> bool:
        if self.status == 404:
            return self.param == "model" or "model" in self.message.lower() or model_id in self.message
        return self.status in (400, 403) and _NOT_PROVISIONED.search(self.message) is not None

    @property
    def unsupported_fields(self) -> set[str]:
        listed = _UNSUPPORTED.search(self.message) if self.status == 400 else None
        return set(re.findall(r"\w+", f"{listed[1]} {self.param or ''}")) if listed else set()

    def as_error(self) -> ApiError:
        if self.status == 401 or (self.status == 403 and self.code in _KEY_REJECTED):
            return UpstreamError(
                "Sarvam rejected the gateway's own key. The operator must correct SARVAM_API_KEY; your key is fine.",
                code="upstream_key_rejected",
                headers=NO_RETRY,
            )
        if self.status in (404, 405):
            return UpstreamError(
                f"Sarvam answered {self.status}. The operator should check SARVAM_BASE_URL. It said: {self.message}",
                code="upstream_not_found",
                headers=NO_RETRY,
            )
        if self.status != 429 and _OVERFLOW.search(self.message):
            return ContextOverflow(f"The prompt is too long for the model. Sarvam said: {self.message}")
        if self.status == 413:
            return TooLarge(f"The request, with its history, is too large. Sarvam said: {self.message}")
        wait = {} if self.retry_after is None else {"retry-after": str(math.ceil(self.retry_after))}
        return UpstreamError(
            f"Sarvam said: {self.message}",
            status=self.status if 400 <= self.status < 600 else None,
            code=self.code,
            param=self.param,
            headers=NO_RETRY if self.out_of_funds else wait,
        )
