"""The item index of release 0.3, whose weights were those of one of four profiles in the code."""

from typing import Any

_FIELD_MINIMA = {"genres": 0.5, "creator": 1.5, "description": 1.0}
_RETRIEVAL_WEIGHTS = {
    "text": _FIELD_MINIMA
    | {"title": 1.52, "sentence": 1.14, "language_model": 0.5, "era": 0.84}
    | {"walk": 0.46, "spelling": 2.74, "opening": 0.79},
    "prose": _FIELD_MINIMA | {"title": 0.4, "sentence": 6.15, "language_model": 0.5, "walk": 0.33},
    "known": {"title": 3.69, "genres": 1.29, "creator": 3.51, "description": 1.0}
    | {"sentence": 0.55, "language_model": 3.92, "era": 0.6}
    | {"likelihood": 0.13, "unread": -0.31, "guessed_popularity": 0.14},
}
# The one profile whose retrieval head and preference head differed.
_RATED_WEIGHTS = {
    "focus": (6, 2),
    "title": (1.19, 5.88),
    "genres": (1.22, 0.4),
    "creator": (1.5, 5.88),
    "description": (1.0, 2.94),
    "sentence": (1.3, 1.06),
    "language_model": (2.78, 3.74),
    "era": (0.66, -0.79),
    "likelihood": (0.15, -0.17),
    "rating": (0.3, 1.1),
    "unread": (-1.17, -0.43),
    "guessed_popularity": (0.15, -0.01),
}
_COMMON_WEIGHTS = {"typicality": (0.01, 0.01), "dislikes": (-5, -5)}
_SIMILARITY_FEATURES = ("title", "genres", "creator", "description", "sentence", "language_model")
_SIMILARITY_WEIGHTS = {
    "text": (7, 0.5, 2.5, 1.5, 4.5, 1.5),
    "prose": (3, 0.5, 2.5, 1.5, 7, 1.5),
    "known": (3.7, 1, 4, 1.8, 0.7, 4),
    "rated": (0.4, 1, 2, 1.5, 2, 12.5),
}


def pin_profile_weights(node: Any) -> None:
    """Store its profile's weights in each index under `node` that has no `familiarity`."""
    if isinstance(node, list) and node and isinstance(node[0], dict):
        for part in node:
            pin_profile_weights(part)
    elif isinstance(node, dict):
        parts = node.get("dict") or node.get("fields") or {}
        if node.get("type") == "item_index" and "familiarity" not in parts:
            parts |= _compute_weight_fields(parts)
        for part in parts.values():
            pin_profile_weights(part)


def _compute_weight_fields(fields: dict[str, Any]) -> dict[str, Any]:
    priors, reliability = fields["priors"]["dict"], fields.get("trust", 1)
    profile = "prose" if fields.get("is_prose") else "text"
    if "likelihood" in priors:
        profile = "rated" if "rating" in priors else "known"
    pairs = (
        _RATED_WEIGHTS
        if profile == "rated"
        else {name: (weight, weight) for name, weight in _RETRIEVAL_WEIGHTS[profile].items()}
    )
    heads = {name: list(pair) for name, pair in (_COMMON_WEIGHTS | pairs).items()}
    heads["language_model"] = [reliability * weight for weight in heads["language_model"]]
    similarity = dict(zip(_SIMILARITY_FEATURES, _SIMILARITY_WEIGHTS[profile], strict=True))
    similarity["language_model"] *= reliability
    return {
        "familiarity": float("likelihood" in priors),
        # An index of release 0.2 has both already.
        "head_weights": fields.get("head_weights") or {"dict": heads},
        "similarity_weights": fields.get("similarity_weights") or {"dict": similarity},
    }
