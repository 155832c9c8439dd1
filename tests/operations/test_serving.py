"""Starting up, and the routes around the API."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.gateway import SMRITI, environment
from tests.support.talk import say
from tests.support.waiting import free_port


@pytest.mark.parametrize("prefix", ["/v1", "/inference/v1", "/inference/v1/v1"])
def test_every_prefix_serves_the_api(gateway, http, prefix):
    assert http.get(f"{gateway.origin}{prefix}/models").status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/nothing", 404), ("PUT", "/responses", 405), ("POST", "/images/generations", 400)],
)
def test_other_routes_get_the_usual_error_body(http, method, path, status):
    reply = http.request(method, path)

    assert (reply.status_code, set(reply.json())) == (status, {"error", "detail", "request_id"})


@pytest.mark.parametrize("own_key", ["", "sk_real"])
def test_the_demo_needs_no_key_says_what_it_is_and_leaves_nothing(own_gateway, sarvam, own_key):
    gateway = own_gateway("--demo", SARVAM_API_KEY=own_key)
    client = gateway.client("demo")
    answer = say(client, "What's my name?", say(client, "My name is Asha")).output_text
    throwaway = Path(re.search("Database: (.*)", gateway.log())[1])

    assert answer == "[simulated] Your name is Asha."
    assert "replies are simulated" in gateway.log()
    assert (sarvam.calls, gateway.database.files(), throwaway.exists()) == ([], [], True)
    gateway.stop()
    assert not throwaway.parent.exists()


def test_a_misspelt_setting_is_pointed_out(own_gateway):
    gateway = own_gateway(SMRITI_RETENTON_DAYS=30, SMRITI_PUBLISH="127.0.0.1:1", SMRITI_LOG_LEVEL="INFO")

    assert re.findall(".*not a setting.*", gateway.log()) == [
        "SMRITI_RETENTON_DAYS is not a setting, and is ignored. Did you mean SMRITI_RETENTION_DAYS?"
    ]


def test_dot_env_is_read_as_windows_saves_it_and_the_database_needs_no_setup(tmp_path):
    (tmp_path / ".env").write_text("SMRITI_DATABASE_URL = 'sqlite:///new/folder/my.db'\r\n", "utf-8-sig")
    subprocess.run([*SMRITI, "migrate"], cwd=tmp_path, env=environment(), check=True)

    assert (tmp_path / "new/folder/my.db").stat().st_size > 0


@pytest.mark.parametrize(
    ("settings", "config", "complaint"),
    [
        ({"SARVAM_API_KEY": ""}, None, "SARVAM_API_KEY is not set"),
        ({"SARVAM_BASE_URL": "sarvam"}, None, "SARVAM_BASE_URL"),
        ({"SARVAM_BASE_URL": "http://u:hunter2@127.0.0.1:{port}/v2"}, None, "cannot hold a user name"),
        ({"SMRITI_DATABASE_URL": "postgresql://u:p@hunter2@127.0.0.1:{port}/d"}, None, "%40"),
        ({"SMRITI_DATABASE_URL": "postgresql://127.0.0.1:99999/d"}, None, "port"),
        ({"SMRITI_DATABASE_URL": "postgresql://127.0.0.1:{port}/d?sslrootcert=ca.pem"}, None, "ca.pem"),
        ({"SMRITI_DATABASE_URL": "sqlite:///~no-such-user/smriti.db"}, None, "no such user"),
        ({"SMRITI_STRICT": "perhaps"}, None, "SMRITI_STRICT"),
        ({"SMRITI_DATABASE_URL": "mysql://u:hunter2@localhost/d"}, None, "SMRITI_DATABASE_URL must be"),
        ({"SMRITI_DATABASE_URL": "postgresql://u:hunter2@127.0.0.1:{port}/d"}, None, "Cannot open the database"),
        ({"SMRITI_DATABASE_URL": "sqlite:///smriti.toml"}, b"#" * 200, "not a database"),
        ({"SMRITI_CONFIG": "missing.toml"}, None, "missing.toml"),
        ({}, b"[aliases\n", "line 1"),
        ({}, b"[alias]", "unknown field `alias`"),
        ({}, b"[models.glm5.3]\ncontext = 9", "needs quotes"),
        ({}, b'[models."glm-5p3"]', 'Write [models."glm5.3"]'),
        ({}, b'[models.gemma4]\nchat.lacks = ["logprob"]', "logprob"),
        ({}, "[aliases]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_setting_stops_start_up_with_one_line(tmp_path, sarvam, settings, config, complaint):
    (tmp_path / "smriti.toml").write_bytes(config or b"")
    base = {
        "SARVAM_API_KEY": "key",
        "SARVAM_BASE_URL": sarvam.base_url,
        "SMRITI_DATABASE_URL": "sqlite:///smriti.db",
        "SMRITI_CONFIG": "smriti.toml",
    }
    variables = environment(**base | {name: value.format(port=free_port()) for name, value in settings.items()})
    command = [*SMRITI, "serve", "--port", str(free_port())]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=30)

    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert complaint in result.stderr
    assert "hunter2" not in result.stderr
