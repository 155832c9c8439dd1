"""Keeps the reading and fitting of a large request off the event loop. A small one stays on it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

is_large_request = ContextVar("is_large_request", default=False)

_thread = ThreadPoolExecutor(1, "large-requests")  # each further thread would make the loop wait longer for the GIL


async def offloaded[*Arguments, T](function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    if not is_large_request.get():
        return function(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_thread, function, *arguments)
