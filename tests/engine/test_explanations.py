import numpy as np

from dayzero.data.ratings import History
from dayzero.engine.explanations import find_influential_likes
from dayzero.scorers.base import Model

ITEM_COUNT = 100_000


class OffsetModel(Model):
    """An item gains from a like of the item ten before it, and less from that twenty before."""

    history_lengths: list[int]

    def score(self, histories):
        self.history_lengths.extend(len(history.items) for history in histories)
        return np.array([self._score_likes(history.likes) for history in histories])

    def similarity(self, items):
        return np.array([self._score_likes(np.array([item - 30])) for item in items])

    def _score_likes(self, likes):
        scores = np.zeros(ITEM_COUNT + 20)
        scores[likes + 10] += 1
        scores[likes + 20] += 0.5
        return scores[:ITEM_COUNT]


def test_a_very_long_history_is_explained_with_bounded_work():
    items, model = np.array([500, 40_000]), OffsetModel([])
    history = History.of(np.setdiff1d(np.arange(90_000), items))
    explanations = find_influential_likes(model, ITEM_COUNT, history, items)
    assert [likes.tolist() for likes in explanations] == [[490, 480], [39_990, 39_980]]
    assert sum(model.history_lengths) < 2 * len(history.items)
