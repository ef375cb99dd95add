"""The service under load from wrk on loopback, beside Cornac's server, on MovieLens 1M.

    python benchmarks/service.py DATA PEER_PYTHON [PART]... [-- OPTIONS OF dayzero serve]

The parts are lists, latency, cornac, events, refit and memory. wrk shares the machine's cores.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

DURATION_SECONDS, USER_COUNT, BATCH_SIZE = int(os.environ.get("SECONDS_EACH", 10)), 6040, 1000
HALF_TARGET_RATE, CLIENT_COUNT = (
    500,
    25,
)  # lists a second, from clients that each wait a random time
PARTS = ["lists", "latency", "cornac", "events", "refit", "memory"]
_JSON = 'wrk.headers["Content-Type"] = "application/json"\n'
LIST_REQUESTS = f"""{_JSON}request = function()
    return wrk.format("POST", "/recommend", nil,
        '{{"user_id":' .. math.random({USER_COUNT}) .. '}}')
end
"""
# No request repeats, since each excludes an id that names no item.
UNCACHED_REQUESTS = LIST_REQUESTS.replace(
    " .. '}')", """ .. ',"exclude":["x' .. math.random(1e9) .. '"]}')"""
)
CART_REQUESTS = f"""{_JSON}request = function()
    local cart = {{math.random(90), 1000 + math.random(40), 2000 + math.random(190)}}
    return wrk.format("POST", "/recommend", nil, '{{"items":[' .. table.concat(cart, ",") .. ']}}')
end
"""
MEAN_DELAY_MS = 950 * CLIENT_COUNT / HALF_TARGET_RATE
RANDOM_DELAY = f"delay = function() return -math.log(1 - math.random()) * {MEAN_DELAY_MS} end"
EVENT_REQUESTS = f"""{_JSON}request = function()
    local rows = {{}}
    for n = 1, {BATCH_SIZE} do
        rows[n] = string.format(
            '{{"user_id":%d,"item_id":%d,"event":"view","event_id":"%d-%d"}}',
            math.random({USER_COUNT}), math.random(90), math.random(1e9), math.random(1e9))
    end
    return wrk.format("POST", "/events", nil, "[" .. table.concat(rows, ",") .. "]")
end
"""
CORNAC_REQUESTS = f"""request = function()
    return wrk.format("GET", "/recommend?k=10&remove_seen=true&uid=" .. math.random({USER_COUNT}))
