"""The same results in-process, in local processes, and on a Dask cluster that loses a worker."""

import json
import os
import signal
import socket
import threading
import time

import forks
import jobs
import numpy as np
import pytest
from dask import config
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from projects import Project, assert_success, kill_when
from samples import FILMS, build_catalogue
from studies import build_study
from threadpoolctl import threadpool_info

from dayzero import InputError, Recommender
from dayzero.encoders import language_model
from dayzero.engine import bulk
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_runs
from dayzero.mining import accumulator, corpus
from dayzero.readers.schemas import comments
from dayzero.runtime import cluster, workers
from dayzero.runtime.threads import map_in_threads


@pytest.fixture(scope="module")
def dask():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    if forks.AVAILABLE:
        forks.start_server()
    method = "forkserver" if forks.AVAILABLE else "spawn"
    with (
        config.set({"distributed.worker.multiprocessing-method": method}),
        LocalCluster(n_workers=2, **options) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def dump(tmp_path):
    rng, titles = np.random.default_rng(0), build_catalogue().titles
    bodies = (f"Movies like {', '.join(rng.choice(titles, 3))} w{n % 50}" for n in range(3000))
    (path := tmp_path / "c.jsonl").write_text(
        "".join(json.dumps({"body": b}) + "\n" for b in bodies)
    )
    return path


@pytest.fixture
def run_all_jobs(ratings, tiny, dump, tmp_path_factory, monkeypatch):
    """Mining, the index, lists for many users and an evaluation, each in several parts."""
    monkeypatch.setattr(comments, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(language_model, "_BATCH_SIZES", (4, 4))
    monkeypatch.setattr(bulk, "BLOCK_SIZE", 7)
    monkeypatch.setattr(bulk, "LM_BLOCK_SIZE", 7)
    runs = [Experiment(label="bpr", scorer="bpr", choose={"factors": [2, 3]})]
    runs += [Experiment(label=name, scorer=name) for name in ("ease", "rm2")]

    def run():
        monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path_factory.mktemp("cache")))
        mined = corpus.mine_corpus([dump], build_catalogue(), corpus.MiningSettings())
        lists = [
            Recommender(FILMS, ratings, scorer=name, model=model).recommend(all_users=True)
            for name, model in (("index", tiny()), ("likelihood", tiny()), ("rm2", None))
        ]
        return [*mined[:3], *lists, score_runs(runs, build_study(ratings))]

    return run


def assert_same(tables, expected):
    for table, other in zip(tables, expected, strict=True):
        assert_frame_equal(table, other, atol=1e-4)


def test_local_processes_give_the_same_results(run_all_jobs, monkeypatch, caplog, recwarn):
    expected = run_all_jobs()
    monkeypatch.setenv("DAYZERO_WORKERS", "2")
    assert_same(run_all_jobs(), expected)
    squares, pids = zip(*workers.map_in_parallel(jobs.square, range(6)), strict=True)
    assert (squares, os.getpid() in pids) == ((0, 1, 4, 9, 16, 25), False)
    assert "squaring 5" in caplog.text
    assert not [warning for warning in recwarn if "A worker stopped" in str(warning.message)]


