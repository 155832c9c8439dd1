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

from starlette.routing import Router

from app.api.admission import Admission
from app.api.auth import Authenticator
from app.api.connection import Connection
from app.api.gateway import Gateway
from app.api.routes import routes
from app.audit.service import Audit
from app.chat.service import Chat
from app.console.routes import console_route
from app.console.sessions import Sessions
from app.console.visit import Console
from app.responses.background import Jobs
from app.responses.conversations import Conversations
from app.responses.generation import Backend
from app.responses.rebuild import Rebuilder
from app.responses.service import Responses
from app.sarvam.catalog import Catalog
from app.sarvam.client import Sarvam
from app.settings import Settings
from app.store.store import open_store
from app.tools.toolkit import open_toolkit

FAREWELL_SECONDS = 3
# With the usual 700, the objects of open calls are walked again and again, though counting frees nearly all of them.
OBJECTS_BETWEEN_COLLECTIONS = 5000


def create_app() -> Router:
    settings = Settings.load()
    config = settings.read_config()
    catalog = Catalog(config)
    _stop_with_supervisor()

    def days_kept(project: str) -> int | None:
        return config.project(project).retention_days or settings.retention_days

    @asynccontextmanager
    async def lifespan(app: Router) -> AsyncIterator[dict[str, Gateway | Console]]:
        async with (
            open_store(settings.database_url, days_kept) as store,
            Sarvam(settings, catalog) as sarvam,
            open_toolkit(settings, config) as toolkit,
            (jobs := Jobs(store, settings.max_calls)).running(settings.drain_seconds),
        ):
            conversations = Conversations(store, toolkit)
            gateway = Gateway(
                admission=Admission(settings.max_calls, settings.requests_per_minute),
                audit=Audit(store, Rebuilder(catalog, toolkit), settings.require_sarvam_key()),
                authenticator=Authenticator(store.keys, settings.require_sarvam_key()),
                catalog=catalog,
                chat=Chat(catalog, sarvam, store, toolkit, config),
                conversations=conversations,
                responses=Responses(Backend(catalog, sarvam, store, toolkit, settings), conversations, jobs),
                store=store,
                strict=settings.strict,
            )
            sessions = Sessions(gateway.audit, store.keys, settings.require_sarvam_key())
            gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
            gc.freeze()  # what start-up built lives for good, so collections need not walk it
            yield {"gateway": gateway, "console": Console(gateway.audit, catalog, sessions)}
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
