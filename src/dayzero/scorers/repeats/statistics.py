"""What all users' purchases say about each item's rate of repeats."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints
from dayzero.scorers.collaborative.item_neighbours import ItemKNN
from dayzero.scorers.hybrid.softmax_head import compute_hit_values
from dayzero.scorers.repeats.purchases import Purchases
from dayzero.storage.serialization import Serializable

# The weights of prior means. The first is in repeats of one item, the second in purchases of one
# item, and the third in purchases of the whole log, half of which it takes to be repeats.
_RATE_PSEUDOCOUNT, _ITEM_PSEUDOCOUNT, _LOG_PSEUDOCOUNT = 2.0, 3.0, 400
_TREND_HALF_LIVES = {"trending": 0.02, "seasonal": 0.1}  # as shares of the log
_CART_NEIGHBOURS = ItemKNN(neighbours=50, popularity_discount=0.5)


class RepeatStatistics(Serializable, type_id="repeat_statistics"):
    """The defaults are those of day zero, when there is no log."""

    # [items], as logarithms of ratios to the average item. So an item that is added later has 0.
    item_features: dict[str, Floats]
    categories: Ints  # [items]. An item that is added later has a category of its own.
    together: csr_array | None = None  # [items, items]: the nearest items by shared baskets
    odds: float = 1  # of a purchase being a repeat
    interval: float | None = None  # the median time between a user's two purchases of one item
    end_time: float | None = None  # of the log, where times compare between users

    @classmethod
    def fit(cls, purchases: Purchases, categories: Ints, progress: Floats, has_clock: bool) -> Self:
        """Count the repeats in `purchases`.

        Args:
            purchases: At least one.
            categories: The category of each catalogue item.
            progress: The share of the log that precedes each purchase.
            has_clock: Whether times compare between users.
        """
        gaps = np.diff(purchases.times, prepend=np.nan)
        is_repeat = purchases.is_repeat
        interval = float(np.median(gaps[is_repeat])) if is_repeat.any() else None
        pair_count = len(purchases.pair_starts)
        repeat_count = float(purchases.counts.sum()) - pair_count
        odds = (repeat_count + _LOG_PSEUDOCOUNT / 2) / (pair_count + _LOG_PSEUDOCOUNT / 2)
        features = _compute_rates(purchases, len(categories))
        end_time = None
        if interval:
            items, gaps = purchases.items[is_repeat], np.log(gaps[is_repeat] / interval + 0.05)
            sums, counts = (np.bincount(items, v, len(categories)) for v in (gaps, None))
            features["item_interval"] = sums / (counts + _ITEM_PSEUDOCOUNT)
            features |= _compute_trends(purchases, len(categories), progress)
            end_time = float(np.nanmax(purchases.times)) if has_clock else None
        features = {name: values.astype(np.float32) for name, values in features.items()}
        return cls(features, categories, None, odds, interval, end_time)

    def add_cart_neighbours(self, purchases: Purchases) -> Self:
        """Return a copy with `together`, from the baskets of `purchases`."""
        cells = purchases.baskets, purchases.items
        shape = len(purchases.basket_sizes), len(self.categories)
        baskets = csr_array((np.ones(len(purchases), np.float32), cells), shape)
        return replace(self, together=_CART_NEIGHBOURS.compute_weights(baskets.sign()))


def _compute_log_ratios(observed: Floats, exposure: Floats | Ints, pseudocount: float) -> Floats:
    """Return log(`observed` / expected) for each item, where the expected follow `exposure`."""
    expected = exposure * (observed.sum() / max(float(exposure.sum()), 1))
    return np.asarray(np.log((observed + pseudocount) / (expected + pseudocount)))


def _compute_rates(purchases: Purchases, item_count: int) -> dict[str, Floats]:
    def sum_items(pair_values: Floats | Ints) -> Floats:
        return np.bincount(purchases.pair_items, pair_values, item_count).astype(float)

    # A pair had one chance to repeat in each later basket. No user gets more repeats than chances.
    chances = np.maximum.reduceat(purchases.basket_ages, purchases.pair_starts)
    repeats = np.minimum(purchases.pair_counts - 1, np.maximum(chances, 1))
    user_counts, counts = sum_items(np.ones(len(repeats))), sum_items(repeats + 1)
    hit_values = compute_hit_values(purchases.basket_sizes)[purchases.baskets]
    hit_sums, row_counts = (np.bincount(purchases.items, v, item_count) for v in (hit_values, None))
    return {
        "repeat_rate": _compute_log_ratios(
            sum_items(repeats), sum_items(chances + 0.5), _RATE_PSEUDOCOUNT
        ),
        "repeater_share": _compute_log_ratios(
            sum_items(np.sign(repeats)), user_counts, _RATE_PSEUDOCOUNT
        ),
        "popularity": _compute_log_ratios(counts, np.ones(item_count), _RATE_PSEUDOCOUNT),
        # Milk and bread are bought alone, and are then all of the basket to predict.
        "item_hit_value": _compute_log_ratios(hit_sums.astype(float), row_counts, 1.0),
    }


def _compute_trends(purchases: Purchases, item_count: int, progress: Floats) -> dict[str, Floats]:
    counts, trends = np.bincount(purchases.items, minlength=item_count), {}
    for name, half_life in _TREND_HALF_LIVES.items():
        decays = 0.5 ** ((progress.max() - progress) / half_life)
        recent = np.bincount(purchases.items, decays, item_count).astype(float)
        trends[name] = _compute_log_ratios(recent, counts, _ITEM_PSEUDOCOUNT)
    return trends
