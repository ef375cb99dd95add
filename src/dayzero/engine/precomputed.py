"""Computing the lists that a service's `PrecomputedRetriever` stores."""

from dataclasses import replace

import numpy as np

from dayzero.data.arrays import Bools
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import Ratings
from dayzero.engine.bulk import rank_in_blocks
from dayzero.engine.query import RankingQuery
from dayzero.retrieval.filters import build_eligibility_mask
from dayzero.retrieval.precomputed import PrecomputedRetriever, hash_list_inputs
from dayzero.scorers.fitting import FittedScorer

# These bound the work and the memory. A cell is one of [users, items].
_LIST_LENGTH, _MAX_USER_COUNT, _MAX_CELL_COUNT = 200, 20_000, 50_000_000


def precompute_lists(
    fitted: FittedScorer,
    catalogue: Catalogue,
    ratings: Ratings | None,
    available: Bools | None = None,
) -> FittedScorer:
    """Return `fitted` with stored lists for the most recently active users.

    Args:
        fitted: The model. It is returned as it is if lists would save little or cost too much.
        catalogue: Its catalogue.
        ratings: The users' histories.
        available: The items that a request with no filter may list. By default, those on sale.
    """
    if not ratings or fitted.scorer.costly or len(catalogue) < 2 * _LIST_LENGTH:
        return fitted
    times = ratings.times if ratings.latest_times is None else ratings.latest_times
    users = np.argsort(-np.fmax.reduceat(times, ratings.starts[:-1]), kind="stable")
    users = users[: min(_MAX_USER_COUNT, _MAX_CELL_COUNT // len(catalogue))]
    histories = [ratings.get_history(ratings.user_ids[user]) for user in users]
    barred = [history.barred(False) for history in histories]
    query = RankingQuery(histories, _LIST_LENGTH, seen=barred)
    if fitted.model.scores_depend_on_eligible:
        # These are the filters of a request that has none of its own. Groups are not deduplicated,
        # since that step follows retrieval.
        available = catalogue.on_sale if available is None else available
        keys, seen = [], []
        for history, barred_items in zip(histories, barred, strict=True):
            (eligible,) = build_eligibility_mask(
                len(catalogue), [barred_items], available, groups=catalogue.groups
            )
            keys.append(hash_list_inputs(history, eligible))
            seen.append(np.flatnonzero(available & ~eligible))
        query = replace(query, allowed=available, seen=seen)
    else:
        keys = [hash_list_inputs(history, None) for history in histories]
    lists, shape = rank_in_blocks(fitted.model, catalogue, query), (len(users), _LIST_LENGTH)
    items, scores = np.zeros(shape, np.int32), np.full(shape, -np.inf)
    cells = lists.user, lists.rank - 1
    items[cells], scores[cells] = lists.item, lists.score
    retriever = PrecomputedRetriever(fitted.model, np.array(keys, np.uint64), items, scores)
    return replace(fitted, model=retriever)
