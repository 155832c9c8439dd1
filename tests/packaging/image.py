"""The Dockerfile and the compose file, as far as they can be tried without a Docker engine."""

import json
import os
import re
import shlex
import shutil

from tests.packaging.installed import Installed, clean, run
from tests.packaging.installs import PYTHONS
from tests.test_manual import ROOT, page

COMPOSE = shlex.split(os.environ.get("COMPOSE", "docker compose"))


def test_the_compose_file_is_valid_and_publishes_only_the_gateway_on_loopback(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    password = "p@ss/$word #${x}"
    filled = re.sub(r"(?m)^POSTGRES_PASSWORD='?", lambda start: start[0] + password, page(".env.example"))
    (tmp_path / ".env").write_text(filled.replace("SARVAM_API_KEY=", "SARVAM_API_KEY=key"))
    services = json.loads(run(*COMPOSE, "config", "--format", "json", cwd=tmp_path, env=clean()))["services"]

    assert [(name, port["host_ip"]) for name in services for port in services[name].get("ports", [])] == [
        ("gateway", "127.0.0.1")
    ]
    assert services["gateway"]["environment"]["PGPASSWORD"] == services["database"]["environment"]["POSTGRES_PASSWORD"]
    assert services["gateway"]["environment"]["PGPASSWORD"] == password.replace("$", "$$")  # as `config` prints a $
    assert int(services["database"]["shm_size"]) > 64 * 2**20


def test_the_steps_and_commands_of_the_image_work_on_postgresql(new_database, sarvam, tmp_path):
    build, final = page("Dockerfile").replace("/opt/smriti", str(tmp_path / "venv")).split("\nFROM ")
    source = tmp_path / "src"
    source.mkdir()
    for line in re.findall(r"^COPY (.*)", build, re.MULTILINE):
        *names, target = line.split()
        assert {f"!{name}" for name in names} <= set(page(".dockerignore").split())
        run("cp", "-R", *(ROOT / name for name in names), target, cwd=source)
    [install] = re.findall(r"^RUN python (.*)", build, re.MULTILINE)
    run("sh", "-c", f"{shlex.quote(PYTHONS[-1])} {install}", cwd=source)
    shutil.rmtree(source)  # the final stage has only the environment

    health_check, command = map(json.loads, re.findall(r"CMD (\[.*)", final))
    path = os.pathsep.join([str(tmp_path / "venv/bin"), os.environ["PATH"]])
    gateway = Installed(command, tmp_path, new_database("postgresql"), sarvam, PATH=path)
    with gateway.serving():
        gateway.run(*(word.replace("8000", str(gateway.port)) for word in health_check))
        gateway.run("smriti", "keys", "create", "--project", "shop")
        gateway.check_main_job()
        gateway.check_console()
