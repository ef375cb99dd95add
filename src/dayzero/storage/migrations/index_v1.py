"""The item index of releases 0.1 and 0.2: plain arrays, whose weights were in the code."""

import json
from typing import Any

import numpy as np

from dayzero.storage.cache import Arrays

_PRIOR_NAMES = ("likelihood", "fame", "rating")
_SPARSE_PARTS = ("tag_values", "tag_columns", "tag_starts")
# Each feature's weight in the retrieval head and in the preference head, at a trust of 1.
_MODEL_WEIGHTS = {
    "likelihood": (0.74, -0.24),
    "fame": (0.17, -0.13),
    "rating": (0.68, 1.19),
    "language_model": (3.1, 6),
    "focus": (10, 3),
    "dislikes": (-5, -5),
}


def upgrade_index_arrays(arrays: Arrays) -> Arrays:
    """Return the `arrays` of a stored item index with a tree of version 2, if they have no tree."""
    if "tree" in arrays:
        return arrays

    def refer_to_array(name: str) -> dict[str, str]:
        return {"path": name, "array": name}

    item_count, width = arrays["vectors"].shape
    tag_count = int(arrays["tag_columns"].max(initial=0)) + 1
    tag_parts = list(map(refer_to_array, _SPARSE_PARTS))
    fields = {
        "vectors": refer_to_array("vectors"),
        "views": {"dict": {"language_model": width}},
        "terms": {"path": "terms", "sparse": tag_parts, "shape": [item_count, tag_count]},
        "fields": {"dict": {"tags": tag_count}},
        "priors": {"dict": {name: refer_to_array(name) for name in _PRIOR_NAMES}},
        "sentences": None,
        "transform": None,  # The projections were not stored, so new text cannot be encoded.
        "trust": float(arrays["trust"]),
    }
    tree = json.dumps({"path": "", "class": "ItemIndex", "fields": fields})
    priors = dict(zip(_PRIOR_NAMES, arrays["priors"].T, strict=True))
    return arrays | priors | {"tree": np.frombuffer(tree.encode(), np.uint8)}


def compute_weight_fields(trust: float) -> dict[str, Any]:
    """Return the tree nodes of the weights with which such an index was scored at this `trust`."""
    scale = 0.25 + 0.75 * trust
    heads = {name: [scale * weight for weight in pair] for name, pair in _MODEL_WEIGHTS.items()}
    heads |= {"tags": [1.5 / scale, 0.25 / scale], "era": [1.4, -0.45]}
    similarity = {
        "language_model": heads["language_model"][0] + heads["focus"][0],
        "tags": heads["tags"][0],
    }
    return {"head_weights": {"dict": heads}, "similarity_weights": {"dict": similarity}}
