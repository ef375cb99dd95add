"""Replays real logs through the refit gate: `python benchmarks/refit_gate.py DATA [SCORER...]`.

A refit follows each growth of the log by a tenth. Every quarantine there is a false alarm. Then 600
fake users buy ten rare items, and real events follow.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from dayzero.data.event_logs import narrow_log, widen_log
from dayzero.recommending.inputs import InputData
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer
from dayzero.service.training import refit_gate

FIRST_EVENT_COUNT, MAX_EVENT_COUNT, FAKE_USER_COUNT = 2000, 20_000, 600


def read_sets(directory: Path) -> Iterator[tuple[str, InputData]]:
    """Yield the name and the data of each set under `directory`."""
    movies = directory / "ml-100k.zip"
    yield "ml-100k", InputData.from_sources(movies, movies, None, None, None)
    for name in ("online-retail", "groceries-journey"):
        items, log = (directory / "catalogues" / name / f"{n}.csv.gz" for n in ("items", "ratings"))
        yield name, InputData.from_sources(items, log, None, None, None)


def insert_fakes(log: pd.DataFrame, position: int) -> pd.DataFrame:
    """Return `log` with the fake users' events at `position`."""
    counts = log["item_id"][:position].value_counts()
    rare_items = counts[len(counts) // 2 :].sample(10, random_state=0).index
    fakes = pd.DataFrame(
        {
            "user_id": np.repeat([f"fake-{number}" for number in range(FAKE_USER_COUNT)], 10),
            "item_id": np.tile(rare_items, FAKE_USER_COUNT),
            "rating": log["rating"].max(),
            "timestamp": log["timestamp"].iloc[position - 1],
        }
    )
    return pd.concat([log[:position], fakes, log[position:]], ignore_index=True)


def replay_log(data: InputData, scorer_name: str) -> str:
    """Return a line of results for one set and scorer."""
    scorer = build_scorer(scorer_name, {"index": False} if scorer_name == "auto" else {})
    log = widen_log(data.log).sort_values("timestamp", kind="stable", ignore_index=True)
    size, excluded, alarms = FIRST_EVENT_COUNT, [], []
    fitted = fit_scorer(scorer, data.catalogue, data.build_ratings(narrow_log(log[:size])))
    with patch.object(refit_gate, "fit_scorer", wraps=fit_scorer) as counted_fit:
        while (next_size := int(size * 1.1)) < min(0.9 * len(log), MAX_EVENT_COUNT):
            fitted, _, excluded = refit_gate.refit_model(
                fitted, data, log[:next_size], size - 1, excluded, index=None, must_replace=False
            )
            size = next_size
            alarms.append(bool(excluded))
    events = insert_fakes(log[: int(size * 1.01)], size)
    result = refit_gate.refit_model(
        fitted, data, events, size - 1, excluded, index=None, must_replace=False
    )
    return (
        f"{sum(alarms)} false alarms in {len(alarms)} refits, "
        f"{counted_fit.call_count / len(alarms):.2f} fits each. With fakes: {result.detail}"
    )


if __name__ == "__main__":
    for set_name, set_data in read_sets(Path(sys.argv[1])):
        for name in sys.argv[2:] or ("popularity", "trending", "auto"):
            start = time.monotonic()
            line = replay_log(set_data, name)
            print(f"{set_name}, {name} ({time.monotonic() - start:.0f} s): {line}", flush=True)
