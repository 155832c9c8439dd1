"""Runs library code on a client's input in a child process, where it can be stopped and cannot stall the server."""

import asyncio
import contextlib
import os
import pkgutil
import signal
import subprocess
import sys
from collections import defaultdict
lazy import resource  # Windows has none

import msgspec

MAX_PROCESSES = 4
MAX_MEMORY_BYTES = 400 * 2**20
_WAIT_FACTOR = 5  # on a busy machine, a second of CPU time takes several to pass


class WorkRefused(Exception):
    """The function raised a `ValueError`, whose message this carries."""


class OverLimit(Exception):
    """The function ran out of time or memory."""


class _Reply(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw()
    refusal: str | None = None


class Subprocesses:
    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._slots = asyncio.Semaphore(MAX_PROCESSES)
        self._queues: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    def close(self) -> None:
        while self._idle:
            _end(self._idle.pop())

    async def run[T](self, project: str, function: str, *arguments: object, gives: type[T], cpu_seconds: float) -> T:
        """Calls `module:function`. A project has one call at a time in each module, so others find a free process."""
        async with self._queues[project, function.partition(":")[0]], self._slots:
            process = self._take()
            try:
                async with asyncio.timeout(cpu_seconds * _WAIT_FACTOR):
                    reply = await asyncio.to_thread(_ask, process, [function, arguments, cpu_seconds])
            except BaseException as cause:
                process.kill()
                asyncio.get_running_loop().run_in_executor(None, _end, process)
                if isinstance(cause, OSError | msgspec.DecodeError):  # a timeout, or the process died
                    raise OverLimit from None
                raise
            self._idle.append(process)
        if reply.refusal is not None:
            raise WorkRefused(reply.refusal)
        return msgspec.json.decode(reply.result, type=gives)

    def _take(self) -> subprocess.Popen[bytes]:
        while self._idle:
            if (process := self._idle.pop()).poll() is None:
                return process
            _end(process)
        # Its errors could quote the client's text, so they stay out of the log.
        return subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the server, which lets its calls finish
        )


def _ask(process: subprocess.Popen[bytes], question: object) -> _Reply:
    assert process.stdin
    assert process.stdout
    process.stdin.writelines([msgspec.json.encode(question), b"\n"])
    process.stdin.flush()
    return msgspec.json.decode(process.stdout.readline(), type=_Reply)


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), process:
        process.kill()


def _serve() -> None:
    """The child's loop. It ends when the server closes the pipe, or dies."""
    if sys.platform != "win32":
        os.nice(10)
        with contextlib.suppress(ValueError):  # macOS refuses this limit
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    for name, arguments, cpu_seconds in map(msgspec.json.decode, sys.stdin.buffer):
        function = pkgutil.resolve_name(name)
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # its signal kills the process, even inside C code
        try:
            reply = {"result": function(*arguments)}
        except ValueError as error:
            reply = {"refusal": str(error)}
        sys.stdout.buffer.writelines([msgspec.json.encode(reply), b"\n"])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
