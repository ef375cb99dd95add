"""Reordering a user's best new items.

They exchange their scores among themselves. So the other items keep their ranks, and new items
keep their share of a list.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from dayzero.data.arrays import Floats, Ints
from dayzero.data.ratings import History
from dayzero.scorers.cold_items.embedding import EmbeddingHead
from dayzero.scorers.cold_items.features import FEATURE_NAMES, NewItemFeatures
from dayzero.scorers.hybrid.feature_extraction import FeatureBlock
from dayzero.scorers.hybrid.feature_models import FeatureModels
from dayzero.scorers.hybrid.query_types import QueryType
from dayzero.scorers.hybrid.ranker import MASKED_SCORE
from dayzero.scorers.hybrid.softmax_head import SoftmaxHead
from dayzero.storage.serialization import Serializable

CANDIDATE_COUNT = 64
# The weight of the first scores beside the head's, by the query types that are reordered. The head
# reads no times and no baskets. These are not tuned.
_FIRST_SCORE_WEIGHTS: dict[QueryType, float] = {"newcomer": 0, "regular": 0, "next": 0.5}


class NewItemRanker(Serializable, type_id="new_item_ranker"):
    """The head that predicts embeddings, and the one that scores the features of new items."""

    embedding_head: EmbeddingHead
    head: SoftmaxHead
    # Unrated items that `FeatureModels` takes to be unpopular, and not new. They are reordered too.
    unpopular_items: Ints
    neighbour_weights: csr_array  # [unpopular items, rated items]

    def bind_models(self, models: FeatureModels, user_counts: Ints) -> NewItemFeatures:
        """Return the features of the new items in `models`, given each item's `user_counts`."""
        assert models.content
        return NewItemFeatures(
            models.content.index,
            self.embedding_head,
            user_counts,
            models.rated_items,
            np.concatenate([models.new_items, self.unpopular_items]),
            vstack([models.neighbour_weights, self.neighbour_weights], format="csr"),
            models.item_neighbours,
        )

    def reorder_scores(
        self,
        scores: Floats,
        histories: Sequence[History],
        query_type: QueryType,
        block: FeatureBlock,
        features: NewItemFeatures,
    ) -> None:
        """Permute the scores of each user's best new items, in place.

        Args:
            scores: [users, items].
            histories: One for each row. One with a dislike is skipped, since the head reads none.
            query_type: That of all `histories`.
            block: The features from which `scores` were computed.
            features: From `bind_models`.
        """
        new_items, weight = features.new_items, _FIRST_SCORE_WEIGHTS.get(query_type)
        if weight is None or len(new_items) < 2:
            return
        new_scores = scores[:, new_items]
        for row, history in zip(new_scores, histories, strict=True):
            row[np.isin(new_items, history.items)] = MASKED_SCORE
        count = min(CANDIDATE_COUNT, len(new_items))
        all_columns = np.argpartition(new_scores, -count, axis=1)[:, -count:]
        heads = block.gather_values(
            new_items[all_columns], ["retrieval_prior", "retrieval_personal"]
        )
        feature_indices = [FEATURE_NAMES.index(name) for name in self.head.weights]
        for user, history in enumerate(histories):
            is_unseen = new_scores[user, all_columns[user]] > MASKED_SCORE
            if (history.opinions < 0).any() or not is_unseen.any():
                continue
            columns, index_scores = all_columns[user, is_unseen], heads[user, is_unseen].sum(axis=1)
            values = features.compute_values(history.likes, columns, index_scores)
            first_scores = new_scores[user, columns]
            keys = self.head.score(values[None, :, feature_indices])[0] + weight * first_scores
            scores[user, new_items[columns[np.argsort(keys)]]] = np.sort(first_scores)
