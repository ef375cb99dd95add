"""The features of a user's options for their next purchase.

There is one option for each item that they have bought, and the outside option: any other item.
Saved weights are keyed by the features' names.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.query_rows import locate_row_entries
from dayzero.scorers.hybrid.softmax_head import compute_hit_values
from dayzero.scorers.repeats.purchases import Purchases
from dayzero.scorers.repeats.statistics import RepeatStatistics

_FAST_DECAY, _SLOW_DECAY = 0.6, 0.93  # for each basket back in time
_HALF_LIFE = 2  # repeat intervals
# In repeat intervals. The cap keeps an old log usable beside purchases that are sent today.
_MAX_GAP = 4
_USER_PSEUDOCOUNT = 5  # the weight of the log's odds of a repeat in a user's, in items


class Carts(NamedTuple):
    """Parallel arrays with one element for each item in a user's cart."""

    users: Ints
    items: Ints


class RepeatFeatures(NamedTuple):
    """Features by name, of each pair and of each user."""

    pair_values: dict[str, Floats]
    user_values: dict[str, Floats]
    pair_users: Ints

    @property
    def names(self) -> list[str]:
        user_names = [f"{prefix}{name}" for prefix in ("", "outside_") for name in self.user_values]
        return [*self.pair_values, *user_names, "outside"]

    def gather_values(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """Return the features `names` of the pairs and of each user's outside option.

        Both are [options, features], and 0 where a feature does not apply.
        """
        pairs = np.zeros((len(names), len(self.pair_users)), np.float32)
        outside = np.zeros((len(names), self.pair_users[-1] + 1), np.float32)
        for row, name in enumerate(names):
            if name == "outside":
                outside[row] = 1
            elif (values := self.user_values.get(name.removeprefix("outside_"))) is not None:
                outside[row] = values
                pairs[row] = values[self.pair_users] if name in self.user_values else 0
            else:
                pairs[row] = self.pair_values.get(name, 0)
        return pairs.T, outside.T


def compute_features(
    purchases: Purchases, carts: Carts, statistics: RepeatStatistics
) -> RepeatFeatures:
    """Return the features of each pair and each user.

    Args:
        purchases: The users' earlier purchases.
        carts: Their current carts, which may be empty.
        statistics: Those of the training log.
    """
    users, items, counts = purchases.pair_users, purchases.pair_items, purchases.pair_counts
    pair_totals, totals = np.bincount(users), np.bincount(users, counts)
    basket_counts, (ages, absences) = (
        np.bincount(purchases.basket_users),
        _compute_ages(purchases, statistics),
    )
    odds = totals - pair_totals + _USER_PSEUDOCOUNT * statistics.odds
    user_values = {
        "item_count": np.log(pair_totals),
        "basket_count": np.log(basket_counts),
        "basket_size": np.log(totals / basket_counts),
        "repeat_odds": np.log(odds / (pair_totals + _USER_PSEUDOCOUNT)),
        "absence": np.log(absences + 0.1),
        "cart_size": np.log1p(np.bincount(carts.users, minlength=purchases.user_count)),
    }

    values = _compute_history_features(purchases, ages)
    for name, item_values in statistics.item_features.items():
        values[name] = item_values.take(items, mode="clip") * (items < len(item_values))
    # The item's rate matters most while the user's own count says little.
    values["first_repeat_rate"] = values.get("repeat_rate", 0) / counts

    # Other items of one category are substitutes: a liking in the long run, a stock in the short.
    category_keys = _combine_keys(users, _get_categories(statistics, items))
    recent_counts = purchases.sum_pairs(_FAST_DECAY**purchases.basket_ages)
    for name, weights in (("category_count", counts), ("category_recency", recent_counts)):
        values[name] = np.log1p(
            np.maximum(_sum_by_key(category_keys, weights, category_keys) - weights, 0)
        )
    if len(carts.items):
        values |= _compute_cart_features(purchases, carts, statistics, category_keys)
    return RepeatFeatures(values, user_values, users)


def _compute_ages(purchases: Purchases, statistics: RepeatStatistics) -> tuple[Floats, Floats]:
    """Return the age of each purchase and of each user's last basket, in repeat intervals."""
    times, is_last = purchases.basket_times, np.diff(purchases.basket_users, append=-1) != 0
    gaps = np.where(is_last, statistics.end_time or np.nan, np.roll(times, -1)) - times
    gaps = np.clip(np.nan_to_num(gaps / (statistics.interval or np.nan)), 0, _MAX_GAP)
    sums = gaps.cumsum()
    ages = sums[is_last][purchases.basket_users] - sums + gaps
    return ages[purchases.baskets], gaps[is_last]


def _compute_history_features(purchases: Purchases, ages: Floats) -> dict[str, Floats]:
    """Return the frequency and recency of each pair, from the `ages` of its purchases."""
    starts, basket_ages = purchases.pair_starts, purchases.basket_ages

    def count_decayed(decays: Floats) -> Floats:
        return np.log(purchases.sum_pairs(decays * purchases.counts) + 0.05)

    sizes = purchases.basket_sizes[purchases.baskets]
    last_ages, first_ages = np.minimum.reduceat(ages, starts), np.maximum.reduceat(ages, starts)
    return {
        "count": np.log(purchases.pair_counts),
        "fast_count": count_decayed(_FAST_DECAY**basket_ages),
        "slow_count": count_decayed(_SLOW_DECAY**basket_ages),
        "timed_count": count_decayed(0.5 ** (ages / _HALF_LIFE)),
        "hit_value": count_decayed(compute_hit_values(sizes) * _SLOW_DECAY**basket_ages),
        "mean_basket_size": purchases.sum_pairs(np.log(sizes)) / np.bincount(purchases.pairs),
        "basket_age": np.log1p(np.minimum.reduceat(basket_ages, starts)),
        "age": np.log(last_ages + 0.1),
        "span": np.log1p(first_ages - last_ages),
    }


def _compute_cart_features(
    purchases: Purchases, carts: Carts, statistics: RepeatStatistics, category_keys: Ints
) -> dict[str, Floats]:
    pair_keys, ones = (
        _combine_keys(purchases.pair_users, purchases.pair_items),
        np.ones(len(carts.items)),
    )
    # Each item in the cart has one vote, which it divides among the user's baskets that held it.
    votes = _sum_by_key(_combine_keys(*carts), ones, pair_keys) / purchases.pair_counts
    basket_votes = np.bincount(purchases.baskets, votes[purchases.pairs])
    cart_category_keys = _combine_keys(carts.users, _get_categories(statistics, carts.items))
    values = {
        "cart_baskets": np.log1p(
            purchases.sum_pairs(basket_votes[purchases.baskets].astype(float))
        ),
        "cart_category": np.log1p(_sum_by_key(cart_category_keys, ones, category_keys)),
    }
    if (together := statistics.together) is not None:
        is_fitted = carts.items < together.shape[0]
        counts, cells = locate_row_entries(together, carts.items[is_fitted])
        keys = _combine_keys(carts.users[is_fitted].repeat(counts), together.indices[cells])
        values["cart_together"] = np.log1p(50 * _sum_by_key(keys, together.data[cells], pair_keys))
    return values


def _get_categories(statistics: RepeatStatistics, items: Ints) -> Ints:
    categories, is_fitted = items.astype(np.int64), items < len(statistics.categories)
    categories[is_fitted] = statistics.categories[items[is_fitted]]
    return categories


def _combine_keys(users: Ints, items: Ints) -> Ints:
    return users.astype(np.int64) << 32 | items


def _sum_by_key(keys: Ints, values: Floats, queries: Ints) -> Floats:
    """Return, for each of `queries`, the sum of the `values` whose element of `keys` equals it."""
    order = np.argsort(keys)
    sums, keys = np.append(0, values[order].cumsum(dtype=float)), keys[order]
    return np.asarray(sums[keys.searchsorted(queries, "right")] - sums[keys.searchsorted(queries)])
