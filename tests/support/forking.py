"""Runs `smriti` as a real process without the second that importing it takes, by forking one that has imported it."""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import app
from app.cli import main

_MODULES = [module.name for module in pkgutil.walk_packages(app.__path__, "app.")]
_forks = multiprocessing.get_context("forkserver")
# Each fork imports the main module, which is pytest. The MCP SDK is slow to import, and few forks use it.
_forks.set_forkserver_preload(["pytest", *(name for name in _MODULES if "mcp" not in name and "__main__" not in name)])


class ForkedProcess:
    """Has the part of `subprocess.Popen`'s interface that tests use. The three streams are paths of files."""

    def __init__(self, arguments, env, cwd, stdout, stderr, stdin=os.devnull):
        self._arguments = [str(argument) for argument in arguments]
        self._process = _forks.Process(
            target=_become_smriti, args=(self._arguments, env, cwd, stdin, stdout, stderr), daemon=True
        )
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._arguments, timeout)
        return self.poll()


def run_smriti(arguments, env, cwd, stdin=""):
    """One command, to its end. The result is that of `subprocess.run` with captured text."""
    with tempfile.TemporaryDirectory() as folder:
        given, out, err = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        given.write_text(stdin)
        process = ForkedProcess(arguments, env, cwd, out, err, given)
        try:
            return subprocess.CompletedProcess(arguments, process.wait(60), out.read_text(), err.read_text())
        finally:
            process.kill()


def _become_smriti(arguments, env, cwd, stdin, stdout, stderr):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(stdin, os.O_RDONLY), sys.stdin.fileno())
    for descriptor, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.argv = ["smriti", *arguments]
    main()
