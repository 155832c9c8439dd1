"""How `.env` is read."""

import errno
import os
from unittest import mock

import pytest

from app.errors import SetupError
from app.settings import Settings
from tests.support.gateway import environment


@pytest.fixture
def dot_env(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", environment())
    return tmp_path / ".env"


def test_another_programs_variables_are_left_alone(dot_env):
    dot_env.write_text("DATABASE_URL=postgresql://127.0.0.1/shop\nLOG_LEVEL=DEBUG\nSMRITI_STRICT=1\n")
    settings = Settings.load()

    assert (settings.database_url.partition(":")[0], settings.log_level, settings.strict) == ("sqlite", "warning", True)


def test_an_unreadable_file_gets_one_line(dot_env):
    dot_env.touch()
    denied = PermissionError(errno.EACCES, "Permission denied")  # a file's mode would not stop root

    with mock.patch("builtins.open", side_effect=denied), pytest.raises(SetupError) as refusal:
        Settings.load()

    assert str(refusal.value) == "Cannot read .env: Permission denied."


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("SMRITI_DATABASE_URL=postgresql://u:secret@db/s\r\n".encode("utf-16-le"), "is in UTF-16"),
        (b'$env:SMRITI_DATABASE_URL="postgresql://u:secret@db/s"\n', "cannot be read"),
        (b"set SMRITI_DATABASE_URL=postgresql://u:secret@db/s\n", "cannot be read"),
        (b"SMRITI_DATABASE_URL: postgresql://u:secret@db/s\n", "cannot be read"),
        (b'SMRITI_DATABASE_URL="postgresql://u:secret@db/s\n', "cannot be read"),
    ],
)
def test_a_line_that_cannot_be_read_stops_the_start_and_is_named(dot_env, line, cause):
    dot_env.write_bytes(b"# keys\nexport SARVAM_API_KEY=sk_1\n\n" + line)

    with pytest.raises(SetupError, match=f"^Line 4 of .env {cause}") as refusal:
        Settings.load()

    assert "secret" not in str(refusal.value)
