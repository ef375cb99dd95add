"""Scores for a list that lets purchased items come back.

A softmax over a user's options gives the odds that their next purchase is one item that they have
bought, against its being any other item. Another model divides the latter among the other items.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.ratings import History
from dayzero.data.visits import find_visit
from dayzero.scorers.base import Model
from dayzero.scorers.browsed_items import space_out_viewed_purchases
from dayzero.scorers.hybrid.softmax_head import SoftmaxHead
from dayzero.scorers.repeats.features import Carts, RepeatFeatures, compute_features
from dayzero.scorers.repeats.purchases import Purchases
from dayzero.scorers.repeats.statistics import RepeatStatistics
from dayzero.storage.serialization import Serializable

# These hold until a log has enough repeats. The outside option's make a user's odds of a repeat
# proportional to `repeat_odds`, and the others are rounded from a fit on groceries.
PRIOR_WEIGHTS = {
    "count": 0.8,
    "slow_count": 0.6,
    "fast_count": 0.05,
    "first_repeat_rate": 0.5,
    "repeater_share": 0.2,
    "popularity": 0.1,
    "cart_baskets": 0.5,
    "cart_category": 0.5,
    "cart_together": 0.5,
    "outside_repeat_odds": -1.0,
    "outside_item_count": 1.0,
    "outside": -1.2,  # The odds grow with a history, so today's are above their past mean.
}
# The other model's best items are taken to hold √(their share of the catalogue) of the outside
# option's probability, and at least the minimum. Its softmax is too sharp by about this factor.
_TOP_ITEM_COUNT, _MIN_TOP_SHARE, _TEMPERATURE = 25, 0.05, 4 / 3


class RepeatRanker(Serializable, type_id="repeat_ranker"):
    """The statistics of a log, and the heads that it could train."""

    statistics: RepeatStatistics
    heads: dict[str, SoftmaxHead]  # "next" for a history with times, and "cart" if a cart follows

    @classmethod
    def from_prior(cls) -> Self:
        """Return the ranker of day zero."""
        return cls(RepeatStatistics({}, np.arange(0)), {})

    def predict_log_odds(self, histories: Sequence[History]) -> tuple[Ints, Ints, Floats]:
        """Return the row, the item and the log-odds of each purchased item of `histories`."""
        rows_by_head: dict[str, list[int]] = {}
        for row, history in enumerate(histories):
            if history.is_purchased.any():
                name = "cart" if len(_get_cart(history)) else "next"
                rows_by_head.setdefault(name if history.timed else "prior", []).append(row)
        parts: list[tuple[Ints, Ints, Floats]] = [(np.arange(0), np.arange(0), np.zeros(0))]
        for name, rows in rows_by_head.items():
            if not len(purchases := Purchases.from_histories([histories[row] for row in rows])):
                continue
            user_rows = np.array(rows)[purchases.source_users]
            cart_items = [_get_cart(histories[row]) for row in user_rows]
            cart_users = np.repeat(np.arange(len(user_rows)), list(map(len, cart_items)))
            carts = Carts(cart_users, np.concatenate(cart_items))
            head = self.heads.get(name) or SoftmaxHead(PRIOR_WEIGHTS)
            log_odds = _predict_pairs(head, compute_features(purchases, carts, self.statistics))
            parts.append((user_rows[purchases.pair_users], purchases.pair_items, log_odds))
        pair_rows, items, log_odds = map(np.concatenate, zip(*parts, strict=True))
        return pair_rows, items, log_odds


def _predict_pairs(head: SoftmaxHead, features: RepeatFeatures) -> Floats:
    """Return the log-odds of each pair of `features` against its user's outside option."""
    users, (pairs, outside) = features.pair_users, features.gather_values(list(head.weights))
    log_odds = head.sum_features(pairs) - head.sum_features(outside)[users]
    if not head.network:
        return np.asarray(log_odds)
    odds, starts = np.exp(np.minimum(log_odds, 30)), np.flatnonzero(np.diff(users, prepend=-1))
    context = np.add.reduceat(pairs * odds[:, None], starts) + outside  # [users, features]
    context /= np.add.reduceat(odds, starts)[:, None] + 1
    corrections = head.network.predict_corrections(pairs[:, None], context[users])
    corrections -= head.network.predict_corrections(outside[:, None], context)[users]
    return np.asarray(log_odds + corrections[:, 0])


def _get_cart(history: History) -> Ints:
    return history.items[find_visit(history) & (history.opinions > 0)]


class RepeatsModel(Model, type_id="repeats_model"):
    """The scores of `model`, with those of each user's purchased items replaced."""

    ranks_on_threads = True

    model: Model
    ranker: RepeatRanker

    @property
    def scores_depend_on_eligible(self) -> bool:
        return self.model.scores_depend_on_eligible

    def score(self, histories: Sequence[History]) -> Floats:
        return self._score_purchases(self.model.score(histories), histories)

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        scores = self.model.shortlist(histories, eligible, eligible.shape[1])
        return self._score_purchases(scores, histories)

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats | None:
        return self.model.convert_to_log_likelihoods(scores)

    def popularity(self) -> Floats:
        return self.model.popularity()

    def similarity(self, items: Ints) -> Floats:
        return self.model.similarity(items)

    def _score_purchases(self, scores: Floats, histories: Sequence[History]) -> Floats:
        rows, items, log_odds = self.ranker.predict_log_odds(histories)
        outside_scores = np.zeros(len(histories))
        for row in np.unique(rows).tolist():
            outside_scores[row] = _compute_outside_score(scores[row], histories[row])
        scores[rows, items] = outside_scores[rows] + _TEMPERATURE * log_odds
        return space_out_viewed_purchases(scores, histories)


def _compute_outside_score(scores: Floats, history: History) -> float:
    """Return the score of an item that is as likely as all those outside `history` together.

    Only the best of `scores` are read, since a blend with the preference head flattens the rest.
    """
    if not len(others := np.delete(scores, history.items)):
        return 0
    count = min(_TOP_ITEM_COUNT, len(others))
    top_total = np.logaddexp.reduce(np.partition(others, -count)[-count:] / _TEMPERATURE)
    top_share = max((count / len(others)) ** 0.5, _MIN_TOP_SHARE)
    return float(_TEMPERATURE * (top_total - np.log(top_share)))
