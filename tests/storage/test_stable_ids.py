"""Stored data names type ids and field ids, so that Python names can change."""

import dataclasses
import json
import pkgutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from dayzero import InputError, Scorer
from dayzero.storage.serialization import (
    TREE_ARRAY_NAME,
    Serializable,
    deserialize,
    list_subclasses,
    serialize,
)
from dayzero.storage.stable_ids import StableIds, get_type_id, replace_names_with_ids

PINNED_IDS = Path(__file__).with_name("stable_ids.txt")


def list_stored_classes():
    for name in (
        "data",
        "encoders",
        "lm",
        "engine",
        "evaluation",
        "postprocess",
        "retrieval",
        "recommending",
        "scorers",
    ):
        package = import_module(f"dayzero.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    classes = set(list_subclasses(StableIds)) - {Serializable}
    return [cls for cls in classes if cls.__module__.startswith("dayzero.")]


def format_ids(cls):
    if issubclass(cls, Serializable):
        names = [field.name for field in dataclasses.fields(cls)]
    else:
        names = cls.model_fields
    field_ids = replace_names_with_ids(cls, dict.fromkeys(names))
    return " ".join([f"{get_type_id(cls)}:", *sorted(field_ids)])


def test_every_stored_id_is_pinned():
    """After renaming a field, declare `field_ids={"new_name": "old_name"}` on its class.

    Edit stable_ids.txt only for a new class, which declares a `type_id`, or for a new field, which
    needs a default value or a migration.
    """
    classes = list_stored_classes()
    assert [cls for cls in classes if "__type_id__" not in vars(cls)] == []
    assert len(set(map(get_type_id, classes))) == len(classes)
    assert sorted(map(format_ids, classes)) == PINNED_IDS.read_text().splitlines()


def test_renaming_classes_and_fields_changes_no_stored_byte():
    class Base(Serializable):
        lenders: np.ndarray

    class Before(Base, type_id="renamed_model"):
        settings: Scorer

    class ScorerBefore(Scorer, type_id="renamed_scorer"):
        width: int

        def fit(self, training): ...

    stored = serialize(Before(np.arange(3), ScorerBefore(width=2)))

    class RenamedBase(Serializable, field_ids={"weights": "lenders"}):
        weights: np.ndarray

    class After(RenamedBase, type_id="renamed_model", field_ids={"config": "settings"}):
        config: Scorer

    class ScorerAfter(Scorer, type_id="renamed_scorer", field_ids={"size": "width"}):
        size: int

        def fit(self, training): ...

    restored = deserialize(stored)
    assert type(restored) is After
    assert (restored.weights.tolist(), restored.config) == ([0, 1, 2], ScorerAfter(size=2))
    assert serialize(restored)[TREE_ARRAY_NAME].tobytes() == stored[TREE_ARRAY_NAME].tobytes()


def test_a_tree_of_a_newer_version_is_refused():
    tree = json.dumps({"version": 99, "root": None}).encode()
    with pytest.raises(InputError, match="version 99, from a newer dayzero"):
        deserialize({TREE_ARRAY_NAME: np.frombuffer(tree, np.uint8)})
