"""Every error that Smriti reports.

SetupError                  the operator must change something; printed by the CLI
ApiError                    a call failed; rendered as HTTP in one place
    InvalidRequest          400
        ContextOverflow     400
        SchemaViolation     422
        TooLarge            413
    Unauthorized            401
    Forbidden               403
    NotFound                404
    Conflict                409
        ConversationLocked  409
    ToolUnavailable         424
    RateLimited             429
    UpstreamError           502, or the status that Sarvam gave
    StoreError              503
    ShuttingDown            503
    Overloaded              503
"""

import asyncio
import logging
from collections.abc import Mapping

HUNG_UP = "The client hung up."
"""The message that a call is cancelled with. Any other cancellation comes from the server, which is stopping."""

log = logging.getLogger(__name__)


class SetupError(Exception):
    pass


class ApiError(Exception):
    status = 500
    code = "server_error"

    def __init__(
        self,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        detail: object = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.code
        self.status = status or self.status
        self.headers = dict(headers or {})
        self.detail = detail or message

    @property
    def type(self) -> str:
        if self.status == 429:
            return "rate_limit_error"
        return "server_error" if self.status >= 500 else "invalid_request_error"

    def with_headers(self, headers: Mapping[str, str]) -> ApiError:
        """A copy: the calls of one failed commit share their error."""
        return ApiError(
            self.message,
            param=self.param,
            code=self.code,
            status=self.status,
            headers=self.headers | dict(headers),
            detail=self.detail,
        )

    def wire(self) -> dict[str, object]:
        return {"message": self.message, "type": self.type, "code": self.code, "param": self.param}


class InvalidRequest(ApiError):
    status = 400
    code = "invalid_request_error"


class ContextOverflow(InvalidRequest):
    code = "context_length_exceeded"


class SchemaViolation(InvalidRequest):
    status = 422


class TooLarge(InvalidRequest):
    status = 413
    code = "request_too_large"


class Unauthorized(ApiError):
    status = 401
    code = "invalid_api_key"


class Forbidden(ApiError):
    status = 403
    code = "forbidden"


class NotFound(ApiError):
    status = 404
    code = "not_found"


class Conflict(ApiError):
    status = 409
    code = "conflict"


class ConversationLocked(Conflict):
    code = "conversation_locked"

    def __init__(self) -> None:
        super().__init__("Another turn of this conversation is under way. Send this one again.", param="conversation")


class ToolUnavailable(ApiError):
    status = 424
    code = "tool_unavailable"


class RateLimited(ApiError):
    status = 429
    code = "rate_limit_exceeded"


class UpstreamError(ApiError):
    status = 502
    code = "upstream_error"


class StoreError(ApiError):
    status = 503
    code = "store_unavailable"


class ShuttingDown(ApiError):
    status = 503
    code = "shutting_down"


class Overloaded(ApiError):
    status = 503
    code = "overloaded"

    def __init__(self) -> None:
        super().__init__("The gateway has as many calls open as SMRITI_MAX_CALLS allows.", headers={"retry-after": "1"})


def as_api_error(cause: BaseException, reference: str | None) -> ApiError:
    """What to tell the client. An unforeseen error is logged under `reference`."""
    if isinstance(cause, ApiError):
        error = cause
    elif isinstance(cause, asyncio.CancelledError):
        error = ShuttingDown("The gateway was stopped before this call ended.")
    else:
        log.error("%s failed", reference, exc_info=cause)
        error = ApiError(f"The gateway failed. Its log has the cause, under {reference}.")
    _drop_tracebacks(cause)
    return error


def _drop_tracebacks(error: BaseException | None) -> None:
    """An error and its frames form a cycle, which would keep a call's megabytes until the next collection."""
    while error:
        earlier = error.__context__
        error.__traceback__ = error.__context__ = error.__cause__ = None
        error = earlier
