"""Starts and stops the two servers that the benchmark owns: the mock upstream and Smriti."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from msgspec.structs import replace

from bench.gateway import DIRECT, SMRITI, Gateway

PROJECT_ROOT = Path(__file__).parent.parent
START_SECONDS = 30
STOP_SECONDS = 10


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def direct(port: int, base: str = "v2") -> Gateway:
    return Gateway(DIRECT, f"http://127.0.0.1:{port}/{base}", pid=None)


@contextmanager
def lasting_database(database_url: str | None) -> Iterator[str]:
    """A database for several processes: the one given, or a temporary SQLite file."""
    with TemporaryDirectory(prefix="smriti-bench-") as folder:
        yield database_url or f"sqlite:///{folder}/smriti.db"


@contextmanager
def mock_upstream(port: int) -> Iterator[None]:
    with _server(["bench", "upstream"], port, ready_path="/v2/models", cwd=PROJECT_ROOT, settings={}):
        yield


@contextmanager
def smriti(upstream: Gateway, database_url: str | None, config: str = "") -> Iterator[Gateway]:
    port = free_port()
    with TemporaryDirectory(prefix="smriti-bench-") as folder:
        Path(folder, "smriti.toml").write_text(config)
        settings = {
            "SMRITI_CONFIG": "smriti.toml",
            "SARVAM_API_KEY": upstream.key,
            "SARVAM_BASE_URL": upstream.url,
            "SMRITI_DATABASE_URL": database_url or f"sqlite:///{folder}/smriti.db",
            "SMRITI_ALLOWED_HOSTS": "127.0.0.1",  # for the mock's MCP server
        }
        with _server(["app", "serve"], port, ready_path="/readyz", cwd=Path(folder), settings=settings) as pid:
            data = None if database_url else folder
            yield replace(upstream, name=SMRITI, url=f"http://127.0.0.1:{port}/v1", pid=pid, data=data)


@contextmanager
def replicas(count: int, upstream: Gateway, database_url: str, config: str) -> Iterator[list[Gateway]]:
    with ExitStack() as servers:
        yield [servers.enter_context(smriti(upstream, database_url, config)) for _ in range(count)]


def command(*arguments: str, **settings: str) -> str:
    """Runs a `smriti` command, and gives what it printed."""
    with TemporaryDirectory(prefix="smriti-bench-") as folder:
        program = [sys.executable, "-m", "app", *arguments]
        return subprocess.check_output(
            program, cwd=folder, env=_environment(settings), stderr=subprocess.DEVNULL, text=True, timeout=START_SECONDS
        )


def _environment(settings: dict[str, str]) -> dict[str, str]:
    """The caller's own settings are left out, so that the figures are those of the defaults."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SMRITI_", "SARVAM_"))}
    return inherited | settings | {"PYTHONPATH": str(PROJECT_ROOT)}


@contextmanager
def _server(program: list[str], port: int, ready_path: str, cwd: Path, settings: dict[str, str]) -> Iterator[int]:
    if _is_ready(port, ready_path):
        raise SystemExit(f"Port {port} is already in use. If that is the mock, pass --upstream-running.")
    with TemporaryFile("w+") as log:
        arguments = [sys.executable, "-m", *program, "--port", str(port)]
        process = subprocess.Popen(arguments, cwd=cwd, env=_environment(settings), stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(port, ready_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"`python -m {' '.join(program)}` did not become ready:\n{log.read()}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()
            process.wait()


def _is_ready(port: int, path: str) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=1)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False
