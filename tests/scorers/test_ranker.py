"""`auto`'s feature registry, and its retrieval and reranking under filters."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from shops import CATALOGUE, ITEM_COUNT, build_basket_log, build_index, build_walk_log, fit_model

from dayzero.data.ratings import History
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.scorers.hybrid.feature_extraction import FeatureBlock, FeatureExtractor, FeatureTable
from dayzero.scorers.hybrid.features import FEATURES
from dayzero.scorers.hybrid.head_priors import HeadPrior
from dayzero.scorers.hybrid.hyperparameters import CANDIDATE_COUNT
from dayzero.scorers.hybrid.ranker import Ranker
from dayzero.scorers.hybrid.reranker import Reranker

NAMES = ["ease", "itemknn", "quality"]
HISTORIES = [History.of([1, 2]), History.of([7]), History.of(range(30))]
RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(3, len(HISTORIES), 1000)).astype(np.float32)
BLOCK = FeatureBlock([FeatureTable(NAMES, VALUES)], len(HISTORIES), np.arange(0))
NETWORK = Reranker(NAMES, *(RNG.normal(size=s) for s in [3, (3, 4), (3, 4), 4, 4]))
RANKER = Ranker({"ease": 1.0}, None, NETWORK)


def build_mask(share, histories=HISTORIES, item_count=1000):
    eligible = np.random.default_rng(1).random((len(histories), item_count)) < share
    for row, history in zip(eligible, histories, strict=True):
        row[history.items] = False
    return eligible


def sort_items(scores, eligible):
    return sorted(np.flatnonzero(eligible).tolist(), key=lambda item: -scores[item])


@pytest.mark.parametrize("share", [0, 0.003, 0.05, 0.3, 0.99, 1])
def test_the_best_eligible_items_are_reranked_in_the_unfiltered_context(share):
    eligible, unfiltered = build_mask(share), build_mask(1)
    scores = RANKER.score(BLOCK, HISTORIES, eligible)
    assert np.isfinite(scores).all()
    for user in range(len(HISTORIES)):
        x, head = VALUES[:, user].T, VALUES[0, user]
        top = sort_items(head, unfiltered[user])[:CANDIDATE_COUNT]
        context = softmax(head[top]) @ x[top]
        hidden = np.maximum(x @ NETWORK.candidate + context @ NETWORK.context + NETWORK.bias, 0)
        corrections = x @ NETWORK.linear + hidden @ NETWORK.output
        retrieved = sort_items(head, eligible[user])
        if len(retrieved) < CANDIDATE_COUNT:
            deep = np.setdiff1d(retrieved, top).astype(int)
            corrections[deep] = (corrections[deep] + corrections[top].mean()) / 2
        reranked = head + corrections
        expected = sorted(retrieved[:CANDIDATE_COUNT], key=lambda item: -reranked[item])
        assert sort_items(scores[user], eligible[user]) == expected + retrieved[CANDIDATE_COUNT:]


@pytest.mark.parametrize("preference", [None, {"quality": 1.0}])
def test_a_mask_of_only_the_history_changes_no_score(preference):
    ranker = replace(RANKER, preference=preference)
    expected = ranker.score(BLOCK, HISTORIES)
    np.testing.assert_array_equal(ranker.score(BLOCK, HISTORIES, build_mask(1)), expected)


def test_a_filter_changes_no_score_of_an_unfiltered_candidate_or_of_the_history():
    expected = RANKER.score(BLOCK, HISTORIES)
    scores = RANKER.score(BLOCK, HISTORIES, build_mask(0.1))
    for user, eligible in enumerate(build_mask(1)):
        items = [*sort_items(expected[user], eligible)[:CANDIDATE_COUNT], *HISTORIES[user].items]
        np.testing.assert_array_equal(scores[user, items], expected[user, items])


def test_retrieval_orders_the_front_of_a_filtered_list_and_preference_a_given_set():
    ranker = Ranker({"ease": 1.0}, {"quality": 1e-3})
    eligible = build_mask(0.2)
    scores = ranker.score(BLOCK, HISTORIES, eligible)[0]
    front = sort_items(VALUES[0, 0], eligible[0])[:25]
    # The front's margin over its last item enters the score in full.
    margins = VALUES[0, 0, front] - VALUES[0, 0, front[-1]]
    assert scores[front] - scores[front[-1]] == pytest.approx(margins, rel=0.03, abs=1e-3)
    given_set = ranker.score(BLOCK, HISTORIES, build_mask(0.01))
    np.testing.assert_array_equal(given_set, ranker.score(BLOCK, HISTORIES))


def test_a_fitted_model_filters_each_user_separately_whatever_k_is():
    model = fit_model(build_walk_log())
    rankers = {name: replace(r, reranker=NETWORK) for name, r in model.rankers.items()}
    model = replace(model, rankers=rankers)
    histories = [History.of([3]), History.of(range(40, 60)), History.of(), History.of([90, 91])]
    eligible = build_mask(0.2, histories, ITEM_COUNT)
    scores = model.shortlist(histories, eligible, 5)
    assert model.scores_depend_on_eligible
    assert not np.allclose(scores[eligible], model.score(histories)[eligible])
    np.testing.assert_array_equal(model.shortlist(histories, eligible, 150), scores)
    for user, (history, mask) in enumerate(zip(histories, eligible, strict=True)):
        alone = model.shortlist([history], mask[None], 5)[0]
        assert alone[mask] == pytest.approx(scores[user, mask], abs=1e-3)


def test_a_filtered_cart_is_reranked_under_its_filter():
    model = fit_model(build_basket_log())
    rankers = {name: replace(r, reranker=NETWORK) for name, r in model.rankers.items()}
    model, carts = replace(model, rankers=rankers), [History.of([0, 1])]
    eligible = build_mask(0.2, carts, ITEM_COUNT)
    query = RankingQuery(carts, ITEM_COUNT, eligible, similar=True)
    lists = rank_block(model, CATALOGUE, query)
    features = FeatureExtractor(model.feature_models).extract_features(carts, "cart")
    expected = rankers["cart"].score(features, carts, eligible)[0]
    assert lists.score == pytest.approx(np.sort(expected[eligible[0]])[::-1])
    assert lists.score != pytest.approx(model.similar_to(carts)[0, lists.item], abs=1e-3)


def test_an_unknown_feature_name_is_an_error_and_an_inapplicable_one_is_zero():
    items = np.zeros((len(HISTORIES), 2), int)
    with pytest.raises(ValueError, match="no feature named 'eaze'"):
        BLOCK.compute_weighted_sum({"eaze": 1})
    with pytest.raises(ValueError, match="no feature named 'eaze'"):
        BLOCK.gather_values(items, ["ease", "eaze"])
    with pytest.raises(ValueError, match="no feature named 'eaze'"):
        _ = HeadPrior([{"eaze": 1}], [1]).mean
    assert not BLOCK.compute_weighted_sum({"words": 1}).any()
    assert not BLOCK.gather_values(items, ["words"]).any()


def test_every_registered_feature_is_computed_for_some_log():
    baskets, walks = build_basket_log(40), build_walk_log(40)
    logs = baskets[baskets["item_id"] < "0160"], walks.assign(rating=1 + walks["timestamp"] % 5)
    history = replace(History.of([4]), times=np.array([1.0])).followed_by(History.of([9]))
    computed = set()
    for log in logs:
        model = fit_model(log, index=build_index())
        models = model.feature_models
        extractor = FeatureExtractor(models.add_new_items(np.array([199]), models.content))
        for query_type in model.shape.query_types:
            block = extractor.extract_features([history], query_type)
            values = block.gather_values(np.arange(ITEM_COUNT)[None], block.names)[0]
            assert np.isfinite(values).all()
            computed |= {name for name, v in zip(block.names, values.T, strict=True) if v.any()}
    # The synthetic index gives every item a prior of 0.
    assert computed == set(FEATURES) - {"retrieval_prior", "preference_prior"}
