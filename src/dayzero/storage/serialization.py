"""Immutable typed objects, and their serialized form: named arrays and a tree of plain JSON.

The tree holds each object's type id and field ids. A type id is looked up among the classes that
are defined already, so deserializing never imports a module or runs code from the file.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from hashlib import sha256
from typing import Any, dataclass_transform

import numpy as np
from scipy.sparse import csr_array, issparse

from dayzero.errors import InputError
from dayzero.runtime.options import Options
from dayzero.storage.cache import Arrays
from dayzero.storage.migrations.trees import upgrade_tree
from dayzero.storage.stable_ids import (
    StableIds,
    get_type_id,
    replace_ids_with_names,
    replace_names_with_ids,
)

TREE_ARRAY_NAME = "tree"  # the array that holds the JSON
TREE_VERSION = 3  # It is raised together with the format version of a saved recommender.


@dataclass_transform(eq_default=False, frozen_default=True)
class Serializable(StableIds):
    """A subclass is a frozen dataclass, with no decorator.

    Its fields hold arrays, sparse matrices, numbers, text, None, settings and other stored
    objects, or lists and dicts of those.
    """

    def __init_subclass__(
        cls, type_id: str | None = None, field_ids: Mapping[str, str] | None = None
    ) -> None:
        super().__init_subclass__(type_id, field_ids)
        dataclass(frozen=True, eq=False)(cls)


def serialize(value: object, shared: Mapping[str, object] | None = None) -> Arrays:
    """Serialize `value`. An object that occurs twice is stored once.

    Args:
        value: Anything that a field of `Serializable` may hold.
        shared: Objects that are stored only as their keys. `deserialize` needs them again.
    """
    arrays: Arrays = {}
    # Holding each object keeps its id() from being reused.
    visited = {id(part): (name, part) for name, part in (shared or {}).items()}

    def encode_items(items: Mapping[str, Any], path: str) -> dict[str, Any]:
        return {key: encode_node(part, f"{path}.{key}") for key, part in items.items()}

    def encode_node(value: Any, path: str) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple):
            return [encode_node(part, f"{path}.{n}") for n, part in enumerate(value)]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": encode_items(value, path)}
        if id(value) in visited:
            return {"same": visited[id(value)][0]}
        visited[id(value)] = path, value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays[name := str(len(arrays))] = value
            return {"path": path, "array": name}
        if issparse(value):
            rows = value.tocsr()
            parts = encode_node([rows.data, rows.indices, rows.indptr], path)
            return {"path": path, "sparse": parts, "shape": list(map(int, rows.shape))}
        cls = type(value)
        if isinstance(value, Options):
            settings = replace_names_with_ids(cls, value.model_dump(mode="json"))
            return {"path": path, "type": get_type_id(cls), "settings": settings}
        if isinstance(value, Serializable):
            values = {field.name: getattr(value, field.name) for field in fields(cls)}
            parts = encode_items(replace_names_with_ids(cls, values), path)
            return {"path": path, "type": get_type_id(cls), "fields": parts}
        raise InputError(f"{path[1:]} holds a {cls.__name__}, which cannot be saved.")

    tree = {"version": TREE_VERSION, "root": encode_node(value, "")}
    return {TREE_ARRAY_NAME: np.frombuffer(json.dumps(tree).encode(), np.uint8), **arrays}


def deserialize(arrays: Arrays, shared: Mapping[str, object] | None = None) -> Any:
    """Return the value that `serialize` serialized, in this release or an earlier one.

    Args:
        arrays: The result of `serialize`. Any other arrays raise a ValueError.
        shared: The objects that `serialize` was given under this name.
    """
    decoded = dict(shared or {})
    classes = {
        get_type_id(cls): cls for base in (Serializable, Options) for cls in list_subclasses(base)
    }

    def decode_items(items: Mapping[str, Any]) -> dict[str, Any]:
        return {key: decode_node(part) for key, part in items.items()}

    def decode_node(node: Any) -> Any:
        if isinstance(node, list):
            return [decode_node(part) for part in node]
        if not isinstance(node, dict):
            return node
        if "dict" in node:
            return decode_items(node["dict"])
        if "same" in node:
            return decoded[node["same"]]
        value: Any
        if "array" in node:
            value = arrays[node["array"]]
        elif "sparse" in node:
            value = csr_array(tuple(decode_node(node["sparse"])), shape=tuple(node["shape"]))
            value.check_format()  # SciPy's products trust the indices.
        else:
            cls = classes[node["type"]]
            values = node["settings"] if "settings" in node else decode_items(node["fields"])
            value = cls(**replace_ids_with_names(cls, values))
        decoded[node["path"]] = value
        return value

    try:
        tree = upgrade_tree(json.loads(arrays[TREE_ARRAY_NAME].tobytes()))
        if tree["version"] > TREE_VERSION:
            raise InputError(
                f"A stored object has format version {tree['version']}, from a newer dayzero. "
                f"This one reads up to {TREE_VERSION}: upgrade it."
            )
        return decode_node(tree["root"])
    except KeyError as error:
        raise ValueError(f"{error} is missing") from None
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def compute_fingerprint(value: object) -> str:
    """Return the SHA-256 of the serialized form of `value`."""
    digest = sha256()
    for array in serialize(value).values():
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def list_subclasses(base: type) -> Iterator[type]:
    """Yield the direct and indirect subclasses of `base` that are defined, oldest first."""
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        yield subclass
        yield from list_subclasses(subclass)
