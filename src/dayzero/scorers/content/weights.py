"""The feature weights of the index scorer: a convex combination of four anchors.

With k, r and p the catalogue's shares of knowledge, rating and prose from encoders/evidence.py:

    weights = (1 − k) · ((1 − p) · text + p · prose) + k · ((1 − r) · known + r · rated)

So the weights approach those of the text alone as the evidence of knowledge weakens.
"""

from collections.abc import Mapping

from dayzero.encoders.evidence import compute_knowledge_share, compute_rating_share
from dayzero.encoders.item_index import ItemIndex

# For each feature, its weight in the retrieval head and in the preference head.
HeadWeights = dict[str, tuple[float, float]]
AnchorWeights = Mapping[str, Mapping[str, float]]  # by anchor, and then by feature

# Fitted jointly by benchmarks/fit_weights.py, on the development users of the sets.
FITTED_WEIGHTS: AnchorWeights = {
    # The language model knows none of the titles, or there is none.
    "text": {
        "title": 2.2,
        "genres": 0.5,
        "creator": 1.5,
        "description": 1.0,
        "sentence": 0.5,
        "language_model": 0.3,
        "era": 0.23,
        "walk": 0.35,
        "spelling": 1.58,
        "opening": 0.64,
    },
    # The same, and the titles are phrases, as those of articles are.
    "prose": {
        "title": 0.4,
        "genres": 0.5,
        "creator": 1.5,
        "description": 1.0,
        "sentence": 3.66,
        "language_model": 3.38,
        "era": 0.01,
        "walk": 0.22,
    },
    # The language model knows the titles that users like.
    "known": {
        "title": 2.09,
        "genres": 1.48,
        "creator": 3.0,
        "description": 1.0,
        "sentence": 0.5,
        "language_model": 3.5,
        "era": 0.55,
        "walk": 0.07,
        "opening": 0.6,
        "likelihood": 0.15,
        "guessed_popularity": 0.11,
    },
    # It knows most titles, and they are films or series, whose ratings it predicts.
    "rated": {
        "title": 0.4,
        "genres": 1.29,
        "creator": 1.59,
        "description": 1.0,
        "sentence": 1.45,
        "language_model": 2.52,
        "era": 0.79,
        "walk": 0.03,
        "opening": 0.65,
        "likelihood": 0.1,
        "rating": 0.27,
        "guessed_popularity": 0.11,
    },
}
# The preference head of `rated`, fitted on all of MovieLens 1M. The other anchors have one head.
PREFERENCE_WEIGHTS = {
    "title": 5.88,
    "genres": 0.4,
    "creator": 5.88,
    "description": 2.94,
    "sentence": 1.06,
    "language_model": 3.74,
    "era": -0.79,
    "likelihood": -0.17,
    "rating": 1.1,
    "unread": -0.43,
    "guessed_popularity": -0.01,
}
# Only a catalogue beyond `max_titles` has unread items. These were fitted on three such catalogues.
_UNREAD_WEIGHTS: AnchorWeights = {"known": {"unread": -0.31}, "rated": {"unread": -1.17}}
# Set by hand. `typicality` orders the list of a user without a history if no other prior does. With
# a similarity graph, it is the centrality. `dislikes` and `focus` follow a user's explicit input,
# which held-out ratings do not reward.
_COMMON_WEIGHTS: HeadWeights = {"typicality": (0.01, 0.01), "dislikes": (-5, -5)}
_FOCUS_WEIGHTS = (6, 2)  # of `rated`
# Set by hand, near the weights that a retrieval head has when it is fitted on these alone.
_SIMILARITY_FEATURES = ("title", "genres", "creator", "description", "sentence", "language_model")
_SIMILARITY_WEIGHTS = {
    "text": (7, 0.5, 2.5, 1.5, 4.5, 1.5),
    "prose": (3, 0.5, 2.5, 1.5, 7, 1.5),
    "known": (3.7, 1, 4, 1.8, 0.7, 4),
    "rated": (0.4, 1, 2, 1.5, 2, 12.5),
}


def compute_anchor_shares(index: ItemIndex) -> dict[str, float]:
    """Return the share of each anchor in the weights of `index`. They sum to 1."""
    knowledge, prose = compute_knowledge_share(index.familiarity), index.prose_share
    rating = compute_rating_share(index.familiarity) if "rating" in index.priors else 0
    return {
        "text": (1 - knowledge) * (1 - prose),
        "prose": (1 - knowledge) * prose,
        "known": knowledge * (1 - rating),
        "rated": knowledge * rating,
    }


def get_head_weights(
    index: ItemIndex,
    fitted: AnchorWeights = FITTED_WEIGHTS,
    rated_preference: Mapping[str, float] = PREFERENCE_WEIGHTS,
) -> HeadWeights:
    """Return each feature's weights in both heads.

    Args:
        index: Its stored weights are returned, if it has any.
        fitted: The retrieval head of each anchor.
        rated_preference: The preference head of the anchor `rated`.
    """
    if index.head_weights:
        return index.head_weights
    anchors = {
        name: {**weights, **_UNREAD_WEIGHTS.get(name, {})} for name, weights in fitted.items()
    }
    retrieval = _combine_anchors(index, anchors)
    preference = _combine_anchors(index, anchors | {"rated": rated_preference})
    weights = _COMMON_WEIGHTS | {
        name: (retrieval.get(name, 0), preference.get(name, 0)) for name in retrieval | preference
    }
    if share := compute_anchor_shares(index)["rated"]:
        weights["focus"] = share * _FOCUS_WEIGHTS[0], share * _FOCUS_WEIGHTS[1]
    return weights


def get_similarity_weights(index: ItemIndex) -> dict[str, float]:
    """Return the weight of each view and field of `index` in the similarity of two items."""
    anchors = {
        name: dict(zip(_SIMILARITY_FEATURES, weights, strict=True))
        for name, weights in _SIMILARITY_WEIGHTS.items()
    }
    return index.similarity_weights or _combine_anchors(index, anchors)


def _combine_anchors(index: ItemIndex, anchors: AnchorWeights) -> dict[str, float]:
    weights = {"language_model": 0.0}
    for anchor, share in compute_anchor_shares(index).items():
        for name, weight in anchors[anchor].items() if share else ():
            weights[name] = weights.get(name, 0) + share * weight
    weights["language_model"] *= index.state_reliability
    return weights
