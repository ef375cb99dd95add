"""`auto`'s validation folds: held-out ratings, as queries of the types that users send.

Held-out users are queried with a few likes and with most of their history. In a log with
timestamps, each of the latest baskets is predicted from the earlier ones, and the rest of each of
the latest visits from its start. Held-out items stand in for new items.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Bools, Ints, Keys, enumerate_within_groups
from dayzero.data.ratings import History, Ratings
from dayzero.data.splitting import Splitter
from dayzero.scorers.hybrid.query_types import LogShape, QueryType
from dayzero.scorers.hybrid.visit_queries import VisitSampler

# These bound the work, and are not tuned.
_FOLD_COUNT, _MAX_USERS_PER_FOLD = 5, 1000
_UNTIMED_QUERY_COUNT, _MAX_QUERIES_PER_USER = 3000, 8  # of each query type
_TIMED_QUERY_COUNT, _MAX_CART_QUERY_COUNT, _MAX_VISIT_QUERY_COUNT = 14_000, 4000, 4000
_MAX_CELL_COUNT = 400_000_000  # timed queries × items. Above it all query counts are scaled down.
_LATEST_SHARE = 0.1  # of the entries, where timestamps compare between users
_MAX_LATEST_BASKET_COUNT = 4  # per user, where they do not
_COLD_ITEM_SHARE, _MAX_COLD_ITEM_COUNT = 0.05, 1000
_HISTORY_LENGTHS = (5, 3, 1, 8, 5, 2, 5, 4)  # of new-user and cart queries
_INVERSE_IDEAL_DCG = 1 / np.cumsum(1 / np.log2(2 + np.arange(10)))  # by the number of targets


class ValidationQuery(NamedTuple):
    """A validation query: the `history` that a model receives, and the `targets` to predict."""

    user: int  # the user's index in the ratings that were split
    history: History
    targets: History

    @property
    def gain(self) -> float:
        """What a hit at rank 1 adds to nDCG@10."""
        target_count = min(len(self.targets.likes), len(_INVERSE_IDEAL_DCG))
        return float(_INVERSE_IDEAL_DCG[target_count - 1])


class ValidationFold(NamedTuple):
    """Training ratings, and the validation queries whose targets they exclude."""

    training_ratings: Ratings
    is_cold: Bools  # per item: whether all its entries are held out
    queries_by_type: dict[QueryType, list[ValidationQuery]]


def build_folds(
    ratings: Ratings, item_keys: Keys, shape: LogShape, warm_items: Ints
) -> Iterator[ValidationFold]:
    """Yield the validation folds that have a like to train on.

    Args:
        ratings: All ratings.
        item_keys: The hash of each catalogue item's id.
        shape: What the timestamps of `ratings` support.
        warm_items: The items that may be held out to stand in for new items.
    """
    ratings, rng = replace(ratings, latest_times=None, occurrences=None), np.random.default_rng(0)
    splitter = Splitter(ratings, item_keys)
    user_groups = _select_user_groups(splitter)
    scale = min(_MAX_CELL_COUNT / (_TIMED_QUERY_COUNT * len(item_keys)), 1)
    user_count = max(sum(map(len, user_groups)), 1)
    round_count = int(
        np.clip(round(scale * _UNTIMED_QUERY_COUNT / user_count), 1, _MAX_QUERIES_PER_USER)
    )
    is_latest = _hold_out_latest(splitter, shape)
    basket_entries = _sample_baskets(splitter, is_latest, int(scale * _TIMED_QUERY_COUNT), rng)
    basket_folds = splitter.user_keys[ratings.users[basket_entries]] % len(user_groups)
    cold_count = min(int(_COLD_ITEM_SHARE * len(warm_items)), _MAX_COLD_ITEM_COUNT)
    visit_sampler, visit_rng = VisitSampler(splitter, is_latest), np.random.default_rng(1)

    for fold_index, users in enumerate(user_groups):
        fold_entries = basket_entries[basket_folds == fold_index]
        is_queried = splitter.hold_out_users(ratings.users[fold_entries])
        # With a shared clock, any user's latest entries would leak the future.
        is_held_out = splitter.hold_out_users(users) | (is_latest & (shape.has_clock | is_queried))
        is_cold = np.zeros(len(item_keys), bool)
        is_cold[splitter.sample_items(warm_items, cold_count, fold_index)] = True
        training_ratings = ratings.select_entries(~(is_held_out | is_cold[ratings.items]))
        if not training_ratings.liked.any():
            continue
        queries_by_type, cart_queries = defaultdict(list), []
        for query in _build_untimed_queries(ratings, users, round_count, not shape.has_clock, rng):
            queries_by_type[shape.classify_query(query.history)].append(query)
        for query in _build_timed_queries(splitter, fold_entries):
            if len(query.targets.likes) > 1 and shape.has_carts:
                cart_queries += [
                    _build_short_query(query.user, query.targets, length, rng)
                    for length in rng.choice(_HISTORY_LENGTHS, 3)
                ]
            if (query_type := shape.classify_query(query.history)) in ("next", "stranger"):
                queries_by_type[query_type].append(query)
        if cart_queries:
            limit = int(scale * _MAX_CART_QUERY_COUNT / len(user_groups)) + 1
            queries_by_type["cart"] = cart_queries[:limit]
        if "visit" in shape.query_types:
            limit = int(scale * _MAX_VISIT_QUERY_COUNT / len(user_groups)) + 1
            for parts in visit_sampler.sample_queries(fold_entries, limit, visit_rng):
                queries_by_type["visit"].append(ValidationQuery(*parts))
        yield ValidationFold(training_ratings, is_cold, dict(queries_by_type))


def _select_user_groups(splitter: Splitter) -> list[Ints]:
    """Return the users whom each fold holds out."""
    like_counts = splitter.count_entries(splitter.ratings.liked)
    # Two likes give a history of only one, so users with more are preferred if there are enough.
    min_like_count = 4 if (like_counts >= 4).sum() >= _MAX_USERS_PER_FOLD else 2
    users = splitter.shuffle_users(like_counts >= min_like_count)
    groups = np.array_split(users, min(_FOLD_COUNT, max(len(users), 1)))
    # With many users, the first folds already give enough queries.
    fold_count = max(round(_FOLD_COUNT * _MAX_USERS_PER_FOLD / max(len(users), 1)), 1)
    return [group[:_MAX_USERS_PER_FOLD] for group in groups[:fold_count]]


def _hold_out_latest(splitter: Splitter, shape: LogShape) -> Bools:
    """Select the entries after a cutoff or, with no shared clock, a user's last 5% of baskets."""
    if shape.has_clock:
        return splitter.hold_out_by_time(_LATEST_SHARE)
    basket_counts = splitter.count_baskets()
    quotas = np.clip(basket_counts // 20, 1, _MAX_LATEST_BASKET_COUNT)
    return splitter.hold_out_latest_baskets(quotas * (basket_counts > 1) * shape.has_order)


def _sample_baskets(
    splitter: Splitter, is_latest: Bools, limit: int, rng: np.random.Generator
) -> Ints:
    """Return an entry of each basket to predict: each user's first one, then round-robin."""
    entries = np.flatnonzero(is_latest & splitter.ratings.liked)
    entries = entries[np.unique(splitter.baskets[entries], return_index=True)[1]]
    users = splitter.ratings.users[entries]
    rounds = enumerate_within_groups(users)
    entries = entries[np.lexsort((rng.random(len(entries)) * (rounds > 0), users))]
    order = np.argsort(rounds + rng.random(len(entries)))
    return np.asarray(rng.permutation(entries[order[:limit]]))


def _build_timed_queries(splitter: Splitter, entries: Ints) -> Iterator[ValidationQuery]:
    """Predict the basket of each of `entries` from its user's earlier baskets."""
    ratings = splitter.ratings
    for entry in entries:
        user, target_basket = int(ratings.users[entry]), splitter.baskets[entry]
        history = ratings.get_history(ratings.user_ids[user])
        baskets = splitter.baskets[ratings.starts[user] : ratings.starts[user + 1]]
        yield ValidationQuery(
            user, history.only(baskets < target_basket), history.only(baskets == target_basket)
        )


def _build_untimed_queries(
    ratings: Ratings,
    users: Ints,
    round_count: int,
    include_anonymous: bool,
    rng: np.random.Generator,
) -> Iterator[ValidationQuery]:
    """In each round, query each user with a few likes and with three quarters of their history."""
    for round_index in range(round_count):
        for position, user in enumerate(users.tolist()):
            history = replace(ratings.get_history(ratings.user_ids[user]), times=None)
            if include_anonymous and not round_index:
                yield ValidationQuery(user, History.of(), history)
            length = _HISTORY_LENGTHS[(round_index + position) % len(_HISTORY_LENGTHS)]
            yield _build_short_query(user, history, length, rng)
            is_input = rng.permutation(len(history.items)) < 0.75 * len(history.items) - 0.5
            is_liked = history.opinions > 0
            if is_liked[is_input].any() and is_liked[~is_input].any():
                yield ValidationQuery(user, history.only(is_input), history.only(~is_input))


def _build_short_query(
    user: int, history: History, length: int, rng: np.random.Generator
) -> ValidationQuery:
    """Query with the `length` top-rated likes of `history`, and at most half of its likes."""
    likes = rng.permutation(np.flatnonzero(history.opinions > 0))
    likes = likes[np.argsort(-np.nan_to_num(history.ratings[likes]), kind="stable")]
    inputs, is_target = likes[: min(length, len(likes) // 2)], np.ones(len(history.items), bool)
    is_target[inputs] = False
    return ValidationQuery(user, History.of(history.items[inputs]), history.only(is_target))
