"""A copy of Smriti in an environment of its own, run as a user would run it."""

import contextlib
import re
import subprocess
import sys

import httpx

from tests.support.gateway import SARVAM_KEY, Gateway, environment
from tests.test_manual import example


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **{"env": clean()} | options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def clean(**settings):
    return environment(PYTHONPATH="", **settings)


class Installed(Gateway):
    def __init__(self, command, folder, database, simulator, **settings):
        super().__init__(folder, database, simulator, PYTHONPATH="", **settings)
        self.command = [*command, "--host", "127.0.0.1", "--port", str(self.port)]  # the last --host counts

    @contextlib.contextmanager
    def serving(self):
        self.launch()
        try:
            yield self.wait_until_ready()
        finally:
            self.stop()
        assert (self.process.returncode, "traceback" in self.log().lower()) == (0, False), self.log()

    def run(self, *command):
        return run(*command, env=self._environment, cwd=self._folder)

    def check_main_job(self):
        program = example("README.md", "python").replace("http://127.0.0.1:8000", self.origin)
        assert "Your name is Asha" in run(sys.executable, "-c", program.replace("YOUR_SARVAM_KEY", SARVAM_KEY))

    def check_console(self):
        page = httpx.get(f"{self.origin}/console", follow_redirects=True)
        assert (page.status_code, page.url.path) == (200, "/console/sign-in")
        files = [httpx.get(self.origin + path) for path in re.findall(r'"(/console/static/[^"]+)"', page.text)]
        assert {file.url.path.rpartition(".")[2] for file in files} == {"css", "js", "svg"}
        assert all(file.status_code == 200 and file.content for file in files)
