"""Fitting the heads that predict repeats, by replaying the log.

At each of several cutoffs, the statistics and the features come from the earlier purchases alone,
and each user's next baskets are the targets.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dayzero.data.arrays import (
    Bools,
    Floats,
    Ints,
    Keys,
    enumerate_within_groups,
    hash_texts,
    mix_hashes,
)
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import Ratings
from dayzero.runtime.progress import iterate_with_progress
from dayzero.scorers.hybrid.ranker import MASKED_SCORE
from dayzero.scorers.hybrid.reranker import RerankerExamples
from dayzero.scorers.hybrid.softmax_fitting import fit_softmax_head
from dayzero.scorers.hybrid.softmax_head import compute_hit_values
from dayzero.scorers.repeats.features import Carts, compute_features
from dayzero.scorers.repeats.model import PRIOR_WEIGHTS, RepeatRanker
from dayzero.scorers.repeats.purchases import Purchases
from dayzero.scorers.repeats.statistics import RepeatStatistics

# Tuned on the development period of benchmarks/repeats.py.
_CUTOFFS = np.linspace(0.5, 0.96, 10)  # as shares of the log
_TARGET_BASKET_COUNT, _TARGET_DECAY = 5, 0.6  # Later baskets make the targets less noisy.
# The rest are not tuned, and most only bound the work.
_MIN_REPEAT_COUNT = 100  # Fewer leave the prior weights as they are.
_MAX_PURCHASE_COUNT, _MAX_USERS_PER_CUTOFF = 400_000, 2000
_OPTION_COUNT = 64  # the outside option, and the best pairs under the prior
_MAX_CART_SIZE = 8


class _Replay(NamedTuple):
    """The log at one cutoff."""

    purchases: Purchases  # the whole log
    is_past: Bools  # for each of its rows
    statistics: RepeatStatistics  # of the past
    row_keys: Keys  # for each row, a hash of its ids and the cutoff

    def build_examples(self, has_cart: bool) -> tuple[list[str], RerankerExamples] | None:
        """Return the feature names, and a query for each user with purchases on both sides.

        If `has_cart`, part of the next basket is in the cart and the rest of it is the target.
        """
        log, is_past = self.purchases, self.is_past
        past_basket_counts = np.bincount(log.users, is_past / log.basket_sizes[log.baskets]).round()
        lags = (np.bincount(log.basket_users) - 1 - past_basket_counts)[log.users] - log.basket_ages
        sizes = log.basket_sizes[log.baskets]
        is_target = ~is_past & (
            (lags == 0) & (sizes > 1) if has_cart else lags < _TARGET_BASKET_COUNT
        )
        is_queried = (past_basket_counts > 0) & (np.bincount(log.users, is_target) > 0)
        users = np.flatnonzero(is_queried)
        user_keys = self.row_keys[np.searchsorted(log.users, users)]
        is_queried[users[np.argsort(user_keys)[_MAX_USERS_PER_CUTOFF:]]] = False
        if not is_queried.any():
            return None
        is_past, is_target = is_past & is_queried[log.users], is_target & is_queried[log.users]
        query_indices = is_queried.cumsum() - 1
        cart_rows: Ints = np.arange(0)
        if has_cart:
            cart_rows = self._sample_cart_rows(is_target)
            is_target &= ~np.isin(log.pairs, log.pairs[cart_rows])
            sizes = np.bincount(log.users, is_target).astype(int)[log.users]
        carts = Carts(query_indices[log.users[cart_rows]], log.items[cart_rows])
        features = compute_features(log.select_rows(is_past), carts, self.statistics)
        pairs, outside = features.gather_values(features.names)

        row_gains = compute_hit_values(sizes) * _TARGET_DECAY ** np.maximum(lags, 0) * is_target
        pair_gains, is_bought = log.sum_pairs(row_gains), np.bincount(log.pairs, is_past) > 0
        is_option = ~np.isin(np.flatnonzero(is_bought), log.pairs[cart_rows])
        priors = pairs @ np.array([PRIOR_WEIGHTS.get(name, 0) for name in features.names])
        options = np.lexsort((-priors, features.pair_users))
        options = options[is_option[options]]
        columns = 1 + enumerate_within_groups(features.pair_users[options])
        options, columns = options[columns < _OPTION_COUNT], columns[columns < _OPTION_COUNT]
        cells = features.pair_users[options], columns

        x = np.repeat(outside[:, None], _OPTION_COUNT, axis=1)  # [queries, options, features]
        masks, gains = (
            np.full(x.shape[:2], MASKED_SCORE, np.float32),
            np.zeros(x.shape[:2], np.float32),
        )
        x[cells], masks[cells], gains[cells] = pairs[options], 0, pair_gains[is_bought][options]
        masks[:, 0], gains[:, 0] = (
            0,
            np.bincount(log.pair_users, pair_gains * ~is_bought)[is_queried],
        )
        return features.names, RerankerExamples(x, masks, gains, np.flatnonzero(is_queried))

    def _sample_cart_rows(self, is_next_basket: Bools) -> Ints:
        """Return some rows of each user's basket in `is_next_basket`, and at most half of them."""
        users, rows = self.purchases.users, np.flatnonzero(is_next_basket)
        rows = rows[np.lexsort((self.row_keys[rows], users[rows]))]
        ranks = enumerate_within_groups(users[rows])
        first_keys = self.row_keys[rows[np.arange(len(rows)) - ranks]]
        cart_sizes = np.minimum(
            1 + first_keys % _MAX_CART_SIZE, np.bincount(users[rows])[users[rows]] // 2
        )
        return np.asarray(rows[ranks < cart_sizes])


