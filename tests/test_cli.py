"""The `smriti` command as a whole."""

import subprocess
import sys

from tests.support.gateway import environment


def test_help_is_whole_and_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "app", "--help"]
    run = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}

    assert "typer" in imported
    assert imported & {"aiohttp", "msgspec", "pydantic_settings", "rich", "sqlalchemy", "uvicorn"} == set()
    assert [line for line in run.stdout.partition("Commands:")[2].splitlines() if line.endswith("...")] == []
