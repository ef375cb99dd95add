"""One `Recommender`, used by real threads."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest
from pandas.testing import assert_frame_equal
from samples import FILMS
from threadpoolctl import threadpool_info, threadpool_limits

from dayzero import InputError, Recommender
from dayzero.recommending import shared_state
from dayzero.runtime.threads import limit_blas_threads

TIMEOUT_SECONDS = 60
NO_MODELS = {"model": "none", "encoder": "none"}


@pytest.fixture(autouse=True)
def switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def run_concurrently(*jobs):
    barrier = Barrier(len(jobs))

    def run_job(job):
        barrier.wait(TIMEOUT_SECONDS)
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run_job, jobs, timeout=TIMEOUT_SECONDS))


def test_concurrent_writers_and_refits_lose_nothing(ratings, tmp_path):
    recommender = Recommender(FILMS, ratings, scorer="itemknn")

    def write_changes(thread):
        for n in range(10):
            recommender.add_events([(f"new{thread}-{n}", f"f{n}", 5, 2000)])
            if n % 3 == 0:
                recommender.add_items([{"item_id": f"x{thread}-{n}", "title": f"X {thread} {n}"}])
        recommender.remove_items([f"f{thread}"])

    writers = [lambda thread=thread: write_changes(thread) for thread in range(4)]
    run_concurrently(*writers, lambda: [recommender.refit() for _ in range(5)])
    recommender.save(tmp_path / "saved")
    for result in (recommender, Recommender.load(tmp_path / "saved")):
        assert len(result._data.merge_recent_logs().log) == len(ratings) + 40
        added = {f"x{thread}-{n}" for thread in range(4) for n in (0, 3, 6, 9)}
        assert set(result.recommend(k=99)["item_id"]) == set(FILMS["item_id"][4:]) | added


def test_requests_and_changes_continue_during_a_refit_and_are_kept(ratings, monkeypatch):
    concurrent, sequential = (Recommender(FILMS, ratings, settings=NO_MODELS) for _ in range(2))
    for recommender in (concurrent, sequential):
        recommender.add_events([("u1", "f23", 5, 2000), ("early", "f2", 5, 2000)])

    def make_changes(recommender):
        recommender.add_items([{"item_id": "new", "title": "Alien 3", "genres": "Horror|Sci-Fi"}])
        recommender.add_items([{"item_id": "f8", "title": "Toy Story 3"}])
        recommender.add_events([("late", "new", 5, 3000), ("u2", "f0", 1, 3000)])
        recommender.remove_items(["f4"])

    sequential.refit()
    make_changes(sequential)

    started, released, original_fit = Event(), Event(), shared_state.fit_scorer

    def fit_when_released(*arguments, **options):
        started.set()
        assert released.wait(TIMEOUT_SECONDS)
        return original_fit(*arguments, **options)

    monkeypatch.setattr(shared_state, "fit_scorer", fit_when_released)
    with ThreadPoolExecutor(1) as pool:
        refit = pool.submit(concurrent.refit)
        assert started.wait(TIMEOUT_SECONDS)
        make_changes(concurrent)
        assert "new" in set(concurrent.recommend(k=99)["item_id"])
        assert not refit.done()
        released.set()
        refit.result(TIMEOUT_SECONDS)
    request = {"user": ["early", "late", "u1", "u2"], "k": 99}
    assert_frame_equal(concurrent.recommend(**request), sequential.recommend(**request))


def test_a_reader_never_sees_half_of_a_change():
    recommender, finished = Recommender(FILMS, settings=NO_MODELS), Event()

    def add_pairs():
        try:
            for n in range(15):
                recommender.add_items([(f"{side}{n}", f"Space {side} {n}") for side in "ab"])
        finally:
            finished.set()

    def count_rows(request):
        counts = [len(request())]
        while not finished.is_set():
            counts.append(len(request()))
        return [*counts, len(request())]

    requests = [
        lambda: recommender.recommend(k=99),
        lambda: recommender.search("space", k=99),
        recommender.item_vectors,
    ]
    _, *row_counts = run_concurrently(add_pairs, *(lambda r=r: count_rows(r) for r in requests))
    for counts in row_counts:
        assert counts == sorted(counts)
        assert counts[-1] == len(FILMS) + 30
        assert all((count - len(FILMS)) % 2 == 0 for count in counts)


def test_a_lazy_recommender_is_fitted_once(ratings, monkeypatch):
    calls, original_fit = [], shared_state.fit_scorer

    def record_fit(*arguments, **options):
        calls.append(arguments)
        return original_fit(*arguments, **options)

    monkeypatch.setattr(shared_state, "fit_scorer", record_fit)
    recommender = Recommender(FILMS, ratings, scorer="itemknn", lazy=True)
    with pytest.raises(InputError, match="No title"):
        recommender.recommend("Solaris")
    assert not calls
    run_concurrently(*[recommender.recommend] * 4)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "make_copy", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_a_copy_gives_the_same_lists_and_changes_independently(ratings, make_copy):
    original = Recommender(FILMS, ratings, scorer="itemknn")
    expected, duplicate = original.recommend("Up"), make_copy(original)
    assert_frame_equal(duplicate.recommend("Up"), expected)
    duplicate.remove_items(expected["item_id"])
    assert_frame_equal(original.recommend("Up"), expected)


def test_overlapping_blas_limits_end_with_the_last_of_them():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = get_thread_counts(), limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert get_thread_counts() <= {1}
        assert get_thread_counts() == before
