"""Fitting the ranker of new items, on rated items whose events are hidden."""

import numpy as np
from scipy.sparse import csr_array

from dayzero.data.arrays import Floats, Ints, Keys
from dayzero.data.ratings import History, Ratings
from dayzero.data.splitting import Splitter
from dayzero.runtime.progress import track_progress
from dayzero.scorers.cold_items.embedding import EmbeddingHead
from dayzero.scorers.cold_items.features import FEATURE_NAMES, NewItemFeatures
from dayzero.scorers.cold_items.ranker import CANDIDATE_COUNT, NewItemRanker
from dayzero.scorers.collaborative.item_neighbours import ItemKNN
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.hybrid.feature_models import FeatureModels, compute_neighbour_weights
from dayzero.scorers.hybrid.reranker import RerankerExamples, compute_softmax
from dayzero.scorers.hybrid.softmax_fitting import fit_softmax_head
from dayzero.scorers.hybrid.softmax_head import SoftmaxHead, compute_hit_values

# These are not tuned, and most only bound the work.
_HIDDEN_SHARE, _MAX_HIDDEN_COUNT = 0.2, 2000  # of the rated items
_MIN_QUERY_COUNT, _MAX_QUERY_COUNT = 300, 4000  # Fewer could not both train and validate a head.
_MAX_CELL_COUNT, _BLOCK_CELL_COUNT = 300_000_000, 2_000_000  # of [queries, items]
_VALIDATION_STEP = 4  # One query in this many validates the head.
_SHORT_HISTORY_STEP, _SHORT_HISTORY_LENGTH = 5, 3  # So many are cut, as a new user's would be.
_INDEX_SCALES = np.geomspace(0.25, 4, 13)
_PRIOR_WEIGHTS = dict.fromkeys(FEATURE_NAMES, 0.0) | {"index": 1.0}


@track_progress("Learning about new items")
def fit_new_item_ranker(
    ratings: Ratings, models: FeatureModels, item_keys: Keys
) -> NewItemRanker | None:
    """Return None unless the ranker beats the index on hidden items, for held-out users.

    Args:
        ratings: The whole log.
        models: Those that were fitted on the whole log. Without an index there is no ranker.
        item_keys: The hash of each item's id.
    """
    if not (content := models.content):
        return None
    rated_items, splitter = models.rated_items, Splitter(ratings, item_keys)
    hidden_count = min(int(_HIDDEN_SHARE * len(rated_items)), _MAX_HIDDEN_COUNT)
    # The salt differs from those of other splits, whose hidden items may be missing from this log.
    hidden_items = splitter.sample_items(rated_items, hidden_count, salt=101)
    is_hidden = splitter.hold_out_items(hidden_items)
    has_inputs, has_targets = (
        splitter.count_entries(ratings.liked & mask) > 0 for mask in (~is_hidden, is_hidden)
    )
    query_count = min(_MAX_QUERY_COUNT, max(_MAX_CELL_COUNT // len(item_keys), _MIN_QUERY_COUNT))
    users = splitter.shuffle_users(has_inputs & has_targets)[:query_count]
    if len(users) < _MIN_QUERY_COUNT or hidden_count < CANDIDATE_COUNT:
        return None

    warm_items = np.setdiff1d(rated_items, hidden_items)
    likes = csr_array(ratings.likes[:, warm_items])
    features = NewItemFeatures(
        content.index,
        EmbeddingHead.fit(likes, warm_items, content.index),
        ratings.user_counts,
        warm_items,
        hidden_items,
        compute_neighbour_weights(hidden_items, warm_items, content),
        ItemKNN().compute_weights(likes),
    )
    examples = _build_examples(ratings, users, content, features)
    is_validation = np.arange(len(users)) % _VALIDATION_STEP == 0
    training, validation = (
        RerankerExamples._make(array[mask] for array in examples)
        for mask in (~is_validation, is_validation)
    )
    if not outperforms_index(fit_softmax_head(_PRIOR_WEIGHTS, training), validation):
        return None
    unpopular_items = np.setdiff1d(np.flatnonzero(ratings.user_counts == 0), models.new_items)
    order = np.argsort(-models.priors["popularity"][unpopular_items], kind="stable")
    unpopular_items = unpopular_items[order[: _MAX_CELL_COUNT // len(item_keys)]]
    return NewItemRanker(
        EmbeddingHead.fit(ratings.likes[:, rated_items], rated_items, content.index),
        fit_softmax_head(_PRIOR_WEIGHTS, examples),
        unpopular_items,
        compute_neighbour_weights(unpopular_items, rated_items, content),
    )


def outperforms_index(head: SoftmaxHead, examples: RerankerExamples) -> bool:
    """Return whether `head` predicts the targets of `examples` better than the index does.

    The likelihood decides, since it is far less noisy than nDCG@10. That must not be lower by more
    than its standard error.
    """
    scores, gains = head.score(examples.features), examples.gains
    index_scores = examples.features[..., FEATURE_NAMES.index("index")]

    def compute_log_likelihood(logits: Floats) -> float:
        return float((gains * np.log(compute_softmax(logits) + 1e-12)).sum())

    def compute_ndcg(logits: Floats) -> Floats:
        top_gains = np.take_along_axis(gains, np.argsort(-logits, axis=1)[:, :10], axis=1)
        return np.asarray(top_gains @ (1 / np.log2(2 + np.arange(10))))

    # The index gets its best scale, so that better calibration alone is no gain.
    index_likelihood = max(compute_log_likelihood(s * index_scores) for s in _INDEX_SCALES)
    differences = compute_ndcg(scores) - compute_ndcg(index_scores)
    standard_error = differences.std() / len(differences) ** 0.5
    return compute_log_likelihood(scores) > index_likelihood and bool(
        differences.mean() > -standard_error
    )


def _build_examples(
    ratings: Ratings, users: Ints, content: IndexModel, features: NewItemFeatures
) -> RerankerExamples:
    """Predict the hidden likes of each of `users`, among the index's best hidden items."""
    hidden_items, is_hidden = features.new_items, np.zeros(ratings.n_items, bool)
    is_hidden[hidden_items] = True
    histories, targets = [], []
    for number, user in enumerate(users):
        likes = ratings.get_history(ratings.user_ids[user]).likes
        length = len(likes) if number % _SHORT_HISTORY_STEP else _SHORT_HISTORY_LENGTH
        histories.append(History.of(likes[~is_hidden[likes]][-length:]))
        targets.append(likes[is_hidden[likes]])
    values, hits = [], []
    priors = content.get_prior_heads()["retrieval_prior"][hidden_items]
    block_size = max(_BLOCK_CELL_COUNT // ratings.n_items, 1)
    for start in range(0, len(users), block_size):
        block = slice(start, start + block_size)
        heads = content.compute_personal_heads(histories[block])["retrieval_personal"]
        index_scores = heads[:, hidden_items] + priors
        for history, items, scores in zip(
            histories[block], targets[block], index_scores, strict=True
        ):
            columns = np.argpartition(scores, -CANDIDATE_COUNT)[-CANDIDATE_COUNT:]
            values.append(features.compute_values(history.items, columns, scores[columns]))
            hits.append((hidden_items[columns, None] == items).any(axis=1))
    gains = np.array(hits) * compute_hit_values(np.array(list(map(len, targets))))[:, None]
    offsets = np.zeros(gains.shape, np.float32)
    return RerankerExamples(np.array(values), offsets, gains.astype(np.float32), users)
