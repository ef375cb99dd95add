"""Every command and pipeline on a tiny input, a usual one and ten times that, all generated.

    python benchmarks/width.py [SIZE]...

Each cell is the seconds taken and, in brackets, the longest gap in its output. The model is
distilgpt2, since only the growth is of interest.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scale import generate_dataset

from dayzero.pipeline_registry import register_pipelines

# Users, items, ratings and comments.
SIZES = {
    "tiny": (30, 40, 400, 100),
    "usual": (2_000, 2_000, 200_000, 100_000),
    "large": (20_000, 20_000, 2_000_000, 1_000_000),
}
_CATALOGUE_OPTIONS = "--catalogue movies.csv --model distilgpt2"
_DATA_OPTIONS = f"{_CATALOGUE_OPTIONS} --ratings ratings.csv"
_API_SCRIPT = """
import dayzero
built = dayzero.Recommender("movies.csv", "ratings.csv", model="distilgpt2")
built.save("saved.zip")
for n in range(1, 21):
    built.recommend(f"id:{n}")
built.add_items([{"item_id": "new", "title": "A New Film"}])
built.add_events([{"user_id": "1", "item_id": "new", "rating": 5}])
built.recommend(user="1")
dayzero.Recommender.load("saved.zip").similar("id:1")
"""
COMMANDS = {
    "recommend, building the index": f"recommend id:1 {_CATALOGUE_OPTIONS}",
    "recommend": f"recommend id:1 {_CATALOGUE_OPTIONS}",
    "recommend, fitting to ratings": f"recommend id:1 {_DATA_OPTIONS}",
    "recommend --explain --variety": f"recommend --user 1 {_DATA_OPTIONS} --explain --variety 0.5",
    "recommend --from": f"recommend --from likes.txt {_CATALOGUE_OPTIONS}",
    "recommend --as-text": f"recommend Solaris --as-text {_CATALOGUE_OPTIONS}",
    "recommend --all-users": f"recommend --all-users {_DATA_OPTIONS} --format csv",
    "recommend --all-users, RM2": f"recommend --all-users {_DATA_OPTIONS} --scorer rm2",
    "recommend, likelihood": f"recommend id:1 {_CATALOGUE_OPTIONS} --scorer likelihood",
    "similar": f"similar id:1 {_CATALOGUE_OPTIONS}",
    "search": f"search 'a quiet film' {_CATALOGUE_OPTIONS}",
    "starters": f"starters {_DATA_OPTIONS}",
    "fit": f"fit {_DATA_OPTIONS} -o fitted.zip",
    "recommend --load": "recommend --user 1 --load fitted.zip",
    "complete": f"complete id:1 {_CATALOGUE_OPTIONS}",
    "mine": "mine comments.jsonl --catalogue movies.csv",
    "evaluate": f"evaluate {_DATA_OPTIONS}",
    "new": f"new . {_DATA_OPTIONS} --comments comments.jsonl",
    **{name: f"run --pipeline {name}" for name in register_pipelines() if name[0] != "_"},
    "run, with nothing changed": "run",
    "runs": "runs",
    "lineage": "lineage report",
    "compare": "compare latest latest",
    "handoff export": "handoff export run.zip",
    "handoff import": "handoff import run.zip",
    "graph": "graph site",
    "prune": "prune --keep 1",
}


def write_inputs(
    directory: Path, user_count: int, item_count: int, rating_count: int, comment_count: int
) -> None:
    """Generate the files that the commands read.

    Args:
        directory: Where to write them.
        user_count: The number of users.
        item_count: The number of items.
        rating_count: The approximate number of ratings.
        comment_count: The number of comments.
    """
    generate_dataset(directory, user_count, item_count, rating_count)
    titles = pd.read_csv(directory / "movies.csv")["title"]
    (directory / "likes.txt").write_text("\n".join(titles[::4]))
    title_pairs = np.random.default_rng(0).choice(titles.str[:-7].tolist(), (comment_count, 2))
    bodies = (
        f"On day {n} I wanted movies like {a} or {b}." for n, (a, b) in enumerate(title_pairs)
    )
    (directory / "comments.jsonl").write_text(
        "".join(json.dumps({"body": b}) + "\n" for b in bodies)
    )


def time_command(arguments: list[str], directory: Path) -> str:
    """Run Python with `arguments` in `directory`. Return its seconds and its longest output gap."""
    timestamps, lines = [time.perf_counter()], []
    environment = os.environ | {"DAYZERO_CACHE": str(directory / "cache")}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=directory, env=environment, **streams
    ) as process:
        for line in process.stdout:
            timestamps.append(time.perf_counter())
            lines.append(line)
    if process.returncode:
        sys.exit(b"".join(lines[-20:]).decode())
    timestamps.append(time.perf_counter())
    return f"{timestamps[-1] - timestamps[0]:.1f} ({np.diff(timestamps).max():.1f})"


def main(sizes: list[str]) -> None:
    """Print a row for each command, and a column for each of `sizes`."""
    commands = {name: ["-m", "dayzero", *shlex.split(text)] for name, text in COMMANDS.items()}
    commands["API: build, save, 20 lists, add an item and an event, load"] = ["-c", _API_SCRIPT]
    with tempfile.TemporaryDirectory() as scratch_directory:
        for size in sizes:
            Path(scratch_directory, size).mkdir()
            write_inputs(Path(scratch_directory, size), *SIZES[size])
        print(f"| | {' | '.join(sizes)} |\n" + "| --- " * (len(sizes) + 1) + "|")
        for name, arguments in commands.items():
            cells = [time_command(arguments, Path(scratch_directory, size)) for size in sizes]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SIZES))
