"""Time and peak memory at the size of MovieLens 32M, on generated ratings.

    python benchmarks/scale.py DIRECTORY

Users' numbers of ratings, and items' shares of them, fall off as MovieLens's do. The files stay
in DIRECTORY for the next run.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from wordfreq import top_n_list

USER_COUNT, ITEM_COUNT, RATING_COUNT = 200_000, 87_000, 32_000_000
RECOMMEND = "recommend --catalogue movies.csv --ratings ratings.csv --user 7 --user 1234"
COMMANDS = {
    "Ingestion": "run --pipeline ingestion --params "
    "catalogue=movies.csv,ratings=ratings.csv,ingestion.split=auto,rerun=true",
    "RM2": f"{RECOMMEND} --scorer rm2",
    "auto, without the index": f"{RECOMMEND} --set index=false",
}


def generate_dataset(directory: Path, user_count: int, item_count: int, rating_count: int) -> None:
    """Write movies.csv and ratings.csv.

    Args:
        directory: Where to write them.
        user_count: The number of users.
        item_count: The number of items.
        rating_count: The approximate number of ratings.
    """
    rng = np.random.default_rng(0)
    lengths = 20 + rng.lognormal(0, 1.3, user_count).clip(max=400) * 60
    lengths = (lengths * rating_count / user_count / lengths.mean()).astype(int) + 1
    weights = (np.arange(item_count) + 250.0) ** -1.9
    cumulative, ids = np.cumsum(weights / weights.sum()), rng.permutation(item_count) + 1
    quality, cluster = rng.normal(3.4, 0.5, item_count), rng.choice([-1, 1], item_count)
    with (directory / "ratings.csv").open("w") as file:
        file.write("userId,movieId,rating,timestamp\n")
        for start in range(0, user_count, 5000):
            rows = [
                pd.unique(np.searchsorted(cumulative, rng.random(n * (3 + n // 400))))[:n]
                for n in lengths[start : start + 5000]
            ]
            users = np.repeat(np.arange(len(rows)) + start + 1, list(map(len, rows)))
            items = np.minimum(np.concatenate(rows), item_count - 1)
            stars = rng.normal(quality[items] + 0.5 * cluster[items] * (users % 2 * 2 - 1), 0.8)
            stars, times = (2 * stars).round().clip(1, 10) / 2, rng.integers(8e8, 1.7e9, len(users))
            table = pd.DataFrame({"u": users, "i": ids[items], "r": stars, "t": times})
            table.to_csv(file, header=False, index=False)
    title_words = rng.choice(
        [word.title() for word in top_n_list("en", 9000)[999:]], (item_count, 3)
    )
    titles = [
        f"{' '.join(words[n % 2 :])} ({1920 + n % 104})" for n, words in enumerate(title_words)
    ]
    pd.DataFrame({"movieId": ids, "title": titles}).to_csv(directory / "movies.csv", index=False)


def main(directory: Path) -> None:
    """Generate the files in `directory` if they are missing, and time each command there."""
    if not (directory / "movies.csv").exists():
        directory.mkdir(parents=True, exist_ok=True)
        generate_dataset(directory, USER_COUNT, ITEM_COUNT, RATING_COUNT)
    for name, arguments in COMMANDS.items():
        started = time.perf_counter()
        command = [sys.executable, "-m", "dayzero", *arguments.split()]
        process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{name} failed.")
        seconds, gigabytes = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
        print(f"{name}: {seconds:.0f} s, {gigabytes:.1f} GB", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
