"""Each step against a plain loop, on a model with fixed scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dayzero.data.ratings import History
from dayzero.postprocess.base import RankedItems
from dayzero.postprocess.fame import PopularityBoost
from dayzero.postprocess.groups import deduplicate_groups
from dayzero.postprocess.variety import diversify
from dayzero.scorers.base import Model


def create_source(item_count):
    """Return the source of one user's list, which has the items in order."""

    def get_list(k):
        items = np.arange(min(k, item_count))
        return RankedItems(np.zeros_like(items), items + 1, items, -1.0 * items)

    return get_list


class PairedItems(Model):
    """Of six items, the first scores best, the last is most popular, and 2n equals 2n + 1."""

    def score(self, histories):
        return -np.arange(6.0)[None]

    def popularity(self):
        return np.arange(6.0)

    def similarity(self, items):
        return 1.0 * (items[:, None] // 2 == np.arange(6) // 2)


class RerankedItems(PairedItems):
    scores_depend_on_eligible = True

    def shortlist(self, histories, eligible, k):
        return -self.score(histories)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=40), st.integers(1, 8))
def test_each_group_is_represented_by_its_best_item(labels, k):
    groups = np.unique(labels, return_inverse=True)[1]
    lists = deduplicate_groups(create_source(len(groups)), groups, k)
    expected = [item for item, label in enumerate(labels) if label not in labels[:item]][:k]
    assert lists.item.tolist() == expected
    assert lists.rank.tolist() == list(range(1, len(expected) + 1))


@pytest.mark.parametrize(("variety", "expected"), [(0.01, [0, 1, 2]), (1, [0, 2, 4])])
def test_variety_skips_duplicates_of_higher_items(variety, expected):
    assert diversify(create_source(6), PairedItems(), variety, 3).item.tolist() == expected


@pytest.mark.parametrize(("model", "sign"), [(PairedItems(), 1), (RerankedItems(), -1)])
def test_fame_adds_log_ranks_to_those_of_the_filtered_scores(model, sign):
    scores = PopularityBoost(model, 0.5).shortlist([History.of()], np.ones((1, 6), bool), 1)
    log_ranks = np.log(np.arange(1, 7) + 5)
    assert scores[0] == pytest.approx(-log_ranks[::sign] - 1.5 * log_ranks[::-1])
