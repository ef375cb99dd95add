from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from samples import FILMS, build_catalogue, build_ratings, build_table
from shops import (
    CATEGORIES,
    ITEM_COUNT,
    build_basket_log,
    build_category_log,
    build_index,
    build_log,
    build_walk_log,
    fit_model,
    list_top_items,
)
from threadpoolctl import threadpool_limits

from dayzero import InputError, Recommender
from dayzero.data.ratings import History
from dayzero.evaluation import metrics
from dayzero.evaluation.cases import make_cases
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_runs
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.readers.demo import load_demo_tables
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer
from dayzero.storage.serialization import deserialize, serialize


def test_ratings_outweigh_an_uninformative_index(tiny):
    """On the demo's real ratings, with a model of random weights."""
    items, ratings = load_demo_tables()
    catalogue, protocol = read_catalogue(items), SplitSettings(test_share=0.5)
    table = read_ratings(ratings, catalogue).table
    study = Study(catalogue, table, make_cases(table, catalogue, protocol), protocol)

    def measure_accuracy(scorer, **settings):
        lists = score_runs([Experiment(label=scorer, scorer=scorer, settings=settings)], study)
        values = metrics.compute_user_metrics(lists, study.test_splits[0])
        return np.array([values["MAP@1"].mean(), values["nDCG@10"].mean()])

    baselines = [
        measure_accuracy("index", model=tiny()),
        measure_accuracy("popularity"),
        measure_accuracy("ease"),
    ]
    assert (measure_accuracy("auto", model=tiny()) > np.max(baselines, axis=0)).all()


def test_changed_ratings_miss_the_cache(ratings, tiny):
    def fit_quality(table):
        training_ratings = build_ratings(table, build_catalogue())
        scorer = build_scorer("auto", model=tiny())
        return fit_scorer(
            scorer, build_catalogue(), training_ratings, use_cache=True
        ).model.feature_models.priors["quality"]

    first, flipped = fit_quality(ratings), fit_quality(ratings.assign(rating=6 - ratings["rating"]))
    assert np.corrcoef(first, flipped)[0, 1] < -0.5
    assert fit_quality(ratings).tolist() == first.tolist()


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "f1", 5)],
        [("a", "f1", 1)],
        [("a", "f1", 5), ("a", "f2", 5), ("b", "f1", 5), ("b", "f3", 4)],
    ],
)
def test_a_few_ratings_give_a_full_list(tiny, rows):
    table = Recommender(FILMS, build_table(rows), model=tiny()).recommend(user="a")
    rated_items = {item for user, item, _ in rows if user == "a"}
    assert len(set(table["item_id"]) - rated_items) == len(table) == 10
    assert np.isfinite(table["score"]).all()
    assert table["score"].is_monotonic_decreasing


def test_index_false_needs_no_pretrained_model(ratings):
    recommender = Recommender(FILMS, ratings, settings={"index": False, "model": "./absent"})
    table = recommender.recommend(["Alien", "Heat", "The Thing"], k=5)
    assert table["item_id"].isin([f"f{n}" for n in range(12)]).all()
    with pytest.raises(InputError, match="needs ratings"):
        Recommender(FILMS, settings={"index": False})


def build_timed_history(items, times):
    return replace(History.of(items), times=np.array(times, float))


@pytest.fixture(scope="module")
def walk_model():
    return fit_model(build_walk_log())


@pytest.fixture(scope="module")
def basket_model():
    return fit_model(build_basket_log())


def test_a_timed_history_gets_the_next_items(walk_model):
    forward, backward = (
        build_timed_history([20, 21, 90, 91], [1, 2, 3, 4]),
        build_timed_history([20, 21, 90, 91], [3, 4, 1, 2]),
    )
    assert set(list_top_items(walk_model.score([forward])[0], forward, 2)) <= {92, 93, 94}
    assert set(list_top_items(walk_model.score([backward])[0], backward, 2)) <= {22, 23, 24}


def test_a_cart_leads_the_history_that_it_follows(walk_model):
    history = build_timed_history([90, 20, 21], [1, 2, 3]).followed_by(History.of([90, 91]))
    assert history.items.tolist() == [20, 21, 90, 91]
    assert history.times[1] < history.times[2] == history.times[3]
    assert set(list_top_items(walk_model.score([history])[0], history, 2)) <= {92, 93, 94}
    assert not History.of([5]).followed_by(History.of([6])).timed


def test_a_history_without_times_is_a_set(walk_model):
    one, other = walk_model.score([History.of([20, 21, 90, 91]), History.of([91, 90, 21, 20])])
    assert one == pytest.approx(other, abs=1e-4)
    assert any(
        item < 20 or 80 < item < 90
        for item in list_top_items(one, History.of([20, 21, 90, 91]), 10)
    )


