"""Composes the gateway, for the server and for the commands. Workers share nothing but the database."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property

lazy import httpx

from app.audit.service import Audit
from app.auth import Authenticator
from app.config import Config
from app.reloading import reloading
from app.settings import Settings
from app.store.store import Store, open_store
from app.upstream.catalog import Catalog
lazy from app.chat.service import Chat
lazy from app.messages.service import Messages
lazy from app.responses.conversations import Conversations
lazy from app.responses.generation import Backend
lazy from app.responses.rebuild import Rebuilder
lazy from app.responses.service import Responses
lazy from app.tools.tool_services import ToolServices
lazy from app.upstream import tracing
lazy from app.upstream.client import Upstream
lazy from app.upstream.limits import Limits


@asynccontextmanager
async def open_services(
    settings: Settings, transport: httpx.AsyncBaseTransport | None = None, *, serving: bool = False
) -> AsyncIterator[Services]:
    """`transport` carries the calls to Sarvam. With `serving`, the background work of a server runs too."""
    async with AsyncExitStack() as resources:
        store = await resources.enter_async_context(open_store(settings.database_url))
        services = Services(settings, store, transport, resources)
        if serving:
            resources.enter_context(tracing.exporting())
            _ = services.authenticator, services.chat  # built now, so that no call waits for an import
            await store.audit.count_days_in(settings.time_zone)
            await resources.enter_async_context(store.maintained(services.days_kept))
            if settings.config:
                await resources.enter_async_context(reloading(settings.config, services.use_catalog, store.keys))
            await resources.enter_async_context(services.responses.jobs.running(settings.drain_seconds))
        yield services


class Services:
    """Each part is imported and built on first use, so that a command starts quickly and needs no Sarvam key."""

    def __init__(
        self, settings: Settings, store: Store, transport: httpx.AsyncBaseTransport | None, resources: AsyncExitStack
    ) -> None:
        self.settings, self.store = settings, store
        self.audit = Audit(store.audit, lambda: self._rebuilder)
        self._transport, self._resources = transport, resources

    def days_kept(self, project: str) -> int | None:
        return self.config.project(project).retention_days or self.settings.retention_days

    def use_catalog(self, catalog: Catalog) -> None:
        """Puts a new config file in force. Calls under way keep the model that they have."""
        self.catalog = self.upstream.catalog = catalog
        self.tools.configure(catalog.config)

    @property
    def config(self) -> Config:
        return self.catalog.config

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.settings.read_config())

    @cached_property
    def authenticator(self) -> Authenticator:
        return Authenticator(self.store.keys, self.settings.require_sarvam_key())

    @cached_property
    def upstream(self) -> Upstream:
        upstream = Upstream(self.settings, self.catalog, self._transport)
        upstream.limits = Limits(lambda: self.config, self.store.quotas)
        self._resources.push_async_callback(upstream.aclose)
        return upstream

    @cached_property
    def tools(self) -> ToolServices:
        tools = ToolServices(self.settings, self.config)
        self._resources.push_async_callback(tools.aclose)
        return tools

    @cached_property
    def chat(self) -> Chat:
        return Chat(self.upstream, self.store, self.tools)

    @cached_property
    def messages(self) -> Messages:
        return Messages(self.chat, self.tools)

    @cached_property
    def responses(self) -> Responses:
        return Responses(Backend(self.upstream, self.store, self.tools, self.settings))

    @property
    def conversations(self) -> Conversations:
        return self.responses.conversations

    @property
    def _rebuilder(self) -> Rebuilder:
        return Rebuilder(self.catalog, self.tools)
