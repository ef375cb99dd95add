"""Run a command with SeaweedFS serving S3 on loopback, as the tests of a shared root need.

python3 scripts/s3_server.py WEED COMMAND...
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

HOST = "127.0.0.1"
PORT_OPTIONS = [
    f"{component}.port{suffix}"
    for component in ("master", "volume", "filer", "s3")
    for suffix in ("", ".grpc")
]


def find_free_ports() -> dict[str, int]:
    """Return a distinct free port for each of `PORT_OPTIONS`."""
    with ExitStack() as stack:
        return {
            option: stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
            for option in PORT_OPTIONS
        }


def main(weed: str, command: list[str]) -> int:
    """Start the server from the executable `weed`, run `command` and return its exit status."""
    ports, key, secret = find_free_ports(), "tests", secrets.token_hex(16)
    identity = {
        "name": key,
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": ["Admin", "Read", "List", "Write"],
    }
    with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("w") as log:
        Path(directory, "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {"dir": directory, "ip": HOST, "ip.bind": HOST, "volume.max": 100}
        options |= {"s3.config": f"{directory}/s3.json", "s3.port.iceberg": 0}
        options |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64}
        arguments = [
            weed,
            "server",
            "-s3",
            *(f"-{name}={value}" for name, value in options.items()),
        ]
        server = subprocess.Popen(arguments, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while not is_listening(ports["s3.port"]):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"SeaweedFS did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.2)
            credentials = {
                "key": key,
                "secret": secret,
                "endpoint_url": f"http://{HOST}:{ports['s3.port']}",
            }
            return subprocess.call(
                command, env=os.environ | {"DAYZERO_TEST_S3": json.dumps(credentials)}
            )
        finally:
            server.kill()
            server.wait()


def is_listening(port: int) -> bool:
    """Return whether `port` accepts a connection on loopback."""
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
