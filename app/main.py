"""The FastAPI app. Each worker builds its own."""

import asyncio
import gc
import logging.config
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from multiprocessing.process import BaseProcess

import httpx
from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.api.admission import Admission
from app.api.bodies import BodyBudget
from app.api.direct import DirectRoutes
from app.api.middleware import InferenceCors, RequestMiddleware, raise_as_api_error
from app.api.reference.document import ERRORS, operation_id
from app.api.replies import FAREWELL_SECONDS
from app.api.routers import (
    audit,
    chat,
    conversations,
    messages,
    models,
    operations,
    report,
    responses,
    retrieval,
    unsupported,
)
from app.console import routes as console
from app.logs import logging_config
from app.services import open_services
from app.settings import Settings

# With the usual 700, the objects of open calls are walked again and again, though counting frees nearly all of them.
OBJECTS_BETWEEN_COLLECTIONS = 5000


def create_app(settings: Settings | None = None, transport: httpx.AsyncBaseTransport | None = None) -> FastAPI:
    """`settings` default to the environment's. `transport` carries the calls to Sarvam."""
    settings = settings or Settings.load()
    if not logging.getLogger("app").hasHandlers():  # Python's own fallback would print exceptions' text
        logging.config.dictConfig(logging_config(settings.log_level))
    _stop_with_supervisor()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with open_services(settings, transport, serving=True) as app.state.services:
            sys.setswitchinterval(0.001)  # so that a thread which reads a large request soon gives way to the loop
            gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
            gc.freeze()  # what start-up built lives for good, so collections need not walk it
            yield
            await _let_cancelled_calls_end()

    app = FastAPI(
        lifespan=lifespan,
        redirect_slashes=False,
        default_response_class=Response,
        openapi_url=None,  # FastAPI's own page loads its scripts from another host
        responses=ERRORS,
        generate_unique_id_function=operation_id,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would export URLs and errors' text
    )
    app.state.admission = Admission(settings.max_calls, settings.requests_per_minute)
    app.state.body_budget = BodyBudget()
    error_replies = {console.ROOT: console.error_page, "/v1/messages": messages.error_reply}
    inference = [part.router for part in (responses, chat, conversations, messages, retrieval, models, unsupported)]
    app.add_middleware(DirectRoutes, prefix="/v1", routers=inference)
    app.add_middleware(RequestMiddleware, error_replies=error_replies)
    if origins := [origin.strip().rstrip("/") for origin in settings.cors_origins.split(",") if origin.strip()]:
        app.add_middleware(InferenceCors, origins=origins)
    for refusal in (HTTPException, RequestValidationError):
        app.add_exception_handler(refusal, raise_as_api_error)
    for router in inference:
        app.include_router(router, prefix="/v1")
    for part in (audit, report, operations, console):
        app.include_router(part.router)
    return app


async def _let_cancelled_calls_end() -> None:
    """Uvicorn cancels the calls that outlast the drain, and does not wait for them to tell their clients."""
    if cancelled := [task for task in asyncio.all_tasks() if task.cancelling()]:
        await asyncio.wait(cancelled, timeout=FAREWELL_SECONDS)


def _stop_with_supervisor() -> None:
    """Workers that outlived a killed supervisor would keep the port from the next one."""

    def wait_and_stop(supervisor: BaseProcess) -> None:
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)

    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=wait_and_stop, args=[supervisor], daemon=True).start()
