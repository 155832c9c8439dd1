"""Reads the config file again when it changes, while calls go on."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from app.config import Config, read_config
from app.errors import SetupError, StoreError
from app.store.keys import Keys
from app.upstream.catalog import Catalog

POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def reloading(path: Path, use: Callable[[Catalog], None], keys: Keys) -> AsyncIterator[None]:
    watcher = asyncio.create_task(_watch(path, use, keys))
    try:
        yield
    finally:
        watcher.cancel()


async def keyless_projects(config: Config, keys: Keys) -> list[str]:
    """A warning for each. Under a misspelt name, a budget would cap nothing."""
    try:
        known = {"default", *(key.project for key in await keys.entries())}
    except StoreError:
        return []
    return [f"SMRITI_CONFIG: no key has the project {name!r} yet." for name in config.projects if name not in known]


async def _watch(path: Path, use: Callable[[Catalog], None], keys: Keys) -> None:
    """A change must last for two looks. An editor empties a file before it writes, and an empty config is valid."""
    in_use = seen = _version(path)
    while True:
        await asyncio.sleep(POLL_SECONDS)
        before, seen = seen, _version(path)
        if seen != before or seen == in_use:
            continue
        try:
            catalog = await asyncio.to_thread(lambda: Catalog(read_config(path)))
        except SetupError as error:
            in_use = seen
            log.error("The changed config file was refused, and the old one stays in use. %s", error)
            continue
        if _version(path) == seen:
            in_use = seen
            use(catalog)
            warnings = catalog.warnings + await keyless_projects(catalog.config, keys)
            log.warning(" ".join(["The config file was reloaded.", *warnings]))


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.expanduser().stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