end
"""
CORNAC_FIT = """
import sys, zipfile, cornac
lines = zipfile.ZipFile(sys.argv[1]).read("ml-1m/ratings.dat").decode().splitlines()
rows = [(u, i, float(r)) for u, i, r, _ in (line.split("::") for line in lines)]
data = cornac.data.Dataset.from_uir(rows)
cornac.models.BPR(k=64, max_iter=2, seed=0).fit(data).save("saved", save_trainset=True)
"""
_REPORT = """
done = function(summary, latency)
    local e = summary.errors
    io.write(string.format("RESULT %d %f %f %f %f %d\\n", summary.requests, summary.duration / 1e6,
        latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def run_load(
    url: str, script: str, connections: int, until: threading.Thread | None = None
) -> tuple:
    """Return the request count, the rate, and the median, p99 and maximum latency in ms.

    Args:
        url: The server's address.
        script: wrk's Lua script.
        connections: The number of open connections.
        until: A thread whose end stops the load. By default it lasts `DURATION_SECONDS`.
    """
    Path("load.lua").write_text(script + _REPORT)
    arguments = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{3600 if until else DURATION_SECONDS}",
        "-s",
        "load.lua",
    ]
    with subprocess.Popen([*arguments, "--timeout", "30", url], stdout=subprocess.PIPE) as wrk:
        if until:
            until.join()
            wrk.send_signal(signal.SIGINT)
        output = wrk.communicate()[0].decode()
    count, seconds, *times, failed = map(float, re.search("RESULT (.*)", output)[1].split())
    if failed:
        sys.exit(f"{failed:.0f} requests failed.")
    return int(count), count / seconds, *times


def print_row(name: str, result: tuple, rows_per_request: int = 1) -> None:
    """Print a row of the table.

    Args:
        name: The row's label.
        result: From `run_load`.
        rows_per_request: Multiplies the request rate, for batches.
    """
    _, rate, median, p99, maximum = result
    print(
        f"| {name} | {rate * rows_per_request:,.0f} | {median:.1f} | {p99:.1f} | {maximum:.0f} |",
        flush=True,
    )


@contextmanager
def run_server(arguments: list, path: str, **environment: str) -> Iterator[tuple[str, int]]:
    """Start a server, and yield its URL and process id when it responds.

    Args:
        arguments: The command. PORT in it is replaced by a free port.
        path: The URL path to poll.
        environment: Extra environment variables.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = [str(argument).replace("PORT", str(port)) for argument in arguments]
    with Path("log").open("w") as log:
        server = subprocess.Popen(arguments, stdout=log, stderr=log, env=os.environ | environment)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(url + path):
                break
            time.sleep(0.2)
        else:
            sys.exit(Path("log").read_text())
        yield url, server.pid
    finally:
        server.terminate()
        server.wait()


def measure_dayzero(archive: Path, parts: list[str], options: list[str]) -> None:
    """Start `dayzero serve` and load it.

    Args:
        archive: MovieLens 1M.
        parts: The entries of `PARTS` to measure.
        options: Extra options of the command.
    """
    arguments = [sys.executable, "-m", "dayzero", "serve", "--port", "PORT", "--no-refit"]
    arguments += (
        options if "--load" in options else ["--catalogue", archive, "--ratings", archive, *options]
    )
    with run_server(arguments, "/health") as (url, pid):

        def request_refit() -> None:
            started = time.monotonic()
            with urllib.request.urlopen(f"{url}/refit", b"") as response:
                print(
                    f"| The refit took {time.monotonic() - started:.0f} s: {json.load(response)} |"
                )

        if "lists" in parts:
            print_row("Lists for random users, 64 connections", run_load(url, LIST_REQUESTS, 64))
            print_row("The same, with no cached response", run_load(url, UNCACHED_REQUESTS, 64))
            print_row("Lists for new carts of three items", run_load(url, CART_REQUESTS, 64))
        if "latency" in parts:
            print_row(
                "Lists at half the goal", run_load(url, LIST_REQUESTS + RANDOM_DELAY, CLIENT_COUNT)
            )
            print_row(
                "The same, with no cached response",
                run_load(url, UNCACHED_REQUESTS + RANDOM_DELAY, CLIENT_COUNT),
            )
        if "memory" in parts:
            request_count, sizes = 0, []
            while request_count < 1_000_000:
                request_count += (
                    run_load(url, LIST_REQUESTS, 64)[0] + run_load(url, UNCACHED_REQUESTS, 64)[0]
                )
                sizes.append(psutil.Process(pid).memory_info().rss / 1e6)
            growth = f"{sizes[0]:.0f} MB, and then {sizes[-1]:.0f} MB"
            print(f"| Memory over {request_count:,} lists: {growth} |")
        if "refit" in parts:
            (thread := threading.Thread(target=request_refit)).start()
            print_row(
                "Lists at half the goal, during a refit",
                run_load(url, LIST_REQUESTS + RANDOM_DELAY, CLIENT_COUNT, thread),
            )
        if "events" in parts:
            print_row(
                f"Events in batches of {BATCH_SIZE:,}", run_load(url, EVENT_REQUESTS, 2), BATCH_SIZE
            )
            print_row(
                "Lists from histories in the store, none cached",
                run_load(url, UNCACHED_REQUESTS, 64),
            )


def measure_cornac(archive: Path, python: Path) -> None:
    """Fit Cornac's BPR on `archive` with the interpreter `python`, and load its server."""
    subprocess.run([python, "-c", CORNAC_FIT, archive], check=True, capture_output=True)
    model = {"MODEL_PATH": str(Path("saved/BPR").resolve()), "MODEL_CLASS": "cornac.models.BPR"}
    for workers in (os.cpu_count(), 2 * os.cpu_count()):
        arguments = [
            python,
            "-m",
            "gunicorn",
            "-b",
            "127.0.0.1:PORT",
            "-w",
            workers,
            "cornac.serving.app:app",
        ]
        with run_server(arguments, "/recommend?uid=1", **model, OMP_NUM_THREADS="1") as (url, _):
            time.sleep(5)  # for the other workers to load the model
            print_row(
                f"Cornac's BPR, {workers} gunicorn workers", run_load(url, CORNAC_REQUESTS, 64)
            )


if __name__ == "__main__":
    positional, options = sys.argv[1:], []
    if "--" in positional:
        positional, options = (
            positional[: positional.index("--")],
            positional[positional.index("--") + 1 :],
        )
    archive = Path(positional[0], "ml-1m.zip").resolve()
    peer_python = Path(positional[1]).absolute()
    parts = positional[2:] or PARTS
    print("| Load | A second | Median ms | 99th percentile | Longest |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        if set(parts) - {"cornac"}:
            measure_dayzero(archive, parts, options)
        if "cornac" in parts:
            measure_cornac(archive, peer_python)