def test_the_order_within_a_basket_is_ignored(walk_model):
    scores = walk_model.score(
        [build_timed_history(items, [1, 2, 2, 2]) for items in ([5, 20, 60, 90], [5, 90, 20, 60])]
    )
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_equal_timestamps_train_no_next_item_ranker():
    assert fit_model(build_walk_log(30).assign(timestamp=0)).shape.query_types == [
        "stranger",
        "newcomer",
        "regular",
    ]


def test_every_query_type_scores_the_same_alone_batched_and_restored(basket_model):
    histories = [
        History.of(),
        History.of([], [4]),
        History.of([8]),
        History.of(range(20)),
        build_timed_history([4, 9], [1, 2]),
    ]
    alone = np.concatenate([basket_model.score([history]) for history in histories])
    assert deserialize(serialize(basket_model)).score(histories) == pytest.approx(alone, abs=1e-3)


def test_a_cart_gets_what_is_bought_with_it(basket_model):
    carts = [History.of([first, first + 2]) for first in range(0, ITEM_COUNT, 4)]
    top_items = [
        list_top_items(row, cart, 1)
        for row, cart in zip(basket_model.similar_to(carts), carts, strict=True)
    ]
    assert top_items == [[first + 1] for first in range(0, ITEM_COUNT, 4)]


def test_an_anonymous_user_gets_trending_items():
    rows = [(u, i, 10 * u) for u in range(200) for i in range(u // 20 * 5, u // 20 * 5 + 5)]
    log = build_log(rows + [(u, 199, 10 * u) for u in range(100)])
    assert list_top_items(fit_model(log, "popularity").counts, History.of(), 1) == [199]
    assert set(list_top_items(fit_model(log).score([History.of()])[0], History.of(), 5)) == set(
        range(45, 50)
    )


def test_items_with_no_events_get_their_share_of_the_top_ten():
    model = fit_model(build_category_log(items=range(160)), index=build_index())
    assert model.feature_models.new_items.tolist() == list(range(160, ITEM_COUNT))
    histories = [History.of(np.flatnonzero(category == CATEGORIES)[:4]) for category in range(10)]
    lists = np.array(
        [
            list_top_items(row, h, 10)
            for row, h in zip(model.score(histories), histories, strict=True)
        ]
    )
    assert (CATEGORIES[lists] == np.arange(10)[:, None]).all()
    assert 0.1 <= (lists >= 160).mean() <= 0.4


def test_an_unpopular_long_tail_is_not_classified_as_new():
    rng = np.random.default_rng(0)
    log = build_log(
        [(u, int(ITEM_COUNT * rng.random() ** 8)) for u in range(100) for _ in range(5)]
    )
    assert log["item_id"].nunique() < 0.6 * ITEM_COUNT
    assert not len(fit_model(log, index=build_index()).feature_models.new_items)


def test_an_added_item_is_recommended_and_counts_in_a_history():
    model = fit_model(build_category_log(), index=build_index())
    extended = model.with_items(
        build_catalogue([f"Item {n}" for n in range(ITEM_COUNT + 1)]), build_index([*CATEGORIES, 3])
    )
    fan, other, added = History.of([3, 13, 23]), History.of([4, 14, 24]), History.of([ITEM_COUNT])
    scores = extended.score([fan, other, added])
    assert ITEM_COUNT in list_top_items(scores[0], fan, 18)
    assert ITEM_COUNT not in list_top_items(scores[1], other, 17)
    assert (CATEGORIES[list_top_items(scores[2], added, 10)] == 3).all()


def test_items_beyond_the_limit_of_ease_are_recommended(monkeypatch):
    monkeypatch.setattr("dayzero.scorers.hybrid.hyperparameters.EASE_MAX_ITEM_COUNT", 20)
    model, histories = (
        fit_model(build_category_log()),
        [History.of([item]) for item in range(ITEM_COUNT)],
    )
    assert len(model.feature_models.ease.items) == 20
    lists = [
        list_top_items(row, h, 19) for row, h in zip(model.score(histories), histories, strict=True)
    ]
    assert (CATEGORIES[lists] == CATEGORIES[:, None]).mean() > 0.99


def test_a_fit_does_not_depend_on_the_number_of_cores(real_data, tmp_path, monkeypatch):
    archive, lists = real_data / "ml-100k.zip", []
    log = read_ratings(archive, read_catalogue(archive)).table[:25_000]
    import_module("scipy.linalg")  # It brings a BLAS of its own.
    for cores in (1, 2):
        monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path / str(cores)))
        with threadpool_limits(cores):
            recommender = Recommender(archive, log, settings={"index": False})
        lists.append(recommender.recommend(user="1", k=100))
    assert_frame_equal(*lists, check_exact=True)
