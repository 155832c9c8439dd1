"""Translates Sarvam's errors into those that a Fireworks client expects."""

import math
import re
from typing import Any

import msgspec

from app.errors import ApiError, ContextOverflow, TooLarge, UpstreamError
from app.protocol.codec import decode
from app.upstream.catalog import Model
from app.upstream.replies import ErrorBody, MayFail

NO_RETRY = {"x-should-retry": "false"}

_TRANSIENT_STATUSES = {429, 500, 502, 503}
_OUT_OF_FUNDS = {"insufficient_quota_error", "seat_budget_exhausted_error"}
_KEY_REJECTED = {"invalid_api_key_error", "authentication_error"}
_STATUS_BY_WORD = {
    **dict.fromkeys(("rate_limit", "ratelimit", "seat_budget"), 429),
    **dict.fromkeys(("invalid_request", "badrequest"), 400),
    "insufficient_quota": 402,
    "invalid_api_key": 403,
    "not_found": 404,
    "unprocessable": 422,
    "overloaded": 503,
}
# In the words of Sarvam, vLLM, SGLang and llama.cpp.
_OVERFLOW = re.compile(
    r"context[ _](window|length|size)|prompt is too long|maximum model length|exceeds the maximum allowed \w* ?length"
    r"|too large to process",
    re.IGNORECASE,
)
_NOT_PROVISIONED = re.compile(r"provisioned throughput|provisioning", re.IGNORECASE)
_NAME = r"""['"`]?\w+['"`]?"""
_UNSUPPORTED = re.compile(rf"Unsupported parameter(?:s|\(s\))?:? +\[?({_NAME}(?:(?:, *| and ){_NAME})*)")
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?")
_MAX_QUOTED = 1000


class _Envelope(MayFail):
    detail: Any = None  # FastAPI's


_ENVELOPE = msgspec.json.Decoder(_Envelope)


class Unreachable(UpstreamError):
    """The call never left, so it is safe to send again."""

    code = "upstream_unreachable"


def broke_off(provider: str) -> UpstreamError:
    return UpstreamError(f"{provider} ended the connection before the answer.", code="upstream_disconnected")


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
    def from_http(cls, status: int, body: bytes, retry_after: str | None) -> Fault:
        try:
            envelope = decode(body, _ENVELOPE)
        except msgspec.DecodeError, UnicodeDecodeError:  # a proxy's page, say
            envelope = _Envelope()
        error = envelope.failure or str(envelope.detail or body[:_MAX_QUOTED].decode(errors="replace").strip())
        return cls(status, error, retry_after)

    @classmethod
    def in_reply(cls, error: ErrorBody) -> Fault:
        """With the status that it would have had as an HTTP error."""
        if re.fullmatch(r"[45][0-9][0-9]", str(error.code)):
            return cls(int(str(error.code)), error)
        kind = f"{error.code} {error.type}".lower()
        status = next((status for word, status in _STATUS_BY_WORD.items() if word in kind), None)
        return cls(status or (400 if _OVERFLOW.search(error.message or "") else 502), error)

    @property
    def out_of_funds(self) -> bool:
        return self.status == 402 or self.code in _OUT_OF_FUNDS

    @property
    def is_transient(self) -> bool:
        return self.status in _TRANSIENT_STATUSES and not (self.out_of_funds or self.is_overflow)

    @property
    def is_overflow(self) -> bool:
        """Whatever its status: llama.cpp gives some as a 500."""
        return self.status != 429 and _OVERFLOW.search(self.message) is not None

    def blames_model(self, model_id: str) -> bool:
        if self.status == 404:
            return self.param == "model" or "model" in self.message.lower() or model_id in self.message
        return self.status in (400, 403) and _NOT_PROVISIONED.search(self.message) is not None

    @property
    def unsupported_fields(self) -> set[str]:
        """Those that it names as refused, and not others that its explanation mentions."""
        listed = _UNSUPPORTED.search(self.message) if self.status == 400 else None
        named = set(re.findall(r"\w+", listed[1])) if listed else set()
        return named | {self.param} if self.param and self.message.startswith("Unsupported parameter") else named

    def as_error(self, model: Model) -> ApiError:
        provider = model.provider
        key, address = ("its `key_env`", "its `base_url`") if model.upstream else ("SARVAM_API_KEY", "SARVAM_BASE_URL")
        if self.status == 401 or (self.status == 403 and self.code in _KEY_REJECTED):
            return UpstreamError(
                f"{provider} rejected the gateway's own key. The operator must correct {key}; your key is fine.",
                code="upstream_key_rejected",
                headers=NO_RETRY,
            )
        if self.status in (404, 405):
            return UpstreamError(
                f"{provider} answered {self.status}. The operator should check {address}. It said: {self.message}",
                code="upstream_not_found",
                headers=NO_RETRY,
            )
        if self.is_overflow:
            return ContextOverflow(f"The prompt is too long for the model. {provider} said: {self.message}")
        if self.status == 413:
            return TooLarge(f"The request, with its history, is too large. {provider} said: {self.message}")
        wait = {} if self.retry_after is None else {"retry-after": str(math.ceil(self.retry_after))}
        return UpstreamError(
            f"{provider} said: {self.message}",
            status=self.status if 400 <= self.status < 600 else None,
            code=self.code,
            param=self.param,
            headers=NO_RETRY if self.out_of_funds else wait,
        )
