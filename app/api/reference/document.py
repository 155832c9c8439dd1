"""Makes the OpenAPI document from the routes."""

import functools
import re
from importlib import metadata

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from app.api.reference import replies, requests, translated
from app.api.reference.notation import JSON, ref
from app.protocol import adjustments
from app.protocol.codec import Json

ERRORS: dict[int | str, Json] = {"default": {"description": "An error", "content": {JSON: {"schema": ref("Error")}}}}

_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "fireworks": {"type": "apiKey", "in": "header", "name": "x-fireworks-api-key"},
    "anthropic": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}
_DESCRIPTION = f"""\
Every path under `/v1` is also served under `/inference/v1`. Send a key as `Authorization: Bearer KEY`: an `api` key \
for `/v1`, an `audit` key for `/audit`. An `admin` key and the Sarvam key open both.

Bodies are JSON, plain or compressed with gzip or zstd. In a request for a response or a chat completion, a null field \
is an absent one. Every reply has an `x-request-id`, and `{adjustments.HEADER}` lists what was changed to suit Sarvam.

A stream is server-sent events that end with `data: [DONE]`, and an error has the form `Error`. The routes under \
`/v1/messages` keep Anthropic's forms of both."""


@functools.lru_cache(1)
def document(app: FastAPI) -> Json:
    made = get_openapi(
        title="Smriti", version=metadata.version("smriti-gateway"), description=_DESCRIPTION, routes=app.routes
    )
    schemas = requests.schemas() | replies.schemas()
    components = {"schemas": schemas | translated.schemas(schemas), "securitySchemes": _SECURITY_SCHEMES}
    return made | {"security": [{name: []} for name in _SECURITY_SCHEMES], "components": components}


def operation_id(route: APIRoute) -> str:
    return "_".join(re.findall(r"\w+", f"{min(route.methods or ())} {route.path_format}".lower().replace("/v1", "")))