def test_a_job_moves_to_processes_once_it_shows_that_it_is_long(monkeypatch):
    monkeypatch.setattr(workers, "_estimate_worker_count", lambda cores_in_use: 2)
    assert {pid for _, pid in workers.map_in_parallel(jobs.square, range(4))} == {os.getpid()}
    monkeypatch.setattr(workers, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(workers, "_MIN_REMAINING_SECONDS", 0)
    is_in_process = [
        pid == os.getpid() for _, pid in workers.map_in_parallel(jobs.square, range(4))
    ]
    assert is_in_process == [True, False, False, False]


def test_a_cluster_gives_the_same_results_and_loads_each_model_once(
    run_all_jobs, dask, monkeypatch, caplog
):
    expected = run_all_jobs()
    monkeypatch.setenv("DAYZERO_CLUSTER", dask.scheduler.address)
    caplog.clear()
    caplog.set_level("INFO", "dayzero")
    assert_same(run_all_jobs(), expected)
    # Two workers, and the model in two precisions: for the index, and for the likelihood.
    assert 2 <= caplog.text.count("Loading ") <= 4
    with pytest.raises(InputError, match="A negative part"):
        list(workers.map_in_parallel(jobs.square, [1, -1]))


def test_a_worker_that_is_killed_midway_changes_nothing(run_all_jobs, dask, monkeypatch):
    expected, submit, submitted, killed = run_all_jobs(), cluster._Backend.submit, [], []
    pids = list(dask.run(os.getpid).values())

    def submit_and_kill(self, *args, **kwargs):
        submitted.append(future := submit(self, *args, **kwargs))
        if len(submitted) in (6, 22):  # during the mining, and during a model's work
            os.kill(pids[len(killed)], signal.SIGKILL)
            killed.append(future)
        return future

    monkeypatch.setattr(cluster._Backend, "submit", submit_and_kill)
    # The scheduler keeps calling a dead worker that held a result, by default for half a minute.
    short_timeout = config.set({"distributed.comm.timeouts.connect": "3s"})
    with short_timeout, workers.use_cluster(dask.scheduler.address):
        assert_same(run_all_jobs(), expected)
    assert len(killed) == 2


def test_a_cluster_that_cannot_do_the_job_says_so(dask, monkeypatch):
    with workers.use_cluster(dask.scheduler.address), pytest.raises(InputError, match="died"):
        list(workers.map_in_parallel(jobs.kill_current_process, range(2)))
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DAYZERO_CLUSTER", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            list(workers.map_in_parallel(jobs.square, range(2)))


# The real command, with parts so small that a tiny input has many.
SMALL_PARTS = """
import dayzero.storage.checkpoints
from dayzero.engine import bulk
from dayzero.cli.main import main
from dayzero.mining import accumulator
from dayzero.readers.schemas import comments
comments.BATCH_BYTES, accumulator.CHECKPOINT_INTERVAL_SECONDS = 3000, 0
bulk.LM_BLOCK_SIZE = 1
dayzero.storage.checkpoints.MIN_CHECKPOINT_SECONDS = 0
main()
"""


def test_killed_mining_resumes_with_the_same_result(files, dump):
    arguments = ("python", "-c", SMALL_PARTS, "mine", dump, "--catalogue", "films.csv")
    project = Project(files, DAYZERO_CACHE=str(cache := files / "cache"))
    expected = assert_success(project.run_command(*arguments))
    for part_number in (3, 20):
        kill_when(
            project.start(*arguments), lambda n=part_number: any(cache.glob(f"mining/*/{n}.npz"))
        )
    resumed = assert_success(project.run_command(*arguments))
    assert "Going on after" in resumed.stderr
    assert resumed.stdout == expected.stdout
    assert resumed.stderr.splitlines()[-1] == expected.stderr.splitlines()[-1]
    assert resumed.stderr.splitlines()[-1].startswith("Read ")
    assert not any(cache.glob("mining/*/*"))


def test_the_same_mining_twice_at_once_shares_no_tally():
    with (
        accumulator.open_accumulator("key", 1) as first,
        accumulator.open_accumulator("key", 1) as second,
    ):
        assert first.directory != second.directory


def test_killed_scoring_resumes_with_the_same_result(files, tiny):
    arguments = ("python", "-c", SMALL_PARTS, "recommend", "--all-users", "--format", "csv")
    arguments += ("--catalogue", ".", "--ratings", ".", "--scorer", "likelihood", "--model", tiny())
    expected = assert_success(
        Project(files, DAYZERO_CACHE=str(files / "other")).run_command(*arguments)
    ).stdout
    project = Project(files, DAYZERO_CACHE=str(cache := files / "cache"))

    def list_checkpoints():
        return {path: path.stat().st_ino for path in cache.glob("checkpoints/*.npz")}

    kill_when(project.start(*arguments), lambda: len(list_checkpoints()) >= 5)
    before = list_checkpoints()
    assert assert_success(project.run_command(*arguments)).stdout == expected
    assert before.items() < list_checkpoints().items()


@pytest.mark.parametrize("count", ["1", "3"])
def test_threads_give_results_in_order_and_leave_blas_as_it_was(monkeypatch, count):
    monkeypatch.setenv("DAYZERO_WORKERS", count)

    def job(part):
        time.sleep(0.01 * (part % 3))
        return part, threading.get_ident()

    before = threadpool_info()
    parts, threads = zip(*map_in_threads(job, range(12)), strict=True)
    assert parts == tuple(range(12))
    assert len(set(threads)) == int(count)
    assert threadpool_info() == before
