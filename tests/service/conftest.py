import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import forks
import pytest
import sqlalchemy as sa
from replicas import LocalReplica
from samples import FILMS
from services import Service, wait_until

from dayzero.readers.formats.databases import create_postgres_engine


@pytest.fixture
def start(files):
    """Starts services in a directory whose films have a price."""
    if not forks.AVAILABLE:
        pytest.skip("These tests fork their services")
    FILMS.assign(price=range(len(FILMS))).to_csv(files / "films.csv", index=False)
    started = []

    def start(*arguments, **environment):
        started.append(Service(files, *arguments, **environment))
        return started[-1]

    yield start
    for service in started:
        service.stop()
        assert "Traceback" not in service.log


@pytest.fixture
def open_replica(files, monkeypatch):
    """Opens replicas in this process, with a cache of their actual."""
    monkeypatch.setenv("DAYZERO_CACHE", str(files / "cache"))
    replicas = []

    def open_replica(*arguments, **options):
        replicas.append(LocalReplica(*arguments, **options))
        return replicas[-1]

    yield open_replica
    for replica in replicas:
        replica.close()


class Clock:
    """Stands for `time.time`. Each reading is a millisecond later than the one before."""

    now = 1_800_000_000.0005

    def __call__(self):
        self.now += 0.001
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("time.time", clock := Clock())
    return clock


@pytest.fixture
def create_database():
    """Creates an empty PostgreSQL database, and returns its URL."""
    if not (url := os.environ.get("DAYZERO_TEST_POSTGRES")):
        pytest.skip("DAYZERO_TEST_POSTGRES does not name a server")

    def create_database():
        name, engine = f"t{uuid.uuid4().hex}", create_postgres_engine(url)
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(sa.text(f"CREATE DATABASE {name}"))
        engine.dispose()
        return f"{url.rpartition('/')[0]}/{name}"

    return create_database


@pytest.fixture
def postgres(create_database):
    return create_database()


@pytest.fixture
def pgbouncer(postgres):
    """The URL of an empty database behind PgBouncer in transaction mode."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("pgbouncer is not installed")
    url = sa.make_url(postgres)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # PgBouncer refuses to run as root.
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "users.txt").write_text(f'"{url.username}" "{url.password}"\n')
        Path(directory, "pgbouncer.ini").write_text(
            f"[databases]\n* = host={url.host} port={url.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\n"
        )
        if user:
            shutil.chown(directory, user)
        command = [program, "-q", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=directory, user=user) as process:

            def is_listening():
                with socket.socket() as client:
                    return client.connect_ex(("127.0.0.1", port)) == 0

            try:
                wait_until(is_listening, 20)
                yield url.set(port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, files):
    return str(files / "s.db") if request.param == "sqlite" else request.getfixturevalue("postgres")
