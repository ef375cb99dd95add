"""From features to scores: the retrieval head selects candidates, and the reranker orders them."""

from collections.abc import Sequence

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.ratings import History
from dayzero.scorers.content.heads import blend_heads
from dayzero.scorers.hybrid.feature_extraction import FeatureBlock
from dayzero.scorers.hybrid.hyperparameters import CANDIDATE_COUNT
from dayzero.scorers.hybrid.reranker import Reranker, compute_context, compute_softmax
from dayzero.storage.serialization import Serializable

MASKED_SCORE = -1e4  # It is finite, so that a row with no candidate still has a softmax.


class Ranker(Serializable, type_id="ranker"):
    """The heads and the reranker of one query type."""

    retrieval: dict[str, float]  # weights by feature name
    preference: dict[str, float] | None  # It can be learned only from a log with dislikes.
    reranker: Reranker | None = None
    new_item_boost: float = 0

    def score(
        self, features: FeatureBlock, histories: Sequence[History], eligible: Bools | None = None
    ) -> Floats:
        """Return [users, items].

        Args:
            features: Those of `histories`.
            histories: Their items are scored, but are never candidates.
            eligible: [users, items], from which candidates are retrieved. By default, all items.
        """
        if eligible is not None and not any(map(_is_filtered, eligible, histories, strict=True)):
            eligible = None
        scores = features.compute_weighted_sum(self.retrieval)
        if self.reranker:
            _rerank_candidates(self.reranker, scores, features, histories, eligible)
        scores[:, features.new_items] += self.new_item_boost
        if self.preference is None:
            return scores
        if eligible is not None:
            # So few items leave nothing to retrieve. They are a given set, which preference orders.
            is_given_set = np.array([np.count_nonzero(row) < CANDIDATE_COUNT for row in eligible])
            eligible = eligible | is_given_set[:, None]
        return blend_heads(
            scores, features.compute_weighted_sum(self.preference), histories, eligible
        )


def retrieve_candidates(
    scores: Floats, histories: Sequence[History], count: int, eligible: Bools | None = None
) -> tuple[Ints, Floats]:
    """Return each user's best items, in no order, and their scores. Both are [users, count].

    Args:
        scores: [users, items].
        histories: Their items are not retrieved.
        count: A user with fewer candidates is padded with other items, at `MASKED_SCORE`.
        eligible: [users, items], to retrieve from. By default, all items.
    """
    masked = scores.copy() if eligible is None else np.where(eligible, scores, MASKED_SCORE)
    for row, history in zip(masked, histories, strict=True):
        row[history.items] = MASKED_SCORE
    count = min(count, scores.shape[1])
    items = np.argpartition(masked, -count, axis=1)[:, -count:]
    return items, masked[np.arange(len(items))[:, None], items]


def _is_filtered(eligible: Bools, history: History) -> bool:
    """Return whether any item outside `history` is not `eligible`."""
    mask = eligible.copy()
    mask[history.items] = True
    return bool(np.count_nonzero(mask) < len(mask))


def _rerank_candidates(
    reranker: Reranker,
    scores: Floats,
    features: FeatureBlock,
    histories: Sequence[History],
    eligible: Bools | None,
) -> None:
    """Add the reranker's corrections to `scores`, in place."""
    # The context comes from the unfiltered candidates, as in training. That of a filter's weaker
    # ones would describe another user, and it cost up to .03 of nDCG@10 on validation data.
    items, item_scores = retrieve_candidates(scores, histories, CANDIDATE_COUNT)
    x = features.gather_values(items, reranker.feature_names)  # [users, candidates, features]
    context = compute_context(x, item_scores)  # [users, features]
    corrections = reranker.predict_corrections(x, context)  # [users, candidates]
    centre = np.vecdot(compute_softmax(item_scores), corrections)[:, None]

    rows = np.arange(len(items))[:, None]
    if eligible is not None and not (eligible[rows, items] | (item_scores == MASKED_SCORE)).all():
        filtered, filtered_scores = retrieve_candidates(
            scores, histories, CANDIDATE_COUNT, eligible
        )
        x = features.gather_values(filtered, reranker.feature_names)
        filtered_corrections = reranker.predict_corrections(x, context)
        # A filter that cannot fill the candidates admits items far below any that the network was
        # trained on. Halving its extrapolation there gained .004 of nDCG@10 on validation data.
        is_short = (filtered_scores == MASKED_SCORE).any(axis=1)
        mean = corrections[is_short].mean(axis=1, keepdims=True)
        filtered_corrections[is_short] = (filtered_corrections[is_short] + mean) / 2
        # The unfiltered candidates are assigned last, so no filter changes their scores.
        items, item_scores = np.hstack([filtered, items]), np.hstack([filtered_scores, item_scores])
        corrections = np.hstack([filtered_corrections, corrections])
    corrections -= centre

    # The other items get the lowest correction, so that none of them overtakes a candidate.
    is_candidate = item_scores > MASKED_SCORE
    lowest = corrections.min(axis=1, keepdims=True, where=is_candidate, initial=0)
    reranked = scores[rows, items] + np.where(is_candidate, corrections, lowest)
    for user, (row, history) in enumerate(zip(scores, histories, strict=True)):
        history_scores = row[history.items]  # These stay, for lists that allow repeats.
        row += lowest[user]
        row[items[user]], row[history.items] = reranked[user], history_scores
