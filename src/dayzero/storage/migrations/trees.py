"""Upgrades of a serialized object's JSON tree, one format version at a time."""

import re
from typing import Any

from dayzero.storage.migrations.index_profiles import pin_profile_weights
from dayzero.storage.migrations.index_v1 import compute_weight_fields

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_IRREGULAR_TYPE_IDS = {"SVDpp": "svdpp"}
# Version 2's vectors were all computed like this, whatever the encoder's own configuration said.
_V2_SENTENCE_CONFIG = {
    "pooling_modes": ["mean"],
    "max_document_tokens": 128,
    "max_query_tokens": 128,
}


def upgrade_tree(tree: Any) -> Any:
    """Return `tree` in the current version, as `{"version": ..., "root": ...}`."""
    if not (isinstance(tree, dict) and "version" in tree):  # Version 2 was the root node alone.
        tree = {"version": 3, "root": _upgrade_v2_node(tree)}
    if tree["version"] == 3:
        pin_profile_weights(tree["root"])
    return tree


def convert_class_name(name: str) -> str:
    """Return the type id of the class that version 2 called `name`: `BPRModel` is `bpr_model`."""
    if name.startswith("outside."):
        return name
    return _IRREGULAR_TYPE_IDS.get(name) or _WORD_BOUNDARY.sub("_", name).lower()


def _upgrade_v2_node(node: Any) -> Any:
    """Version 2 named Python classes. Its field names are the field ids of version 3."""
    if isinstance(node, list):
        return list(map(_upgrade_v2_node, node))
    if not isinstance(node, dict):
        return node
    if "dict" in node:
        return {"dict": {key: _upgrade_v2_node(part) for key, part in node["dict"].items()}}
    if "class" not in node:
        return node
    header = {"path": node["path"], "type": convert_class_name(node["class"])}
    if "settings" in node:
        return header | {"settings": node["settings"]}
    fields = {key: _upgrade_v2_node(part) for key, part in node["fields"].items()}
    if header["type"] == "item_index" and fields["transform"] is None:
        fields |= compute_weight_fields(fields["trust"])
    if header["type"] == "index_transform" and fields["encoder"]:
        config = {"type": "sentence_config", "settings": _V2_SENTENCE_CONFIG}
        fields["encoder_config"] = {"path": f"{node['path']}.encoder_config"} | config
    return header | {"fields": fields}
