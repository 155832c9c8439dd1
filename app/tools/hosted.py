"""Functions that the operator binds to HTTP endpoints. Calls are signed as Standard Webhooks specifies."""

import base64
import hmac
import time
from urllib.parse import quote

import aiohttp
from yarl import URL

from app.config import FunctionConfig
from app.protocol.codec import Json, encode
from app.protocol.items import Part, Text
from app.tools.endpoints import Endpoint
from app.tools.function import Run


class HostedFunctions:
    def __init__(self, configs: list[FunctionConfig], http: aiohttp.ClientSession) -> None:
        self._runs = {(config.project, config.name): _HostedFunction(config, http).run for config in configs}

    def find(self, project: str, name: str) -> Run | None:
        return self._runs.get((project, name))


class _HostedFunction:
    def __init__(self, config: FunctionConfig, http: aiohttp.ClientSession) -> None:
        self._config = config
        self._endpoint = Endpoint(
            http, f"The function {config.name!r}", URL(config.url), config.secret.removeprefix("whsec_")
        )

    async def run(self, arguments: Json, call_id: str) -> list[Part]:
        config = self._config
        body = encode({"name": config.name, "arguments": arguments, "call_id": call_id, "project": config.project})
        # An id must fit in a header, and a dot in it would blur the fields of what is signed.
        message_id = quote(call_id, safe=":").replace(".", "%2E")
        timestamp = int(time.time())
        headers = {
            "content-type": "application/json",
            "idempotency-key": message_id,
            "webhook-id": message_id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": signature(config.signing_key, message_id, timestamp, body),
        }
        return [Text(await self._endpoint.post(body, headers))]


def signature(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"
