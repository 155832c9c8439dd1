"""Composes the gateway. Each worker builds its own from the environment; they share only the database."""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from multiprocessing.process import BaseProcess

import httpx
from starlette.routing import Router

from app.api.admission import Admission
from app.api.connection import Connection
from app.api.gateway import Gateway
from app.api.routes import routes
from app.console.page_context import Console
from app.console.routes import console_route
from app.console.sessions import Sessions
from app.services import open_services
from app.settings import Settings

FAREWELL_SECONDS = 3
# With the usual 700, the objects of open calls are walked again and again, though counting frees nearly all of them.
OBJECTS_BETWEEN_COLLECTIONS = 5000


def create_app(settings: Settings | None = None, transport: httpx.AsyncBaseTransport | None = None) -> Router:
    settings = settings or Settings.load()
    _stop_with_supervisor()

    @asynccontextmanager
    async def lifespan(app: Router) -> AsyncIterator[dict[str, Gateway | Console]]:
        async with open_services(settings, transport, serving=True) as services:
            gateway = Gateway(
                admission=Admission(settings.max_calls, settings.requests_per_minute),
                audit=services.audit,
                authenticator=services.authenticator,
                catalog=services.catalog,
                chat=services.chat,
                conversations=services.responses.conversations,
                responses=services.responses,
                store=services.store,
                strict=settings.strict,
            )
            gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
            gc.freeze()  # what start-up built lives for good, so collections need not walk it
            yield {"gateway": gateway, "console": Console(services.audit, services.catalog, Sessions(services))}
            # Uvicorn cancels the calls that outlast the drain, and does not wait for them to tell their clients.
            if cut_short := [task for task in asyncio.all_tasks() if task.cancelling()]:
                await asyncio.wait(cut_short, timeout=FAREWELL_SECONDS)
                Connection.break_all()  # a client that has stopped reading would hold the process for good

    return Router([console_route(), *routes()], lifespan=lifespan)


def _stop_with_supervisor() -> None:
    """Workers that outlived a killed supervisor would keep the port from the next one."""

    def wait_and_stop(supervisor: BaseProcess) -> None:
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)

    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=wait_and_stop, args=[supervisor], daemon=True).start()
