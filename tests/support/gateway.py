"""The real gateway, as its own process on a loopback port."""

import contextlib
import os
import signal
import subprocess
import sys
import uuid

import httpx
import openai

from app.store.keys import digest_of, new_key
from tests.support.forking import ForkedProcess, run_smriti
from tests.support.waiting import eventually, free_port

SARVAM_KEY = "sk_sarvam_0123456789abcdef"
SMRITI = [sys.executable, "-m", "app"]


def environment(**settings):
    """This machine's environment without anything that would steer the gateway elsewhere."""
    steering = ("SARVAM_", "SMRITI_", "PG", "HTTP_PROXY", "HTTPS_PROXY", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(steering)}
    return inherited | {name: str(value) for name, value in settings.items()}


class Gateway:
    def __init__(self, folder, database, simulator, arguments=(), **settings):
        self.database = database
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.base_url = f"{self.origin}/inference/v1"
        self._folder = folder
        self._log = folder / f"gateway-{self.port}.log"
        self._arguments = ["serve", "--port", str(self.port), *arguments]
        # Workers, the demo and variables that Python or a library reads on import need an interpreter of their own.
        is_plain = not arguments and all(name.startswith(("SMRITI_", "SARVAM_")) for name in settings)
        self.command = None if is_plain else [*SMRITI, *self._arguments]
        defaults = {"SARVAM_API_KEY": SARVAM_KEY, "SARVAM_BASE_URL": simulator.base_url}
        self._environment = environment(**defaults | {"SMRITI_DATABASE_URL": database.url} | settings)

    def launch(self):
        place = {"env": self._environment, "cwd": self._folder}
        with self._log.open("a") as log:
            if self.command:
                self.process = subprocess.Popen(self.command, stdout=log, stderr=log, start_new_session=True, **place)
            else:
                self.process = ForkedProcess(self._arguments, stdout=self._log, stderr=self._log, **place)
        return self

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log()
            with contextlib.suppress(httpx.TransportError):
                return probe.get(f"{self.origin}/readyz").status_code == 200

        with httpx.Client(verify=False) as probe:
            eventually(is_ready, seconds=40)
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def discard(self):
        """Ends it the quickest way that leaves nothing behind. Workers and the demo have folders to remove."""
        if self.command:
            self.stop()
        else:
            self.process.kill()
            self.process.wait(30)

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)  # the group is this process and its workers
        self.process.wait(30)

    def log(self):
        return self._log.read_text()

    def smriti(self, *arguments, stdin=""):
        """Run another command on the same settings."""
        return run_smriti(arguments, self._environment, self._folder, stdin)

    def new_key(self, project=None, role="api"):
        """A key to a project of its own, so that tests can share a gateway. Quicker than the command."""
        key = new_key()
        self.database.sql(
            "INSERT INTO keys (id, project, role, digest, hint, created_at) "
            "VALUES (:id, :project, :role, :digest, '', 0)",
            id=uuid.uuid4().hex,
            project=project or uuid.uuid4().hex,
            role=role,
            digest=digest_of(key),
        )
        return key

    def client(self, key=SARVAM_KEY, kind=openai.OpenAI, **options):
        """The real SDK, made to check every response and event against its own types."""
        defaults = {"max_retries": 0, "timeout": 30, "_strict_response_validation": True}
        # Without this each client spends longer loading certificates than most tests take.
        transport = openai.DefaultHttpxClient if kind is openai.OpenAI else openai.DefaultAsyncHttpxClient
        defaults["http_client"] = transport(verify=False)
        return kind(base_url=self.base_url, api_key=key, **defaults | options)

    def http(self, key=SARVAM_KEY):
        return httpx.Client(
            base_url=self.base_url, headers={"authorization": f"Bearer {key}"}, timeout=30, verify=False
        )
