"""Run a command with a temporary PostgreSQL server on loopback, as the service's tests need.

python3 scripts/postgres_server.py BIN_DIRECTORY COMMAND...
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

HOST = "127.0.0.1"


def main(bin_directory: Path, command: list[str]) -> int:
    """Start the server from `bin_directory`, run `command` and return its exit status."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    password, user = secrets.token_hex(16), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(password)
        if user:  # PostgreSQL refuses to run as root.
            shutil.chown(directory, user)

        def run_program(program: str, *arguments: str) -> None:
            arguments = (str(bin_directory / program), "-D", "data", *arguments)
            subprocess.run(
                arguments, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL
            )

        run_program(
            "initdb", "-U", "tests", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"
        )
        run_program("pg_ctl", "-l", "log", "-o", f"-h {HOST} -p {port} -k {directory}", "start")
        try:
            url = f"postgresql://tests:{password}@{HOST}:{port}/postgres"
            return subprocess.call(command, env=os.environ | {"DAYZERO_TEST_POSTGRES": url})
        finally:
            run_program("pg_ctl", "-m", "immediate", "stop")


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