def fit_repeat_ranker(ratings: Ratings, catalogue: Catalogue, has_clock: bool) -> RepeatRanker:
    """Fit the statistics and, where there are enough repeats with times, the heads.

    Args:
        ratings: The whole log.
        catalogue: Its items. Those with the same genres, or else the same title, are a category.
        has_clock: Whether times compare between users.
    """
    if not len(purchases := Purchases.from_ratings(ratings)):
        return RepeatRanker.from_prior()
    genres = catalogue.table["genres"]
    categories = pd.factorize(genres.where(genres != "", catalogue.table["title"]))[0]
    progress = _compute_progress(purchases, has_clock)
    statistics = RepeatStatistics.fit(purchases, categories, progress, has_clock)
    if purchases.is_repeat.sum() < _MIN_REPEAT_COUNT:
        return RepeatRanker(statistics, {})

    user_keys = hash_texts(ratings.user_ids[user] for user in purchases.source_users)
    is_sampled = (user_keys / 2.0**64 < _MAX_PURCHASE_COUNT / len(purchases))[purchases.users]
    row_keys = mix_hashes(catalogue.keys[purchases.items], user_keys[purchases.users])[is_sampled]
    sample, progress = purchases.select_rows(is_sampled), progress[is_sampled]
    blocks: dict[str, list[tuple[list[str], RerankerExamples] | None]] = {"next": [], "cart": []}
    for index, cutoff in enumerate(iterate_with_progress("Learning repeats", "cutoffs", _CUTOFFS)):
        if not (is_past := progress < cutoff).any():
            continue
        past = sample.select_rows(is_past)
        past_statistics = RepeatStatistics.fit(past, categories, progress[is_past], has_clock)
        if past_statistics.interval:  # Without one, some features are missing.
            replay = _Replay(sample, is_past, past_statistics, mix_hashes(row_keys, index))
            blocks["next"].append(replay.build_examples(has_cart=False))
            if index % 2:  # Counting pairs is most of the work.
                replay = replay._replace(statistics=past_statistics.add_cart_neighbours(past))
                blocks["cart"].append(replay.build_examples(has_cart=True))
    heads = {}
    for name, candidates in blocks.items():
        if parts := list(filter(None, candidates)):
            arrays = zip(*(examples for _, examples in parts), strict=True)
            prior_weights = {feature: PRIOR_WEIGHTS.get(feature, 0.0) for feature in parts[0][0]}
            heads[name] = fit_softmax_head(
                prior_weights, RerankerExamples(*map(np.concatenate, arrays))
            )
    return RepeatRanker(statistics.add_cart_neighbours(purchases), heads)


def _compute_progress(purchases: Purchases, has_clock: bool) -> Floats:
    """Return the share of the log, or with no clock of its user's, that precedes each basket."""
    if has_clock:
        times = np.nan_to_num(purchases.basket_times, nan=-np.inf)[purchases.baskets]
        return np.asarray(np.searchsorted(np.sort(times), times) / len(times))
    basket_counts = np.bincount(purchases.basket_users)[purchases.users]
    return np.asarray(1 - (purchases.basket_ages + 0.5) / basket_counts)
