"""Fireworks' routes that Smriti cannot serve. Each answers 400, and says what to do instead."""

from fastapi import APIRouter

from app.api.exchange import ApiExchange
from app.errors import InvalidRequest

router = APIRouter(tags=["Not supported"])


def _refuse(path: str, what: str, way_out: str, methods: str = "POST") -> None:
    message = f"This route is not supported: Sarvam has no counterpart of {what}. {way_out}"

    async def refuse(exchange: ApiExchange) -> None:
        raise InvalidRequest(message, code="unsupported_route")

    rest = [{"name": "rest", "in": "path", "required": True, "schema": {"type": "string"}}] if "{" in path else []
    for method in methods.split():
        router.add_api_route(
            path, refuse, methods=[method], status_code=400, description=message, openapi_extra={"parameters": rest}
        )


_refuse(
    "/audio/{rest:path}",
    "Fireworks' audio routes",
    "Call Sarvam's own POST /speech-to-text, which takes 30 seconds of audio a call, or a Whisper server of your own.",
)
for _prefix in ("/workflows", "/image_generation", "/images"):
    _refuse(f"{_prefix}/{{rest:path}}", "image generation", "Give that call a client with another provider's base URL.")
_refuse("/accounts/{rest:path}", "Fireworks' account API", "GET /models lists the models.", "GET POST PATCH DELETE")
