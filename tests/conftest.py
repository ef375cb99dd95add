import gc
import logging
import os
from pathlib import Path

import models
import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from joblib import cpu_count
from samples import FILMS

from dayzero.cli.main import main

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

gc.set_threshold(200_000)  # as the command does
# With huge pages, loading a model takes far fewer page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def pytest_xdist_auto_num_workers():
    """Each worker holds its own models and finished project, so few pay, and one alone does not."""
    workers = min(cpu_count(), psutil.virtual_memory().available // 5_000_000_000, 3)
    if workers < 2:
        return 0
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count() // workers))
    return workers


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker idles while another finishes one."""
    items.sort(key=lambda item: item.path.name not in ("test_replay.py", "test_day_zero.py"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["DAYZERO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("DAYZERO_TEST_DATA"):
        pytest.skip("DAYZERO_TEST_DATA does not name a directory with the MovieLens archives")
    return Path(os.environ["DAYZERO_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The directory of a small model with random weights, by architecture."""
    root = tmp_path_factory.mktemp("models")
    return lambda architecture="gpt2": str(models.save_tiny_model(root, architecture))


@pytest.fixture(scope="session")
def ratings():
    """Sixty users in two groups: one prefers the first half of the films, one the second."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(60):
        for item in rng.permutation(len(FILMS))[: rng.integers(10, 20)]:
            is_preferred = (item < len(FILMS) // 2) == (user % 2 == 0)
            rating = rng.choice([4, 5, 5]) if is_preferred else rng.choice([1, 2, 3])
            rows.append((f"u{user}", FILMS["item_id"][item], rating, rng.integers(1000)))
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])


@pytest.fixture
def files(tmp_path, ratings, monkeypatch):
    """An otherwise empty working directory with films.csv and ratings.csv."""
    FILMS.to_csv(tmp_path / "films.csv", index=False)
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def dayzero(files):
    return lambda *arguments: CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False
    )


@pytest.fixture(autouse=True)
def restore_log_propagation():
    """The command replaces the handlers of the package's logger, which hides it from caplog."""
    logger = logging.getLogger("dayzero")
    logger.handlers, logger.propagate = [], True
