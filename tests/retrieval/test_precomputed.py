from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_ratings, build_table

from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.engine import precomputed
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.retrieval.exhaustive import ExhaustiveRetriever
from dayzero.scorers.base import Model
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer

ITEM_COUNT = 200  # more than `auto` reranks, so that a filter changes its candidates
AVAILABLE = np.arange(ITEM_COUNT) % 9 > 0


class Setup(NamedTuple):
    catalogue: Catalogue
    histories: list[History]
    live_model: Model
    precomputed_model: Model


# Popularity has many ties.
@pytest.fixture(scope="module", params=["auto", "ease", "popularity"])
def setup(request):
    rows = [(f"{n:03}", f"Item {n}", f"g{n // 2}" if n < 60 else "") for n in range(ITEM_COUNT)]
    catalogue = read_catalogue(build_table(rows, "item_id title group"))
    rng = np.random.default_rng(0)
    events = [
        (f"u{user}", f"{item:03}", 5, time)
        for user in range(400)
        for time, item in enumerate(
            np.unique(rng.normal(user % 10 * 20, 12, 14).astype(int) % ITEM_COUNT)
        )
    ]
    ratings = build_ratings(build_table(events), catalogue)
    settings = {"index": False} if request.param == "auto" else {}
    fitted = fit_scorer(build_scorer(request.param, settings), catalogue, ratings)
    with patch.object(precomputed, "_LIST_LENGTH", 20):
        model = precomputed.precompute_lists(fitted, catalogue, ratings, AVAILABLE).model
    return Setup(catalogue, ratings.list_histories()[:20], fitted.model, model)


def build_query(histories, k, allowed=AVAILABLE, repeats=False):
    seen = [history.barred(repeats) for history in histories]
    return RankingQuery(histories, k, allowed, seen=seen, by_group=True)


@given(st.integers(0, 1000), st.integers(1, 12), st.booleans(), st.sampled_from([0.3, 0.98, 1]))
def test_any_query_gets_the_lists_of_the_live_model(setup, seed, k, repeats, allowed_share):
    histories = [setup.histories[0].followed_by(History.of([1])), *setup.histories]
    allowed = AVAILABLE & (np.random.default_rng(seed).random(ITEM_COUNT) < allowed_share)
    query = build_query(histories, k, allowed, repeats)
    actual = rank_block(setup.precomputed_model, setup.catalogue, query)
    expected = rank_block(setup.live_model, setup.catalogue, query)
    assert actual.item.tolist() == expected.item.tolist()
    assert actual.score == pytest.approx(expected.score, abs=1e-4)


def test_the_model_runs_only_where_a_stored_list_could_differ(setup):
    def runs_model(history, allowed=AVAILABLE):
        retrieve = ExhaustiveRetriever.retrieve
        with patch.object(ExhaustiveRetriever, "retrieve", autospec=True) as spy:
            spy.side_effect = retrieve
            rank_block(setup.precomputed_model, setup.catalogue, build_query([history], 1, allowed))
        return spy.called

    assert not any(map(runs_model, setup.histories))
    history = setup.histories[0]
    assert runs_model(history.followed_by(History.of([101])))
    narrower = AVAILABLE & (np.arange(ITEM_COUNT) != 101)
    assert runs_model(history, narrower) == setup.live_model.scores_depend_on_eligible
