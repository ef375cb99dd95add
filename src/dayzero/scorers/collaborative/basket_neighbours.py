"""User k-NN and session k-NN: the rows nearest to a history vote for items.

With q the history's weights, n an item's count, and x the rows:

    match(r) = Σ_i q_i · x_ri / (n_i + 5)^RARITY_EXPONENT
    score(j) = Σ_r match(r)^power · x_rj

over the rows that match best. In a sequence a match carries over to the same user's next baskets
with exponential decay, and the votes go mostly to the baskets that follow.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats
from dayzero.data.baskets import Baskets
from dayzero.data.history_batch import HistoryBatch
from dayzero.data.query_rows import QueryRows
from dayzero.data.ratings import History
from dayzero.data.sparse_rows import sample_row_entries, scale_matrix
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.base import CollaborativeModel
from dayzero.storage.serialization import Serializable

# These were set on validation data, as were the defaults.
_RARITY_EXPONENT = 0.15
_MATCH_DECAY = 0.8  # per basket
_MAX_CARRIED_MATCHES = 5  # earlier matches that are added to a basket's match
_DECAY_BY_LAG = np.append(_MATCH_DECAY ** np.arange(30), 0).astype(np.float32)
_VOTE_WEIGHT_BY_LAG = {0: 0.3} | {lag: 0.6 ** (lag - 1) for lag in range(1, 5)}
# These bound a query's work: the history's highest-weighted items, and the rows read for each.
_MAX_QUERY_ITEMS, _MAX_POSTINGS_PER_ITEM = 16, 2000


class NearestRows(Serializable, type_id="nearest_rows"):
    """An inverted index over users or baskets, for nearest-neighbour search."""

    rows: csr_array  # [users or baskets, items]
    postings: csr_array  # [items, rows]
    rarity: Floats
    neighbours: int
    power: float

    @classmethod
    def from_rows(cls, rows: csr_array, neighbours: int, power: float) -> Self:
        """Build the index.

        Args:
            rows: [users or baskets, items].
            neighbours: The number of rows that vote.
            power: The exponent that turns a row's match into its vote.
        """
        postings = rows.T.tocsr()
        rarity = (np.diff(postings.indptr).astype(np.float32) + 5) ** -_RARITY_EXPONENT
        return cls(
            rows,
            sample_row_entries(scale_matrix(postings, rarity), _MAX_POSTINGS_PER_ITEM),
            rarity,
            neighbours,
            power,
        )

    def compute_matches(self, query: QueryRows) -> QueryRows:
        """Return match(r) for the item weights in `query`, as [histories, indexed rows]."""
        top_items = query.keep_top_entries(
            _MAX_QUERY_ITEMS, query.values * self.rarity[query.columns]
        )
        return top_items.multiply_sparse(self.postings).sum_duplicates()

    def select_neighbours(self, matches: QueryRows) -> QueryRows:
        """Return the highest `matches` of each history, raised to `power`."""
        top_matches = matches.keep_top_entries(self.neighbours)
        return top_matches._replace(values=top_matches.values**self.power)

    def predict(self, query: QueryRows) -> Floats:
        """Return [histories, items] scores for the item weights in `query`."""
        return self.select_neighbours(self.compute_matches(query)).multiply_sparse_to_dense(
            self.rows
        )


class NearestSessions(Serializable, type_id="nearest_sessions"):
    """A nearest-neighbour index over baskets, in which a match votes for the next baskets."""

    baskets: Baskets
    nearest: NearestRows

    def predict(self, batch: HistoryBatch) -> Floats:
        """Return [histories, items] scores for the recent items of each history in `batch`."""
        matches = self.nearest.compute_matches(batch.build_recency_rows(_MATCH_DECAY))
        direct_matches, users = matches.values.copy(), self.baskets.users
        # Positions of two (history, user) groups differ by at least the length of the decay
        # table, whose last entry is 0, so no match carries from one group to another.
        group_ids = matches.rows * len(users) + users[matches.columns]
        positions = matches.rows * len(users) + matches.columns + group_ids * len(_DECAY_BY_LAG)
        for lag in range(1, _MAX_CARRIED_MATCHES + 1):
            decay = _DECAY_BY_LAG.take(positions[lag:] - positions[:-lag], mode="clip")
            matches.values[lag:] += direct_matches[:-lag] * decay
        shape, rows, baskets, votes = self.nearest.select_neighbours(matches)
        next_baskets, weights = self.baskets.shift_by_lags(baskets, _VOTE_WEIGHT_BY_LAG)
        shifted_votes = QueryRows(
            shape,
            rows.repeat(len(_VOTE_WEIGHT_BY_LAG)),
            next_baskets.ravel(),
            (votes[:, None] * weights).ravel(),
        )
        return shifted_votes.multiply_sparse_to_dense(self.baskets.matrix)


class UserKNNModel(CollaborativeModel, type_id="user_knn_model"):
    """A fitted `UserKNN`."""

    ranks_on_threads = True

    nearest: NearestRows

    def score(self, histories: Sequence[History]) -> Floats:
        return self.nearest.predict(
            HistoryBatch.from_histories(histories, self.ratings.n_items).likes
        )


class UserKNN(Scorer, type_id="user_knn"):
    """The users whose likes best match the history vote for the items that they like."""

    neighbours: int = Field(default=100, ge=1)
    power: float = Field(default=3, gt=0, le=8)

    def fit(self, training: Training) -> UserKNNModel:
        return UserKNNModel(training.known, self.build_index(training.known.likes))

    def build_index(self, rows: csr_array) -> NearestRows:
        """Index `rows`, each divided by the cube root of its length: long rows match anything."""
        lengths = np.maximum(np.diff(rows.indptr), 1)
        return NearestRows.from_rows(
            scale_matrix(rows, lengths ** (-1 / 3)), self.neighbours, self.power
        )


class SessionKNNModel(CollaborativeModel, type_id="session_knn_model"):
    """A fitted `SessionKNN`."""

    ranks_on_threads = True

    sessions: NearestSessions

    def score(self, histories: Sequence[History]) -> Floats:
        return self.sessions.predict(HistoryBatch.from_histories(histories, self.ratings.n_items))


class SessionKNN(Scorer, type_id="session_knn"):
    """The baskets that best match the latest items vote for the items that followed them."""

    neighbours: int = Field(default=300, ge=1)
    power: float = Field(default=3, gt=0, le=8)

    def fit(self, training: Training) -> SessionKNNModel:
        return SessionKNNModel(
            training.known, self.build_index(Baskets.from_ratings(training.known))
        )

    def build_index(self, baskets: Baskets) -> NearestSessions:
        """Return the nearest-neighbour index of `baskets`."""
        return NearestSessions(
            baskets, NearestRows.from_rows(baskets.matrix, self.neighbours, self.power)
        )
