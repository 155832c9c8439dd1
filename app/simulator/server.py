"""The simulator's HTTP server, and the controls that a test holds."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Self
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler

from app.simulator import embeddings, rules, wire
from app.simulator.errors import Refusal
from app.simulator.improviser import improvise
from app.simulator.models import MODELS, Model
from app.simulator.prompt import Json, Prompt, Route
from app.simulator.rate_limit import RateLimit
from app.simulator.steps import Fault, Raw, Received, Step

_HOST = "127.0.0.1"
_SHUTDOWN_SECONDS = 0.05


class Simulator:
    """Sarvam on a loopback port. It has its own thread and loop, so blocking and async callers can both use it."""

    default: Step | Callable[[Received], Step]  # answers when the script is empty
    unsupported: set[str]  # top-level fields to refuse on top of the usual ones
    windows: dict[str, int]  # context windows in tokens, in place of the real ones
    provisioned: set[str]  # the provisioned models this organisation may use
    rate_limit: RateLimit | None

    def __init__(self, api_key: str = "k", port: int = 0, record: bool = True) -> None:
        self.api_key = api_key
        self.port = port
        self.record = record
        self.open_calls = 0
        self.calls: list[Received] = []
        self._script: deque[Step] = deque()
        self._thread: threading.Thread | None = None
        self.reset()

    @property
    def base_url(self) -> str:
        return f"http://{_HOST}:{self.port}/v2"

    def script(self, *steps: Step) -> None:
        """Queue steps. Each call that is not refused takes the next one."""
        self._script.extend(steps)

    def reset(self) -> None:
        self.calls.clear()
        self._script.clear()
        self.default = improvise
        self.unsupported = set()
        self.windows = {}
        self.rate_limit = None
        # One is switched on, so that both sides of provisioning can be seen without any setup.
        self.provisioned = {"qwen38-27b"}

    def start(self) -> Self:
        listening: Future[Callable[[], object]] = Future()
        thread = threading.Thread(target=lambda: asyncio.run(self._run(listening)), name="simulator", daemon=True)
        thread.start()
        self._ask_to_stop = listening.result()
        self._thread = thread
        return self

    def stop(self) -> None:
        if self._thread:
            self._ask_to_stop()
            self._thread.join()
            self._thread = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _run(self, listening: Future[Callable[[], object]]) -> None:
        """Serve until stopped. `listening` receives the function that stops it, or the reason it could not start."""
        runner = web.AppRunner(
            self._application(), access_log=None, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_SECONDS
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, _HOST, self.port, backlog=1024).start()
        except Exception as error:
            listening.set_exception(error)
        else:
            self.port = runner.addresses[0][1]
            stopped = asyncio.Event()
            listening.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stopped.set))
            await stopped.wait()
        await runner.cleanup()

    def _application(self) -> web.Application:
        application = web.Application(middlewares=[_envelope_errors])
        application.add_routes(
            [
                web.post("/v2/responses", partial(self._post, "responses")),
                web.post("/v2/chat/completions", partial(self._post, "chat")),
                web.post("/v2/embeddings", partial(self._post, "embeddings")),
                web.get("/v2/responses/{id}", self._get_response),
                web.get("/v2/models", self._get_models),
                web.get("/v2/models/{id}", self._get_models),
            ]
        )
        return application

    async def _post(self, route: Route, request: web.Request) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Received(route, await request.content.read(), headers, _new_request_id())
        self.open_calls += 1
        try:
            transmission = wire.render(self._choose_step(request, call), call)
            call.status = transmission.status
            return await transmission.send(request, call.request_id)
        except asyncio.CancelledError:
            call.abandoned = True
            raise
        except ConnectionError:
            call.abandoned = True
            return web.Response()
        finally:
            self.open_calls -= 1

    def _choose_step(self, request: web.Request, call: Received) -> Step:
        try:
            self._read(request, call)
            if call.route == "embeddings":
                vectors = Raw(embeddings.embed(call.body))
                return self._script.popleft() if self._script else vectors
            call.prompt = self._admit(call)
        except Refusal as refusal:
            return Fault(refusal.status, str(refusal))
        finally:
            # Only now, so that a test polling from another thread never sees a call without its body.
            if self.record:
                self.calls.append(call)
        if self._script:
            return self._script.popleft()
        return self.default(call) if callable(self.default) else self.default

    def _read(self, request: web.Request, call: Received) -> None:
        try:
            call.body = rules.json_object(call.raw, "The request body")
        finally:
            # A wrong key outranks a broken body, yet the body of a call with a wrong key is still recorded.
            self._check_key(request)
        if self.rate_limit:
            self.rate_limit.take()

    def _admit(self, call: Received) -> Prompt:
        model_id = call.body.get("model")
        if not isinstance(model_id, str):
            raise Refusal("model is required and must be a string.")
        model = self._listed_model(model_id)
        if model.provisioned and model_id not in self.provisioned:
            raise Refusal(f"{model_id} runs on Provisioned Throughput and is not enabled for your organisation.")
        if len(call.raw) > model.body_limit:
            raise Refusal(f"The request body is over the limit of {model.body_limit} bytes.", 413)
        if model_id in self.windows:
            model = replace(model, window=self.windows[model_id])
        return rules.admit(call.route, call.body, model, self.unsupported)

    def _check_key(self, request: web.Request) -> None:
        bearer = request.headers.get("authorization") == f"Bearer {self.api_key}"
        if not bearer and request.headers.get("api-subscription-key") != self.api_key:
            raise Refusal("Invalid or missing API key.", 403)

    def _is_listed(self, model_id: str) -> bool:
        model = MODELS.get(model_id)
        if model is None:
            return False
        return not model.provisioned or model.listed_without_access or model_id in self.provisioned

    def _listed_model(self, model_id: str) -> Model:
        if not self._is_listed(model_id):
            raise Refusal(f"Model '{model_id}' was not found.", 404)
        return MODELS[model_id]

    def _model_row(self, model_id: str) -> Json:
        access = "provisioned" if self._listed_model(model_id).provisioned else "standard"
        return {"id": model_id, "object": "model", "created": 0, "owned_by": "sarvam", "access": access}

    async def _get_models(self, request: web.Request) -> web.StreamResponse:
        self._check_key(request)
        if "id" in request.match_info:
            body = self._model_row(request.match_info["id"])
        else:
            body = {"object": "list", "data": [self._model_row(name) for name in MODELS if self._is_listed(name)]}
        return web.json_response(body, headers={"x-request-id": _new_request_id()})

    async def _get_response(self, request: web.Request) -> web.StreamResponse:
        self._check_key(request)
        raise Refusal("Responses are not kept, so none can be retrieved.", 404)


def _new_request_id() -> str:
    return f"{time.strftime('%Y%m%d')}_{uuid4()}"


@web.middleware
async def _envelope_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        fault = Fault(refusal.status, str(refusal))
    except web.HTTPError as error:
        fault = Fault(error.status, error.reason)
    request_id = _new_request_id()
    return await wire.render_fault(fault, request_id).send(request, request_id)
