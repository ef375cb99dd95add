"""The Dockerfile and compose.yaml, as far as they can run with no container engine."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import sqlalchemy as sa
from projects import REPOSITORY

DOCKERFILE = (REPOSITORY / "Dockerfile").read_text()
VARIABLES = {
    "DAYZERO_API_KEY": "a-key",
    "FILES_DIRECTORY": str(REPOSITORY / "examples"),
    "POSTGRES_PASSWORD": "p@ss/word",
}


def resolve_compose_file(variables):
    if not (program := shutil.which("docker-compose")):
        pytest.skip("docker-compose is not on the PATH")
    command = [program, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=REPOSITORY, env=variables, capture_output=True, text=True)


def parse_instruction(prefix):
    return json.loads(re.search(rf"^{prefix} .*?(\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


@pytest.mark.parametrize("name", VARIABLES)
def test_compose_has_no_default_for_a_secret_or_the_files(name):
    result = resolve_compose_file({key: VARIABLES[key] for key in VARIABLES.keys() - {name}})
    assert result.returncode and name in result.stderr


def test_the_build_context_has_exactly_the_copied_paths():
    lines = (REPOSITORY / ".dockerignore").read_text().splitlines()
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)).split()
    assert "*" in lines
    assert {line[1:] for line in lines if line.startswith("!")} == set(copied)


def test_the_image_has_the_project_version_of_python():
    version = (REPOSITORY / ".python-version").read_text().strip()
    assert set(re.findall(r"^FROM python:([\d.]+)", DOCKERFILE, re.MULTILINE)) == {version}


@pytest.mark.real_model
def test_the_installed_files_serve_and_back_up_with_the_compose_command(postgres, tmp_path):
    if not os.environ.get("DAYZERO_TEST_IMAGE"):
        pytest.skip("DAYZERO_TEST_IMAGE does not name the output of scripts/build_image_files.py")
    bin_directory = Path(os.environ["DAYZERO_TEST_IMAGE"], ".venv/bin")
    assert not (bin_directory / "kedro").exists()
    url = sa.make_url(postgres)
    config = json.loads(
        resolve_compose_file(VARIABLES | {"POSTGRES_PASSWORD": url.password}).stdout
    )
    service = config["services"]["dayzero"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    # What an engine would do: mount the files, and connect the ports and the database.
    mount = service["volumes"][0]
    replacements = {mount["target"]: mount["source"], "0.0.0.0": "127.0.0.1", "8000": port}

    def localise(arguments):
        return [re.sub("|".join(replacements), lambda m: replacements[m[0]], x) for x in arguments]

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= service["environment"] | {
        "DAYZERO_STORE": postgres.replace(f":{url.password}", ""),
        "PATH": str(bin_directory),
    }
    options = {"cwd": tmp_path, "env": environment, "stderr": subprocess.PIPE, "text": True}
    entrypoint = parse_instruction("ENTRYPOINT")
    health_check = localise(parse_instruction("HEALTHCHECK"))

    def post(path, body, key="a-key"):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        request = Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode(), headers)
        with urlopen(request) as response:
            return json.load(response)

    assert subprocess.run(health_check, **options).returncode == 1
    command = [*entrypoint, *localise(service["command"]), f"--port={port}"]
    with subprocess.Popen(command, **options) as process:
        try:
            log = ""
            while "Listening on" not in (line := process.stderr.readline()):
                assert line, log
                log += line
            assert subprocess.run(health_check, **options).returncode == 0
            post("/events", [{"user_id": "ann", "item_id": "T05", "event": "purchase"}])
            item_ids = [x["item_id"] for x in post("/recommend", {"user_id": "ann"})["items"]]
            assert len(set(item_ids) - {"T05"}) == 10
            assert any(item_id.startswith("T") for item_id in item_ids[:3])
            with pytest.raises(HTTPError, match="401"):
                post("/recommend", {}, key="another")
            with urlopen(f"http://127.0.0.1:{port}/dashboard") as page:
                assert page.headers.get_content_type() == "text/html"
            backup = subprocess.run([*entrypoint, "backup", "-o", "backup.sqlite"], **options)
            assert backup.returncode == 0, backup.stderr
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0
    engine = sa.create_engine(f"sqlite:///{tmp_path / 'backup.sqlite'}", poolclass=sa.NullPool)
    with engine.connect() as connection:
        assert connection.scalars(sa.text("SELECT user_id FROM event_log")).all() == ["ann"]
