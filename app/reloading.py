"""Reads the config file again when it changes, while calls go on."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from app.config import read_config
from app.errors import SetupError
from app.upstream.catalog import Catalog

POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def reloading(path: Path, use: Callable[[Catalog], None]) -> AsyncIterator[None]:
    watcher = asyncio.create_task(_watch(path, use))
    try:
        yield
    finally:
        watcher.cancel()


async def _watch(path: Path, use: Callable[[Catalog], None]) -> None:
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
            log.warning(" ".join(["The config file was reloaded.", *catalog.warnings]))


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.expanduser().stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
